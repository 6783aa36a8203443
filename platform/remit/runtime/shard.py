"""One partition of one service: decide in memory, commit, then act.

Only the writer's fence keeps two owners apart; the consumer group merely shares out the work.
Every failure has one remedy, `open`: fence the others, and restore from the log. That also settles
a commit whose fate is unknown. The shard has no thread and never waits for anything but the log,
so the product, the test kit and the simulator all drive this same code.
"""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from remit.entries import Reader
from remit.log import Place, Stored, partition_of
from remit.runtime import metrics
from remit.runtime.batch import Batch
from remit.runtime.checkpoints import Checkpoints
from remit.runtime.inputs import Queue, Router
from remit.runtime.jobs import Job, Jobs
from remit.runtime.pool import Pool
from remit.runtime.retention import Retention
from remit.runtime.service import (
    Announce,
    Closing,
    Context,
    DeleteKey,
    Forward,
    Leaving,
    Observed,
    Overdue,
    Publish,
    Refuse,
    Send,
    Service,
    Slot,
    Tell,
    Tick,
    announce,
)
from remit.runtime.slots import Slots
from remit.runtime.store import Store
from remit.runtime.stream import Stream
from remit.runtime.streams import Streams
from remit.runtime.tuning import Tuning
from remit_schemas import topics
from remit_schemas.topics import Topic

_POSITION_MS = 1_000
_WARY_MS = 3_000
_LATE_MS = 2_000
"""How long an outcome may take to reach the new owner."""


class RuleFault(Exception):
    """A rule raised, perhaps halfway through a decision. The shard must be opened again."""


class Owed(NamedTuple):
    stream: str
    worker: str
    deadline: int


@dataclass(frozen=True)
class Replica:
    """What the shards of one process share."""

    service: Service[Any, Any]
    reader: Reader
    pool: Pool
    slots: Slots
    clock: Callable[[], int]
    random: Random
    store_dir: Path | None = None
    tuning: Tuning = field(default_factory=Tuning)


