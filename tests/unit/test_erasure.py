"""Erasure on the real services in memory. What Kafka and PostgreSQL keep is tested end to end."""

from datetime import UTC, datetime, timedelta

import pytest

from remit import Agent, erasure, remember, tool
from remit.erasure import Selection
from remit.findings import Query, findings_of
from remit.progress import ERASED
from remit.testing import Sandbox
from remit_policy.backtest import backtest
from remit_policy.desk import Desk
from remit_schemas import topics
from remit_schemas.events.memory import ErasureOrdered
from remit_schemas.events.threads import THREAD_STREAM
from remit_schemas.public import Goal
from tests.unit.kit import Script, call, events


@tool(approval="required")
def refund(note: str) -> str:
    return note


NOTES = Agent("notes", Script(call(remember, fact="a secret")), tools=[remember])
GATED = Agent("gated", Script(call(refund, note="a secret")), tools=[refund])
BRIEF = Agent("brief", Script(), keep_content=timedelta(days=3))


@pytest.fixture
def box():
    return Sandbox([NOTES, GATED, BRIEF])


def erase(box, **wanted):
    found = erasure.find(box.stack.reader, Selection(**wanted))
    erasure.order(box.stack.reader, found, "officer")
    box.settle()
    return sorted(about.task_id for about in found.tasks.values())


def with_keys(box):
    """The tasks whose key would outlast a compaction."""
    last = {r.key.decode(): r.value for r in box.stack.log.read(topics.KEYS.name, 0)}
    return {entry.stream for entry, _ in box.stack.events("executor") if last[entry.key_id]}


def test_a_subject_is_erased_and_no_other_task(box):
    for goal_id, subject in ("one", "s-1"), ("two", "s-2"), ("three", "s-1"), ("four", None):
        box.run("notes", "a secret", goal_id=goal_id, subject=subject)

    assert erase(box, subject="s-1") == ["one", "three"]

    assert with_keys(box) == {"two", "four"}
    assert len(box._shards["memory"]._ctx.world.index.items) == 2
    again = erasure.find(box.stack.reader, Selection(subject="s-1"))
    assert (again.tasks, again.erased) == ({}, 2)


def test_a_live_task_is_cancelled_first_and_its_result_holds_no_content(box):
    task = box.run("gated", "a secret", context={"a": "secret"}, metadata={"a": "secret"})

    erase(box, task_id=task.task_id)

    (result,) = box.stack.records(topics.RESULTS)
    assert (result.status, result.warnings) == ("cancelled", [ERASED])
    assert "secret" not in repr(result)
    assert (box.approvals(), with_keys(box)) == ([], set())


def test_a_goal_that_still_queues_is_found_and_never_runs(box):
    box.stack.put(
        topics.GOALS,
        "late",
        Goal("late", "a secret", "gated", subject="s-1", metadata={"a": "secret"}),
    )

    assert erasure.find(box.stack.reader, Selection(subject="s-1")).queued == {"late"}
    erase(box, subject="s-1")

    (result,) = box.stack.records(topics.RESULTS)
    assert result.status == "cancelled" and "secret" not in repr(result)
    assert erase(box, subject="s-1") == ["late"]


def test_a_refused_goal_under_anothers_id_does_not_erase_that_task(box):
    box.run("gated", "theirs", goal_id="taken", subject="s-2")
    box.stack.put(topics.GOALS, "taken", Goal("taken", "ours", "gated", subject="s-1"))

    assert erase(box, subject="s-1") == []
    assert box.task("taken").status == "awaiting_approval"


def test_an_earlier_task_under_the_same_id_is_erased_without_the_live_one(box):
    box.run("notes", "first", goal_id="reused", subject="s-1")
    box.advance(10)
    box.advance(timedelta(days=31))
    box.run("gated", "second", goal_id="reused", subject="s-2")

    assert erase(box, subject="s-1") == ["reused"]

    assert len(box.stack.reader.erased()) == 1
    assert box.task("reused").status == "awaiting_approval"


def test_erasing_a_task_erases_its_forks_and_theirs(box):
    origin, other = box.run("notes", "a secret"), box.run("notes", "other")
    fork, kept = box.fork(origin, 3), box.fork(other, 3)
    second = box.fork(fork, 3)

    erase(box, task_id=origin.task_id)

    assert with_keys(box) == {other.task_id, kept.task_id}
    assert box.task(second).output is None


@pytest.mark.parametrize("wanted", [{"task_id": "ours"}, {"subject": "s-1"}])
def test_a_thread_is_erased_with_its_task_or_subject(box, wanted):
    box.run("brief", "a secret", goal_id="ours", thread_id="t", subject="s-1")
    box.run("brief", "other", goal_id="theirs", thread_id="u", subject="s-2")

    erase(box, **wanted)

    assert with_keys(box) == {"theirs", THREAD_STREAM + "u"}


def test_erasing_a_task_spares_a_thread_that_refused_it(box):
    box.run("brief", "theirs", goal_id="theirs", thread_id="t", subject="s-2")
    box.run("brief", "a secret", goal_id="ours", thread_id="t", subject="s-1")

    assert erase(box, subject="s-1") == ["ours"]

    assert with_keys(box) == {"theirs", THREAD_STREAM + "t"}


def test_everything_before_a_time_is_erased(box):
    box.run("notes", "old", goal_id="old")
    box.advance(timedelta(days=2))
    new = box.run("notes", "new", goal_id="new")

    assert erase(box, before=new.created_at) == ["old"]


def test_keep_content_erases_when_the_period_after_the_end_is_over(box):
    box.run("brief", "a secret", goal_id="done")
    box.run("brief", "a secret", goal_id="refused", deadline=datetime(2000, 1, 1, tzinfo=UTC))
    box.run("notes", "a secret", goal_id="kept")

    box.advance(timedelta(days=2, hours=23))
    box.deploy([NOTES, GATED, BRIEF])
    assert with_keys(box) == {"done", "refused", "kept"}
    box.advance(timedelta(hours=1))

    assert with_keys(box) == {"kept"}


def test_an_order_brings_the_end_of_the_period_forward(box):
    box.run("brief", "a secret", goal_id="done")

    erase(box, task_id="done")

    assert with_keys(box) == set()
    assert [e.requested_by for e in events(box, "memory", ErasureOrdered)] == ["", "officer"]


def test_a_back_test_reports_erased_actions_and_the_trail_says_who_erased(box):
    for goal_id in "one", "two":
        box.run("notes", "a secret", goal_id=goal_id)
    erase(box, task_id="one")
    reader = box.stack.reader

    report = backtest(Desk(reader).book(), reader, None)

    assert (report.actions, report.erased) == (2, 2)
    log = topics.EVENTS["memory"]
    entries = [(r, reader.codec.decode(log, r.value)) for r in reader.everywhere(log)]
    findings = filter(
        Query(person="officer").matches, (f for e in entries for f in findings_of(*e))
    )
    found = [(f.kind, f.task_id) for f in findings]
    assert found == [("erasure", "one")]
