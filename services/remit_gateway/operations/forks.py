"""A new task from an event of another. Whoever forks is its requester."""

import asyncio

from msgspec.structs import replace

from remit.client.oversight import Forked, NewFork
from remit.client.views import TrailEvent
from remit.errors import RemitError
from remit.replay import fork
from remit.replay.recording import Recording
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.model.queries import Paging, sees
from remit_gateway.model.rows import EXECUTOR
from remit_gateway.operations import goals, tasks, trail
from remit_gateway.problems import quoted, refused, unavailable
from remit_schemas.messages import Envelope
from remit_schemas.record import About
from remit_schemas.topics import EXECUTOR_ADMIN

_PATIENCE = 20


async def start(gateway: Gateway, caller: Caller, origin: str, asked: NewFork) -> Forked:
    """Returns once the executor has accepted the fork."""
    sight, task_id = caller.require(May.SUBMIT), asked.goal_id
    goals.require_unreserved(task_id)
    await gateway.follower.catch_up(EXECUTOR)
    await tasks.find(gateway, origin, sight)
    task = await tasks.get(gateway, caller, origin)
    recording = Recording.of(task, await _whole_trail(gateway, caller, origin))
    try:
        plan = await asyncio.to_thread(fork.plan, recording, asked.event, caller.name)
    except RemitError as error:
        raise refused(str(error)) from None
    if plan.may_act_twice and not asked.confirm:
        return Forked(None, plan.warnings)

    async def look() -> tuple[bool, bool]:
        row = (await gateway.queries.tasks_by_id([task_id])).get(task_id)
        if row and not (sees(sight, row) and await _is_fork(gateway, caller, task_id, origin)):
            raise goals.conflict(task_id)
        return bool(row), bool(row)

    with gateway.follower.watches.watch() as watch:
        watch.add(EXECUTOR, task_id)
        if not (await look())[0]:
            message = replace(plan.fork, goal=replace(plan.fork.goal, goal_id=task_id))
            envelope = Envelope(task_id, About(task_id, task_id, task_id), "", b"", "", message)
            await gateway.publish(EXECUTOR_ADMIN, [(task_id, envelope)])
        if not await gateway.follower.until(watch, look, _PATIENCE):
            raise unavailable(f"The fork {quoted(task_id)} starts once the executor has read it.")
    return Forked(task_id, plan.warnings)


async def _whole_trail(gateway: Gateway, caller: Caller, task_id: str) -> list[TrailEvent]:
    page = await trail.read(gateway, caller, task_id, Paging(1000))
    events = page.events
    while page.more:
        page = await trail.read(gateway, caller, task_id, Paging(1000, page.cursor))
        events += page.events
    return events


async def _is_fork(gateway: Gateway, caller: Caller, task_id: str, origin: str) -> bool:
    task = await tasks.get(gateway, caller, task_id)
    return (task.requested_by, task.metadata.get("forked_from")) == (caller.name, origin)
