"""Fleets on the real services in memory. Crashes and replicas are the simulator's part."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from remit import Agent, Fleet, RemitError, Reply, ToolCall
from remit.errors import AppError
from remit.fleet_ledger import STREAMS
from remit.progress import ERASED
from remit.testing import Sandbox, replay
from remit_executor import fleet as rules
from remit_schemas import topics
from remit_schemas.events.executor import TaskAdmitted, TaskFinished
from remit_schemas.events.fleets import FleetRestated
from remit_schemas.public import FleetControl, Goal
from tests.unit.fleet_kit import Worker, app, approve_all, counts, erase, gate
from tests.unit.kit import ending, events, rows


def most_at_once(box):
    running, most = set(), 0
    for entry, event in box.stack.events("executor"):
        if isinstance(event, TaskAdmitted):
            running.add(entry.stream)
        elif isinstance(event, TaskFinished):
            running.discard(entry.stream)
        most = max(most, len(running))
    return most


def put(box, *goals):
    for goal in goals:
        box.stack.put(topics.GOALS, goal.goal_id, goal)
    box.settle()


def test_every_job_runs_once_and_never_more_than_max_running():
    box = Sandbox(app(worker := Worker(), max_running=3))
    jobs = [f"job {number}" for number in range(20)]

    run = box.start_run("crew", jobs, run_id="monday", scope={"site": "a"}, requested_by="ops")
    again = box.start_run("crew", jobs, run_id="monday", scope={"site": "a"}, requested_by="ops")

    assert counts(run) == counts(again) == ("finished", 0, 0, 20, 0, 0)
    assert (run.total, run.requested_by, run.scope) == (20, "ops", {"site": "a"})
    assert worker.runs == Counter(jobs)
    assert most_at_once(box) == 3
    outputs = {task.task_id: task.output for task in box.results(run)}
    assert outputs == {f"crew.monday.{number}": job for number, job in enumerate(jobs, 1)}
    assert rows(box, topics.RESULTS, "scope") == [{"site": "a"}] * 20


def test_runs_share_the_slots_and_take_turns():
    box = Sandbox(app(max_running=1))
    large = box.start_run("crew", ["hold"] * 10)
    small = box.start_run("crew", ["quick"])
    assert counts(small) == ("running", 1, 0, 0, 0, 0)

    for _ in range(2):
        box.approve(box.approvals()[0])

    assert box.run_status(small).done
    assert counts(box.run_status(large)) == ("running", 7, 1, 2, 0, 0)
    assert most_at_once(box) == 1


def test_a_job_beyond_max_queue_fails_and_can_be_retried():
    box = Sandbox(app(max_queue=2))

    run = box.start_run("crew", ["hold"] * 5)

    assert counts(run) == ("running", 2, 2, 0, 1, 0)
    (refused,) = box.results(run)
    assert (ending(refused), "max_queue" in refused.error) == (("failed", "limit_exceeded"), True)
    approve_all(box)
    box.retry_failed(run)
    approve_all(box)
    assert counts(box.run_status(run)) == ("finished", 0, 0, 5, 0, 0)


def test_a_paused_run_begins_nothing_and_lets_others_by():
    box = Sandbox(app())
    run = box.pause_run(box.start_run("crew", ["hold"] * 2 + ["quick"] * 3))

    approve_all(box)

    assert counts(box.run_status(run)) == ("paused", 3, 0, 2, 0, 0)
    assert box.start_run("crew", ["other"]).done
    assert counts(box.resume_run(run)) == ("finished", 0, 0, 5, 0, 0)


def test_cancel_spares_the_running_jobs_unless_it_is_forced(monkeypatch):
    monkeypatch.setattr(rules, "_DISMISSED_AT_ONCE", 3)
    box = Sandbox(app())
    later = {"input": "later", "not_before": datetime.now(UTC) + timedelta(days=1)}
    run = box.cancel_run(box.start_run("crew", ["hold"] * 9 + [later]))
    for _ in range(2):
        box.advance(0.001)
    assert counts(box.resume_run(run)) == ("cancelling", 0, 2, 0, 0, 8)

    box.approve(box.approvals()[0])

    assert counts(box.cancel_run(run, force=True)) == ("cancelled", 0, 0, 1, 0, 9)
    assert box.approvals() == []
    assert len(rows(box, topics.RESULTS, "task_id")) == 10


def test_a_control_holds_for_jobs_that_come_after_it():
    box = Sandbox(app(worker := Worker()))
    box.stack.put(topics.FLEET_CONTROLS, "", FleetControl("crew", "late", "cancel", "ops"))
    box.settle()

    put(box, Goal("one", "quick", fleet="crew", run_id="late"))

    assert (box.task("one").warnings, worker.runs) == (["Cancelled by ops."], {})
    assert counts(box.run_status("crew/late")) == ("cancelled", 0, 0, 0, 0, 1)


def test_a_retry_reruns_only_failures_and_at_most_max_attempts():
    box = Sandbox(app(worker := Worker()))
    job = {"input": "fail 1", "metadata": {"row": "2"}, "goal_id": "flaky", "thread_mode": "new"}
    run = box.start_run("crew", ["fine", job, "fail 9"], requested_by="ops")
    assert counts(run) == ("finished", 0, 0, 1, 2, 0)

    retried = [box.retry_failed(run, max_attempts=3).retried for _ in range(3)]

    assert retried == [2, 1, 0]
    assert worker.runs == {"fine": 1, "fail 1": 2, "fail 9": 3}
    assert counts(box.run_status(run)) == ("finished", 0, 0, 2, 1, 0)
    _, mended = box.results(run, status="completed")
    facts = mended.task_id, mended.metadata, mended.requested_by, mended.thread_id
    assert facts == ("remit:retry/2/flaky", {"row": "2"}, "ops", "flaky")
    assert (mended.job_id, mended.attempt, mended.input) == ("flaky", 2, "fail 1")


def test_a_waiting_job_that_ends_leaves_the_queue():
    box = Sandbox(app(worker := Worker(), max_running=1, max_queue=3))
    hurried = {"input": "hurried", "deadline": datetime.now(UTC) + timedelta(hours=1)}
    jobs = ["hold", "cancelled", {"input": "secret", "subject": "s-1"}, hurried]
    run = box.start_run("crew", jobs, run_id="r")

    box.cancel("crew.r.2")
    erase(box, subject="s-1")
    box.advance(timedelta(hours=2))

    assert counts(box.run_status(run)) == ("running", 0, 1, 0, 1, 2)
    assert counts(box.start_run("crew", ["next"] * 3)) == ("running", 3, 0, 0, 0, 0)
    approve_all(box)
    assert worker.runs == {"hold": 1, "next": 3}
    assert box.retry_failed(run).retried == 0


def test_erasure_reaches_each_attempt_and_the_fleet_holds_no_content():
    box = Sandbox(app())
    run = box.start_run("crew", [{"input": "fail 9", "subject": "s-1", "goal_id": "job"}])
    box.retry_failed(run)

    erase(box, subject="s-1")

    assert [box.task(each).warnings for each in ("job", "remit:retry/2/job")] == [[ERASED]] * 2
    assert box.retry_failed(run).retried == 0
    own = [entry for entry, _ in box.stack.events("executor") if entry.stream.startswith(STREAMS)]
    assert {(entry.key_id, entry.content) for entry in own} == {("", b"")}


def test_jobs_of_one_thread_take_turns_though_they_are_let_go_together():
    box = Sandbox(app(max_running=5))

    run = box.start_run("crew", [{"input": word, "thread_id": "talk"} for word in "abc"])

    assert [task.output for task in box.results(run)] == ["a", "a+b", "a+b+c"]


def test_a_deployment_changes_the_limits_and_a_removed_fleet_finishes_its_jobs():
    box = Sandbox(app(max_running=1))
    run = box.start_run("crew", ["hold"] * 5)

    box.deploy(app(max_running=3))
    assert counts(box.run_status(run)) == ("running", 2, 3, 0, 0, 0)
    box.deploy(app()[:1])
    put(box, Goal("late", "quick", fleet="crew", run_id="r"))
    approve_all(box)

    assert counts(box.run_status(run)) == ("finished", 0, 0, 5, 0, 0)
    assert ending(box.task("late")) == ("failed", "unknown_agent")
    assert "no fleet 'crew'" in box.task("late").error
    box.deploy(app())
    assert counts(box.retry_failed("crew/r").run) == ("finished", 0, 0, 1, 0, 0)


def test_a_fleet_goes_on_from_its_snapshots(monkeypatch):
    monkeypatch.setattr(rules, "_RESTATE_AFTER", 0)
    box = Sandbox(app())
    paused = box.pause_run(box.start_run("crew", ["hold"] * 3))
    run = box.start_run("crew", ["quick"] * 30)

    box.approve(box.approvals()[0])
    box.advance(10)  # A checkpoint is due.
    box.deploy(app())

    assert events(box, "executor", FleetRestated)
    assert box.run_status(run).completed == 30
    assert counts(box.resume_run(paused)) == ("running", 0, 2, 1, 0, 0)


def test_a_job_holds_one_slot_for_all_its_children():
    def delegate(turn):
        calls = [ToolCall("delegate_to_worker", {"input": "hold"})] * 3
        return turn.input if turn.tool_results else Reply(tool_calls=calls)

    worker, _ = app()
    boss = Agent("boss", delegate, delegates=[worker])
    box = Sandbox([worker, boss, Fleet("bosses", boss, max_running=1)])

    run = box.start_run("bosses", [{"input": {"n": number}} for number in range(2)])

    assert (counts(run), len(box.approvals())) == (("running", 1, 1, 0, 0, 0), 3)
    assert run.awaiting_approval == 1
    approve_all(box)
    assert [task.output for task in box.results(run)] == ['{"n":0}', '{"n":1}']


def test_a_job_can_be_replayed():
    box = Sandbox(app())
    (job,) = box.results(box.start_run("crew", ["quick"]))

    assert replay(box.recording(job), app()).departure is None


@pytest.mark.parametrize(
    ("fields", "words", "is_counted"),
    [
        ({"fleet": "a/b"}, "the name of a fleet", False),
        ({"fleet": None}, "the name of a fleet", False),
        ({"run_id": None}, "cannot be a run_id", False),
        ({"goal_id": "x" * 161}, "160 bytes", False),
        ({"agent": "other"}, "go to 'worker'", True),
        ({"context": "{"}, "not valid JSON", True),
    ],
)
def test_a_faulty_job_gets_a_result_that_says_why(fields, words, is_counted):
    box = Sandbox(app())
    goal = Goal(**{"goal_id": "job", "input": "quick", "fleet": "crew", "run_id": "r"} | fields)

    put(box, Goal("fine", "quick", fleet="crew", run_id="r"), goal)

    task = box.task(goal.goal_id)
    assert (ending(task), words in task.error) == (("failed", "invalid_goal"), True)
    assert counts(box.retry_failed("crew/r").run) == ("finished", 0, 0, 1, is_counted, 0)


def test_bad_orders_are_refused_with_their_cause():
    box = Sandbox(app())
    for fleet, jobs, options, words in [
        ("crow", ["a"], {}, "no fleet 'crow'"),
        ("crew", [], {}, "one job or more"),
        ("crew", "text", {}, "one job or more"),
        ("crew", [{"inptu": "a"}], {}, "`input` and options"),
        ("crew", [{"input": "a", "goal_id": "twin"}] * 2, {}, "2 jobs have the goal_id 'twin'"),
        ("crew", ["a"], {"run_id": "a/b"}, "cannot be a run_id"),
    ]:
        with pytest.raises(RemitError, match=words):
            box.start_run(fleet, jobs, **options)
    box.stack.put(topics.FLEET_CONTROLS, "", FleetControl("crew", "r", "stop"))
    box.settle()

    assert "'stop' is no action" in rows(box, topics.DEAD_LETTERS, "detail")[-1]
    assert rows(box, topics.RESULTS, "task_id") == []


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Fleet("a b", "worker"), "cannot name a fleet"),
        (lambda: Fleet("f", gate), "Give an agent, a team or a workflow"),
        (lambda: Fleet("f", "worker", max_running=0), "max_running=0"),
        (lambda: Fleet("f", "worker", max_queue=10**6), "at most 100,000"),
        (lambda: Fleet("f", "wroker"), r"test_fleets.py:\d+: Fleet 'f' has the target 'wroker'"),
        (lambda: Fleet("crew", "worker"), "Two fleets are named 'crew'"),
    ],
)
def test_a_mistake_in_a_fleet_stops_the_app_from_loading(make, words):
    with pytest.raises(AppError, match=words):
        Sandbox([*app(), make()])
