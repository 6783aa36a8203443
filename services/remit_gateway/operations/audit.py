"""Searching the log, and the seals that prove it. A search needs no index: it reads the log."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from remit.client import oversight
from remit.client.oversight import Finding, Findings
from remit.client.views import Page
from remit.entries import events_of
from remit.findings import Query, findings_of
from remit.log import Place, Stored
from remit.signing import as_text
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.inquiries import Outcome, Waiting, inquire
from remit_gateway.model.pages import END_OF_TIME, Paging
from remit_gateway.model.rows import EXECUTOR, TRAIL, unpack
from remit_gateway.operations import tasks
from remit_gateway.problems import bad_cursor, not_found
from remit_gateway.scan import Scan, Span
from remit_schemas import topics

_SEALS = topics.EVENTS["audit"]
_PROVED = {topic.name: topic for topic in (*topics.EVENTS.values(), topics.POLICIES)}
_NAMES = [topic.name for topic in TRAIL]
_MARGIN_MS = 5000
"""Between the time of an event and that of its record."""


async def search(
    gateway: Gateway, caller: Caller, query: Query, paging: Paging, newest_first: bool, wait: float
) -> Findings:
    """Reads until the page is full, or for about `wait` seconds."""
    caller.require(May.AUDIT)
    query, deadline = replace(query, scope=caller.confine(query.scope)), time.monotonic() + wait
    if query.task_id:
        return await _of_task(gateway, query, paging, newest_first)
    spans = _parse(gateway, paging.cursor) if paging.cursor else await _spans(gateway, query)
    scan, found = Scan(gateway.kafka, spans, query.may_match, newest_first), list[Finding]()
    async with aclosing(scan.records()) as records:
        async for place, record in records:
            stored = record and Stored(*place, record.offset, record.key, record.value)
            more = _findings(gateway, stored, query, newest_first) if stored else []
            if (found and len(found) + len(more) > paging.limit) or (
                not record and time.monotonic() > deadline
            ):
                break
            found += more
    found.sort(key=lambda finding: finding.at, reverse=newest_first)
    parts = (f"{_NAMES.index(t)}.{p}.{start}.{end}" for (t, p), (start, end) in scan.left.items())
    return Findings(found, "-".join(parts), scan.reached) if scan.left else Findings(found)


def _findings(gateway: Gateway, record: Stored, query: Query, newest_first: bool) -> list[Finding]:
    entry = gateway.codec.decode(topics.ALL[record.topic], record.value)
    return [*filter(query.matches, findings_of(record, entry))][:: -1 if newest_first else 1]


async def _of_task(gateway: Gateway, query: Query, paging: Paging, newest_first: bool) -> Findings:
    if not (skip := paging.cursor or "0").isdecimal() or len(skip) > 9:
        raise bad_cursor()
    await gateway.follower.catch_up(*TRAIL)
    rows = await gateway.queries.tasks_by_id([query.task_id])
    positions = [position for row in rows.values() for position in unpack(row.positions)]
    found = [
        finding
        async for record in gateway.kafka.at(positions)
        for finding in _findings(gateway, record, query, False)
    ]
    found.sort(key=lambda finding: finding.at)
    end = int(skip) + paging.limit
    page = found[:: -1 if newest_first else 1][int(skip) : end]
    return Findings(page, str(end), page[-1].at) if end < len(found) else Findings(page)


async def _spans(gateway: Gateway, query: Query) -> dict[Place, Span]:
    ends = await gateway.kafka.ends(query.topics)

    async def offsets_at(moment: int) -> dict[Place, int]:
        found = await gateway.kafka.offsets_at(dict.fromkeys(ends, moment), committed=True)
        return {place: ends[place] if offset < 0 else offset for place, offset in found.items()}

    starts = await offsets_at(query.since - _MARGIN_MS) if query.since > _MARGIN_MS else {}
    lasts = await offsets_at(query.until + _MARGIN_MS) if query.until < END_OF_TIME else ends
    return {place: (starts.get(place, 0), min(lasts[place], end)) for place, end in ends.items()}


def _parse(gateway: Gateway, cursor: str) -> dict[Place, Span]:
    try:
        parts = [[int(number) for number in part.split(".")] for part in cursor.split("-")]
        spans = {(_NAMES[topic], part): (start, end) for topic, part, start, end in parts}
    except (ValueError, IndexError):
        raise bad_cursor() from None
    if any(part >= gateway.kafka.partitions or end > END_OF_TIME for _, part, _, end in parts):
        raise bad_cursor()
    return spans


async def seals(gateway: Gateway, caller: Caller) -> Page[oversight.SealInfo]:
    """Each partition's newest. That it exists proves nothing yet: verifying does."""
    caller.require_unbound(May.AUDIT)
    ends = await gateway.kafka.ends([_SEALS])
    newest = await asyncio.gather(*(_newest_seal(gateway, *each) for each in sorted(ends.items())))
    return Page(
        [
            oversight.SealInfo(
                seal.partition,
                seal.number,
                seal.at,
                sum(span.end for span in seal.spans),
                as_text(seal.signer),
            )
            for seal in filter(None, newest)
        ]
    )


async def _newest_seal(gateway: Gateway, place: Place, end: int) -> Any:
    scan = Scan(gateway.kafka, {place: (0, end)}, lambda record: bool(record.value), True, 4)
    async with aclosing(scan.records()) as records:
        async for _, record in records:
            if found := record and events_of(gateway.codec.decode(_SEALS, record.value), None):
                return found[-1]
    return None


async def log_part(
    gateway: Gateway, caller: Caller, name: str, partition: int, offset: int
) -> oversight.LogPart:
    """For those who verify the seals themselves. Content stays encrypted."""
    caller.require_unbound(May.AUDIT)
    if name not in _PROVED or (name, partition) not in gateway.kafka.places(_PROVED[name]):
        raise not_found("sealed partition", f"{name}/{partition}", "audit seals")
    end = (await gateway.kafka.ends([_PROVED[name]]))[name, partition]
    records, after = await gateway.kafka.committed((name, partition), offset, end, topics.MIB)
    found = [oversight.LogRecord(r.offset, r.key, r.value, list(r.headers)) for r in records]
    return oversight.LogPart(found, after, end, gateway.kafka.partitions)


async def schema(gateway: Gateway, caller: Caller, schema_id: int) -> str | None:
    caller.require_unbound(May.AUDIT)
    return await asyncio.to_thread(gateway.schemas.schema, schema_id)


async def verify(gateway: Gateway, caller: Caller, waiting: Waiting) -> Outcome:
    caller.require_unbound(May.AUDIT)
    return await inquire(gateway, caller, "audit", oversight.Verification(), waiting)


async def export(
    gateway: Gateway, caller: Caller, asked: oversight.Export, waiting: Waiting
) -> Outcome:
    sight = caller.require(May.AUDIT)
    await gateway.follower.catch_up(EXECUTOR)
    await tasks.find(gateway, asked.task_id, sight)
    return await inquire(gateway, caller, "audit", asked, waiting)
