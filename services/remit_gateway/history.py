"""Reads records from Kafka at the positions that the read model holds, and opens their content.

Nothing is cached, so content is gone from the gateway as soon as it is gone from the log.
"""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Generator, Iterable, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple, TypeVar, cast

from remit.codec import Codec
from remit.entries import Reader, events_of
from remit.log import Log, Stored
from remit.progress import Progress
from remit.vault import Vault
from remit_gateway.kafka import Kafka, Position
from remit_gateway.model.queries import Queries
from remit_schemas import topics
from remit_schemas.events import Entry, executor
from remit_schemas.record import About

T = TypeVar("T")

PAGE_BYTES = 16 * topics.MIB

_RECORDS_TO_A_SEEK = 500


class Opened(NamedTuple):
    position: Position
    entry: Entry
    events: list[Any]


class History:
    def __init__(self, kafka: Kafka, codec: Codec, vault: Vault, queries: Queries) -> None:
        self._kafka, self._codec, self._queries = kafka, codec, queries
        self._reader = Reader(cast(Log, _KeyLog(kafka)), codec, vault)

    async def entries(self, positions: Iterable[Position]) -> list[Opened]:
        """In order within each partition."""
        return await self.open([record async for record in self._kafka.at(positions)])

    async def first(self, positions: Sequence[Position]) -> tuple[list[Stored], bool]:
        """As many records as make a page, and whether that is all of them."""
        records, size = [], 0
        async with aclosing(self._kafka.at(positions)) as found:
            async for record in found:
                records.append(record)
                if (size := size + record.size) >= PAGE_BYTES and len(records) < len(positions):
                    return records, False
        return records, True

    async def open(self, records: list[Stored]) -> list[Opened]:
        if not records:
            return []
        entries = await asyncio.to_thread(list, map(self._decode, records))
        key_ids = {entry.key_id for entry in entries if entry.content}
        key_ids -= await self._queries.erased(key_ids)
        return await asyncio.to_thread(self._open, records, entries, key_ids)

    async def records(self, positions: Iterable[Position]) -> AsyncIterator[tuple[Position, Any]]:
        """One at a time, since each may be very large."""
        async for record in self._kafka.at(positions):
            yield _position(record), self._decode(record)

    async def in_order(self, positions: list[Position]) -> list[Any]:
        return self.ordered([record async for record in self._kafka.at(positions)], positions)

    def ordered(self, records: list[Stored], positions: list[Position]) -> list[Any]:
        found = {_position(record): record for record in records}
        return [self._decode(found[position]) for position in positions if position in found]

    def _decode(self, record: Stored) -> Any:
        return self._codec.decode(topics.ALL[record.topic], record.value)

    def _open(self, records: list[Stored], entries: list[Entry], key_ids: set[str]) -> list[Opened]:
        keys = self._reader.keys(key_ids, _RECORDS_TO_A_SEEK)
        return [
            Opened(_position(record), entry, events_of(entry, keys.get(entry.key_id)))
            for record, entry in zip(records, entries, strict=True)
        ]


def fold(entries: Iterable[Opened]) -> tuple[Progress, About] | None:
    """The latest task in the executor's entries of one id."""
    found: dict[int, tuple[Progress, About]] = {}
    for (_, partition, _), entry, events in entries:  # A task's events are all in its home.
        for event in events:
            if isinstance(event, executor.TaskAccepted):
                found[partition] = Progress(event), entry.about
            elif partition in found:
                found[partition][0].apply(event)
    return max(found.values(), key=lambda task: task[0].accepted.at, default=None)


def _position(record: Stored) -> Position:
    return Position(record.topic, record.partition, record.offset)


class _KeyLog:
    """As much of a log as `Reader.keys` uses, for a worker thread, over the open connection.

    It shows uncommitted keys too. No committed entry names one of those.
    """

    def __init__(self, kafka: Kafka) -> None:
        self._kafka, self._loop = kafka, asyncio.get_running_loop()

    def offset_at(self, topic: str, partition: int, timestamp: int) -> int | None:
        place = topic, partition
        offset = self._run(self._kafka.offsets_at({place: timestamp}, committed=False))[place]
        return offset if offset >= 0 else None

    def read(self, topic: str, partition: int, start: int = 0) -> Generator[Stored, None, None]:
        while True:
            records, after = self._run(self._kafka.window(Position(topic, partition, start)))
            if after == start:
                return
            yield from records
            start = after

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)
