"""A partition's checkpoint, mirrored on disk so that waiting streams need no memory.

It is only a cache: whatever is wrong with it is mended by emptying it.

Streams that come and go must not pay for those that wait. So rows lie in the order that their
streams began, busy streams have an index of their own, and a new id is looked up in no index.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from remit.runtime.sieve import Sieve
from remit_schemas.tables import Chunk, Finished, Position

Part = Chunk | Finished | Position | None
Index = tuple[int, bool, bool, str]
"""Of a stream's agenda: `wake_at`, `busy`, `watching` and `pin`."""
POSITION_KEY = "position"

_LAYOUT = 2
"""A file with another is discarded."""
_TABLES = ("streams", "chunks", "memos", "batches", "position")
_PARTS = "(select weight from chunks union all select weight from batches)"
_SCHEMA = f"""
pragma journal_mode = wal;
pragma synchronous = normal;
pragma secure_delete = on;
pragma cache_size = -16000;
pragma journal_size_limit = 16000000;
pragma user_version = {_LAYOUT};
create table if not exists streams
    (row integer primary key, id text, key blob, wake_at int, busy int, watching int, pin text);
create index if not exists busy on streams (id) where busy;
create index if not exists idle on streams (id) where not busy;
create index if not exists due on streams (wake_at, id) where wake_at > 0;
create index if not exists watching on streams (watching) where watching;
create index if not exists pin on streams (pin) where pin != '';
create table if not exists chunks
    (stream int, number int, weight int, entries blob, unique (stream, number));
create table if not exists memos (stream text primary key, memo blob, batch int) without rowid;
create index if not exists batch on memos (batch);
create table if not exists batches (id integer primary key, key text unique, weight int, at int);
create table if not exists position (id int primary key, offset int, position blob);
"""


def chunk_key(stream: str, index: int) -> str:
    return f"chunk/{stream}/{index}"


def weight(key: str) -> int:
    return zlib.crc32(key.encode())


