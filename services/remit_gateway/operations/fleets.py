"""Starting a fleet's runs, following them, and changing their course.

A run belongs to the requester and the scope that opened it. The fleet's own stream settles who that
is, so jobs are sent only once the log says so.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from remit.client.fleet_bodies import RetryBody, RunControlBody, StartBody
from remit.client.fleet_views import FleetInfo, JobResult, Results, Retried, Run
from remit.client.views import Page
from remit.fleet_ledger import Tally, fleet_view
from remit.progress import Progress
from remit.retrying import retries
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.history import PAGE_BYTES, Opened, fold
from remit_gateway.model import fleets as model
from remit_gateway.model.queries import Paging
from remit_gateway.model.rows import EXECUTOR, MEMORY, unpack
from remit_gateway.operations import goals
from remit_gateway.problems import Refused, not_found, quoted, unavailable
from remit_schemas.events.fleets import FLEET_STREAM
from remit_schemas.messages import Envelope
from remit_schemas.public import FleetControl
from remit_schemas.record import About, FinalStatus
from remit_schemas.topics import EXECUTOR_ADMIN, FLEET_CONTROLS, REQUESTS

T = TypeVar("T")
Folded = tuple[Progress, About]

_PATIENCE, _SHORTEST_PAUSE, _LONGEST_PAUSE = 10.0, 0.05, 0.5
_READ_AT_ONCE, _RETRIED_AT_ONCE = 50, 500
_TAKEN_EFFECT: dict[str, Callable[[Run], bool]] = {
    "pause": lambda run: run.status != "running",
    "resume": lambda run: run.status != "paused",
    "cancel": lambda run: run.status == "cancelling" and not run.queued,
}


async def search(gateway: Gateway, caller: Caller) -> Page[FleetInfo]:
    caller.require(May.READ)
    await gateway.follower.catch_up(EXECUTOR)
    found = (await _fleets(gateway)).values()
    return Page([each for each in found if not each.removed or each.queued or each.running])


async def runs(gateway: Gateway, caller: Caller, fleet: str, paging: Paging) -> Page[Run]:
    caller.require(May.READ)
    await gateway.follower.catch_up(EXECUTOR)
    if fleet not in await _fleets(gateway):
        raise not_found("fleet", fleet, "fleets list")
    tallies, cursor = await model.runs(gateway.database.query, fleet, *paging)
    seen = (t.view(fleet, run_id) for run_id, t in tallies.items() if _sees(caller, May.READ, t))
    return Page(list(seen), cursor)


async def start(gateway: Gateway, caller: Caller, fleet: str, body: StartBody) -> Run:
    caller.require(May.SUBMIT)
    body.scope = caller.confine(body.scope)
    await gateway.follower.catch_up(EXECUTOR)
    info, run = await _deployed(gateway, fleet), await _own(gateway, caller, fleet, body.run_id)
    if body.size > run.size:
        _require_room(info, body.size - run.joined)
        run = await _open(gateway, caller, fleet, body, body.size)
    outcomes = await goals.submit(gateway, caller, body.goals(fleet))
    if conflicts := [each.task_id for each in outcomes if each.outcome == "conflict"]:
        raise Refused(
            409,
            "goal_id_conflict",
            f"{len(conflicts)} of the jobs, {quoted(conflicts[0])} first, have the ids of other "
            "goals, and were not started. The run waits for them.",
            "Give them ids of their own and start it again, or cancel it.",
        )
    size = run.joined + sum(each.outcome == "accepted" for each in outcomes)
    if size > run.size:  # Other jobs than before, under ids of their own.
        run = await _open(gateway, caller, fleet, body, size)
    return run.view(fleet, body.run_id)


async def get(gateway: Gateway, caller: Caller, fleet: str, run_id: str, wait: float = 0) -> Run:
    """Waits up to `wait` seconds for it to be done, or paused with nothing running."""
    caller.require(May.READ)

    async def look() -> tuple[Run, bool]:
        run = await _find(gateway, caller, May.READ, fleet, run_id)
        return run, run.at_rest

    await gateway.follower.catch_up(REQUESTS)
    return await until(gateway, FLEET_STREAM + fleet, look, wait)


async def results(
    gateway: Gateway,
    caller: Caller,
    fleet: str,
    run_id: str,
    paging: Paging,
    status: FinalStatus | None = None,
    wait: float = 0,
) -> Results:
    """Waits up to `wait` seconds for there to be one."""
    caller.require(May.READ)
    after, query = model.number(paging.cursor or "0"), gateway.database.query

    async def look() -> tuple[tuple[Run, dict[str, int]], bool]:
        # In this order, so that a run that is done has no result beyond these.
        run = await _find(gateway, caller, May.READ, fleet, run_id)
        ended = await model.ended(
            query, f"{fleet}/{run_id}", after, model.NO_END, status, paging.limit + 1
        )
        return (run, ended), bool(ended) or run.done

    run, ended = await until(gateway, FLEET_STREAM + fleet, look, wait)
    tasks = await _finished(gateway, list(ended)[: paging.limit])
    last, more = ended[tasks[-1][1].task_id] if tasks else after, len(tasks) < len(ended)
    seen = [JobResult.of_job(*task) for task in _seen(caller, May.READ, tasks)]
    return Results(seen, str(last), more, run.done and not more)


async def control(
    gateway: Gateway, caller: Caller, fleet: str, run_id: str, body: RunControlBody, wait: float
) -> Run:
    """Waits up to `wait` seconds for the effect. The control stands even if that is not enough."""
    caller.require(May.CONTROL)

    async def look() -> tuple[Run, bool]:
        run = await _find(gateway, caller, May.CONTROL, fleet, run_id)
        return run, run.done or (not body.force and _TAKEN_EFFECT[body.action](run))

    if (run := await until(gateway, FLEET_STREAM + fleet, look, 0)).done:
        return run
    await _send(gateway, FleetControl(fleet, run_id, body.action, caller.name, body.force))
    return await until(gateway, FLEET_STREAM + fleet, look, wait)


async def retry(
    gateway: Gateway, caller: Caller, fleet: str, run_id: str, body: RetryBody
) -> Retried:
    """The cursor holds where the failures ended at first, so one order retries no job twice."""
    caller.require(May.CONTROL)
    await gateway.follower.catch_up(EXECUTOR)
    run, query = await _find(gateway, caller, May.CONTROL, fleet, run_id), gateway.database.query
    name = f"{fleet}/{run_id}"
    start, _, end = (body.cursor or f"0.{await model.last_ended(query, name)}").partition(".")
    after, last = model.number(start), model.number(end)
    failed = await model.ended(query, name, after, last, "failed", _RETRIED_AT_ONCE + 1)
    info = await _deployed(gateway, fleet)
    _require_room(info, min(1, len(failed)))
    tasks = await _finished(gateway, list(failed)[: min(_RETRIED_AT_ONCE, _room(info))])
    own = _seen(caller, May.CONTROL, tasks)
    forks = {fork.goal.goal_id: fork for fork in retries(own, run, body.max_attempts)}
    messages = ((i, Envelope(i, About(i, i, i), "", b"", "", fork)) for i, fork in forks.items())
    await gateway.publish(EXECUTOR_ADMIN, messages)

    async def look() -> tuple[None, bool]:
        still = await model.ended(query, name, after, last, "failed", _RETRIED_AT_ONCE)
        return None, not any(fork.origin_task_id in still for fork in forks.values())

    await until(gateway, FLEET_STREAM + fleet, look, _PATIENCE)  # Or it would still seem done.
    reached = failed[tasks[-1][1].task_id] if tasks else after
    cursor = f"{reached}.{last}" if len(tasks) < len(failed) else None
    return Retried(len(forks), await _find(gateway, caller, May.CONTROL, fleet, run_id), cursor)


async def until(
    gateway: Gateway, stream: str, look: Callable[[], Awaitable[tuple[T, bool]]], wait: float
) -> T:
    """Looks after changes of the stream, ever less often: each look has the read model written."""
    began = time.monotonic()

    async def look_calmly() -> tuple[T, bool]:
        waited = time.monotonic() - began
        if (pause := min(_LONGEST_PAUSE, waited / 2, wait - waited)) > _SHORTEST_PAUSE:
            await asyncio.sleep(pause)
            await gateway.follower.catch_up()
        value, content = await look()
        return value, content or time.monotonic() - began >= wait

    with gateway.follower.watches.watch() as watch:
        watch.add(EXECUTOR, stream)
        await gateway.follower.catch_up(EXECUTOR)
        return await gateway.follower.until(watch, look_calmly, wait)


async def _fleets(gateway: Gateway) -> dict[str, FleetInfo]:
    query = gateway.database.query
    declared, loads = await model.declared(query, FLEET_STREAM), await model.loads(query)
    return {n: fleet_view(n, facts, *loads.get(n, (0, 0))) for n, facts in declared.items()}


async def _deployed(gateway: Gateway, name: str) -> FleetInfo:
    if (found := (await _fleets(gateway)).get(name)) is None or found.removed:
        raise not_found("fleet", name, "fleets list")
    return found


def _sees(caller: Caller, may: May, run: Tally) -> bool:
    return caller.sees(may, run.requested_by, run.scope or {})


def _seen(caller: Caller, may: May, tasks: list[Folded]) -> list[Folded]:
    """A producer on Kafka may have put anyone's jobs in a run."""
    return [(p, about) for p, about in tasks if caller.sees(may, about.requested_by, about.scope)]


