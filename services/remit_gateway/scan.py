"""Walks many partitions of the log at once, in order of time and in either direction."""

import asyncio
import heapq
from collections import deque
from collections.abc import AsyncGenerator, Callable
from typing import Any, NamedTuple

from remit.log import Place
from remit_gateway.kafka import Kafka
from remit_schemas.topics import MIB

Span = tuple[int, int]
"""From one offset up to another."""

_LONGEST_STRIDE = 4096
_HELD_BYTES = MIB


class _Step(NamedTuple):
    """A wanted record, or without one the far end of what was fetched."""

    at: int | None
    edge: int
    """Where the span ends, or begins, once this step is taken."""
    record: Any = None


class Scan:
    def __init__(
        self,
        kafka: Kafka,
        spans: dict[Place, Span],
        wants: Callable[[Any], bool],
        backwards: bool,
        stride: int = 64,
    ) -> None:
        self._kafka, self._wants, self._backwards = kafka, wants, backwards
        self.left = {place: span for place, span in spans.items() if span[0] < span[1]}
        """What has not been walked. A record is in it until the next has been asked for."""
        self.reached: int | None = None
        self._strides = dict.fromkeys(self.left, stride)

    async def records(self) -> AsyncGenerator[tuple[Place, Any], None]:
        """Those that are wanted. Before each further fetch comes None, so one can stop in time."""
        fetch = self._behind if self._backwards else self._ahead
        runs = dict(zip(self.left, await asyncio.gather(*map(fetch, self.left)), strict=True))
        heap = sorted((self._order(run[0]), place) for place, run in runs.items())
        while heap:
            _, place = heapq.heappop(heap)
            step, (start, end) = runs[place].popleft(), self.left[place]
            self.reached = step.at or self.reached
            if step.record is not None:
                yield place, step.record
            start, end = self.left[place] = (
                (start, step.edge) if self._backwards else (step.edge, end)
            )
            if start >= end:
                del self.left[place]
                continue
            if not runs[place]:
                yield place, None
                runs[place] = await fetch(place)
            heapq.heappush(heap, (self._order(runs[place][0]), place))

    def _order(self, step: _Step) -> float:
        if step.at is None:
            return float("-inf")
        return -step.at if self._backwards else step.at

    async def _ahead(self, place: Place) -> deque[_Step]:
        records, after = await self._kafka.committed(place, *self.left[place])
        steps = (_Step(r.timestamp, r.offset + 1, r) for r in filter(self._wants, records))
        return deque([*steps, _Step(records[-1].timestamp if records else None, after)])

    async def _behind(self, place: Place) -> deque[_Step]:
        """Kafka reads only forwards, so it starts a stride earlier."""
        (start, end), stride = self.left[place], self._strides[place]
        self._strides[place] = min(_LONGEST_STRIDE, 4 * stride)
        offset, size = max(start, end - stride), 0
        steps, far = deque[_Step](), _Step(None, offset)
        while offset < end:
            records, offset = await self._kafka.committed(place, offset, end)
            if records and far.at is None:
                far = _Step(records[0].timestamp, far.edge)
            for record in filter(self._wants, records):
                steps.appendleft(_Step(record.timestamp, record.offset, record))
                size += len(record.value)
            while size > _HELD_BYTES and len(steps) > 1:
                size -= len((dropped := steps.pop()).record.value)
                far = _Step(dropped.at, dropped.edge + 1)
        return deque([*steps, far])
