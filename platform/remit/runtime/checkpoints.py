"""Saves a partition's live streams, and restores them: the checkpoint first, then the log's tail.

A checkpoint adds the new entries of live streams, removes finished streams and says what it covers.
One that is incomplete, or not the one that the store mirrors, is dropped in favour of the log.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import structlog

from remit.codec import SNAPSHOTS
from remit.entries import WINDOW_BYTES, Reader
from remit.log import Outgoing, Stored, Writer
from remit.runtime.positions import Positions, implied_by
from remit.runtime.retention import MARK
from remit.runtime.service import Context
from remit.runtime.store import POSITION_KEY, Part, Store, chunk_key, weight
from remit.runtime.stream import Stream
from remit.runtime.streams import Streams
from remit.runtime.tuning import Tuning
from remit.vault import Key
from remit_schemas import topics
from remit_schemas.events import Entry
from remit_schemas.tables import Checkpoint, Chunk, Finished, Position
from remit_schemas.topics import DAY, MIB

logger = structlog.get_logger()

MEMO_MS = 30 * DAY
_MEMOS_A_BATCH = 5_000


class Checkpoints:
    def __init__(
        self,
        service: str,
        partition: int,
        writer: Writer,
        store: Store,
        streams: Streams,
        reader: Reader,
        ctx: Context[Any],
        tuning: Tuning,
    ) -> None:
        self._topic, self._log = topics.CHECKPOINTS[service], topics.EVENTS[service]
        self._partition, self._writer, self._store = partition, writer, store
        self._streams, self._reader, self._ctx = streams, reader, ctx
        self._lineage, self._checksum = f"{ctx.random.getrandbits(64):x}", 0
        self._tuning, self._bytes = tuning, 0
        self._stale: list[str] = []
        self.offset = 0
        """Where the next entry of the event topic will be."""
        self.positions = Positions(service, {})
        """In the inputs, as committed."""
        self.entries = 0
        """Written since the last checkpoint."""

    @property
    def is_due(self) -> bool:
        return self.entries >= self._tuning.tail_entries or self._bytes >= WINDOW_BYTES

    def advance(self, entries: int, content_bytes: int, offset: int) -> None:
        self.entries += entries
        self._bytes += content_bytes
        self.offset = offset

    def restore(self) -> None:
        if position := self._mirror():
            self._lineage, self._checksum = position.lineage, position.checksum
            self.offset = position.offset
            self.positions.update(position.read)
        for window in self._reader.entries(
            self._log, self._partition, self.offset, self._tuning.tail_entries
        ):
            self._fold(window)

    def save(self) -> None:
        removed = self._store.batches_before(self._ctx.now - MEMO_MS)
        gone = list(self._streams.ended.items())
        for stream in self._streams.loaded.values():
            if stream.outdated:
                gone.append((stream.id, stream.chunks))
                stream.chunks, stream.outdated = 0, False
        for stream_id, chunks in gone:
            removed += [chunk_key(stream_id, index) for index in range(chunks)]
        added = list(self._additions())
        self._checksum += sum(weight(key) for key, _ in added) - sum(map(weight, removed))
        position = Position(self._lineage, self._checksum, self.offset, self.positions.runs())
        # Removals go first: a stream that ended may have begun again under the same id.
        parts: list[tuple[str, Part]] = [(key, None) for key in self._stale + removed]
        parts += [*added, (POSITION_KEY, position)]
        offsets = self._writer.commit([self._outgoing(key, part) for key, part in parts])
        last = offsets[self._topic.name, self._partition]
        self._store.apply((last, key, part) for key, part in parts)
        self._stale, self.entries, self._bytes = [], 0, 0
        self._streams.saved()

    def has_expired_memos(self) -> bool:
        return bool(self._store.batches_before(self._ctx.now - MEMO_MS))

    def _additions(self) -> Iterator[tuple[str, Part]]:
        for stream in self._streams.loaded.values():
            if stream.unsaved:
                key = stream.key.wrapped if stream.key else b""
                stream.saved_as = stream.index
                for entries in _bounded(stream.unsaved):
                    chunk = Chunk(stream.id, stream.chunks, entries, key, *stream.index)
                    yield chunk_key(stream.id, stream.chunks), chunk
                    stream.chunks += 1
                stream.unsaved = []
        memos = iter(self._streams.memos.items())
        while batch := dict(islice(memos, _MEMOS_A_BATCH)):
            yield f"finished/{self._ctx.random.getrandbits(64):x}", Finished(self._ctx.now, batch)

    def _outgoing(self, key: str, part: Part) -> Outgoing:
        value = self._reader.codec.encode(self._topic, Checkpoint(part)) if part else None
        return Outgoing(self._topic.name, self._partition, key.encode(), value)

    def _mirror(self) -> Position | None:
        """Brings the store up to date, and gives the checkpoint if it is whole."""
        known = self._store.position()
        if known and (position := self._copy(known[0])) and position.lineage == known[1].lineage:
            return position
        self._store.clear()
        if position := self._copy(0):
            return position
        self._stale = self._store.part_keys()
        if self._stale or self._store.position():
            logger.warning("The checkpoint is incomplete; folding the whole log instead.")
        self._store.clear()
        return None

    def _copy(self, start: int) -> Position | None:
        position = None

        def parts() -> Iterator[tuple[int, str, Part]]:
            nonlocal position
            for record in self._reader.log.read(self._topic.name, self._partition, start):
                if record.key == MARK:
                    continue
                part = record.value and self._reader.codec.decode(self._topic, record.value).body
                position = part if isinstance(part, Position) else None
                yield record.offset, (record.key or b"").decode(), part or None

        self._store.apply(parts())
        # The checksum also finds a store so old that it has missed tombstones.
        return position if position and position.checksum == self._store.checksum() else None

    def _fold(self, window: list[tuple[Stored, Entry]]) -> None:
        resumed = (self._streams.get(entry.stream).key for _, entry in window if entry.seq)
        keys = {key.id: key for key in resumed if key}
        keys |= self._reader.keys({entry.key_id for _, entry in window} - keys.keys())
        for record, entry in window:
            self.positions.update(implied_by(entry.cause) | entry.read)
            size = 0
            if entry.events:
                stream = self._streams.get(entry.stream)
                if entry.key_id:
                    stream.key = keys.get(entry.key_id) or Key(entry.key_id, b"", None)
                size = self._keep(stream, record, entry)
            self.advance(1, size, record.offset + 1)
            if self.is_due:  # A long fold must not fill the memory.
                self.save()

    def _keep(self, stream: Stream, record: Stored, entry: Entry) -> int:
        size = self._streams.fold(stream, entry)
        stream.keep(record.value or b"", size, entry.events[0][0] in SNAPSHOTS)
        if stream.state.done and entry.at < self._ctx.now - MEMO_MS:
            stream.state.memo = None
        self._streams.update(stream)
        return size


def _bounded(entries: list[bytes]) -> Iterator[list[bytes]]:
    chunk: list[bytes] = []
    size = 0
    for entry in entries:
        if chunk and size + len(entry) > MIB:
            yield chunk
            chunk, size = [], 0
        chunk.append(entry)
        size += len(entry)
    yield chunk
