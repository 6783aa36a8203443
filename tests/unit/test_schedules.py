"""Delayed goals and schedules, on the real services in memory."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from remit import Fleet, RemitError, Schedule
from remit.errors import AppError
from remit.schedule import first_after, last_until
from remit.testing import Sandbox, sandbox
from remit_schemas import topics
from remit_schemas.events.schedules import FiringSkipped
from remit_schemas.fleets import Timing
from remit_schemas.public import ScheduleControl
from tests.unit.fleet_kit import app, approve_all, counts, erase
from tests.unit.kit import ending, events, rows

NOON = datetime(2031, 5, 5, 12, 10, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.fixture(autouse=True)
def still_clock(monkeypatch):
    monkeypatch.setattr(sandbox, "now", lambda: ms(NOON))


def ms(time):
    return round(time.timestamp() * 1000)


def hourly(**options):
    return [*app(), Schedule("report", "worker", **{"cron": "0 * * * *", "input": "go"} | options)]


def fired(box):
    return [task_id[-6:-1] for task_id in rows(box, topics.RESULTS, "task_id")]


def test_a_delayed_goal_starts_at_its_time_and_its_wait_is_no_latency():
    box = Sandbox(app())
    task = box.run("worker", "go", not_before=NOON + DAY)

    box.advance(DAY - timedelta(seconds=1))
    box.deploy(app())
    assert box.task(task).status == "scheduled"
    assert rows(box, topics.POLICY_DECISION_ROWS, "verdict") == []
    box.advance(1)

    assert box.task(task).output == "go"
    assert rows(box, topics.TASK_ROWS, "duration_ms") == [0]
    assert box.run("worker", "past", not_before=NOON).output == "past"


def test_a_delayed_goal_obeys_controls_and_its_deadline():
    box = Sandbox(app())
    cancelled, paused = (box.run("worker", "go", not_before=NOON + HOUR) for _ in range(2))
    overtaken = box.run("worker", "go", not_before=NOON + HOUR, deadline=NOON + 2 * HOUR)
    absurd = box.run("worker", "go", not_before=NOON + HOUR, deadline=NOON + HOUR)

    assert (box.cancel(cancelled).status, box.pause(paused).status) == ("cancelled", "paused")
    box.advance(DAY)

    assert ending(absurd) == ("failed", "invalid_goal")
    assert ending(box.task(overtaken)) == ("failed", "deadline_exceeded")
    assert (box.task(paused).status, box.resume(paused).output) == ("paused", "go")


def test_a_delayed_goal_claims_its_thread_at_once_and_queues_there_at_its_time():
    box = Sandbox(app())
    delayed = box.prompt("worker", "later", "talk", not_before=NOON + HOUR)

    assert box.prompt("worker", "hi", "talk", scope={"a": "b"}).error_code == "thread_not_found"
    assert box.prompt("worker", "now", "talk").output == "now"
    box.prompt("worker", "hold", "talk")
    box.advance(HOUR)
    assert box.task(delayed).status == "scheduled"
    approve_all(box)

    assert box.task(delayed).output == "now+hold+later"


def test_a_delayed_goal_does_not_join_another_thread_of_the_same_id():
    box = Sandbox(app())
    first = box.prompt("worker", "hi", "talk", subject="s-1")
    delayed = box.prompt("worker", "later", "talk", subject="s-1", not_before=NOON + HOUR)
    erase(box, task_id=first.task_id)
    box.advance(1)
    box.prompt("worker", "another's", "talk", subject="s-1")

    box.advance(HOUR)

    assert ending(box.task(delayed)) == ("failed", "thread_not_found")


def test_a_delayed_job_is_counted_and_takes_no_slot_until_its_time():
    box = Sandbox([app()[0], Fleet("crew", "worker", max_running=1)])
    run = box.start_run("crew", [{"input": "later", "not_before": NOON + HOUR}, "now", "hold"])
    assert counts(run) == ("running", 1, 1, 1, 0, 0)

    box.advance(HOUR)
    assert counts(box.run_status(run)) == ("running", 1, 1, 1, 0, 0)
    approve_all(box)

    assert [task.output for task in box.results(run)] == ["now", "held", "later"]


def test_a_schedule_fires_once_at_each_time_through_restarts():
    options = {"scope": {"site": "a"}, "metadata": {"k": "v"}, "context": {"n": 1}}
    box = Sandbox(hourly(**options))

    for _ in range(6):
        box.advance(HOUR / 2)
        box.deploy(hourly(**options))

    assert fired(box) == ["13:00", "14:00", "15:00"]
    found = box.schedule("report")
    assert (found.next_at, found.last_status) == (ms(NOON.replace(hour=16, minute=0)), "completed")
    task = box.task("remit:firing/report/2031-05-05T15:00Z")
    assert (task.scope, task.metadata, task.evidence) == ({"site": "a"}, {"k": "v"}, '{"n":1}')
    assert (task.task_id, task.requested_by) == (found.last_task_id, "remit:schedule/report")


@pytest.mark.parametrize(("max_delay", "expected"), [(None, ["12:00"]), (60, [])])
def test_of_the_missed_times_the_last_fires_unless_it_is_too_old(max_delay, expected):
    box = Sandbox(hourly(max_delay=max_delay))

    box.advance(20 * DAY)

    assert fired(box) == expected
    assert events(box, "executor", FiringSkipped)[0].since == ms(NOON.replace(hour=13, minute=0))
    assert box.schedule("report").skipped_why == "missed"
    box.advance(timedelta(minutes=50))
    assert fired(box) == [*expected, "13:00"]


@pytest.mark.parametrize(("overlap", "waiting"), [("skip", 1), ("allow", 2)])
def test_overlap_says_whether_it_fires_while_its_last_task_goes_on(overlap, waiting):
    box = Sandbox(hourly(input="hold", overlap=overlap))
    for _ in range(2):
        box.advance(HOUR)

    assert len(box.approvals()) == waiting
    for request in box.approvals():
        box.cancel(request.task_id)
    box.advance(HOUR)
    assert [request.task_id[-6:-1] for request in box.approvals()] == ["15:00"]


def test_a_pause_skips_its_times_and_outlasts_a_deployment():
    box = Sandbox(hourly())

    assert box.pause_schedule("report").next_at is None
    box.deploy(hourly(cron="30 * * * *"))
    box.advance(3 * HOUR)
    assert box.fire_schedule("report").last_status == "completed"
    assert not box.resume_schedule("report").paused
    box.advance(HOUR / 2)

    assert fired(box)[1:] == ["15:30"]


def test_an_order_that_is_sent_twice_fires_once():
    box = Sandbox(hourly())

    for control_id, action in ("a", "fire"), ("a", "fire"), ("b", "fire"), ("c", "burn"):
        control = ScheduleControl("report", action, "ops", control_id)
        box.stack.put(topics.SCHEDULE_CONTROLS, "", control)
    box.settle()

    assert rows(box, topics.RESULTS, "requested_by") == ["ops", "ops"]
    assert rows(box, topics.DEAD_LETTERS, "reason") == ["invalid_control"]


def test_a_deployment_changes_and_removes_a_schedule():
    box = Sandbox(hourly())
    box.deploy(hourly(cron="45 * * * *", input="new"))
    box.advance(HOUR)
    assert (fired(box), rows(box, topics.RESULTS, "output")) == (["12:45"], ["new"])

    box.deploy(app())
    box.advance(DAY)
    with pytest.raises(RemitError, match="no schedule 'report'"):
        box.fire_schedule("report")
    box.deploy(hourly())
    assert fired(box) == ["12:45"]
    box.advance(HOUR)
    assert fired(box) == ["12:45", "14:00"]


def test_a_replica_with_another_app_waits_a_little_for_news_of_it():
    box = Sandbox(hourly())
    published = box.stack.records(topics.DECLARATIONS)[-1]
    box.deploy(hourly(input="other"))
    box.stack.put(topics.DECLARATIONS, published.stream, published)

    box.advance(HOUR)
    assert fired(box) == []
    box.advance(30)

    assert rows(box, topics.RESULTS, "output") == ["go"]


@pytest.mark.parametrize(
    ("cron", "day", "expected"),
    [
        ("30 2 * * *", "2031-03-30", ["03:00+0200"]),
        ("*/30 2 * * *", "2031-03-30", []),
        ("30 2 * * *", "2031-10-26", ["02:30+0200"]),
        ("*/30 2 * * *", "2031-10-26", ["02:00+0200", "02:30+0200", "02:00+0100", "02:30+0100"]),
    ],
)
def test_when_the_clocks_change_a_fixed_time_fires_once(cron, day, expected):
    timing, zone = Timing(cron, "Europe/Berlin"), ZoneInfo("Europe/Berlin")
    midnight = ms(datetime.fromisoformat(day).replace(tzinfo=zone))
    moments = range(midnight, midnight + 6 * topics.HOUR, 7 * 60_000)

    times = sorted({first_after(timing, moment) for moment in moments})[:-1]

    assert [f"{datetime.fromtimestamp(time / 1000, zone):%H:%M%z}" for time in times] == expected
    known = first_after(timing, midnight - 40 * topics.DAY)
    earlier = last_until(timing, known, midnight)
    for moment in moments:
        assert last_until(timing, known, moment) == max(t for t in (earlier, *times) if t <= moment)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "* * * * * *"}, "Wrong number of fields"),
        ({"cron": "0 0 31 2 *"}, "Bad day-of-month"),
        ({"cron": "0 0 */20 * 1L"}, "No date matches"),
        ({"timezone": "Mars/Olympus"}, "IANA"),
        ({"timezone": "Europe"}, "IANA"),
        ({"overlap": "queue"}, '"skip" or "allow"'),
        ({"max_delay": -1}, "max_delay=-1"),
        ({"scope": {"site": 1}}, "dict of strings"),
        ({"context": object()}, "JSON cannot hold"),
        ({"input": "x" * 2**20}, "1,048,576 bytes"),
    ],
)
def test_a_mistake_in_a_schedule_is_found_when_it_is_defined(options, words):
    with pytest.raises(AppError, match=words):
        hourly(**options)
