"""The read model of fleets and schedules. A run's counts are one row, however large it is."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

import msgspec

from remit.fleet_ledger import Facts, Ledger, Tally
from remit_gateway.model.marks import digest
from remit_gateway.problems import bad_cursor
from remit_schemas.record import FinalStatus

Query = Callable[..., Awaitable[list[Any]]]
Write = tuple[str, Sequence[Sequence[object]]]

_COUNTS = "queued", "running", "completed", "failed", "cancelled"
_DECLARED = """
    insert into remit_gateway.declared as old
    select stream, facts::jsonb from unnest(%b::text[], %b::text[]) as new(stream, facts)
    on conflict (stream) do update set facts = old.facts || excluded.facts
"""
_RUNS = """
    insert into remit_gateway.runs as old
    select * from unnest(
        %b::text[], %b::text[], %b::bigint[], %b::bytea[], %b::bytea[], %b::text[], %b::bigint[],
        %b::bigint[], %b::bigint[], %b::bigint[], %b::bigint[], %b::bigint[], %b::bigint[])
    on conflict (fleet, run_id) do update set
        at = coalesce(old.at, excluded.at),
        requested_by = coalesce(old.requested_by, excluded.requested_by),
        scope = coalesce(old.scope, excluded.scope),
        state = coalesce(excluded.state, old.state),
        updated = excluded.updated,
        size = greatest(old.size, excluded.size),
""" + ", ".join(f"{count} = old.{count} + excluded.{count}" for count in _COUNTS)
_JOBS = """
    insert into remit_gateway.jobs
    select * from unnest(
        %b::text[], %b::bytea[], %b::bigint[], %b::bytea[], %b::bytea[], %b::text[])
    on conflict (run, job_id) do update set
        seq = excluded.seq, task_id = excluded.task_id, key = excluded.key, status = excluded.status
"""
_LOADS = """
    select fleet, sum(queued)::bigint as queued, sum(running)::bigint as running
    from remit_gateway.runs where queued + running > 0 group by fleet
"""
_TALLIES = """
    select *, (
        select count(*) from remit_gateway.jobs
        where run = runs.fleet || '/' || runs.run_id and status = 'running' and exists (
            select from remit_gateway.requests
            where requests.status = 'pending' and (task = jobs.key or root = jobs.key))
    ) as awaiting_approval from remit_gateway.runs
"""
_NEWEST = f"""
    {_TALLIES} where fleet = %s and (at, run_id) < (%s, %s)
    order by at desc, run_id desc limit %s
"""
_ENDED = """
    select seq, task_id from remit_gateway.jobs
    where run = %s and seq > %s and seq <= %s and status = coalesce(%s, status)
    order by seq limit %s
"""
NO_END = 2**63 - 1


def writes(ledger: Ledger) -> Iterator[Write]:
    yield _DECLARED, [(s, msgspec.json.encode(facts).decode()) for s, facts in ledger.facts.items()]
    yield _RUNS, [(*names, *_row(tally)) for names, tally in ledger.runs.items()]
    yield (
        _JOBS,
        [
            (f"{fleet}/{run_id}", job_id.encode(), seq, task_id.encode(), digest(task_id), status)
            for (fleet, run_id, job_id), (seq, task_id, status) in ledger.jobs.items()
        ],
    )


async def declared(query: Query, prefix: str) -> dict[str, Facts]:
    """By name, in order."""
    rows = await query("select * from remit_gateway.declared order by stream")
    return {r.stream.removeprefix(prefix): r.facts for r in rows if r.stream.startswith(prefix)}


async def loads(query: Query) -> dict[str, tuple[int, int]]:
    """How many jobs each fleet has queued and running, if any."""
    return {row.fleet: (row.queued, row.running) for row in await query(_LOADS)}


async def run(query: Query, fleet: str, run_id: str) -> Tally | None:
    if "\0" in fleet + run_id:
        return None
    statement = f"{_TALLIES} where fleet = %s and run_id = %s and at > 0"
    return next(map(_tally, await query(statement, fleet, run_id)), None)


async def runs(
    query: Query, fleet: str, limit: int, cursor: str | None
) -> tuple[dict[str, Tally], str | None]:
    at, _, run_id = (cursor or f"{NO_END}.").partition(".")
    if "\0" in run_id:
        raise bad_cursor()
    rows = await query(_NEWEST, fleet, number(at), run_id, limit + 1)
    following = f"{rows[-2].at}.{rows[-2].run_id}" if len(rows) > limit else None
    return {row.run_id: _tally(row) for row in rows[:limit]}, following


async def ended(
    query: Query, run: str, after: int, until: int, status: FinalStatus | None, limit: int
) -> dict[str, int]:
    """The tasks of the jobs that have ended, in order, each with its number in the fleet's log."""
    rows = await query(_ENDED, run, after, until, status, limit)
    return {row.task_id.decode(): row.seq for row in rows}


async def last_ended(query: Query, run: str) -> int:
    statement = "select coalesce(max(seq), 0) as seq from remit_gateway.jobs where run = %s"
    return int((await query(statement, run))[0].seq)


def number(cursor: str) -> int:
    if not (cursor.isdecimal() and len(cursor) < 20 and int(cursor) <= NO_END):
        raise bad_cursor()
    return int(cursor)


def _row(tally: Tally) -> tuple[object, ...]:
    who = (tally.requested_by or "").encode(), msgspec.json.encode(tally.scope)
    facts = tally.at, *(who if tally.at else (None, None)), tally.state, tally.updated, tally.size
    return *facts, *(getattr(tally, count) for count in _COUNTS)


def _tally(row: Any) -> Tally:
    who = row.requested_by.decode(), msgspec.json.decode(row.scope)
    counts = {count: getattr(row, count) for count in (*_COUNTS, "awaiting_approval")}
    return Tally(row.at, *who, row.state, row.updated, row.size, **counts)
