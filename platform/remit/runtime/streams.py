"""A partition's live streams: the recently used in memory, the rest in the store.

A stream leaves memory only when the store has all its entries and knows when to bring it back.
"""

import heapq
from collections.abc import Iterator
from typing import Any

from remit.entries import Reader, content_of, events_with
from remit.errors import RemitError
from remit.runtime.service import IDLE, Agenda, Context, Service
from remit.runtime.store import Index, Store
from remit.runtime.stream import Stream
from remit_schemas import topics
from remit_schemas.events import Entry

_STREAM_OVERHEAD = 3072
_TIMERS_AT_ONCE = 1000


class Streams:
    def __init__(
        self,
        service: Service[Any, Any],
        store: Store,
        reader: Reader,
        ctx: Context[Any],
        idle_bytes: int,
    ) -> None:
        self._service, self._store, self._reader, self._ctx = service, store, reader, ctx
        self._idle_bytes = idle_bytes
        self.loaded: dict[str, Stream] = {}
        """In the order of their last use."""
        self.busy = 0
        self.has_grown = False
        # Since the last checkpoint:
        self.ended: dict[str, int] = {}
        """Streams that ended while the store still has them, and how many chunks it has."""
        self.memos: dict[str, bytes] = {}

        self._timers: list[tuple[int, str]] = []
        self._cursor = (0, "")
        """The store's timers up to here were brought into memory."""
        self._next_stored = 1

    def get(self, stream_id: str) -> Stream:
        """The live stream, or a fresh one that `update` keeps if it has gained events."""
        stream = self.loaded.get(stream_id)
        if stream is None:
            stream = Stream(stream_id, self._service.initial(stream_id))
            stored = None if stream_id in self.ended else self._store.load(stream_id)
            if stored:
                focus = self._ctx.stream  # A rule may be peeking.
                self._load(stream, *stored)
                self._ctx.stream = focus
        return stream

    def memo(self, stream_id: str) -> bytes | None:
        return self.memos[stream_id] if stream_id in self.memos else self._store.memo(stream_id)

    def fold(self, stream: Stream, entry: Entry) -> int:
        """Gives the size of its content."""
        if entry.seq != stream.seq:
            raise RemitError(
                f"{topics.EVENTS[self._service.name].name} has event {entry.seq} of stream "
                f"{stream.id!r} where event {stream.seq} should be, so records are missing or "
                "doubled. Restore the topic from a backup."
            )
        stream.state.about, stream.traceparent = entry.about, entry.traceparent
        plain = content_of(entry, stream.key)
        for event in events_with(entry, plain):
            self._service.evolve(stream.state, event)
        stream.seq += len(entry.events)
        return len(plain)

    def update(self, stream: Stream) -> None:
        """Takes note of a stream whose state or agenda may have changed."""
        if stream.state.done or not stream.seq:
            self._plan(stream, IDLE)
            self.loaded.pop(stream.id, None)
            if stream.chunks:
                self.ended[stream.id] = stream.chunks
            if stream.state.done and stream.state.memo is not None:
                self.memos[stream.id] = stream.state.memo
        else:
            self._ctx.stream = stream.id
            self._plan(stream, self._service.agenda(stream.state, self._ctx))
            self.loaded.pop(stream.id, None)
            self.loaded[stream.id] = stream

    def watching(self) -> list[str]:
        """Streams that wait for the deployment or a table, or that now have to."""
        lacking = (p for p in self._store.pins() if self._service.lacks(self._ctx.world, p))
        stranded = [stream_id for pin in lacking for stream_id in self._store.pinned_to(pin)]
        loaded = [stream.id for stream in self.loaded.values() if stream.agenda.watching]
        return list(dict.fromkeys(loaded + self._store.watching() + stranded))

    def next_timer(self) -> int | None:
        times = [self._timers[0][0]] if self._timers else []
        return min([*times, self._next_stored] if self._next_stored else times, default=None)

    def due(self, now: int) -> Iterator[Stream]:
        if 0 < self._next_stored <= now:
            self._load_due(now)
        for _ in range(_TIMERS_AT_ONCE):
            if not self._timers or self._timers[0][0] > now:
                return
            wake_at, stream_id = heapq.heappop(self._timers)
            stream = self.loaded.get(stream_id)
            if stream and stream.agenda.wake_at == wake_at:
                stream.agenda = stream.agenda._replace(wake_at=0)
                yield stream

    def saved(self) -> None:
        self.ended, self.memos = {}, {}
        self.evict()

    def evict(self) -> None:
        """The store has every entry, so idle streams may leave memory, the longest idle first."""
        self.has_grown = False
        idle = [stream for stream in self.loaded.values() if self._may_leave(stream)]
        excess = sum(stream.size + _STREAM_OVERHEAD for stream in idle) - self._idle_bytes
        for stream in idle:
            if excess <= 0:
                break
            excess -= stream.size + _STREAM_OVERHEAD
            del self.loaded[stream.id]
        self._timers = [(s.agenda.wake_at, s.id) for s in self.loaded.values() if s.agenda.wake_at]
        heapq.heapify(self._timers)
        self._next_stored = 1

    def _may_leave(self, stream: Stream) -> bool:
        wake_at = stream.agenda.wake_at
        will_be_found = not wake_at or (wake_at, stream.id) > self._cursor
        return will_be_found and not stream.busy and stream.saved_as == stream.index

    def _plan(self, stream: Stream, agenda: Agenda) -> None:
        if agenda is stream.agenda:
            return
        if agenda.wake_at and agenda.wake_at != stream.agenda.wake_at:
            heapq.heappush(self._timers, (agenda.wake_at, stream.id))
        self.busy -= stream.busy
        stream.agenda = agenda
        self.busy += stream.busy

    def _load(self, stream: Stream, key: bytes, index: Index, chunks: list[list[bytes]]) -> None:
        topic = topics.EVENTS[self._service.name]
        for chunk in chunks:
            for value in chunk:
                entry = self._reader.codec.decode(topic, value)
                stream.seq = stream.seq or entry.seq  # The first may be a snapshot.
                if entry.key_id and not stream.key:
                    stream.key = self._reader.vault.unwrap(entry.key_id, key)
                stream.size += self.fold(stream, entry)
        stream.chunks, stream.saved_as, self.has_grown = len(chunks), index, True
        self.update(stream)

    def _load_due(self, now: int) -> None:
        timers = self._store.timers_after(self._cursor, _TIMERS_AT_ONCE)
        self._next_stored = 1 if timers else 0
        for timer in timers:
            if timer[0] > now:
                self._next_stored = timer[0]
                break
            self._cursor = timer
            stream = self.get(timer[1])
            if stream.seq:  # Loading it may have moved its agenda on, and so hidden the timer.
                self._plan(stream, stream.agenda._replace(wake_at=timer[0]))
