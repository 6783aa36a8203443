"""The log and its schemas as a gateway hands them on, for those who cannot reach Kafka.

Seals are checked here, with keys of one's own, so a gateway that changes a record is found out.
"""

from collections.abc import Generator
from typing import Any, cast

from remit.client import Client
from remit.client import oversight_verbs as verbs
from remit.codec import Codec
from remit.entries import Reader
from remit.errors import RemitError
from remit.log import Stored
from remit_audit.seals import SEALS


def reader_through(client: Client) -> Reader:
    """It can read records and nothing else: no content key leaves the stack."""
    relay = _Relay(client)
    return Reader(cast(Any, relay), Codec(relay), cast(Any, None))


class _Relay:
    def __init__(self, client: Client) -> None:
        self._perform = client.perform
        self.partitions = self._perform(verbs.log_part(SEALS.name, 0, 0)).partitions

    def read(self, topic: str, partition: int, start: int = 0) -> Generator[Stored, None, None]:
        end = None
        while end is None or start < end:
            part = self._perform(verbs.log_part(topic, partition, start))
            for each in part.records:
                yield Stored(topic, partition, each.offset, each.key, each.value, each.headers)
            if part.next <= start:
                return
            start, end = part.next, part.end if end is None else end

    def schema(self, schema_id: int) -> str | None:
        return self._perform(verbs.schema(schema_id))

    def register(self, subject: str, schema: str) -> int:
        raise RemitError("The log is only read here.")
