"""The log on Apache Kafka."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import structlog
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from remit.log import LogError, Outgoing, Place, Stored
from remit.settings import Settings
from remit_schemas.topics import MAX_RECORD_BYTES, MIB

_PATIENCE, _ANSWER_SECONDS = 30.0, 3.0
_TRANSACTION_TIMEOUT_MS = 20_000
_EARLIEST, _LATEST = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
_FEED_RECORDS, _FEED_BYTES = 10_000, 8 * MIB

_PRODUCER = {
    "enable.idempotence": True,
    "compression.type": "lz4",
    # A commit flushes, so lingering costs no time and makes one batch of each partition.
    "linger.ms": 200,
    "batch.size": 4 * MIB,
    "message.max.bytes": MAX_RECORD_BYTES + MIB,
    "queue.buffering.max.messages": 0,
    "retry.backoff.ms": 2,
    "retry.backoff.max.ms": 250,
}
_EMITTER = {
    "acks": 1,
    "linger.ms": 1,
    "max.in.flight": 1,  # Under load the records then gather in batches, and not in a queue.
    "message.send.max.retries": 0,
    "message.timeout.ms": 10_000,
    "message.max.bytes": MAX_RECORD_BYTES + MIB,
    "queue.buffering.max.kbytes": 64 * 1024,
}
_CONSUMER = {
    "group.id": "remit.reader",  # The client demands one. No reader joins it or commits to it.
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "fetch.queue.backoff.ms": 10,
    "fetch.error.backoff.ms": 100,
    "queued.max.messages.kbytes": 4096,
    "queued.min.messages": 10_000,
    "fetch.max.bytes": 4 * MIB,
}


def client_config(settings: Settings) -> dict[str, Any]:
    """What every Kafka client of a process shares."""
    return {
        "bootstrap.servers": settings.require("bootstrap_servers"),
        "client.id": "remit",
        "socket.nagle.disable": True,
        "reconnect.backoff.ms": 50,
        "reconnect.backoff.max.ms": 1000,
        "enable.metrics.push": False,
        "log_level": 2,
    }


@contextmanager
def _as_log_error(doing: str) -> Iterator[None]:
    try:
        yield
    except (KafkaException, BufferError, TimeoutError) as error:
        cause = error.args[0].str() if isinstance(error, KafkaException) else repr(error)
        raise LogError(f"Kafka did not confirm while {doing}: {cause}") from None


class KafkaLog:
    def __init__(self, settings: Settings) -> None:
        self.partitions = settings.partitions
        self._config = client_config(settings)
        self._emitter: Producer | None = None
        self._emitter_lock = threading.Lock()

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self._config)

    def writer(self, name: str) -> "_Writer":
        return _Writer(self._config, name)

    def send(self, records: Sequence[Outgoing]) -> None:
        outcomes: list[KafkaError | None] = []
        with _as_log_error("sending"):
            producer = Producer(self._config | _PRODUCER)
            for record in records:
                _produce(producer, record, lambda error, _: outcomes.append(error))
            producer.flush(_PATIENCE)
            producer.purge()
        if len(outcomes) < len(records) or any(outcomes):
            raise LogError(f"Kafka did not take every record: {set(outcomes) or 'no answer'}")

    def emit(self, record: Outgoing) -> None:
        with self._emitter_lock:
            if self._emitter is None:
                self._emitter = Producer(self._config | _EMITTER)
        with suppress(BufferError, KafkaException):
            _produce(self._emitter, record, None)
        self._emitter.poll(0)

    def read(self, topic: str, partition: int, start: int = 0) -> Generator[Stored, None, None]:
        # The end counts open transactions, so that a record committed behind one is waited for.
        end = self._offset(topic, partition, _LATEST)
        if start >= end:
            return
        quick = {"enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer = Consumer(self._config | _CONSUMER | quick | {"auto.offset.reset": "earliest"})
        try:
            consumer.assign([TopicPartition(topic, partition, start)])
            while messages := _fetch(consumer, _PATIENCE + _TRANSACTION_TIMEOUT_MS / 1000):
                for message in messages:
                    offset, error = message.offset() or 0, message.error()
                    if offset >= end:
                        return
                    if error is None:
                        yield _stored(message)
                        if offset + 1 == end:
                            return
                    elif error.code() != KafkaError._PARTITION_EOF:
                        raise LogError(f"Kafka failed while reading {topic}: {error.str()}")
            raise LogError(f"Kafka stopped answering while reading {topic}.")
        finally:
            consumer.close()

    def feed(self, starts: Mapping[Place, int | None], wake: Callable[[], None]) -> "_Feed":
        # Left to the client, a place with no offset would join only after a long poll of the rest.
        known = {
            place: self._offset(*place, _EARLIEST) if start is None else start
            for place, start in starts.items()
        }
        return _Feed(self._config, known, wake)

    def offset_at(self, topic: str, partition: int, timestamp: int) -> int | None:
        offset = self._offset(topic, partition, OffsetSpec.for_timestamp(timestamp))
        return offset if offset >= 0 else None

    def ends(self, topic: str) -> list[int]:
        """For each partition, the offset after its last record, be that committed or not."""
        return [self._offset(topic, partition, _LATEST) for partition in range(self.partitions)]

    def trim(self, topic: str, partition: int, before: int) -> None:
        def report(answer: Future[Any]) -> None:
            if error := answer.exception():
                structlog.get_logger().warning("Could not trim.", topic=topic, cause=str(error))

        for answer in self.admin.delete_records(
            [TopicPartition(topic, partition, before)]
        ).values():
            answer.add_done_callback(report)

    def members(self, group: str) -> list[str]:
        described = self._ask(f"describing {group}", lambda a: a.describe_consumer_groups([group]))
        return [member.member_id for member in described.members]

    def _offset(self, topic: str, partition: int, spec: Any) -> int:
        wanted, level = {TopicPartition(topic, partition): spec}, IsolationLevel.READ_UNCOMMITTED
        found = self._ask(
            f"looking up an offset of {topic}",
            lambda admin: admin.list_offsets(wanted, isolation_level=level),
        )
        return int(found.offset)

    def _ask(self, doing: str, request: Callable[[AdminClient], Mapping[Any, Future[Any]]]) -> Any:
        """The admin client does not wait for a new leader, and after a broker's restart it may
        never answer again. So a request that fails is made again on a new client."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            admin = self.admin
            try:
                with _as_log_error(doing):
                    (answer,) = request(admin).values()
                    return answer.result(_ANSWER_SECONDS)
            except LogError:
                if vars(self).get("admin") is admin:
                    vars(self).pop("admin", None)
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)


