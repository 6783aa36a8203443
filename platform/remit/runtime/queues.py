"""The order in which a partition takes its input records."""

from collections import deque
from collections.abc import Callable, Hashable

import structlog

from remit.log import Feed, Stored
from remit.registry.client import RegistryUnavailable
from remit.runtime.batch import Batch
from remit.runtime.positions import Positions
from remit.runtime.turns import Turns

logger = structlog.get_logger()

Handler = Callable[[Stored], None]
Waiting = tuple[int, Stored]
"""A record, after the offset that follows the record before it. Offsets have gaps."""

_RECORD_OVERHEAD = 400


class Queue:
    """A feed that can leave records waiting, while the registry is away or the batch is full."""

    def __init__(self, feed: Feed, batch: Batch, handle: Handler) -> None:
        self._feed, self._batch, self._handle = feed, batch, handle
        self.retry_at = 0
        self._records: deque[Stored] = deque()

    def drain(self, limit: int, now: int) -> int:
        if now < self.retry_at:
            return 0
        self.retry_at = handled = 0
        try:
            self._fill(limit)
            while handled < limit and not self._batch.full and self._handle_next():
                handled += 1
        except RegistryUnavailable as error:
            logger.warning("Waiting for the schema registry.", cause=str(error))
            self.retry_at = now + 1000
        return handled

    def _fill(self, limit: int) -> None:
        self._records.extend(self._feed.take(max(0, limit - len(self._records))))

    def _handle_next(self) -> bool:
        if not self._records:
            return False
        self._handle(self._records[0])
        self._records.popleft()
        return True


class Intake(Queue):
    """New work. When more has come than may begin, it reads ahead and lets lanes take turns.

    What lies beyond `max_bytes` of waiting records enters the lanes as they drain, in order.
    """

    def __init__(
        self,
        feed: Feed,
        batch: Batch,
        handle: Handler,
        read: Positions,
        lane_of: Callable[[Stored], Hashable | None] | None,
        at_once: int,
    ) -> None:
        super().__init__(feed, batch, handle)
        self._read, self._lane_of, self._at_once = read, lane_of, at_once
        self.ends = dict(read.next)
        """How far the feed has come. After a restore it passes taken records again."""
        self._unsorted: deque[Waiting] = deque()
        self._first: deque[Waiting] = deque()
        """Those with no lane. A later record of any lane may rely on them."""
        self._lanes: Turns[Waiting] = Turns()
        self._bytes = self.max_bytes = 0
        self.fetched = False
        """The feed gave records just now, and so may have more."""

    def drain(self, limit: int, now: int) -> int:
        self.fetched = False
        return super().drain(limit, now)

    def _fill(self, limit: int) -> None:
        self._sort(limit)
        if not self._unsorted:
            for record in self._feed.take(self._at_once if self._lane_of else max(0, limit)):
                topic, self.fetched = record.topic, True
                if not self._read.has(topic, record.offset):
                    self._unsorted.append((self.ends.get(topic, 0), record))
                self.ends[topic] = record.offset + 1
            self._sort(limit)

    def _sort(self, limit: int) -> None:
        unsorted = self._unsorted
        if not self._lane_of or (not self._bytes and len(unsorted) <= limit):
            return
        while unsorted and self._bytes < self.max_bytes:
            record = unsorted[0][1]
            if (lane := self._lane_of(record)) is None:
                self._first.append(unsorted.popleft())
            else:
                self._lanes.add(lane, unsorted.popleft())
            self._bytes += record.size + _RECORD_OVERHEAD

    def _handle_next(self) -> bool:
        if self._bytes:
            start, record = self._first[0] if self._first else self._lanes.peek()
            self._handle(record)
            self._first.popleft() if self._first else self._lanes.pop()
            self._bytes -= record.size + _RECORD_OVERHEAD
        elif self._unsorted:
            start, record = self._unsorted[0]
            self._handle(record)
            self._unsorted.popleft()
        else:
            return False
        self._read.add(record.topic, start, record.offset + 1)
        return True
