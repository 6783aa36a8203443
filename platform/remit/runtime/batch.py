"""What one transaction will hold: entries, outgoing records, and how far the inputs were read."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec

from remit.codec import SNAPSHOTS, Branch, Codec, to_branch, to_fields
from remit.log import Headers, Outgoing, Stored, partition_of
from remit.runtime.positions import implied_by
from remit.runtime.service import NOBODY, Context, Publish, Refuse, Send
from remit.runtime.stream import Stream
from remit.vault import Vault, key_place
from remit_schemas import topics
from remit_schemas.avro import content_fields, full_name
from remit_schemas.events import Entry
from remit_schemas.messages import Relayed
from remit_schemas.public import DeadLetter
from remit_schemas.record import Record
from remit_schemas.tables import ContentKey
from remit_schemas.topics import MAX_INPUT_BYTES, MAX_RECORD_BYTES, MIB, Topic

_pack = msgspec.msgpack.Encoder().encode
_NO_CONTENT = msgspec.Raw(_pack({}))
_FULL_RECORDS, _FULL_BYTES = 20_000, 16 * MIB


@dataclass(slots=True)
class _Draft:
    stream: Stream
    seq: int
    at: int
    cause: str
    events: list[Branch] = field(default_factory=list)
    content: list[msgspec.Raw] = field(default_factory=list)
    size: int = 0


class Batch:
    def __init__(
        self,
        service: str,
        partition: int,
        partitions: int,
        codec: Codec,
        vault: Vault,
        ctx: Context[Any],
    ) -> None:
        self._log = topics.EVENTS[service]
        self._source = f"/remit/{service}"
        self._partition, self._partitions = partition, partitions
        self._codec, self._vault, self._ctx = codec, vault, ctx
        self._records: list[Outgoing] = []
        self._drafts: list[_Draft] = []
        self._open: dict[Stream, _Draft] = {}
        self._size = self._patient = self._patient_since = 0

    def __bool__(self) -> bool:
        return bool(self._records or self._drafts)

    @property
    def waiting_since(self) -> int:
        """If all that it holds can wait, when the first of it came. Else 0."""
        can_wait = 0 < self._patient == len(self._records) and not self._drafts and not self.full
        return self._patient_since if can_wait else 0

    @property
    def content_bytes(self) -> int:
        return sum(draft.size for draft in self._drafts)

    @property
    def full(self) -> bool:
        return self._size > _FULL_BYTES or len(self._records) > _FULL_RECORDS

    def record(self, stream: Stream, event: Record, cause: str) -> None:
        draft, branch = self._open.get(stream), to_branch(event)
        if draft is None or branch[0] in SNAPSHOTS:
            draft = self._open[stream] = _Draft(stream, stream.seq, self._ctx.now, cause)
            self._drafts.append(draft)
        facts = branch[1]
        content = {name: facts[name] for name in content_fields(type(event)) if facts[name]}
        draft.events.append(branch)
        draft.content.append(msgspec.Raw(_pack(content)) if content else _NO_CONTENT)
        if content:
            self._size += len(draft.content[-1])
            draft.size += len(draft.content[-1])
            _require_fit(draft.size + MIB, self._log)
            if stream.key is None:
                self._create_key(stream)

    def end_decision(self, stream: Stream) -> None:
        """Later events of this batch join the same entry, unless it is large already."""
        if stream in self._open and self._open[stream].size > MIB:
            del self._open[stream]

    def send(self, stream: Stream, message: Send) -> None:
        by = message.stream if message.topic.by_stream else stream.state.about.home
        if message.home:
            by, stream = message.home, stream if message.shares else Stream("", None)
        self._add(self.envelope(stream, message, partition_of(by.encode(), self._partitions)))

    def relay(self, topic: Topic, to: str, record: Stored, traceparent: str, is_home: bool) -> None:
        body = Relayed(*record[:4], record.value or b"", is_home)
        partition = partition_of(to.encode(), self._partitions)
        carrier = Stream("", None, traceparent=traceparent)
        self._add(self.envelope(carrier, Send(topic, "", body), partition))

    def envelope(self, stream: Stream, message: Send, partition: int) -> Outgoing:
        key = stream.key
        fields = {
            "stream": message.stream,
            "about": to_fields(stream.state.about if stream.state else NOBODY),
            "key_id": key.id if key else "",
            "key": key.wrapped if key else b"",
            "traceparent": stream.traceparent,
            "body": to_branch(message.body),
        }
        value = self._codec.encode_fields(message.topic, fields)
        return Outgoing(message.topic.name, partition, None, value)

    def publish(self, message: Publish, traceparent: str) -> None:
        topic, key, record = message.topic, message.key.encode(), message.record
        partition = partition_of(key, self._partitions)
        if message.can_wait:
            self._patient_since = self._patient_since if self._patient else self._ctx.now
            self._patient += 1
        if record is None:
            self._add(Outgoing(topic.name, partition, key, None))
            return
        event_id = b"%x" % self._ctx.random.getrandbits(80)
        headers = [*cloud_event(self._source, topic), ("ce_id", event_id)]
        if traceparent:
            headers.append(("traceparent", traceparent.encode()))
        self._add(Outgoing(topic.name, partition, key, self._codec.encode(topic, record), headers))

    def delete_key(self, key_id: str) -> None:
        self._add(Outgoing(topics.KEYS.name, key_place(key_id)[0], key_id.encode(), None))

    def refuse(self, source: Stored, refusal: Refuse) -> None:
        goal_id = refusal.goal_id and refusal.goal_id[:1024]
        fits = source.size <= MAX_INPUT_BYTES
        letter = DeadLetter(
            source.topic,
            source.partition,
            source.offset,
            refusal.reason,
            refusal.detail[:4096],
            source.key if fits else None,
            source.value if fits else None,
            goal_id,
        )
        key = goal_id or f"{source.topic}:{source.partition}:{source.offset}"
        self.publish(Publish(topics.DEAD_LETTERS, key, letter), "")

    def close(self, moved: dict[str, int]) -> list[Outgoing]:
        """The transaction's records, of which the last is an entry. The batch is then empty."""
        records = self._records + [self._entry(draft, {}) for draft in self._drafts[:-1]]
        if self._drafts:
            last = self._drafts[-1]
            implied = implied_by(last.cause).items()
            records.append(self._entry(last, dict(m for m in moved.items() if m not in implied)))
        else:
            position = Entry("", 0, self._ctx.now, "", "", NOBODY, [], "", b"", moved)
            value = self._codec.encode(self._log, position)
            records.append(Outgoing(self._log.name, self._partition, None, value))
        self.clear()
        return records

    def clear(self) -> None:
        self._records, self._drafts, self._open = [], [], {}
        self._size = self._patient = 0

    def _entry(self, draft: _Draft, read: dict[str, int]) -> Outgoing:
        stream, key, content = draft.stream, draft.stream.key, b""
        if key and draft.size:
            content = key.encrypt(_pack(draft.content), f"{stream.id}:{draft.seq}")
        about = stream.state.about
        value = self._codec.encode_fields(
            self._log,
            {
                "stream": stream.id,
                "seq": draft.seq,
                "at": draft.at,
                "cause": draft.cause,
                "traceparent": stream.traceparent,
                "about": to_fields(about),
                "events": draft.events,
                "key_id": key.id if key else "",
                "content": content,
                "read": read,
            },
        )
        stream.keep(value, draft.size, draft.events[0][0] in SNAPSHOTS)
        return Outgoing(self._log.name, self._partition, about.task_id.encode(), value)

    def _create_key(self, stream: Stream) -> None:
        key = stream.key = self._vault.create(self._partition, self._ctx.now)
        self._ctx.key_id = key.id
        value = self._codec.encode(topics.KEYS, ContentKey(key.id, key.wrapped))
        # The record's timestamp is the one in the key's id: that is how readers find it.
        self._add(
            Outgoing(topics.KEYS.name, self._partition, key.id.encode(), value, None, self._ctx.now)
        )

    def _add(self, record: Outgoing) -> None:
        size = len(record.value or b"") + len(record.key or b"")
        _require_fit(size, topics.ALL[record.topic])
        self._size += size
        self._records.append(record)


@cache
def cloud_event(source: str, topic: Topic) -> Headers:
    return [
        ("ce_specversion", b"1.0"),
        ("ce_source", source.encode()),
        ("ce_type", full_name(topic.record).encode()),
        ("content-type", b"application/avro"),
    ]


def _require_fit(size: int, topic: Topic) -> None:
    """Kafka would refuse the whole transaction, again and again."""
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"a record of {size} bytes does not fit on {topic.name}")
