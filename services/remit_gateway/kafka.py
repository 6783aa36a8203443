"""Writing to Kafka, and reading single records by position.

A consumer needs a round of seeking and prefetching for each position. Sending the fetch itself
takes one round trip for all partitions, over a connection that no long poll holds up.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import (
    AsyncGenerator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.record.memory_records import MemoryRecords

from remit.log import Outgoing, Place, Stored
from remit.settings import Settings
from remit_gateway.problems import unavailable
from remit_schemas.topics import MAX_RECORD_BYTES, MIB, Topic

_PATIENCE = 10
_LATEST, _EARLIEST = -1, -2
_ABORTED = 5
"""Where a fetch's answer lists aborted transactions, by producer and first offset."""
_WINDOW, _NEAR = 128 << 10, 300


class Position(NamedTuple):
    topic: str
    partition: int
    offset: int


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        raise unavailable(f"Kafka did not confirm ({error!r}).") from None


class Kafka:
    def __init__(self, settings: Settings) -> None:
        self.partitions = settings.partitions
        self._config = {
            "bootstrap_servers": settings.require("bootstrap_servers").split(","),
            "client_id": "remit-gateway",
            "request_timeout_ms": _PATIENCE * 1000,
        }
        self._client = AIOKafkaClient(**self._config)
        # Not idempotent, which a broker's restart can make fatal: every record here has an id,
        # or does the same when it comes twice in a row.
        self._producer = AIOKafkaProducer(
            **self._config,
            acks="all",
            compression_type="lz4",
            max_batch_size=256 << 10,
            max_request_size=MAX_RECORD_BYTES,
        )

    async def connect(self) -> None:
        with _as_unavailable():
            await self._client.bootstrap()
            await self._client.force_metadata_update()
            await self._producer.start()

    async def close(self) -> None:
        await self._client.close()
        with suppress(TimeoutError):  # What is still unsent was never acknowledged to a caller.
            await asyncio.wait_for(self._producer.stop(), 2)

    def consumer(self) -> Any:
        return AIOKafkaConsumer(
            **self._config,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            fetch_max_wait_ms=1000,
            fetch_max_bytes=16 * MIB,
            max_partition_fetch_bytes=8 * MIB,
        )

    def places(self, topic: Topic) -> list[Place]:
        return [(topic.name, n) for n in range(1 if topic.broadcast else self.partitions)]

    async def send(self, records: Sequence[Outgoing]) -> list[Position]:
        """Returns once Kafka has acknowledged them all."""
        with _as_unavailable():
            async with asyncio.timeout(2 * _PATIENCE):
                sent = [
                    await self._producer.send(r.topic, r.value, r.key, r.partition) for r in records
                ]
                acks = await asyncio.gather(*sent)
        return [Position(ack.topic, ack.partition, ack.offset) for ack in acks]

    async def ends(self, topics: Iterable[Topic], committed: bool = True) -> dict[Place, int]:
        places = {place: _LATEST for topic in topics for place in self.places(topic)}
        return await self.offsets_at(places, committed)

    async def offsets_at(self, times: Mapping[Place, int], committed: bool) -> dict[Place, int]:
        """The first offset that is no older than each time, or -1."""
        answers = await self._ask(
            {place: (time,) for place, time in times.items()},
            lambda topics: OffsetRequest(-1, int(committed), topics),
        )
        return {place: answer[-1] for place, answer in answers.items()}

    async def window(self, start: Position) -> tuple[Iterator[Stored], int]:
        """Some records from there on, committed or not, and the offset that follows them."""
        place = start.topic, start.partition
        batches = (await self._fetch({place: (start.offset, _WINDOW)}))[place] or []
        records = (
            Stored(*place, record.offset, record.key, record.value)
            for batch in batches
            if not batch.is_control_batch
            for record in batch
            if record.offset >= start.offset
        )
        return records, batches[-1].next_offset if batches else start.offset

    async def committed(
        self, place: Place, start: int, end: int, size: int = _WINDOW
    ) -> tuple[list[Any], int]:
        """Some committed records of that span, and the offset up to which they are all."""
        answers = await self._ask(
            {place: (start, size)}, lambda topics: FetchRequest(0, 0, 16 * MIB, 1, topics)
        )
        if (answer := answers[place])[1]:  # The log begins later, or ends sooner.
            first = (await self.offsets_at({place: _EARLIEST}, committed=True))[place]
            return [], min(first, end) if first > start else end
        aborted = deque(sorted(answer[_ABORTED] or (), key=lambda each: each[1]))
        records, aborting, after = [], set(), end
        for batch in _batches(answer[-1]):
            after = min(end, batch.next_offset)
            while aborted and aborted[0][1] <= batch.base_offset:
                aborting.add(aborted.popleft()[0])
            if batch.is_control_batch:
                aborting.discard(batch.producer_id)
            elif not (batch.is_transactional and batch.producer_id in aborting):
                records += [record for record in batch if start <= record.offset < end]
            if after == end:
                break
        return records, after

    async def at(self, positions: Iterable[Position]) -> AsyncGenerator[Stored, None]:
        """Committed records, in order within each partition. Those that are gone are left out."""
        wanted: dict[Place, deque[int]] = defaultdict(deque)
        for topic, partition, offset in sorted(set(positions)):
            wanted[topic, partition].append(offset)
        while wanted:
            before = sum(map(len, wanted.values()))
            starts = {place: (offsets[0], _worth(offsets)) for place, offsets in wanted.items()}
            for place, batches in (await self._fetch(starts)).items():
                if batches is None:
                    wanted[place].popleft()
                for record in _pick(place, batches or [], wanted[place]):
                    yield record
            wanted = {place: offsets for place, offsets in wanted.items() if offsets}
            # Kafka always gives the first partition a whole batch, however large.
            if sum(map(len, wanted.values())) == before:
                raise unavailable(f"Kafka does not serve {min(starts.items())} yet.")

    async def _fetch(self, starts: Mapping[Place, Sequence[int]]) -> dict[Place, list[Any] | None]:
        """About so many bytes of whole batches from each offset; None where it is gone."""
        answers = await self._ask(starts, lambda topics: FetchRequest(0, 0, 16 * MIB, 0, topics))
        return {
            place: None if answer[1] else _batches(answer[-1]) for place, answer in answers.items()
        }

    async def _ask(
        self, questions: Mapping[Place, Sequence[int]], request: Callable[[list[Any]], Any]
    ) -> dict[Place, Any]:
        """Puts each partition's question to its leader."""
        leaders: dict[int, dict[str, list[tuple[int, ...]]]] = defaultdict(dict)
        for (topic, partition), question in questions.items():
            leader = self._client.cluster.leader_for_partition(TopicPartition(topic, partition))
            leaders[leader].setdefault(topic, []).append((partition, *question))
        answers = {}
        with _as_unavailable():
            try:
                for leader, topics in leaders.items():
                    response = await self._client.send(leader, request(list(topics.items())))
                    for topic, partitions in response.topics:
                        for answer in partitions:
                            if answer[1] not in (0, errors.OffsetOutOfRangeError.errno):
                                raise errors.for_code(answer[1])(topic)
                            answers[topic, answer[0]] = answer
            except errors.KafkaError:
                self._client.force_metadata_update()
                raise
        return answers


def _batches(data: bytes) -> list[Any]:
    records, batches = MemoryRecords(data), []
    while records.has_next():
        batches.append(records.next_batch())
    return batches


def _worth(offsets: deque[int]) -> int:
    """How many bytes to fetch: little, unless the next record that is wanted lies near."""
    return _WINDOW if len(offsets) > 1 and offsets[1] - offsets[0] < _NEAR else _WINDOW // 8


def _pick(place: Place, batches: list[Any], offsets: deque[int]) -> Iterator[Stored]:
    """Takes from `offsets` those that the batches cover. No other batch is decompressed."""
    for batch in batches:
        covered = set()
        while offsets and offsets[0] < batch.next_offset:
            covered.add(offsets.popleft())
        for record in batch if covered else ():
            if record.offset in covered:
                yield Stored(*place, record.offset, record.key, record.value)
                covered.remove(record.offset)
                if not covered:
                    break