async def _find(gateway: Gateway, caller: Caller, may: May, fleet: str, run_id: str) -> Run:
    run = await model.run(gateway.database.query, fleet, run_id)
    if run is None or not _sees(caller, may, run):
        raise not_found("run", f"{fleet}/{run_id}", "fleets runs FLEET")
    return run.view(fleet, run_id)


async def _own(gateway: Gateway, caller: Caller, fleet: str, run_id: str) -> Tally:
    """The run that jobs are meant for. It is empty if there is none yet."""
    run, remedy = await model.run(gateway.database.query, fleet, run_id), "Choose another run_id."
    if run and not _sees(caller, May.SUBMIT, run):
        detail = f"The run {quoted(run_id)} is another requester's, so nothing was started."
        raise Refused(403, "foreign_run", detail, remedy)
    if run and run.state == "cancelled":
        detail = f"The run {quoted(run_id)} was cancelled, and takes no more jobs."
        raise Refused(409, "run_cancelled", detail, remedy)
    return run or Tally()


async def _open(gateway: Gateway, caller: Caller, fleet: str, body: StartBody, size: int) -> Tally:
    async def look() -> tuple[Tally, bool]:
        run = await _own(gateway, caller, fleet, body.run_id)
        return run, run.size >= size

    opening = FleetControl(fleet, body.run_id, "open", caller.name, None, size, body.scope)
    await _send(gateway, opening)
    if (run := await until(gateway, FLEET_STREAM + fleet, look, _PATIENCE)).size < size:
        raise unavailable("The executor has yet to open the run.")
    return run