class Store:
    def __init__(self, path: Path | None) -> None:
        try:
            self._db = _connect(path)
        except sqlite3.DatabaseError:
            discard(path)
            self._db = _connect(path)
        self._sift()

    def close(self) -> None:
        self._db.close()

    def forget_deleted(self) -> None:
        """The write-ahead log still has what was deleted."""
        self._db.execute("pragma wal_checkpoint(truncate)")

    def clear(self) -> None:
        with self._db:
            for table in _TABLES:
                self._db.execute(f"delete from {table}")
        self._sift()

    def apply(self, parts: Iterable[tuple[int, str, Part]]) -> None:
        """Takes records of the checkpoint topic, with their offsets and keys: all or none."""
        with self._db:
            for offset, key, part in parts:
                match part:
                    case Chunk():
                        self._add_chunk(key, part)
                    case Finished():
                        self._add_batch(key, part)
                    case Position():
                        row = offset, msgspec.msgpack.encode(part)
                        self._db.execute("replace into position values (0, ?, ?)", row)
                    case None:
                        self._remove(key)

    def position(self) -> tuple[int, Position] | None:
        """The last checkpoint, and the offset of its last record."""
        row = self._db.execute("select offset, position from position").fetchone()
        return row and (row[0], msgspec.msgpack.decode(row[1], type=Position))

    def checksum(self) -> int:
        return int(self._db.execute(f"select coalesce(sum(weight), 0) from {_PARTS}").fetchone()[0])

    def part_keys(self) -> list[str]:
        chunks = self._db.execute("select id, number from chunks join streams on stream = row")
        return [chunk_key(*row) for row in chunks] + self._column("select key from batches")

    def batches_before(self, time: int) -> list[str]:
        return self._column("select key from batches where at < ?", time)

    def load(self, stream: str) -> tuple[bytes, Index, list[list[bytes]]] | None:
        """A live stream's wrapped key, its index and its chunks."""
        if (row := self._row_of(stream)) is None:
            return None
        query = "select key, wake_at, busy, watching, pin from streams where row = ?"
        key, wake_at, busy, watching, pin = self._db.execute(query, (row,)).fetchone()
        blobs = self._db.execute(
            "select entries from chunks where stream = ? order by number", (row,)
        )
        chunks = [msgspec.msgpack.decode(blob) for (blob,) in blobs]
        return key, (wake_at, bool(busy), bool(watching), pin), chunks

    def memo(self, stream: str) -> bytes | None:
        row = self._db.execute("select memo from memos where stream = ?", (stream,)).fetchone()
        return row[0] if row else None

    def live(self) -> list[str]:
        return self._column("select id from streams")

    def busy(self) -> list[str]:
        return self._column("select id from streams indexed by busy where busy")

    def watching(self) -> list[str]:
        return self._column("select id from streams where watching")

    def pins(self) -> Iterator[str]:
        """One seek for each, however many streams share it."""
        query, pin = "select min(pin) from streams where pin != '' and pin > ?", ""
        while pin := self._column(query, pin)[0]:
            yield pin

    def pinned_to(self, pin: str) -> list[str]:
        return self._column("select id from streams where pin != '' and pin = ?", pin)

    def timers_after(self, after: tuple[int, str], limit: int) -> list[tuple[int, str]]:
        query = """select wake_at, id from streams indexed by due
            where wake_at > 0 and (wake_at, id) > (?, ?) order by wake_at, id limit ?"""
        return self._db.execute(query, (*after, limit)).fetchall()

    def _row_of(self, stream: str) -> int | None:
        if stream not in self._sieve:
            return None
        query = """select row from streams where busy and id = ?1
            union all select row from streams where not busy and id = ?1 limit 1"""
        found = self._db.execute(query, (stream,)).fetchone()
        return found[0] if found else None

    def _sift(self) -> None:
        (count,) = self._column("select count(*) from streams")
        ids = (stream for (stream,) in self._db.execute("select id from streams"))
        self._sieve = Sieve(int(count), ids)

    def _column(self, query: str, *values: object) -> list[str]:
        return [row[0] for row in self._db.execute(query, values)]

    def _add_chunk(self, key: str, chunk: Chunk) -> None:
        row, entries = self._row_of(chunk.stream), msgspec.msgpack.encode(chunk.entries)
        if row is None:
            if self._sieve.is_full:
                self._sift()
            self._sieve.add(chunk.stream)
        facts = chunk.stream, chunk.key, chunk.wake_at, chunk.busy, chunk.watching, chunk.pin
        query = "replace into streams values (?, ?, ?, ?, ?, ?, ?)"
        row = self._db.execute(query, (row, *facts)).lastrowid
        query = "replace into chunks values (?, ?, ?, ?)"
        self._db.execute(query, (row, chunk.index, weight(key), entries))

    def _add_batch(self, key: str, batch: Finished) -> None:
        added = self._db.execute(
            "replace into batches values (null, ?, ?, ?)", (key, weight(key), batch.at)
        )
        rows = ((stream, memo, added.lastrowid) for stream, memo in batch.memos.items())
        self._db.executemany("replace into memos values (?, ?, ?)", rows)

    def _remove(self, key: str) -> None:
        kind, _, name = key.partition("/")
        if kind == "chunk":
            stream, _, index = name.rpartition("/")
            row = self._row_of(stream)
            self._db.execute("delete from chunks where stream = ? and number = ?", (row, index))
            last = "not exists (select 1 from chunks where stream = ?1)"
            self._db.execute(f"delete from streams where row = ?1 and {last}", (row,))
        else:
            batch = "(select id from batches where key = ?)"
            self._db.execute(f"delete from memos where batch = {batch}", (key,))
            self._db.execute("delete from batches where key = ?", (key,))


def discard(path: Path | None) -> None:
    for suffix in ("", "-wal", "-shm") if path else ():
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _connect(path: Path | None) -> sqlite3.Connection:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    db = sqlite3.connect(path or ":memory:")
    (layout,) = db.execute("pragma user_version").fetchone()
    if layout != _LAYOUT and db.execute("select 1 from sqlite_master").fetchone():
        db.close()
        raise sqlite3.DatabaseError("Another release wrote it.")
    db.executescript(_SCHEMA)
    return db
