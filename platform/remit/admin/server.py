"""`remit serve admin`: takes inquiries, and gives each a thread. Further replicas stand by."""

import os
import signal
import threading
import time
from contextlib import closing, suppress
from importlib.metadata import entry_points

import msgspec
import structlog
from confluent_kafka import Consumer, KafkaException
from cryptography.exceptions import InvalidTag

from remit.admin import BEAT_SECONDS, Asked, Told, Visit
from remit.clock import now
from remit.codec import Undecodable
from remit.deploy import open_reader
from remit.entries import Reader
from remit.errors import RemitError
from remit.log import LogError, Outgoing
from remit.log.admin import check_topics
from remit.log.kafka import KafkaLog, client_config
from remit.registry.client import RegistryUnavailable
from remit.runtime.endpoints import serve_endpoints
from remit.settings import Settings
from remit_schemas.inquiries import Answer, Inquiry
from remit_schemas.topics import ANSWERS, INQUIRIES, MAX_RECORD_BYTES, MIB

_AT_ONCE, _FOR_ONE = 16, 4

logger = structlog.get_logger()


def serve(settings: Settings) -> None:
    check_topics(KafkaLog(settings).admin, settings, "admin")
    office, stopping = Office(open_reader(settings)), threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stopping.set())
    session_ms = int(settings.session_timeout * 1000)
    group = {
        "group.id": "remit.admin",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "session.timeout.ms": session_ms,
        "heartbeat.interval.ms": session_ms // 5,
        "coordinator.query.interval.ms": session_ms,
    }
    with closing(Consumer(client_config(settings) | group)) as consumer:
        consumer.subscribe([INQUIRIES.name])
        serve_endpoints(settings, lambda: not stopping.is_set())
        while not stopping.is_set():
            office.beat()
            if (message := consumer.poll(0.2)) is not None and not message.error():
                with suppress(KafkaException):  # Unanswered, it is asked again.
                    # At most once: done again later, it could undo what came after it.
                    consumer.commit(message=message, asynchronous=False)
                    office.take(message.value())
    os._exit(0)  # Whoever waits asks again, and all the work here can be begun anew.


class Office:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._key = reader, reader.vault.passing
        self._open: dict[str, str] = {}
        """Who asked each."""
        self._beaten = 0.0
        reader.codec.register(INQUIRIES)
        reader.codec.register(ANSWERS)

    def take(self, value: bytes | None) -> None:
        try:
            inquiry: Inquiry = self._reader.codec.decode(INQUIRIES, value)
            plain = self._key.decrypt(inquiry.content, f"inquiry {inquiry.inquiry_id}")
            asked = msgspec.msgpack.decode(plain, type=Asked)
        except (Undecodable, RegistryUnavailable, InvalidTag, ValueError) as error:
            logger.warning("skipped an inquiry that cannot be read", cause=repr(error))
            return
        if inquiry.expires_at < now():
            return
        askers = list(self._open.values())
        if len(askers) >= _AT_ONCE or askers.count(asked.by) >= _FOR_ONE:
            busy = f"The admin process is busy: it takes {_AT_ONCE} inquiries, {_FOR_ONE} a caller."
            self._tell(inquiry.inquiry_id, Told(503, busy.encode()))
            return
        self._open[inquiry.inquiry_id] = asked.by
        threading.Thread(target=self._work, args=(inquiry.inquiry_id, asked), daemon=True).start()

    def beat(self) -> None:
        if time.monotonic() - self._beaten >= BEAT_SECONDS:
            self._beaten = time.monotonic()
            for inquiry_id in list(self._open):
                self._send(Answer(inquiry_id, b""))

    def _work(self, inquiry_id: str, asked: Asked) -> None:
        try:
            self._tell(inquiry_id, self._answer(asked))
        finally:
            del self._open[inquiry_id]

    def _answer(self, asked: Asked) -> Told:
        try:
            answers = entry_points(group="remit.desks")[asked.desk].load().ANSWERS
            kind = {kind.__name__: kind for kind in answers}[asked.kind]
            visit = Visit(Settings.load(), self._reader, asked.by, asked.scope)
            result = answers[kind](msgspec.json.decode(asked.question, type=kind), visit)
            return Told(200, msgspec.json.encode(result))
        except (LogError, RegistryUnavailable) as error:
            return Told(503, str(error).encode())
        except RemitError as error:
            return Told(400, str(error).encode(errors="replace"))
        except Exception:
            logger.exception("an inquiry failed", desk=asked.desk, kind=asked.kind)
            return Told(500, b"The admin process failed. See its log.")

    def _tell(self, inquiry_id: str, told: Told) -> None:
        body = self._key.encrypt(msgspec.msgpack.encode(told), f"answer {inquiry_id}")
        if len(body) > MAX_RECORD_BYTES - MIB:
            text = f"The answer is over {MAX_RECORD_BYTES - MIB:,} bytes. Ask for less at once."
            return self._tell(inquiry_id, Told(400, text.encode()))
        return self._send(Answer(inquiry_id, body))

    def _send(self, answer: Answer) -> None:
        value = self._reader.codec.encode(ANSWERS, answer)
        self._reader.log.emit(Outgoing(ANSWERS.name, 0, answer.inquiry_id.encode(), value))
