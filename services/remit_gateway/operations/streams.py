"""Following a task live.

Events come from `remit.stream`, which may lose some, so the log says when the task is at rest.
Every item has a cursor from which any replica goes on with no gap and no repeat. The events of a
task's descendants come among its own, and say nothing of whether it is at rest.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from remit.client.views import Status, StreamItem
from remit.clock import now
from remit.codec import Codec
from remit.log import Place, Stored
from remit.progress import ERASED
from remit_gateway.access import Caller
from remit_gateway.gateway import Gateway
from remit_gateway.live import Reader
from remit_gateway.model.rows import EXECUTOR
from remit_gateway.operations import tasks
from remit_gateway.problems import bad_cursor, quoted, unavailable
from remit_schemas.public import StreamEvent
from remit_schemas.topics import STREAM

BATCH_CHARACTERS = 64 << 10
_EVENT_OVERHEAD = 200
_HEARTBEAT = 1.0
_GRACE = 3.0
"""The silence after which events that lag behind the log count as lost."""
_OVERTIME = 10.0
_EARLY_MS, _LATE_MS = 100, 60_000
_TOLD = {"waiting": "w", "finished": "f"}


class Cursor(NamedTuple):
    offset: int
    given: int = 0
    """How many characters of that record's text have gone out."""
    told: str = ""
    """Whether the task's own last event said that it waits, or that it has finished."""

    def __str__(self) -> str:
        return f"{self.offset}.{self.given}{self.told}"

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        told = text[-1] if text[-1] in _TOLD.values() else ""
        numbers = text.removesuffix(told).split(".")
        if len(numbers) != 2 or not all(n.isdecimal() and len(n) < 19 for n in numbers):
            raise bad_cursor()
        return cls(int(numbers[0]), int(numbers[1]), told)


class _Rest(NamedTuple):
    status: Status
    done: bool
    end: int
    """The task's events lie before this offset, but for those still on their way."""
    since: float
    grace: float


async def follow(
    gateway: Gateway,
    caller: Caller,
    task_id: str,
    cursor: str | None = None,
    receipt: str | None = None,
    wait: float = 60,
) -> AsyncGenerator[list[StreamItem], None]:
    """Batches of items, until the task is at rest or about `wait` seconds have passed.

    The first comes as soon as the caller has been checked, and then one at least every second.
    Nothing is read ahead, so a slow taker only falls behind. Close the generator after use.
    """
    given = Cursor.parse(cursor) if cursor else None
    at, is_accepted = await _start(gateway, caller, task_id, given, receipt)
    deadline = time.monotonic() + wait + _OVERTIME
    with gateway.live.reader(task_id, at.offset) as reader:
        resting = asyncio.create_task(_await_rest(gateway, caller, task_id, receipt, wait))
        resting.add_done_callback(lambda _: reader.woken.set())
        try:
            spoke = heard = 0.0
            while at.told != "f" and time.monotonic() < deadline:
                if time.monotonic() - spoke >= _HEARTBEAT:
                    yield [StreamItem(str(at))]
                    spoke = time.monotonic()
                patience = 0.02 if resting.done() else spoke + _HEARTBEAT - time.monotonic()
                records = await reader.take(patience)
                if records and not is_accepted:
                    await _await_acceptance(gateway, caller, task_id, receipt)
                    is_accepted = True
                items, at = _items(task_id, records, at, reader, gateway.codec)
                if items:
                    yield items
                    spoke = heard = time.monotonic()
                if resting.done() and _is_over(resting.result(), at, heard):
                    break
            rest = await resting if at.told == "f" or resting.done() else None
            yield _closing(task_id, at, rest if _is_over(rest, at, heard) else None)
        finally:
            if not resting.cancel() and not resting.cancelled():
                resting.exception()  # Or asyncio reports a failure that nobody is left to hear of.


