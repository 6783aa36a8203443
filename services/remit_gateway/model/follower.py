"""Follows the log into the read model.

Every replica reads every record, and whichever comes first stores it. While nobody asks, records
pile up for a few seconds, so that a short task costs one row, written once. A caller never sees
that delay: `catch_up` has whatever Kafka holds stored at once.
"""

import asyncio
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from operator import attrgetter
from typing import Any, TypeVar

import prometheus_client as prometheus
from aiokafka import TopicPartition

from remit.codec import Codec
from remit.log import Place
from remit_gateway.kafka import Kafka
from remit_gateway.model.database import Database, Offsets
from remit_gateway.model.rows import FOLLOWED, Fetched, Rows, by_task, rows_of
from remit_gateway.model.watches import Watch, Watches
from remit_gateway.problems import unavailable
from remit_schemas.topics import MIB, Topic

T = TypeVar("T")
Tables = Mapping[Topic, Callable[[Iterable[Fetched]], None]]
"""Topics that are held in memory, each with what takes its records."""

_WRITE_EVERY = 4.0
_FETCH_EVERY = 0.5
_MAX_PILE_BYTES = 24 * MIB
_RECORD_OVERHEAD = 300
_PATIENCE = 10.0

RECORDS = prometheus.Counter("remit_gateway_records", "Records read from the log.", ["topic"])
WAITING = prometheus.Gauge("remit_gateway_waiting_callers", "Long polls in progress.")


class Follower:
    def __init__(self, kafka: Kafka, database: Database, codec: Codec, tables: Tables) -> None:
        self._kafka, self._database, self._codec, self._tables = kafka, database, codec, tables
        self._topics = (*FOLLOWED, *tables)
        self.ready = False
        self._hurry = {topic.name: asyncio.Event() for topic in self._topics}
        self.watches = Watches(lambda topic: self._hurry[topic].set())
        self._demands: dict[asyncio.Future[None], Mapping[Place, int]] = {}
        self._nudge, self._room = asyncio.Event(), asyncio.Event()
        self._goal: Offsets = {}
        """Where the log ended when following began. Before that, answers would be incomplete."""
        self._begin({})
        WAITING.set_function(lambda: len(self.watches.open))

    def _begin(self, stored: Offsets) -> None:
        self._stored, self._read = dict(stored), dict(stored)
        self._pile: dict[Place, list[Fetched]] = defaultdict(list)
        self._pile_bytes = 0
        self._room.set()

    async def follow(self) -> None:
        """Returns only by failing. It may then be called again, and goes on from the database."""
        self._begin(await self._database.prepare(lambda: self._kafka.ends(FOLLOWED, False)))
        self._goal = await self._kafka.ends(self._topics)
        try:
            async with asyncio.TaskGroup() as group:
                for topic in self._topics:
                    group.create_task(self._tail(topic))
                await self._keep_writing()
        finally:
            self.ready = False

    def require_ready(self) -> None:
        if not self.ready:
            raise unavailable("The gateway is waiting for Kafka or PostgreSQL, or reading the log.")

    async def catch_up(self, *topics: Topic, committed: bool = True) -> None:
        """Returns once the read model holds all that these topics held when it was called.

        With `committed=False` it also waits for their open transactions.
        """
        await self._reach(await self._kafka.ends(topics, committed) if topics else {})

    async def until(
        self, watch: Watch, look: Callable[[], Awaitable[tuple[T, bool]]], wait: float
    ) -> T:
        """Looks again after each change that is watched, until `look` is content or time is up."""
        deadline = asyncio.get_running_loop().time() + wait
        while True:
            value, content = await look()
            if content or wait <= 0 or self.watches.closing or not await watch.wait(deadline):
                return value
            await self._reach({})

    async def _reach(self, ends: Mapping[Place, int]) -> None:
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._demands[done] = ends
        self._nudge.set()
        for topic, _ in ends:
            self._hurry[topic].set()
        try:
            await asyncio.wait_for(done, _PATIENCE)
        except TimeoutError:
            raise unavailable("The gateway has not caught up with the log.") from None
        finally:
            del self._demands[done]

    def _has_read(self, ends: Mapping[Place, int], topic: str = "") -> bool:
        return all(
            self._read.get(place, 0) >= end
            for place, end in ends.items()
            if not topic or place[0] == topic
        )

    def _is_awaited(self, topic: str) -> bool:
        return not all(self._has_read(e, topic) for e in (self._goal, *self._demands.values()))

    async def _tail(self, topic: Topic) -> None:
        parts = [TopicPartition(*place) for place in self._kafka.places(topic)]
        consumer, hurry = self._kafka.consumer(), self._hurry[topic.name]
        try:
            await consumer.start()
            consumer.assign(parts)
            for part in parts:
                consumer.seek(part, self._read.get(part, 0))
            while True:
                # A fetch that brings only markers moves the position and wakes nobody.
                timeout = 20 if self._is_awaited(topic.name) else 500
                fetched = await consumer.getmany(timeout_ms=timeout)
                positions = {(topic.name, p.partition): await consumer.position(p) for p in parts}
                size = self._take(topic, fetched, positions)
                hurry.clear()
                wanted = self._is_awaited(topic.name) or self.watches.any_on(topic.name)
                lingers = 0 < size < 4 * MIB and not wanted
                if lingers or not self._room.is_set():
                    # Unpaused, it would start a long poll without the partitions that it has
                    # prefetched, and their next records would wait behind that.
                    consumer.pause(*parts)
                    await _wait(hurry, _FETCH_EVERY if lingers else 0)
                    await self._room.wait()
                    consumer.resume(*parts)
        finally:
            await consumer.stop()

    def _take(self, topic: Topic, fetched: Mapping[Place, list[Any]], positions: Offsets) -> int:
        """Never yields, so the pile and the positions always agree."""
        size = 0
        for place, records in fetched.items():
            RECORDS.labels(topic.name).inc(len(records))
            if topic in self._tables:
                self._tables[topic](records)
                continue
            self._pile[place] += records
            size += sum(r.serialized_value_size for r in records) + _RECORD_OVERHEAD * len(records)
            self.watches.notify(topic.name, by_task(topic, records, self._codec))
        self._read |= positions
        self._pile_bytes += size
        if self._pile_bytes > _MAX_PILE_BYTES:
            self._room.clear()
        if self._demands or not self.ready or not self._room.is_set():
            self._nudge.set()
        return size

    async def _keep_writing(self) -> None:
        written = time.monotonic()
        while True:
            await _wait(self._nudge, written + _WRITE_EVERY - time.monotonic())
            self._nudge.clear()
            level = self._has_read(self._goal)
            met = [done for done, ends in self._demands.items() if level and self._has_read(ends)]
            overdue = time.monotonic() - written >= _WRITE_EVERY
            if met or overdue or level != self.ready or not self._room.is_set():
                await self._write()
                written, self.ready = time.monotonic(), level
            for done in met:
                if not done.done():
                    done.set_result(None)

    async def _write(self) -> None:
        pile, start = self._pile, self._stored
        in_memory = {topic.name for topic in self._tables}
        end = {place: offset for place, offset in self._read.items() if place[0] not in in_memory}
        self._pile, self._pile_bytes = defaultdict(list), 0
        self._room.set()

        def rows(stored: Offsets) -> Rows:
            fresh = {
                place: records[bisect_left(records, stored.get(place, 0), key=_offset) :]
                for place, records in pile.items()
            }
            return rows_of(fresh, self._codec)

        if end == start:
            await self._database.check(start)
        else:
            await self._database.advance(start, end, rows)
        self._stored = end


_offset = attrgetter("offset")


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
