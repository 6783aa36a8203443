"""Lets go of plain content and deleted keys on time, however quiet the topics are.

Kafka deletes and compacts only closed segments, and closes one only when a record arrives. So once
in each segment's time a service writes a mark, which has no value and which every reader skips.
"""

import structlog

from remit.log import Log, LogError, Outgoing
from remit_schemas import topics
from remit_schemas.topics import HOUR, Kind, Topic

logger = structlog.get_logger()

MARK = b"remit.mark"


class Retention:
    def __init__(self, service: str, partition: int, log: Log, cap_ms: int, now: int) -> None:
        self._partition, self._log, self._cap_ms = partition, log, cap_ms
        self._topics = [topic for topic in topics.ALL.values() if _is_marked_by(topic, service)]
        self._every = min(HOUR // 4, cap_ms // 4)
        self._marked_at, self.due_at = now, now + min(60_000, self._every)

    def marks(self, now: int) -> list[Outgoing]:
        before, self._marked_at, self.due_at = self._marked_at, now, now + self._every
        spans = ((topic, topic.segment_ms(self._cap_ms)) for topic in self._topics)
        due = (topic for topic, span in spans if before // span != now // span)
        return [Outgoing(topic.name, self._partition, MARK, None) for topic in due]

    def trim(self, read: dict[str, int], now: int) -> None:
        for name, position in read.items():
            topic = topics.ALL[name]
            if topic.kind in (Kind.INPUT, Kind.MESSAGES):
                try:
                    since = now - topic.kept_ms(self._cap_ms)
                    young = self._log.offset_at(name, self._partition, since)
                    before = position if young is None else min(young, position)
                    self._log.trim(name, self._partition, before)
                except LogError as error:
                    logger.warning("Could not trim an input.", topic=name, cause=str(error))


def _is_marked_by(topic: Topic, service: str) -> bool:
    if topic.broadcast or topic.kind in (Kind.LOG, Kind.OUTPUT):
        return False
    return service == (topic.readers if topic.may_repeat else topic.writers)[0]