async def _start(
    gateway: Gateway, caller: Caller, task_id: str, given: Cursor | None, receipt: str | None
) -> tuple[Cursor, bool]:
    """Where to read from, and whether the executor has accepted the goal."""
    place = gateway.live.place_of(task_id)
    # Before the look: a task that has not begun by then has all its events after this offset.
    end = (await gateway.kafka.ends([STREAM]))[place]
    task = await tasks.get(gateway, caller, task_id, 0, receipt)
    if ERASED in task.warnings:  # The topic has its words until they expire.
        at = Cursor(end)
    elif given:  # A broker's crash may have cut the topic short.
        at = given if given.offset <= end else Cursor(end, 0, given.told)
    elif task.created_at is None:
        at = Cursor(end)
    else:
        at = Cursor(await _offset_at(gateway, place, task.created_at - _EARLY_MS, end))
    return at, task.created_at is not None


async def _await_acceptance(
    gateway: Gateway, caller: Caller, task_id: str, receipt: str | None
) -> None:
    """Until then the events may be those of another caller's goal, which took the id first."""
    with gateway.follower.watches.watch() as watch:

        async def look() -> tuple[bool, bool]:
            task = await tasks.get(gateway, caller, task_id, 0, receipt)
            return (task.created_at is not None,) * 2

        watch.add(EXECUTOR, task_id)
        if not await gateway.follower.until(watch, look, _OVERTIME):
            raise unavailable(f"The executor has yet to accept the goal {quoted(task_id)}.")


async def _await_rest(
    gateway: Gateway, caller: Caller, task_id: str, receipt: str | None, wait: float
) -> _Rest | None:
    task = await tasks.get(gateway, caller, task_id, wait, receipt)
    if not task.at_rest:
        return None
    place = gateway.live.place_of(task_id)
    end = (await gateway.kafka.ends([STREAM]))[place]
    if task.finished_at:  # What other tasks have said since need not be searched.
        end = await _offset_at(gateway, place, task.finished_at + _LATE_MS, end)
    may_lag = task.streams and now() < (task.finished_at or now()) + _LATE_MS
    return _Rest(task.status, task.done, end, time.monotonic(), _GRACE if may_lag else 0)


async def _offset_at(gateway: Gateway, place: Place, moment: int, end: int) -> int:
    offset = (await gateway.kafka.offsets_at({place: moment}, committed=False))[place]
    return offset if 0 <= offset < end else end


def _is_over(rest: _Rest | None, at: Cursor, heard: float) -> bool:
    if rest is None or at.told == "f":
        return True
    is_told = at.told == "w" and not rest.done
    is_silent = time.monotonic() >= max(rest.since, heard) + rest.grace
    return at.offset >= rest.end and (is_told or is_silent)


def _items(
    task_id: str, records: Sequence[Stored], at: Cursor, reader: Reader, codec: Codec
) -> tuple[list[StreamItem], Cursor]:
    """About one batch. A long text is cut, and the rest is read again when wanted.

    The cuts fall in the same places for every reader, so all see the same items and cursors.
    """
    items: list[StreamItem] = []
    room = BATCH_CHARACTERS
    for record in records:
        if room <= 0:
            reader.go_back(record.offset)
            return items, at
        event: StreamEvent = codec.decode(STREAM, record.value)
        told = _TOLD.get(event.type or "", "") if event.task_id == task_id else at.told
        given, text = at.given if record.offset == at.offset else 0, event.text or ""
        cut = given + BATCH_CHARACTERS
        if given or len(text) > cut:
            event = replace(event, text=text[given:cut])
        if len(text) > cut:
            reader.go_back(record.offset)
            at = Cursor(record.offset, cut, told)
            return [*items, StreamItem(str(at), event)], at
        room -= len(event.text or "") + _EVENT_OVERHEAD
        at = Cursor(record.offset + 1, 0, told)
        items.append(StreamItem(str(at), event))
    return items, at if reader.position == at.offset else Cursor(reader.position, 0, at.told)


def _closing(task_id: str, at: Cursor, rest: _Rest | None) -> list[StreamItem]:
    """The last item. If the stream lost the event that tells of the rest, it is made up here."""
    if rest is None:
        return [StreamItem(str(at))]
    event = StreamEvent(task_id, "finished" if rest.done else "waiting", now(), status=rest.status)
    told = _TOLD[event.type or ""]
    if at.told in (told, "f"):
        return [StreamItem(str(at), at_rest=True)]
    return [StreamItem(str(at._replace(told=told)), event, at_rest=True)]