class _Writer:
    def __init__(self, config: dict[str, Any], name: str) -> None:
        fenced = {"transactional.id": name, "transaction.timeout.ms": _TRANSACTION_TIMEOUT_MS}
        self._producer = Producer(config | _PRODUCER | fenced)
        with _as_log_error(f"taking over {name}"):
            # Knowing a broker already spares the client half a second of back-off.
            self._producer.list_topics(timeout=_PATIENCE)
            self._producer.init_transactions(_PATIENCE)

    def commit(self, records: Sequence[Outgoing]) -> dict[Place, int]:
        offsets: dict[Place, int] = {}

        def note(error: KafkaError | None, message: Message) -> None:
            offsets[message.topic() or "", message.partition() or 0] = message.offset() or 0

        last = {record[:2]: record for record in records}
        with _as_log_error("committing"):
            self._producer.begin_transaction()
            for record in records:
                _produce(self._producer, record, note if last[record[:2]] is record else None)
            self._producer.commit_transaction(_PATIENCE)
        return offsets

    def close(self) -> None:
        # An open transaction is left to the next writer of this name, or to its timeout.
        del self._producer


class _Feed:
    """A thread waits on Kafka, so that the reader can wait on Kafka and its effects at once."""

    def __init__(
        self, config: dict[str, Any], starts: Mapping[Place, int], wake: Callable[[], None]
    ) -> None:
        self._consumer = Consumer(config | _CONSUMER)
        self._consumer.assign(
            [
                TopicPartition(topic, partition, start)
                for (topic, partition), start in starts.items()
            ]
        )
        self._wake = wake
        self._records: deque[Stored] = deque()
        self._fetched = self._taken = 0  # Bytes. Each is written by one thread.
        self._room = threading.Event()
        self._failure = ""
        self._open = True
        threading.Thread(target=self._follow, name="feed", daemon=True).start()

    def take(self, limit: int) -> list[Stored]:
        if self._failure:
            raise LogError(self._failure)
        taken = [self._records.popleft() for _ in range(min(limit, len(self._records)))]
        if taken:
            self._taken += sum(len(record.value or b"") for record in taken)
            self._room.set()
        return taken

    def close(self) -> None:
        self._open = False
        self._room.set()

    def _follow(self) -> None:
        try:
            while self._open and not self._failure:
                self._room.clear()
                full = self._fetched - self._taken > _FEED_BYTES
                if full or len(self._records) >= _FEED_RECORDS:
                    self._room.wait(1)
                elif messages := _fetch(self._consumer, 1):
                    self._accept(messages)
                    self._wake()
        except Exception as error:
            self._failure = f"Following Kafka failed: {error!r}"
            self._wake()
        finally:
            self._consumer.close()

    def _accept(self, messages: list[Message]) -> None:
        records = []
        for message in messages:
            error = message.error()
            if error is None:
                records.append(_stored(message))
                self._fetched += len(message)
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._failure = (
                    f"{message.topic()} no longer holds the record that this service must read "
                    "next, so it stops instead of skipping. Restore the topic from a backup, and "
                    f"keep its retention.ms at -1. Kafka said: {error.str()}"
                )
            else:
                self._failure = f"Kafka failed on {message.topic()}: {error.str()}"
            if self._failure:
                return
        self._records.extend(records)


def _fetch(consumer: Consumer, timeout: float) -> list[Message]:
    deadline = time.monotonic() + timeout
    while (first := consumer.poll(min(timeout, 1))) is None:
        if time.monotonic() >= deadline:
            return []
    return [first, *consumer.consume(2000, 0)]


def _stored(message: Any) -> Stored:
    try:
        headers = message.headers()
    except (UnicodeDecodeError, SystemError):  # A header's name is not text.
        headers = [("", b"unreadable")]
    return Stored(
        message.topic(),
        message.partition(),
        message.offset(),
        message.key(),
        message.value(),
        headers or None,
    )


def _produce(producer: Any, record: Outgoing, on_delivery: Any) -> None:
    topic, partition, key, value, headers, timestamp = record
    producer.produce(topic, value, key, partition, on_delivery, None, timestamp, headers)
