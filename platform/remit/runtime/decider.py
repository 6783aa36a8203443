"""Gives messages to a service's rules, and puts what they decide into the open batch."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from remit.log import Stored
from remit.runtime import metrics
from remit.runtime.batch import Batch
from remit.runtime.inputs import Delivery
from remit.runtime.jobs import Job, Jobs
from remit.runtime.positions import brief
from remit.runtime.service import (
    Announce,
    Closing,
    Context,
    DeleteKey,
    Forward,
    Observed,
    Publish,
    Refuse,
    Send,
    Service,
    Slot,
    Tell,
)
from remit.runtime.stream import Stream
from remit.runtime.streams import Streams
from remit.vault import Vault
from remit_schemas import topics

_Origin = tuple[str, Stored]
"""An input record, after the cause that its entries will give."""


class RuleFault(Exception):
    """A rule raised, perhaps halfway through a decision. The shard must be opened again."""


@dataclass
class Faults:
    """What a rule raised on. One such message must not stop its whole partition."""

    records: dict[tuple[str, int], str] = field(default_factory=dict)
    streams: set[str] = field(default_factory=set)

    def set_aside(
        self, service: str, stream: Stream, record: Stored | None, cause: str, error: Exception
    ) -> RuleFault:
        metrics.FAULTS.labels(service).inc()
        cause = f"{record.topic}:{record.offset}" if record else cause
        fault = f"The {service} service raised {type(error).__name__} on {cause}."
        if record:
            remedy = "Its log has the traceback. Retry this letter once the fault is mended."
            self.records[record.topic, record.offset] = f"{fault} {remedy}"
        else:
            self.streams.add(stream.id)
        return RuleFault(f"{fault} Stream {stream.id!r} is affected.")


class Decider:
    """It lasts until the shard closes. Only `faults` and `jobs` outlive it."""

    def __init__(
        self,
        service: Service[Any, Any],
        ctx: Context[Any],
        vault: Vault,
        streams: Streams,
        batch: Batch,
        jobs: Jobs,
        faults: Faults,
    ) -> None:
        self._service, self._ctx, self._vault = service, ctx, vault
        self._streams, self._batch, self._jobs, self._faults = streams, batch, jobs, faults
        self._told: deque[tuple[Stream, Tell]] = deque()
        self.announcements: list[Announce] = []
        """To follow the next commit."""

    def deliver(self, record: Stored, delivery: Delivery, in_order: bool) -> None:
        stream_id, message, source, traceparent, envelope = delivery
        if fault := self._faults.records.get((record.topic, record.offset)):
            self._batch.refuse(source, Refuse("internal", fault, getattr(message, "goal_id", None)))
            return
        stream = self._streams.get(stream_id)
        stream.traceparent = stream.traceparent or traceparent
        if not stream.seq and envelope:
            stream.state.about = envelope.about
        if not stream.key and envelope and envelope.key_id:
            stream.key = self._vault.unwrap(envelope.key_id, envelope.key)
        if not stream.seq and topics.ALL[source.topic].may_repeat:
            stream.state.memo = self._streams.memo(stream_id)
        name, sign = brief(record.topic, self._service.name), ":" if in_order else "@"
        self._run(stream, message, (f"{name}{sign}{record.offset}", record), source)

    def signal(self, stream: Stream, message: Any) -> None:
        if stream.id not in self._faults.streams:
            self._run(stream, message, None, None)

    def take_outcomes(self) -> None:
        for job in self._jobs.outcomes():
            stream, origin = self._streams.get(job.stream.id), job.stream
            if not stream.seq:
                stream.state.about = origin.state.about
                stream.key, stream.traceparent = origin.key, origin.traceparent
            self.signal(stream, job.outcome)
            if self._batch.full:  # A transaction that is too large would time out for ever.
                return

    def start(self, job: Job, may_speculate: bool) -> None:
        stream, jobs = job.stream, self._jobs
        eager = job.work.eager and may_speculate
        if not eager and jobs.is_wanted(job):
            self.signal(stream, Slot(job.work.id))
        if jobs.is_wanted(job) and stream.id not in self._faults.streams:
            self._focus(stream)
            effect = self._service.effect(stream.state, job.work, self._ctx)
            if eager:
                jobs.speculate(job, effect, self._ctx.now)
            else:
                jobs.claim(job, effect)

    def conclude(self) -> None:
        """The transaction is about to commit."""
        if epilogue := self._service.epilogue:
            self._run(self._streams.get(epilogue), Closing(), None, None)

    def _focus(self, stream: Stream) -> None:
        self._ctx.stream, self._ctx.key_id = stream.id, stream.key.id if stream.key else ""

    def _run(
        self, stream: Stream, message: Any, origin: _Origin | None, source: Stored | None
    ) -> None:
        self._decide(stream, message, origin, source)
        while self._told:
            teller, (stream_id, body, begets) = self._told.popleft()
            if stream_id not in self._faults.streams:
                told = self._streams.get(stream_id)
                if begets:
                    told.key, told.traceparent = teller.key, teller.traceparent
                self._decide(told, body, origin, None)

    def _decide(
        self, stream: Stream, message: Any, origin: _Origin | None, source: Stored | None
    ) -> None:
        batch, state, evolve = self._batch, stream.state, self._service.evolve
        cause, record = origin or (type(message).__name__, None)
        self._focus(stream)
        try:
            for decision in self._service.decide(state, message, self._ctx):
                if not isinstance(decision, tuple):
                    batch.record(stream, decision, cause)
                    evolve(state, decision)
                    stream.seq += 1
                elif isinstance(decision, Send):
                    batch.send(stream, decision)
                elif isinstance(decision, Publish):
                    batch.publish(decision, stream.traceparent)
                elif isinstance(decision, DeleteKey):
                    batch.delete_key(decision.key_id)
                elif isinstance(decision, Tell):
                    self._told.append((stream, decision))
                elif isinstance(decision, Announce):
                    self.announcements.append(decision)
                elif source and isinstance(decision, Forward):
                    batch.relay(*decision, source, stream.traceparent, is_home=True)
                elif source and isinstance(decision, Refuse):
                    batch.refuse(source, decision)
            batch.end_decision(stream)
            self._streams.update(stream)
        except Exception as error:
            if isinstance(message, Observed | Closing):  # The trail may wait, but have no gap.
                raise
            name = self._service.name
            raise self._faults.set_aside(name, stream, record, cause, error) from error
        self._jobs.follow(stream)
