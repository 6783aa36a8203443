"""How rows are found. Text from outside is looked up by a digest, so neither a NUL nor its length
can make PostgreSQL refuse a row.

A mark is the digest of one thing that lists filter by: an agent, a requester, one pair of a scope.
Each row holds its marks, and the table `listings` has the rows of each mark in order of time.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import msgspec

_decode_scope = msgspec.json.Decoder(dict[str, str]).decode


class Traits(NamedTuple):
    """What a row has, or what a list asks for. None: nothing to say."""

    scope: Mapping[str, str]
    requester: str | None = None
    agent: str | None = None
    tasks: tuple[str, ...] = ()

    def marks(self, table: str) -> list[str]:
        named = [("requester", self.requester), ("agent", self.agent)]
        named += [("task", task_id) for task_id in self.tasks]
        pairs = (mark(table, "scope", *pair) for pair in sorted(self.scope.items()))
        return [*pairs, *(mark(table, kind, name) for kind, name in named if name is not None)]


def digest(name: str | bytes | None) -> bytes:
    data = name if isinstance(name, bytes) else (name or "").encode()
    return blake2b(data, digest_size=16).digest()


@lru_cache(maxsize=4096)
def mark(*parts: str) -> str:
    return digest(msgspec.msgpack.encode(parts)).hex()


def array(values: Iterable[object]) -> str:
    """As PostgreSQL reads it. Rows travel as one array a column, which cannot hold arrays."""
    return f"{{{','.join(map(str, values))}}}"


def packed_scope(scope: Mapping[str, str]) -> bytes:
    return msgspec.json.encode(scope)


def scope_of(packed: bytes) -> dict[str, str]:
    return _decode_scope(packed)
