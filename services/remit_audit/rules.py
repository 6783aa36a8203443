"""The audit service's rules: rows for BI, and a seal in each transaction over what it read.

So the seals and the input positions always agree, and a new owner has nothing to hash again.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec

from remit.bi_rows import rows_of
from remit.codec import schema_id_of
from remit.runtime.service import Agenda, Closing, Context, Decisions, Observed, Publish, State
from remit.signing import Signer
from remit_audit import merkle, seals
from remit_schemas import topics
from remit_schemas.events.audit import Sealed, Span

CHAIN = "seals"


@dataclass(slots=True)
class Chain(State):
    last: Sealed | None = None


@dataclass
class Unsealed:
    """The service's world: what the open transaction has read."""

    signer: Signer
    leaves: defaultdict[str, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    schemas: dict[int, str] = field(default_factory=dict)


Ctx = Context[Unsealed]


def decide(chain: Chain, message: Any, ctx: Ctx) -> Decisions:
    unsealed = ctx.world
    if isinstance(message, Observed):
        record, entry, schema = message
        unsealed.leaves[record.topic].append(merkle.leaf(record.key, record.headers, record.value))
        unsealed.schemas[schema_id_of(record.value or b"")] = schema
        for topic, row in rows_of(record, entry) if entry else ():
            # Whoever waits for rows waits for a whole task's, and its own row is the last.
            yield Publish(topic, row.task_id or "", row, can_wait=topic is not topics.TASK_ROWS)
    elif isinstance(message, Closing):
        if unsealed.leaves:
            yield _seal(chain.last, ctx)
    elif chain.last and chain.last.signer != unsealed.signer.public:
        yield _seal(chain.last, ctx)  # A new key vouches for all before it, on a quiet log too.


def evolve(chain: Chain, seal: Sealed) -> None:
    chain.last = seal


def agenda(chain: Chain, ctx: Ctx) -> Agenda:
    return Agenda(watching=True)


def _seal(last: Sealed | None, ctx: Ctx) -> Sealed:
    unsealed, spans = ctx.world, []
    ends = {span.topic: span.end for span in last.spans} if last else {}
    for topic in sorted(ends.keys() | unsealed.leaves.keys()):
        leaves = unsealed.leaves.pop(topic, [])
        end = ends.get(topic, 0) + len(leaves)
        spans.append(Span(topic, end, merkle.root(leaves), seals.marks_of(leaves)))
    known = last.schema_ids if last else []
    new = sorted(unsealed.schemas.keys() - known)
    seal = Sealed(
        partition=ctx.partition,
        number=last.number + 1 if last else 0,
        previous=seals.digest(last) if last else b"",
        at=ctx.now,
        spans=spans,
        schemas={str(number): unsealed.schemas[number] for number in new},
        schema_ids=known + new,
        signer=unsealed.signer.public,
        signature=b"",
    )
    return msgspec.structs.replace(seal, signature=unsealed.signer.sign(seals.statement(seal)))
