"""From the log's records to the read model's rows, with no I/O.

The rows must not depend on where batches begin and end, or a rebuild would give other answers.
They hold no content, and keep text from outside as bytes.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from remit.codec import Codec, Undecodable
from remit.entries import erased_by
from remit.fleet_ledger import STREAMS, Ledger
from remit.limits import scope_fault
from remit.log import Place
from remit_gateway.kafka import Position
from remit_gateway.model.level_rows import LevelRow, LevelRows
from remit_gateway.model.marks import Traits, array, digest
from remit_gateway.model.task_rows import task_row
from remit_gateway.model.thread_rows import ThreadRows
from remit_schemas import topics
from remit_schemas.events.threads import THREAD_STREAM
from remit_schemas.topics import Topic

EXECUTOR = topics.EVENTS["executor"]
MEMORY = topics.EVENTS["memory"]
SERVICES = ("executor", "policy", "approvals", "tools", "memory")
"""Those whose entries belong to tasks. Rows store a service as its index here: append only."""
TRAIL = tuple(topics.EVENTS[service] for service in SERVICES)
FOLLOWED = (*TRAIL, topics.REQUESTS, topics.DEAD_LETTERS)

_NUMBERS = {topic.name: number for number, topic in enumerate(TRAIL)}
_POSITION = struct.Struct("<BHQ")
_THREAD = THREAD_STREAM.encode()
_NO_TASKS = (_THREAD, *map(str.encode, STREAMS))


class Fetched(Protocol):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


@dataclass
class Rows:
    tasks: list[tuple[Any, ...]] = field(default_factory=list)
    requests: dict[bytes, tuple[Any, ...] | None] = field(default_factory=dict)
    letters: list[tuple[Any, ...]] = field(default_factory=list)
    erased: list[str] = field(default_factory=list)
    threads: ThreadRows = field(default_factory=ThreadRows)
    levels: list[LevelRow] = field(default_factory=list)
    fleets: Ledger = field(default_factory=Ledger)


def thread_key(thread_id: str) -> bytes:
    return digest(THREAD_STREAM + thread_id)


def unpack(positions: bytes) -> Iterator[Position]:
    for number, partition, offset in _POSITION.iter_unpack(positions):
        yield Position(TRAIL[number].name, partition, offset)


def rows_of(batch: Mapping[Place, Iterable[Fetched]], codec: Codec) -> Rows:
    rows, levels = Rows(), LevelRows()
    positions: dict[bytes, bytearray] = defaultdict(bytearray)
    entries: dict[bytes, dict[int, list[bytes]]] = defaultdict(dict)
    for (topic, partition), records in batch.items():
        if topic == topics.REQUESTS.name:
            rows.requests.update(_request(partition, record, codec) for record in records)
        elif topic == topics.DEAD_LETTERS.name:
            rows.letters += (_letter(partition, record, codec) for record in records)
        else:
            number, is_executor = _NUMBERS[topic], topic == EXECUTOR.name
            for record in records:
                if not ((key := record.key) and record.value):
                    continue
                if topic == MEMORY.name:
                    rows.erased += erased_by(record.value, codec)
                if not key.startswith(_NO_TASKS):
                    positions[key] += _POSITION.pack(number, partition, record.offset)
                    if is_executor:
                        entries[key].setdefault(partition, []).append(record.value)
                elif is_executor and key.startswith(_THREAD):
                    entry, size = codec.decode(EXECUTOR, record.value), len(record.value)
                    position = Position(topic, partition, record.offset)
                    rows.threads.add(digest(key), entry, position, size)
                elif is_executor:
                    rows.fleets.add(codec.decode(EXECUTOR, record.value))
    for key, packed in positions.items():
        birth, state = task_row(key, entries[key].values(), codec, levels)
        rows.tasks.append((digest(key), packed, *birth, *state))
    rows.levels = list(levels.rows())
    return rows


def by_task(
    topic: Topic, records: Iterable[Fetched], codec: Codec
) -> Iterator[tuple[bytes | None, Fetched]]:
    """Each record under its key. A request comes under its task's id, and under its root's."""
    for record in records:
        if topic is not topics.REQUESTS:
            yield record.key, record
        elif record.value:
            request = codec.decode(topic, record.value)
            for task_id in filter(None, {request.task_id, request.root_task_id}):
                yield task_id.encode(), record


def _request(partition: int, record: Fetched, codec: Codec) -> tuple[bytes, tuple[Any, ...] | None]:
    key = digest(record.key)
    if record.value is None:
        return key, None
    request = codec.decode(topics.REQUESTS, record.value)
    task_id = request.task_id or ""
    above = [root] if (root := request.root_task_id) and root != task_id else []
    traits = Traits(request.scope, request.requested_by or "", tasks=(task_id, *above))
    whose = digest(task_id), digest(root) if above else None, array(traits.marks("requests"))
    return key, (key, *whose, request.status, request.created_at, partition, record.offset)


def _letter(partition: int, record: Fetched, codec: Codec) -> tuple[Any, ...]:
    letter, scope = codec.decode(topics.DEAD_LETTERS, record.value), {}
    if letter.topic == topics.GOALS.name:  # Any other belongs to no scope.
        with suppress(Undecodable):
            scope = codec.decode(topics.GOALS, letter.value).scope
    scope = {} if scope_fault(scope) else scope
    origin = origin_of(Position(letter.topic, letter.partition, letter.offset))
    key, marks = letter_key(partition, record.offset), array(Traits(scope).marks("letters"))
    return key, origin, marks, record.timestamp, partition, record.offset


def letter_key(partition: int, offset: int) -> bytes:
    return struct.pack(">HQ", partition, offset)


def origin_of(position: Position) -> bytes:
    return digest(f"{position.topic}:{position.partition}:{position.offset}")