class Shard:
    def __init__(self, replica: Replica, partition: int, wake: Callable[[], None]) -> None:
        self._replica, self.partition, self._wake = replica, partition, wake
        self._service, self._log = replica.service, replica.reader.log
        self._tuning = replica.tuning
        codec, vault = replica.reader.codec, replica.reader.vault
        self.worker = worker = f"{replica.random.getrandbits(48):012x}"
        random, cap = Random(replica.random.getrandbits(128)), self._tuning.retention_cap_ms
        name, partitions = self._service.name, self._log.partitions

        def is_here(home: str) -> bool:
            return partition_of(home.encode(), partitions) == partition

        def peek(stream_id: str) -> Any:
            return self.streams.get(stream_id).state

        self._ctx = Context(None, partition, worker, random, vault.digest, is_here, peek, cap)
        self._told: deque[tuple[Stream, Tell]] = deque()
        self._announcements: list[Announce] = []
        self.store_path = replica.store_dir and replica.store_dir / f"{name}-{partition}.sqlite"
        self.batch = Batch(name, partition, partitions, codec, vault, self._ctx)
        self._router = Router(self._service, is_here, codec, self.batch)
        self.jobs = Jobs(replica.slots, replica.pool, wake)
        self._resources = ExitStack()
        self._faulty_records: dict[tuple[str, int], str] = {}
        self._faulty_streams: set[str] = set()
        self.retention = Retention(name, partition, self._log, cap, replica.clock())
        self.inherited: list[Owed] = []
        """From this replica's last turn with the partition, whose hand-over Kafka may not have."""
        self.is_open = False

    def open(self) -> None:
        self.close()
        service, reader, hold = self._service, self._replica.reader, self._resources.enter_context
        self._ctx.now = self._replica.clock()
        for topic in topics.ALL.values():
            if service.name in topic.writers:
                reader.codec.register(topic)
        self._writer = hold(closing(self._log.writer(f"remit.{service.name}.{self.partition}")))
        self.store = hold(closing(Store(self.store_path)))
        tables = self._load_tables()
        self.streams = Streams(service, self.store, reader, self._ctx, self._tuning.idle_bytes)
        self.checkpoints = Checkpoints(
            service.name,
            self.partition,
            self._writer,
            self.store,
            self.streams,
            reader,
            self._ctx,
            self._tuning,
        )
        self.checkpoints.restore()
        self._read = dict(self.checkpoints.read)
        for stream_id in [*self.store.busy(), *self.jobs.streams, *self.streams.loaded]:
            self.jobs.follow(self.streams.get(stream_id))
        self._await(self.inherited, self._replica.clock())
        late = [service.late] if service.late else []
        for topic in late:  # Before any timer can give up on a call whose outcome is here.
            for record in self._log.read(topic.name, self.partition, self._read.get(topic.name, 0)):
                self._take_record(record)
        self._inbox = self._follow(self._starts([*late, *service.inbox]))
        # Apart from the inbox, so that a change of policy never waits behind a backlog.
        self._tables = self._follow(tables) if tables else None
        self._intake = self._follow(self._starts(service.intake)) if service.intake else None
        self._to_tick = deque(self.streams.watching())
        self._committed_at = self._saved_at = now = self._replica.clock()
        # If eager work killed the last owner, it must leave a trace before it kills this one.
        self._wary_until = now + _WARY_MS if self.streams.busy or self._read else 0
        self._replica.slots.owners.add(self._wake)
        self.is_open = True

    def close(self) -> None:
        """Forgets all that is not known to be committed, except effects and their outcomes."""
        self.is_open = False
        self._replica.slots.owners.discard(self._wake)
        self.batch.clear()
        self._told.clear()
        self._announcements.clear()
        self.jobs.aborted()
        self._resources.close()

    def decide(self) -> bool:
        """Adds what has happened to the open batch. True if more may be waiting already."""
        now = self._ctx.now = self._replica.clock()
        limit = self._tuning.records_at_once
        self._take_outcomes()
        handled = self._tables.drain(self._take_record, limit, now) if self._tables else 0
        handled += self._inbox.drain(self._take_record, limit, now)
        if self._intake:
            share = max(1, self._service.max_busy // len(self._replica.slots.owners))
            room = min(limit, share - self.streams.busy)
            handled += self._intake.drain(self._take_record, room, now)
        for job in self.jobs.overdue(now):
            self._signal(job.stream, Overdue(job.work.id))
        for stream in self.streams.due(now):
            self._signal(stream, Tick())
        for _ in range(min(limit, len(self._to_tick))):
            self._signal(self.streams.get(self._to_tick.popleft()), Tick())
        for job in self.jobs.grants():
            self._start(job)
        if handled:
            metrics.INPUTS.labels(self._service.name).inc(handled)
        return bool(handled or self._to_tick)

    def commit(self) -> bool:
        """Commits the open batch, then launches what it allows. False: nothing was due."""
        now, checkpoints = self._ctx.now, self.checkpoints
        wrote = now >= (self._commit_due() or now + 1)
        if wrote:
            if epilogue := self._service.epilogue:
                self._run(self.streams.get(epilogue), Closing(), None, None)
            size = self.batch.content_bytes
            records = self.batch.close(dict(self._read.items() - checkpoints.read.items()))
            with metrics.COMMITS.labels(self._service.name).time():
                offsets = self._writer.commit(records)
            metrics.RECORDS.labels(self._service.name).inc(len(records))
            log = records[-1].topic
            entries = sum(record.topic == log for record in records)
            checkpoints.advance(entries, size, offsets[log, self.partition] + 1)
            checkpoints.read = dict(self._read)
            self._committed_at, self.inherited = now, []
            for announcement in self._announcements:
                announce(self._replica.reader, announcement)
            self._announcements.clear()
        self.jobs.committed(self._replica.clock())
        self._keep_house(now)
        return wrote

    def next_due(self) -> int:
        """When to decide again, even if nothing wakes the shard."""
        times = (
            self.streams.next_timer(),
            self.jobs.next_deadline,
            self._inbox.retry_at,
            self._intake and self._intake.retry_at,
            self._tables and self._tables.retry_at,
            self._commit_due(),
            self._tidy_at(),
            self.retention.due_at,
        )
        return min(time for time in times if time)

    def hand_over(self) -> None:
        """Records which effects still run here, so that the next owner waits for them."""
        try:
            self.commit()  # It may launch more.
            self._ctx.now = self._replica.clock()
            self._take_outcomes()
            self._await(self.owed(), self._ctx.now)
            self.commit()
        finally:
            self.close()

    def owed(self) -> list[Owed]:
        """The outcomes that this replica has yet to put on the log."""
        own = [Owed(job.stream.id, self.worker, job.deadline) for job in self.jobs.launched]
        return self.inherited + own

    def forward_outcomes(self) -> None:
        """After `hand_over` or `close`: sends outcomes on to whoever owns the partition now.

        If that fails, `close` keeps them for the next call.
        """
        late, records = self._service.late, []
        for job in self.jobs.outcomes():
            if late and job.outcome:
                message = Send(late, job.stream.id, job.outcome)
                records.append(self.batch.envelope(job.stream, message, self.partition))
        if records:
            self._log.send(records)
        self.jobs.orphan(self._replica.clock())

    def _await(self, owed: list[Owed], now: int) -> None:
        for stream_id, worker, deadline in owed:
            self._signal(
                self.streams.get(stream_id), Leaving(worker, max(deadline, now) + _LATE_MS)
            )

    def _commit_due(self) -> int:
        """0: there is nothing to commit."""
        if since := self.batch.waiting_since:
            return since + self._tuning.patience_ms
        if self.batch:
            return 1
        # Records that changed nothing may be read again, so their position can wait a little.
        return self._committed_at + _POSITION_MS if self._read != self.checkpoints.read else 0

    def _load_tables(self) -> dict[Place, int | None]:
        self._ctx.world = self._service.world()
        starts: dict[Place, int | None] = {}
        for topic in self._service.tables:
            starts[topic.name, 0] = None
            for record in self._log.read(topic.name, 0):
                self._apply_to_table(record)
                starts[topic.name, 0] = record.offset + 1
        return starts

    def _apply_to_table(self, record: Stored) -> None:
        topic = topics.ALL[record.topic]
        value = self._replica.reader.codec.decode(topic, record.value)
        self._service.tables[topic](self._ctx.world, value)

    def _starts(self, inputs: Sequence[Topic]) -> dict[Place, int | None]:
        ours = (topic.name for topic in inputs if self.partition == 0 or not topic.broadcast)
        return {(name, self.partition): self._read.get(name) for name in ours}

    def _follow(self, starts: dict[Place, int | None]) -> Queue:
        feed = self._resources.enter_context(closing(self._log.feed(starts, self._wake)))
        return Queue(feed, self.batch)

    def _take_record(self, record: Stored) -> None:
        if topics.ALL[record.topic] in self._service.tables:
            self._apply_to_table(record)
            self._to_tick = deque(self.streams.watching())
            return
        if delivery := self._router.route(record):
            stream_id, message, source, traceparent, envelope = delivery
            if fault := self._faulty_records.get((record.topic, record.offset)):
                self.batch.refuse(
                    source, Refuse("internal", fault, getattr(message, "goal_id", None))
                )
            else:
                stream = self.streams.get(stream_id)
                stream.traceparent = stream.traceparent or traceparent
                if not stream.seq and envelope:
                    stream.state.about = envelope.about
                if not stream.key and envelope and envelope.key_id:
                    stream.key = self._replica.reader.vault.unwrap(envelope.key_id, envelope.key)
                if not stream.seq and topics.ALL[source.topic].may_repeat:
                    stream.state.memo = self.streams.memo(stream_id)
                self._run(stream, message, record, source)
        self._read[record.topic] = record.offset + 1

    def _take_outcomes(self) -> None:
        for job in self.jobs.outcomes():
            stream, origin = self.streams.get(job.stream.id), job.stream
            if not stream.seq:
                stream.state.about = origin.state.about
                stream.key, stream.traceparent = origin.key, origin.traceparent
            self._signal(stream, job.outcome)
            if self.batch.full:  # A transaction that is too large would time out for ever.
                return

    def _start(self, job: Job) -> None:
        stream, ctx = job.stream, self._ctx
        eager = job.work.eager and ctx.now >= self._wary_until
        if not eager and self.jobs.is_wanted(job):
            self._signal(stream, Slot(job.work.id))
        if self.jobs.is_wanted(job) and stream.id not in self._faulty_streams:
            self._focus(stream)
            effect = self._service.effect(stream.state, job.work, ctx)
            if eager:
                self.jobs.speculate(job, effect, ctx.now)
            else:
                self.jobs.claim(job, effect)

    def _focus(self, stream: Stream) -> None:
        self._ctx.stream, self._ctx.key_id = stream.id, stream.key.id if stream.key else ""

    def _signal(self, stream: Stream, message: Any) -> None:
        if stream.id not in self._faulty_streams:
            self._run(stream, message, None, None)

    def _run(
        self, stream: Stream, message: Any, record: Stored | None, source: Stored | None
    ) -> None:
        self._decide(stream, message, record, source)
        while self._told:
            teller, (stream_id, body, begets) = self._told.popleft()
            if stream_id not in self._faulty_streams:
                told = self.streams.get(stream_id)
                if begets:
                    told.key, told.traceparent = teller.key, teller.traceparent
                self._decide(told, body, record, None)

    def _decide(
        self, stream: Stream, message: Any, record: Stored | None, source: Stored | None
    ) -> None:
        batch, state, evolve = self.batch, stream.state, self._service.evolve
        cause = f"{record.topic}:{record.offset}" if record else type(message).__name__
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
                    self._announcements.append(decision)
                elif source and isinstance(decision, Forward):
                    batch.relay(*decision, source, stream.traceparent, is_home=True)
                elif source and isinstance(decision, Refuse):
                    batch.refuse(source, decision)
            batch.end_decision(stream)
            self.streams.update(stream)
        except Exception as error:
            if isinstance(message, Observed | Closing):  # The trail may wait, but have no gap.
                raise
            raise self._set_aside(stream, record, cause, error) from error
        self.jobs.follow(stream)

    def _set_aside(
        self, stream: Stream, record: Stored | None, cause: str, error: Exception
    ) -> RuleFault:
        """One message that a rule cannot handle must not stop its whole partition."""
        metrics.FAULTS.labels(self._service.name).inc()
        fault = f"The {self._service.name} service raised {type(error).__name__} on {cause}."
        if record:
            remedy = "Its log has the traceback. Retry this letter once the fault is mended."
            self._faulty_records[record.topic, record.offset] = f"{fault} {remedy}"
        else:
            self._faulty_streams.add(stream.id)
        return RuleFault(f"{fault} Stream {stream.id!r} is affected.")

    def _tidy_at(self) -> int:
        untidy = self.checkpoints.entries or self.streams.has_grown
        return self._saved_at + self._tuning.checkpoint_ms if untidy else 0

    def _keep_house(self, now: int) -> None:
        checkpoints = self.checkpoints
        if checkpoints.is_due or now >= (self._tidy_at() or now + 1):
            if checkpoints.entries:
                checkpoints.save()
            else:
                self.streams.evict()
            self._saved_at = now
        if now >= self.retention.due_at:
            if checkpoints.has_expired_memos():
                checkpoints.save()
            if marks := self.retention.marks(now):
                self._writer.commit(marks)
            self.retention.trim(checkpoints.read, now)
            self.store.forget_deleted()
