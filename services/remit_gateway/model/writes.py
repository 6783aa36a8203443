"""The statements that store rows. Each takes one array a column."""

from collections.abc import Sequence
from typing import Any

import psycopg

from remit_gateway.model import fleets
from remit_gateway.model.rows import Rows
from remit_gateway.model.task_rows import State
from remit_gateway.model.thread_rows import ThreadRows
from remit_schemas.topics import DAY

Connection = psycopg.AsyncConnection[Any]

_AS_TEXT = ("uuid", "uuid[]", "bigint[]")


def _insert(table: str, layout: str) -> str:
    """`layout` names a row's columns in order, each with its type unless that is bytea."""
    typed = [(*column.split(), "bytea")[:2] for column in layout.split(",")]
    names = ", ".join(name for name, _ in typed)
    arrays = ", ".join(f"%b::{'text' if kind in _AS_TEXT else kind}[]" for _, kind in typed)
    values = ", ".join(f"{name}::{kind}" for name, kind in typed)
    return (
        f"insert into remit_gateway.{table} as old ({names}) "
        f"select {values} from unnest({arrays}) as given ({names}) "
    )


def _listed(insert: str, when: str = "true") -> str:
    return f"""
        with written as ({insert} returning key, at, marks, {when} as is_listed)
        insert into remit_gateway.listings
        select unnest(marks), at, key from written where is_listed on conflict do nothing
    """


def unlisted(table: str, where: str, returning: str = "key") -> str:
    """Deletes rows with their listings."""
    return f"""
        with gone as (delete from remit_gateway.{table} where {where} returning *),
        unlisted as (
            delete from remit_gateway.listings
            where (mark, at, key) in (select unnest(marks), at, key from gone))
        select {returning} from gone
    """


# An id that is used again may have another home, whose partition a rebuild may read first.
_IS_NEWS = f"excluded.stated > coalesce(old.at, 0) - {DAY}"
_TASKS = _listed(
    _insert(
        "tasks",
        "key, positions, at bigint, parent, parent_key, status text, stranded, error_code, "
        "task_id, agent, requested_by, scope, marks uuid[], root, root_key, cost float8, "
        "stated bigint",
    )
    + """on conflict (key) do update set
        positions = old.positions || excluded.positions,
        at = greatest(excluded.at, old.at),
        parent = coalesce(excluded.parent, old.parent),
        parent_key = coalesce(excluded.parent_key, old.parent_key),
    """
    + ", ".join(
        f"{column} = case when {_IS_NEWS} then excluded.{column} else old.{column} end"
        for column in State._fields
    ),
    when="at is not null and root_key is null",
)
_REQUESTS = _listed(
    _insert(
        "requests", "key, task, root, marks uuid[], status text, at bigint, part int, place bigint"
    )
    + """on conflict (key) do update set
        status = excluded.status, part = excluded.part, place = excluded.place"""
)
# An insert, since a rebuild may read a request before its root's first entry.
_WAITS_BELOW = """
    insert into remit_gateway.tasks (key, positions, waits_below)
    select given, '', exists (
        select from remit_gateway.requests where root = given and status = 'pending')
    from unnest(%b::bytea[]) as given
    on conflict (key) do update set waits_below = excluded.waits_below
"""
_LETTERS = _listed(
    _insert("letters", "key, origin, marks uuid[], at bigint, part int, place bigint")
)
_LEVELS = _insert(
    "levels",
    "series uuid, step int, at bigint, cell, agent, marks uuid[], completed bigint, failed bigint, "
    "cancelled bigint, escalations bigint, cost float8, latencies bigint[]",
) + (
    """on conflict (series, step, at, cell) do update set latencies = array(
        select coalesce(a, 0) + coalesce(b, 0)
        from unnest(old.latencies, excluded.latencies) as bins (a, b)),"""
    + ", ".join(
        f"{column} = old.{column} + excluded.{column}"
        for column in ("completed", "failed", "cancelled", "escalations", "cost")
    )
)
_THREADS = _listed(
    _insert(
        "threads",
        "key, updated bigint, state text, at bigint, thread_id, agent, requested_by, scope, "
        "marks uuid[], part int, place bigint",
    )
    + """on conflict (key) do update set
        updated = excluded.updated, state = coalesce(excluded.state, old.state)"""
)
_TURNS = _insert(
    "turns", "thread, seq bigint, task_id, ended bool, part int, place bigint, size int"
)
_DEQUEUED = """
    delete from remit_gateway.turns using unnest(%b::bytea[], %b::bytea[]) as gone(thread, task_id)
    where not ended and turns.thread = gone.thread and turns.task_id = gone.task_id
"""
_ERASED = "insert into remit_gateway.erased select unnest(%b::text[]) on conflict do nothing"


def columns(rows: Sequence[Sequence[object]]) -> list[list[object]]:
    return [list(column) for column in zip(*rows, strict=True)]


async def write(connection: Connection, rows: Rows) -> None:
    await _store(connection, _TASKS, rows.tasks)
    await _store(connection, _LEVELS, rows.levels)
    await _store(connection, _LETTERS, rows.letters)
    await _store(connection, _ERASED, [(key_id,) for key_id in rows.erased])
    await _write_requests(connection, rows)
    await _write_threads(connection, rows.threads)
    for statement, values in fleets.writes(rows.fleets):
        await _store(connection, statement, values)


async def _store(connection: Connection, statement: str, rows: Sequence[Sequence[object]]) -> None:
    if rows:
        await connection.execute(statement, columns(rows))


async def _write_requests(connection: Connection, rows: Rows) -> None:
    requests = [row for row in rows.requests.values() if row]
    await _store(connection, _REQUESTS, requests)
    roots = {root for _, _, root, *_ in requests}
    if removed := [key for key, row in rows.requests.items() if row is None]:
        gone = await connection.execute(unlisted("requests", "key = any(%b)", "root"), [removed])
        roots |= {row.root for row in await gone.fetchall()}
    await _store(connection, _WAITS_BELOW, [(root,) for root in roots if root])


async def _write_threads(connection: Connection, rows: ThreadRows) -> None:
    if closed := list(rows.closed):
        await connection.execute(unlisted("threads", "key = any(%b)"), [closed])
        for table, column in ("turns", "thread"), ("claims", "key"):
            statement = f"delete from remit_gateway.{table} where {column} = any(%b)"
            await connection.execute(statement, [closed])
    await _store(connection, _DEQUEUED, rows.dequeued)
    await _store(connection, _THREADS, list(rows.threads.values()))
    await _store(connection, _TURNS, [*rows.ended, *rows.queued.values()])
