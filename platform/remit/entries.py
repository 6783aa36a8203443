"""Reading the log: an entry's events, and the keys that open their content."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from typing import Any

import msgspec

from remit.codec import Codec, from_branch
from remit.log import Log, Outgoing, Stored, partition_of
from remit.vault import Key, Vault, key_place
from remit_schemas import topics
from remit_schemas.avro import full_name
from remit_schemas.events import Entry
from remit_schemas.events.memory import ContentErased
from remit_schemas.messages import Envelope
from remit_schemas.record import About, Record
from remit_schemas.topics import Topic

WINDOW_BYTES = 16 * topics.MIB
ERASURE_STREAM = "key/"
_SCAN_BEFORE_SEEKING = 5_000


def events_of(entry: Entry, key: Key | None) -> list[Any]:
    """Without the key, as after erasure, content fields have their defaults."""
    return events_with(entry, content_of(entry, key))


def content_of(entry: Entry, key: Key | None) -> bytes:
    return key.decrypt(entry.content, f"{entry.stream}:{entry.seq}") if key else b""


def events_with(entry: Entry, plain: bytes) -> list[Any]:
    if plain:
        for (_, facts), content in zip(entry.events, msgspec.msgpack.decode(plain), strict=True):
            facts.update(content)
    return [from_branch(branch) for branch in entry.events]


def erased_by(value: bytes | None, codec: Codec) -> list[str]:
    """The ids of the keys that an entry of the memory service deleted."""
    if ERASURE_STREAM.encode() not in (value or b""):
        return []
    events = codec.decode(topics.EVENTS["memory"], value).events
    return [facts["key_id"] for name, facts in events if name == full_name(ContentErased)]


class Reader:
    def __init__(self, log: Log, codec: Codec, vault: Vault) -> None:
        self.log, self.codec, self.vault = log, codec, vault

    def table(self, topic: Topic) -> list[Any]:
        """Every record of a broadcast table, oldest first."""
        return [self.codec.decode(topic, record.value) for record in self.log.read(topic.name, 0)]

    def entries(
        self, topic: Topic, partition: int, start: int = 0, window: int = 20_000
    ) -> Iterator[list[tuple[Stored, Entry]]]:
        """A partition's entries in windows, so that each window's keys can be found together."""
        with closing(self.log.read(topic.name, partition, start)) as records:
            batch, size = [], 0
            for record in records:
                batch.append((record, self.codec.decode(topic, record.value)))
                size += record.size
                if len(batch) == window or size >= WINDOW_BYTES:
                    yield batch
                    batch, size = [], 0
            if batch:
                yield batch

    def erased(self) -> set[str]:
        """The ids of deleted keys. `keys` may still find one until Kafka has compacted it away."""
        records = self.everywhere(topics.EVENTS["memory"])
        return {key_id for record in records for key_id in erased_by(record.value, self.codec)}

    def everywhere(self, topic: Topic) -> Iterator[Stored]:
        for partition in range(self.log.partitions):
            yield from self.log.read(topic.name, partition)

    def tell(self, topic: Topic, messages: Iterable[tuple[About, Record]]) -> None:
        """Sends each message to its task."""
        self.tell_streams(topic, ((about.task_id, about, body) for about, body in messages))

    def tell_streams(self, topic: Topic, messages: Iterable[tuple[str, About, Record]]) -> None:
        records = []
        for stream, about, body in messages:
            value = self.codec.encode(topic, Envelope(stream, about, "", b"", "", body))
            partition = partition_of(about.home.encode(), self.log.partitions)
            records.append(Outgoing(topic.name, partition, None, value))
        self.log.send(records)

    def keys(self, key_ids: Iterable[str], patience: int = _SCAN_BEFORE_SEEKING) -> dict[str, Key]:
        """The keys that still exist. An id tells where to look, so cost does not follow history.

        `patience` is how many records cost as much to read past as one seek does.
        """
        found: dict[str, Key] = {}
        ordered = sorted((key_place(key_id), key_id) for key_id in set(key_ids) if key_id)
        for partition, group in groupby(ordered, key=lambda item: item[0][0]):
            wanted = {key_id.encode(): created for (_, created), key_id in group}
            scan = patience
            while wanted:
                missing = len(wanted)
                self._scan(partition, wanted, found, scan)
                if len(wanted) == missing:
                    scan *= 4
        return found

    def _scan(
        self, partition: int, wanted: dict[bytes, int], found: dict[str, Key], patience: int
    ) -> None:
        """Reads on from the oldest wanted key while it keeps finding them."""
        start = self.log.offset_at(topics.KEYS.name, partition, next(iter(wanted.values())))
        if start is not None:
            misses = 0
            with closing(self.log.read(topics.KEYS.name, partition, start)) as records:
                for record in records:
                    misses += 1
                    if record.key in wanted:
                        del wanted[record.key]
                        misses = 0
                        if record.value:
                            stored = self.codec.decode(topics.KEYS, record.value)
                            found[stored.key_id] = self.vault.unwrap(stored.key_id, stored.key)
                    if not wanted or misses > patience:
                        return
        wanted.clear()
