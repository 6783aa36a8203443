"""What a client can do with fleets and schedules, written once as in `remit.client.verbs`."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from remit.client import verbs
from remit.client.bodies import GoalBody, new_id
from remit.client.exchange import Steps, ask
from remit.client.fleet_bodies import (
    RetryBody,
    RunControlBody,
    ScheduleAction,
    ScheduleControlBody,
    check_jobs,
)
from remit.client.fleet_views import FleetInfo, JobResult, Results, Retried, Run, ScheduleInfo
from remit.client.verbs import Duration, Named
from remit.client.views import Page
from remit.errors import RemitError
from remit_schemas.record import FinalStatus

Job = str | Mapping[str, Any] | GoalBody
"""An input, or a mapping of `input` and any options of a goal."""
RunRef = str | Run
"""A run, or "FLEET/RUN_ID"."""

_LONG_POLL = 25.0


class RunGoesOn(RemitError, TimeoutError):
    """The time was up before the run came to rest. The run goes on."""

    run: Run


def fleets() -> Steps[list[FleetInfo]]:
    """By name."""
    return (yield from ask(Page[FleetInfo], "GET", "fleets")).items


def start_run(
    fleet: str | Named,
    jobs: Iterable[Job],
    *,
    run_id: str | None = None,
    scope: Mapping[str, str] | None = None,
    on_sent: Callable[[int], object] = lambda count: None,
) -> Steps[Run]:
    """Returns once Kafka has every job. The same `run_id` and jobs again start nothing twice."""
    for body in start_bodies(jobs, run_id, scope):
        run = yield from ask(Run, "POST", "fleets", name_of(fleet), "runs", body=body)
        on_sent(body["first"] + len(body["jobs"]))
    return run


def runs(fleet: str | Named, *, limit: int | None = 100) -> Steps[list[Run]]:
    """Newest first. `limit=None` gives them all."""
    return verbs.all_of(Page[Run], ("fleets", name_of(fleet), "runs"), limit, {})


def run_status(run: RunRef, *, wait: float = 0) -> Steps[Run]:
    """The run as it stands, after waiting up to `wait` seconds (at most 60) for it to rest."""
    return ask(Run, "GET", *_path(run), wait=wait)


def wait_for_run(run: RunRef, *, timeout: Duration = None) -> Steps[Run]:
    """Returns when it is done, or paused with nothing running. Raises `RunGoesOn` at `timeout`."""
    deadline = time.monotonic() + verbs.seconds(timeout)
    while True:
        found = yield from run_status(run, wait=min(_LONG_POLL, _left(deadline)))
        if found.at_rest:
            return found
        if not _left(deadline):
            error = RunGoesOn(
                f"Run {found.run_id} has {found.queued} jobs queued and {found.running} running "
                f"after {verbs.seconds(timeout)} s. It goes on: wait again, or cancel it."
            )
            error.run = found
            raise error


def results(run: RunRef, *, status: FinalStatus | None = None) -> Steps[list[JobResult]]:
    """The last attempt of each job that has ended so far, in the order that they did."""
    page = yield from results_after(run, None, status=status)
    found = page.items
    while page.more:
        page = yield from results_after(run, page.cursor, status=status)
        found += page.items
    return found


def results_after(
    run: RunRef, cursor: str | None, *, status: FinalStatus | None = None, wait: float = 0
) -> Steps[Results]:
    """The next page of results, waiting up to `wait` seconds (at most 60) for there to be one."""
    return ask(Results, "GET", *_path(run), "results", cursor=cursor, status=status, wait=wait)


def next_results(run: RunRef, last: Results | None, status: FinalStatus | None) -> Steps[Results]:
    return results_after(run, last.cursor if last else None, status=status, wait=_LONG_POLL)


def pause_run(run: RunRef) -> Steps[Run]:
    """No more of its jobs begin until it is resumed. Those that have begun go on."""
    return _control(run, RunControlBody("pause"))


def resume_run(run: RunRef) -> Steps[Run]:
    """Lets a paused run go on."""
    return _control(run, RunControlBody("resume"))


def cancel_run(run: RunRef, *, force: bool = False) -> Steps[Run]:
    """Cancels its waiting jobs, and with `force` its running ones too."""
    return _control(run, RunControlBody("cancel", force))


def retry_failed(run: RunRef, *, max_attempts: int = 3) -> Steps[Retried]:
    """Gives one more attempt to each failed job that has had fewer than `max_attempts`."""
    body, count = RetryBody(max_attempts), 0
    while True:
        part = yield from ask(Retried, "POST", *_path(run), "retry", body=body)
        body, count = RetryBody(max_attempts, part.cursor), count + part.retried
        if part.cursor is None:
            return Retried(count, part.run)


def schedules() -> Steps[list[ScheduleInfo]]:
    """By name."""
    return (yield from ask(Page[ScheduleInfo], "GET", "schedules")).items


def schedule(schedule: str | Named) -> Steps[ScheduleInfo]:
    """One schedule, as it stands."""
    return ask(ScheduleInfo, "GET", "schedules", name_of(schedule))


def pause_schedule(schedule: str | Named) -> Steps[ScheduleInfo]:
    """It skips every time until it is resumed. Its tasks go on."""
    return control_schedule(schedule, "pause")


def resume_schedule(schedule: str | Named) -> Steps[ScheduleInfo]:
    """It fires again from its next time on."""
    return control_schedule(schedule, "resume")


def fire_schedule(schedule: str | Named) -> Steps[ScheduleInfo]:
    """Sends its goal now, even if it is paused or busy. `last_task_id` names the task."""
    return control_schedule(schedule, "fire")


def control_schedule(schedule: str | Named, action: ScheduleAction) -> Steps[ScheduleInfo]:
    body = ScheduleControlBody(action)
    return ask(ScheduleInfo, "POST", "schedules", name_of(schedule), "controls", body=body)


def start_bodies(
    jobs: Iterable[Job], run_id: str | None, scope: Mapping[str, str] | None
) -> Iterator[dict[str, Any]]:
    """Each is a `StartBody`. Every job is checked before the first is given."""
    if isinstance(jobs, str | Mapping) or not (goals := list(map(_goal, jobs))):
        raise RemitError("A run needs a list of one job or more, each an input or a mapping.")
    whole = {"run_id": run_id or new_id(), "scope": dict(scope or {}), "total": len(goals)}
    try:
        check_jobs(str(whole["run_id"]), goals)
    except ValueError as error:
        raise RemitError(f"{error}.") from None
    first = 0
    for batch in verbs.batches(goals):
        yield whole | {"jobs": batch, "first": first}
        first += len(batch)


def name_of(named: str | Named) -> str:
    return named if isinstance(named, str) else named.name


def names_of(run: RunRef) -> tuple[str, str]:
    fleet, _, run_id = run.partition("/") if isinstance(run, str) else (run.fleet, "", run.run_id)
    if not (fleet and run_id):
        raise RemitError(f"{run!r} names no run. Write the fleet's name, a slash and the run's id.")
    return fleet, run_id


def _goal(job: Job) -> GoalBody:
    if isinstance(job, GoalBody):
        return job
    try:
        options: Any = {"input": job} if isinstance(job, str) else {**job}
        goal = verbs.goal(None, **options)
    except TypeError as error:
        raise RemitError(f"A job must be an input, or `input` and options ({error}).") from None
    goal.goal_id = options.get("goal_id") or ""
    return goal


def _control(run: RunRef, body: RunControlBody) -> Steps[Run]:
    return ask(Run, "POST", *_path(run), "controls", body=body)


def _path(run: RunRef) -> tuple[str, ...]:
    fleet, run_id = names_of(run)
    return "fleets", fleet, "runs", run_id


def _left(deadline: float) -> float:
    return max(0, deadline - time.monotonic())
