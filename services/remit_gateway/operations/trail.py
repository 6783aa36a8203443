"""A task's trail: what every service recorded about it, in order.

Services commit apart from each other, so an earlier event can come to light after a later one. A
cursor therefore names the next offset in each partition, not a place in the merged order.
"""

import asyncio
import heapq
from collections import defaultdict
from itertools import islice, takewhile
from typing import Any

from remit.client.views import FINAL, Trail, TrailEvent
from remit.log import Place
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.history import Opened
from remit_gateway.kafka import Position
from remit_gateway.model.queries import Paging
from remit_gateway.model.rows import TRAIL, unpack
from remit_gateway.operations import tasks
from remit_gateway.operations.goals import Receipt
from remit_gateway.problems import bad_cursor
from remit_schemas.events.executor import ControlKept
from remit_schemas.topics import HOUR, REQUESTS

_NUMBER = {topic.name: number for number, topic in enumerate(TRAIL)}
_CLOCK_SKEW = HOUR


async def read(
    gateway: Gateway, caller: Caller, task_id: str, paging: Paging, wait: float = 0
) -> Trail:
    """Waits up to `wait` seconds for an event, unless the task has ended or needs a person."""
    sight = caller.require(May.READ)
    with gateway.follower.watches.watch() as watch:

        async def look() -> tuple[Trail, bool]:
            row, sent = await tasks.find(gateway, task_id, sight)
            if sent:
                receipt = Receipt.parse(sent.receipt)
                await tasks.raise_if_dead(gateway, watch, task_id, receipt, sight)
                return Trail([], "", more=False, at_rest=False), False
            at_rest = await _at_rest(gateway, task_id, row.shown)
            if at_rest:  # What brought it to rest may have reached only the executor's topic.
                await gateway.follower.catch_up(*TRAIL)
                row, _ = await tasks.find(gateway, task_id, sight)
            trail = await _page(gateway, row, paging, at_rest)
            return trail, at_rest or trail.more or bool(trail.events)

        for topic in *TRAIL, REQUESTS:
            watch.add(topic, task_id)
        await gateway.follower.catch_up(*TRAIL, REQUESTS)
        return await gateway.follower.until(watch, look, wait)


async def _at_rest(gateway: Gateway, task_id: str, status: str) -> bool:
    if status == "awaiting_approval":
        return bool(await tasks.pending(gateway, task_id))
    return status in (*FINAL, "paused")


async def _page(gateway: Gateway, row: Any, paging: Paging, at_rest: bool) -> Trail:
    starts = _starts(paging.cursor)
    unread: dict[Place, list[Position]] = defaultdict(list)
    for position in unpack(row.positions):
        if position.offset >= starts.get(position[:2], 0):
            unread[position[:2]].append(position)
    runs: dict[Place, list[Opened]] = defaultdict(list)
    wanted = (run[: paging.limit + 1] for run in unread.values())
    read = dict(zip(unread, await asyncio.gather(*map(gateway.history.first, wanted)), strict=True))
    for opened in await gateway.history.open([r for records, _ in read.values() for r in records]):
        runs[opened.position[:2]].append(opened)
    # Past the end of a run that was cut short, the order is not known.
    ends = [_order(runs[place][-1]) for place, (_, is_whole) in read.items() if not is_whole]
    merged = takewhile(
        lambda opened: all(_order(opened) <= end for end in ends),
        heapq.merge(*runs.values(), key=_order),
    )
    events: list[TrailEvent] = []
    for opened in islice(merged, paging.limit):
        starts[opened.position[:2]] = opened.position.offset + 1
        is_own = opened.entry.at >= row.at - _CLOCK_SKEW  # Or of an earlier task with this id.
        if is_own or any(isinstance(event, ControlKept) for event in opened.events):
            events += TrailEvent.all_of(opened.position.topic, opened.entry, opened.events)
    cursor = "-".join(
        f"{_NUMBER[topic]}.{part}.{at}" for (topic, part), at in sorted(starts.items())
    )
    more = bool(ends) or next(merged, None) is not None
    return Trail(events, cursor, more, at_rest)


def _order(opened: Opened) -> tuple[int, int, int]:
    return opened.entry.at, _NUMBER[opened.position.topic], opened.position.partition


def _starts(cursor: str | None) -> dict[Place, int]:
    try:
        parts = [map(int, part.split(".")) for part in cursor.split("-")] if cursor else []
        return {(TRAIL[number].name, partition): offset for number, partition, offset in parts}
    except (ValueError, IndexError):
        raise bad_cursor() from None
