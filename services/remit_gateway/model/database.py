"""The read model's connections and its writes. Rows and offsets change in one transaction."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

import psycopg
from psycopg.rows import namedtuple_row
from psycopg.types.json import Jsonb
from psycopg_pool import AsyncConnectionPool

from remit.log import Place
from remit_gateway.model.level_rows import KEPT
from remit_gateway.model.rows import Rows
from remit_gateway.model.writes import Connection, unlisted, write
from remit_gateway.problems import unavailable
from remit_schemas.topics import DAY, DEAD_LETTERS

Offsets = dict[Place, int]

_LAYOUT = files(__package__).joinpath("tables.sql").read_text()
_TABLES = re.findall(r"create table (\S+)", _LAYOUT)
_SESSION = (
    # A lost commit loses its offsets too, and is read from Kafka again.
    "set synchronous_commit = off;"
    # A frozen replica must not keep the others from writing.
    "set idle_in_transaction_session_timeout = '15s';"
    # A plan made while a table was nearly empty would scan it ever after.
    "set enable_seqscan = off; set jit = off"
)
# It names every table, so that the loss of any one is noticed.
_OFFSETS = f"""
    select offsets from remit_gateway.progress
    where not exists (select from {", ".join(_TABLES)} where false)
"""
_SWEEP = """
    delete from remit_gateway.sent
    where at < %s
        or (select at from remit_gateway.tasks where key = sent.key and status is not null)
            > sent.at - %s
"""
_SWEEP_CLAIMS = """
    delete from remit_gateway.claims
    where at < %s or exists (select from remit_gateway.threads where key = claims.key)
"""
_SWEEP_LEVELS = "delete from remit_gateway.levels where step = %s and at < %s"


class Emptied(Exception):
    """The database holds less than this replica has seen in it."""


class Database:
    def __init__(self, url: str) -> None:
        self.pool = AsyncConnectionPool(
            url,
            kwargs={"autocommit": True, "row_factory": namedtuple_row, "connect_timeout": 5},
            min_size=2,
            max_size=8,
            timeout=5,
            reconnect_timeout=2,
            configure=_configure,
            open=False,
        )

    async def query(self, statement: str, *values: object) -> list[Any]:
        async with self._connection() as connection:
            cursor = await connection.execute(statement, values, binary=True)
            return await cursor.fetchall() if cursor.description else []

    async def prepare(self, find_ends: Callable[[], Awaitable[Offsets]]) -> Offsets:
        """Where to read on from. Tables that are incomplete, or of another log, are begun anew."""
        await self.pool.check()
        async with self._connection() as connection, connection.transaction():
            await connection.execute("select pg_advisory_xact_lock(hashtext('remit.gateway'))")
            tables = await connection.execute(
                "select from pg_tables where schemaname = 'remit_gateway'"
            )
            offsets = await _offsets(connection) if tables.rowcount == len(_TABLES) else None
            ends = await find_ends()  # After the offsets, which another replica may be raising.
            if offsets is None or any(offsets.get(p, 0) > end for p, end in ends.items()):
                await connection.execute(_LAYOUT)
                return {}
            return offsets

    async def check(self, start: Offsets) -> Offsets:
        async with self._connection() as connection:
            return _require(await _offsets(connection), start)

    async def advance(self, start: Offsets, end: Offsets, rows: Callable[[Offsets], Rows]) -> None:
        """Stores the rows of the records between `start` and `end` that no replica has stored."""
        while not _covers(stored := await self.check(start), end):
            # Before the transaction, which a busy replica could not keep open for so long.
            if await self._store(await asyncio.to_thread(rows, stored), stored, end):
                return

    async def _store(self, rows: Rows, stored: Offsets, end: Offsets) -> bool:
        """False: another replica has written meanwhile."""
        async with self._connection() as connection, connection.transaction():
            if await _offsets(connection, "for update") != stored:
                return False
            await write(connection, rows)
            merged = stored | {p: max(offset, stored.get(p, 0)) for p, offset in end.items()}
            names = {f"{topic}:{number}": offset for (topic, number), offset in merged.items()}
            await connection.execute(
                "update remit_gateway.progress set offsets = %s", [Jsonb(names)]
            )
            return True

    async def sweep(self, now: int) -> None:
        """Forgets the sent goals whose tasks are known, and what has outlived its topic."""
        await self.query(_SWEEP, now - 30 * DAY, DAY)
        await self.query(_SWEEP_CLAIMS, now - 30 * DAY)
        await self.query(unlisted("letters", "at < %s"), now - DEAD_LETTERS.retention_ms)
        for step, kept in KEPT.items():
            await self.query(_SWEEP_LEVELS, step, now - kept)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Connection]:
        try:
            async with self.pool.connection() as connection:
                yield connection
        except (
            psycopg.OperationalError,
            psycopg.errors.UndefinedTable,
            psycopg.errors.InvalidSchemaName,
        ) as error:
            cause = str(error).partition("\n")[0]
            raise unavailable(f"The read model in PostgreSQL cannot be used ({cause}).") from None


async def _configure(connection: Connection) -> None:
    await connection.execute(_SESSION)


async def _offsets(connection: Connection, lock: str = "") -> Offsets | None:
    cursor = await connection.execute(f"{_OFFSETS} {lock}")
    if (row := await cursor.fetchone()) is None:
        return None
    parts = ((name.partition(":"), offset) for name, offset in row.offsets.items())
    return {(topic, int(number)): offset for (topic, _, number), offset in parts}


def _covers(stored: Offsets, wanted: Offsets) -> bool:
    return all(stored.get(place, 0) >= offset for place, offset in wanted.items())


def _require(stored: Offsets | None, start: Offsets) -> Offsets:
    if stored is None or not _covers(stored, start):
        raise Emptied("The read model lost rows, so they are read from the log again.")
    return stored
