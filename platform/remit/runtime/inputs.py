"""Turns a partition's input records into messages for its streams, or into dead letters."""

import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from remit.codec import Codec, Undecodable
from remit.limits import MAX_ID_LENGTH, RESERVED
from remit.log import Stored
from remit.runtime.batch import Batch
from remit.runtime.retention import MARK
from remit.runtime.service import Observed, Refuse, Service
from remit_schemas import topics
from remit_schemas.events import Entry
from remit_schemas.messages import Envelope, Relayed
from remit_schemas.topics import MAX_INPUT_BYTES, Kind

_TRACEPARENT = re.compile(rb"00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


class Delivery(NamedTuple):
    stream: str
    message: Any
    source: Stored
    traceparent: str = ""
    envelope: Envelope | None = None


class Router:
    def __init__(
        self, service: Service[Any, Any], is_here: Callable[[str], bool], codec: Codec, batch: Batch
    ) -> None:
        self._inputs, self._codec, self._batch = service.inputs, codec, batch
        self._is_here = is_here

    def route(
        self, record: Stored, traceparent: str = "", is_home: bool = False
    ) -> Delivery | None:
        """None: the record was relayed, refused, or is of no interest."""
        topic = topics.ALL[record.topic]
        if topic.kind is Kind.LOG:
            entry = self._codec.decode(topic, record.value) if topic.record is Entry else None
            observed = Observed(record, entry, self._codec.schema_text(record.value or b""))
            return Delivery("", observed, record, entry.traceparent if entry else "")
        if record.value is None and record.key == MARK:
            return None
        try:
            value = self._codec.decode(topic, record.value)
        except Undecodable as error:
            self._batch.refuse(record, Refuse(error.reason, str(error), error.goal_id))
            return None
        if topic.kind is Kind.INPUT:
            return self._address(record, value, traceparent, is_home)
        if isinstance(body := value.body, Relayed):
            original = Stored(body.topic, body.partition, body.offset, body.key, body.value)
            return self.route(original, value.traceparent, body.is_home)
        return Delivery(value.stream, body, record, value.traceparent, value)

    def lane_of(self, record: Stored) -> Hashable | None:
        """None: it is a service's own message, and no public input."""
        topic = topics.ALL[record.topic]
        try:
            value = self._codec.decode(topic, record.value)
            if topic.kind is not Kind.INPUT:
                if not isinstance(relayed := value.body, Relayed):
                    return None
                topic = topics.ALL[relayed.topic]
                value = self._codec.decode(topic, relayed.value)
        except Undecodable:
            return Undecodable  # A flood of them is one more lane.
        lane = self._inputs[topic].lane
        return (lane(value),) if lane else ()

    def _address(
        self, record: Stored, value: Any, traceparent: str, is_home: bool
    ) -> Delivery | None:
        address, relay, _ = self._inputs[topics.ALL[record.topic]]
        stream = address(value)
        if fault := _beyond_limits(stream, record, hasattr(value, "goal_id")):
            self._batch.refuse(record, Refuse(*fault, getattr(value, "goal_id", None)))
            return None
        given = dict(record.headers).get("traceparent") if record.headers else None
        if given and _TRACEPARENT.fullmatch(given):
            traceparent = given.decode()
        if not is_home and not self._is_here(stream):
            self._batch.relay(relay, stream, record, traceparent, is_home=False)
            return None
        return Delivery(stream, value, record, traceparent)


def _beyond_limits(stream: str, record: Stored, is_new: bool) -> tuple[str, str] | None:
    if is_new and stream.startswith(RESERVED):
        return "id_reserved", f"Ids that begin with {RESERVED} are Remit's own. Use another."
    if len(stream) > MAX_ID_LENGTH:
        return "id_too_long", f"Its id has {len(stream)} characters. Use at most {MAX_ID_LENGTH}."
    if record.size > MAX_INPUT_BYTES:  # Kafka's own limit applies after compression.
        return "payload_too_large", f"It is over {MAX_INPUT_BYTES:,} bytes. Send less."
    return None
