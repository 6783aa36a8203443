"""Finished tasks, counted by agent and by minute, hour and day. A chart reads only these rows."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from remit_gateway.model.marks import Traits, array, digest, mark
from remit_schemas.record import About
from remit_schemas.topics import DAY, HOUR

MINUTE = 60_000
KEPT = {MINUTE: 7 * DAY, HOUR: 400 * DAY, DAY: 40_000 * DAY}
"""For how long the rows of each step stay."""
_BINS_PER_DOUBLING = 4
_WHOLE, _SEVERAL = mark("levels"), mark("levels", "several")


class LevelRow(NamedTuple):
    series: str
    step: int
    at: int
    cell: bytes
    agent: bytes
    marks: str
    completed: int
    failed: int
    cancelled: int
    escalations: int
    cost: float
    latencies: str


@dataclass
class _Count:
    statuses: Counter[str] = field(default_factory=Counter)
    latencies: Counter[int] = field(default_factory=Counter)
    escalations: int = 0
    cost: float = 0.0

    def absorb(self, other: "_Count") -> None:
        self.statuses.update(other.statuses)
        self.latencies.update(other.latencies)
        self.escalations += other.escalations
        self.cost += other.cost


class LevelRows:
    def __init__(self) -> None:
        self._counts: defaultdict[tuple[Any, ...], _Count] = defaultdict(_Count)

    def add(self, about: About, finished: Mapping[str, Any]) -> None:
        count = self._counts[finished["at"] // MINUTE * MINUTE, about.agent, *about.scope.items()]
        count.cost += finished["cost_usd"] or 0
        if about.is_part:  # A part of its parent's work is no task of its own.
            return
        waited = finished["approval_wait_ms"]
        latency = max(1, finished["duration_ms"] - waited)
        count.statuses[finished["status"]] += 1
        count.latencies[math.ceil(_BINS_PER_DOUBLING * math.log2(latency))] += 1
        count.escalations += waited > 0

    def rows(self) -> Iterator[LevelRow]:
        cells: defaultdict[tuple[Any, ...], _Count] = defaultdict(_Count)
        for (at, agent, *pairs), count in self._counts.items():
            # Counted apart for no pair and for each one, which is what most charts ask for.
            for scope in [[], *([pair] for pair in pairs), *([pairs] if len(pairs) > 1 else [])]:
                series, marks = series_of(dict(scope))
                for step in KEPT:
                    cells[series, step, at - at % step, agent, array(marks)].absorb(count)
        for (series, step, at, agent, held), count in cells.items():
            ended = (count.statuses[status] for status in ("completed", "failed", "cancelled"))
            bins = array(count.latencies[n] for n in range(max(count.latencies, default=0) + 1))
            place = series, step, at, digest(held + agent), agent.encode(), held
            yield LevelRow._make((*place, *ended, count.escalations, count.cost, bins))


def series_of(scope: Mapping[str, str]) -> tuple[str, list[str]]:
    """Where the counts of a scope lie, and the marks that its rows have there."""
    marks = Traits(scope).marks("levels")
    return (_SEVERAL, marks) if len(marks) > 1 else (marks[0] if marks else _WHOLE, [])


def latency_of(bin_number: int) -> int:
    """The highest that the bin holds, so that a percentile never flatters."""
    return int(2 ** (bin_number / _BINS_PER_DOUBLING))
