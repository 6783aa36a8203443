"""Listing, reading and stopping threads, and keeping each to its requester."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from msgspec.structs import asdict

from remit.client.views import Page, Thread, ThreadSummary, ThreadTask
from remit.conversation import messages_of
from remit_gateway.access import Caller, May, Sight
from remit_gateway.gateway import Gateway
from remit_gateway.history import PAGE_BYTES
from remit_gateway.kafka import Position
from remit_gateway.model.marks import Traits
from remit_gateway.model.queries import Paging, sees, summary_of
from remit_gateway.model.rows import EXECUTOR, MEMORY
from remit_gateway.problems import Refused, bad_cursor, not_found, quoted
from remit_schemas.events.threads import THREAD_STREAM, ThreadOpened, TurnEnded
from remit_schemas.public import Goal, TaskControl
from remit_schemas.topics import CONTROLS

_ALL_QUEUED = 10_000


async def search(
    gateway: Gateway, caller: Caller, paging: Paging, agent: str | None = None
) -> Page[ThreadSummary]:
    sight = caller.require(May.READ)
    await gateway.follower.catch_up(EXECUTOR, MEMORY)
    page = await gateway.queries.threads(paging, Traits(sight.scope, sight.requester, agent))
    return Page(await _summaries(gateway, page.items), page.cursor)


async def get(gateway: Gateway, caller: Caller, thread_id: str, paging: Paging) -> Thread:
    """Tasks in the order that they ended. The last page closes with those that have yet to."""
    sight = caller.require(May.READ)
    await gateway.follower.catch_up(EXECUTOR, MEMORY)
    row = await _find(gateway, thread_id, sight)
    after = _after(paging.cursor, row)
    turns = await gateway.queries.turns(row.key, after, paging.limit + 1, _ALL_QUEUED)
    ended = [turn for turn in turns if turn.ended]
    fitting = sum(total <= PAGE_BYTES for total in accumulate(turn.size for turn in ended))
    count, cursor = max(1, min(paging.limit, fitting)), None
    if len(ended) > count:
        turns, cursor = ended[:count], f"{row.place}.{ended[count - 1].seq}"
    (summary,) = await _summaries(gateway, [row])
    return Thread(**asdict(summary), tasks=await _tasks(gateway, turns), cursor=cursor)


async def stop(gateway: Gateway, caller: Caller, thread_id: str, wait: float) -> ThreadSummary:
    """Waits up to `wait` seconds for its tasks to end. The stop stands even if they do not."""
    sight = caller.require(May.CONTROL)
    with gateway.follower.watches.watch() as watch:

        async def look() -> tuple[Any, bool]:
            row = await _find(gateway, thread_id, sight)
            return row, row.state != "open" and not row.busy

        watch.add(EXECUTOR, THREAD_STREAM + thread_id)
        await gateway.follower.catch_up(EXECUTOR)
        await look()
        control = TaskControl(thread_id, "stop_thread", caller.name)
        await gateway.publish(CONTROLS, [(thread_id, control)])
        row = await gateway.follower.until(watch, look, wait)
    return (await _summaries(gateway, [row]))[0]


async def require_own(gateway: Gateway, goals: Sequence[Goal], sight: Sight) -> None:
    """Refuses a goal that is aimed at a thread which its sender may not see.

    Until the executor has opened a thread, a claim that all replicas share says whose it is.
    """
    named = {goal.thread: goal for goal in goals if goal.thread}
    if not named:
        return
    known = await gateway.queries.threads_by_id(named)
    owners = await gateway.queries.claim([g for name, g in named.items() if name not in known])
    if not sight.is_confined:
        return
    # After the claims, since a claim lapses only once the log tells what became of its goal.
    await gateway.follower.catch_up(EXECUTOR)
    known = await gateway.queries.threads_by_id(named)
    for name in named:
        is_claimed = sight.requester in (None, owners.get(name, sight.requester))
        if not (sees(sight, known[name]) if name in known else is_claimed):
            raise Refused(
                403,
                "foreign_thread",
                f"The thread {quoted(name)} is another requester's or another scope's, so nothing "
                "was started.",
                "Choose another id, or let `prompt` make one.",
            )


async def _find(gateway: Gateway, thread_id: str, sight: Sight) -> Any:
    row = (await gateway.queries.threads_by_id([thread_id])).get(thread_id)
    if row is None or not sees(sight, row):
        raise not_found("thread", thread_id, "threads list")
    return row


def _after(cursor: str | None, row: Any) -> int:
    """A cursor names the opening too, since an erased thread's id may be used again."""
    if not cursor:
        return -1
    opening, _, seq = cursor.partition(".")
    if opening != str(row.place) or not seq.isdecimal() or len(seq) > 18:
        raise bad_cursor()
    return int(seq)


async def _summaries(gateway: Gateway, rows: Sequence[Any]) -> list[ThreadSummary]:
    openings = {
        opened.position: (event.title, opened.entry.about.scope)
        for opened in await gateway.history.entries(map(_position, rows))
        for event in opened.events
        if isinstance(event, ThreadOpened)
    }
    return [_summary(row, *openings.get(_position(row), ("", {}))) for row in rows]


def _summary(row: Any, title: str, scope: dict[str, str]) -> ThreadSummary:
    return ThreadSummary(
        thread_id=row.thread_id.decode(),
        status=row.state if row.state != "open" else "running" if row.busy else "idle",
        title=None if title.startswith(THREAD_STREAM) else title or None,  # Of an empty input.
        agent=row.agent.decode() or None,
        requested_by=row.requested_by.decode() or None,
        scope=scope,
        created_at=row.at,
        updated_at=row.updated,
    )


async def _tasks(gateway: Gateway, turns: Sequence[Any]) -> list[ThreadTask]:
    said = {
        # A provider's state is for that provider alone.
        seq: [replace(message, state="") for message in messages_of(event.turn)]
        for _, entry, events in await gateway.history.entries(
            _position(turn) for turn in turns if turn.ended
        )
        for seq, event in enumerate(events, entry.seq)
        if isinstance(event, TurnEnded) and event.turn
    }
    rows = await gateway.queries.tasks_by_id(turn.task_id.decode() for turn in turns)
    return [
        ThreadTask(**asdict(summary_of(row)), messages=said.get(turn.seq, []))
        for turn in turns
        if (row := rows.get(turn.task_id.decode()))
    ]


def _position(row: Any) -> Position:
    return Position(EXECUTOR.name, row.part, row.place)