async def _send(gateway: Gateway, control: FleetControl) -> None:
    await gateway.publish(FLEET_CONTROLS, [(FLEET_STREAM + control.fleet, control)])


def _room(fleet: FleetInfo) -> int:
    return max(0, fleet.max_queue - fleet.queued) + max(0, fleet.max_running - fleet.running)


def _require_room(fleet: FleetInfo, jobs: int) -> None:
    """The fleet has the last word, on each job. What the gateway can see it says at once."""
    if jobs > (room := _room(fleet)):
        raise Refused(
            409,
            "queue_full",
            f"The fleet {fleet.name!r} has room for {room:,} more jobs, and not for {jobs:,}.",
            "Send fewer, wait for others to end, or raise its max_queue.",
        )


async def _finished(gateway: Gateway, task_ids: Sequence[str]) -> list[Folded]:
    """The first of the tasks, for as long as they fit a page and the read model has their ends."""
    found: list[Folded] = []
    if task_ids:
        await gateway.follower.catch_up(EXECUTOR, MEMORY)  # Which tells of erasures.
    size = 0
    while len(found) < len(task_ids) and size < PAGE_BYTES:
        part = task_ids[len(found) :][:_READ_AT_ONCE]
        rows = (await gateway.queries.tasks_by_id(part)).values()
        positions = (p for row in rows for p in unpack(row.positions) if p.topic == EXECUTOR.name)
        by_task: defaultdict[str, list[Opened]] = defaultdict(list)
        for opened in await gateway.history.entries(positions):
            by_task[opened.entry.stream].append(opened)
            size += len(opened.entry.content)
        for task_id in part:
            if (task := fold(by_task[task_id])) is None or not task[0].finished:
                return found
            found.append(task)
    return found
