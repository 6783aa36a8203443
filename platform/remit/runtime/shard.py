"""One partition of one service: decide in memory, commit, then act.

Only the writer's fence keeps two owners apart; the consumer group merely shares out the work.
Every failure has one remedy, `open`: fence the others, and restore from the log. That also settles
a commit whose fate is unknown. The shard has no thread and never waits for anything but the log,
so the product, the test kit and the simulator all drive this same code.
"""

from base64 import urlsafe_b64encode
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from remit.entries import Reader
from remit.log import Feed, Place, Stored, partition_of
from remit.runtime import metrics
from remit.runtime.batch import Batch
from remit.runtime.checkpoints import Checkpoints
from remit.runtime.decider import Decider, Faults
from remit.runtime.inputs import Router
from remit.runtime.jobs import Jobs
from remit.runtime.pool import Pool
from remit.runtime.positions import Positions
from remit.runtime.queues import Intake, Queue
from remit.runtime.retention import Retention
from remit.runtime.service import Context, Leaving, Overdue, Send, Service, Tick, announce
from remit.runtime.slots import Slots
from remit.runtime.store import Store
from remit.runtime.streams import Streams
from remit.runtime.tuning import Tuning
from remit_schemas import topics
from remit_schemas.topics import Topic

_POSITION_MS = 1_000
_WARY_MS = 3_000
_LATE_MS = 2_000
"""How long an outcome may take to reach the new owner."""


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
        self.worker = worker = urlsafe_b64encode(replica.random.randbytes(6)).decode()
        random, cap = Random(replica.random.getrandbits(128)), self._tuning.retention_cap_ms
        name, partitions = self._service.name, self._log.partitions

        def is_here(home: str) -> bool:
            return partition_of(home.encode(), partitions) == partition

        def peek(stream_id: str) -> Any:
            return self.streams.get(stream_id).state

        self._ctx = Context(None, partition, worker, random, vault.digest, is_here, peek, cap)
        self.store_path = replica.store_dir and replica.store_dir / f"{name}-{partition}.sqlite"
        self.batch = Batch(name, partition, partitions, codec, vault, self._ctx)
        self._router = Router(self._service, is_here, codec, self.batch)
        self.jobs = Jobs(replica.slots, replica.pool, wake)
        self._resources = ExitStack()
        self._faults = Faults()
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
        self._read = Positions(service.name, self.checkpoints.positions.runs())
        self._decider = Decider(
            service, self._ctx, reader.vault, self.streams, self.batch, self.jobs, self._faults
        )
        for stream_id in [*self.store.busy(), *self.jobs.streams, *self.streams.loaded]:
            self.jobs.follow(self.streams.get(stream_id))
        self._await(self.inherited, self._replica.clock())
        self._follow_inputs(tables)
        self._to_tick = deque(self.streams.watching())
        self._committed_at = self._saved_at = now = self._replica.clock()
        # If eager work killed the last owner, it must leave a trace before it kills this one.
        self._wary_until = now + _WARY_MS if self.streams.busy or self._read.runs() else 0
        self._replica.slots.owners.add(self._wake)
        self.is_open = True

    def close(self) -> None:
        """Forgets all that is not known to be committed, except effects and their outcomes."""
        self.is_open = False
        self._replica.slots.owners.discard(self._wake)
        self.batch.clear()
        self.jobs.aborted()
        self._resources.close()

    def decide(self) -> bool:
        """Adds what has happened to the open batch. True if more may be waiting already."""
        now = self._ctx.now = self._replica.clock()
        decider, limit = self._decider, self._tuning.records_at_once
        decider.take_outcomes()
        handled = self._tables.drain(limit, now) if self._tables else 0
        handled += self._inbox.drain(limit, now)
        if intake := self._intake:
            owners = len(self._replica.slots.owners)
            room = max(1, self._service.max_busy // owners) - self.streams.busy
            intake.max_bytes = self._tuning.read_ahead_bytes // owners
            handled += intake.drain(min(limit, room, self._tuning.new_at_once), now)
        for job in self.jobs.overdue(now):
            decider.signal(job.stream, Overdue(job.work.id))
        for stream in self.streams.due(now):
            decider.signal(stream, Tick())
        for _ in range(min(limit, len(self._to_tick))):
            decider.signal(self.streams.get(self._to_tick.popleft()), Tick())
        for job in self.jobs.grants():
            decider.start(job, may_speculate=now >= self._wary_until)
        if handled:
            metrics.INPUTS.labels(self._service.name).inc(handled)
        return bool(handled or self._to_tick or (intake and intake.fetched))

    def commit(self) -> bool:
        """Commits the open batch, then launches what it allows. False: nothing was due."""
        now, checkpoints = self._ctx.now, self.checkpoints
        wrote = now >= (self._commit_due() or now + 1)
        if wrote:
            self._decider.conclude()
            size, moved = self.batch.content_bytes, self._read.changes()
            records = self.batch.close(moved)
            with metrics.COMMITS.labels(self._service.name).time():
                offsets = self._writer.commit(records)
            metrics.RECORDS.labels(self._service.name).inc(len(records))
            log = records[-1].topic
            entries = sum(record.topic == log for record in records)
            checkpoints.advance(entries, size, offsets[log, self.partition] + 1)
            checkpoints.positions.update(moved)
            self._committed_at, self.inherited = now, []
            for announcement in self._decider.announcements:
                announce(self._replica.reader, announcement)
            self._decider.announcements.clear()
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
            self._decider.take_outcomes()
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
            leaving = Leaving(worker, max(deadline, now) + _LATE_MS)
            self._decider.signal(self.streams.get(stream_id), leaving)

    def _commit_due(self) -> int:
        """0: there is nothing to commit."""
        if since := self.batch.waiting_since:
            return since + self._tuning.patience_ms
        if self.batch:
            return 1
        # Records that changed nothing may be read again, so their position can wait a little.
        return self._committed_at + _POSITION_MS if self._read.moved else 0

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

    def _change_table(self, record: Stored) -> None:
        self._apply_to_table(record)
        self._to_tick = deque(self.streams.watching())

    def _follow_inputs(self, tables: dict[Place, int | None]) -> None:
        service, batch = self._service, self.batch
        late = [service.late] if service.late else []
        for topic in late:  # Before any timer can give up on a call whose outcome is here.
            start = self._read.next.get(topic.name, 0)
            for record in self._log.read(topic.name, self.partition, start):
                self._take_in_order(record)
        inbox = self._feed(self._starts([*late, *service.inbox]))
        self._inbox = Queue(inbox, batch, self._take_in_order)
        # Apart from the inbox, so that a change of policy never waits behind a backlog.
        self._tables = Queue(self._feed(tables), batch, self._change_table) if tables else None
        self._intake: Intake | None = None
        if service.intake:
            feed, at_once = self._feed(self._starts(service.intake)), self._tuning.read_ahead
            has_lanes = any(each.lane for each in service.inputs.values())
            lane_of = self._router.lane_of if has_lanes else None
            self._intake = Intake(feed, batch, self._take, self._read, lane_of, at_once)

    def _starts(self, inputs: Sequence[Topic]) -> dict[Place, int | None]:
        ours = (topic.name for topic in inputs if self.partition == 0 or not topic.broadcast)
        return {(name, self.partition): self._read.next.get(name) for name in ours}

    def _feed(self, starts: dict[Place, int | None]) -> Feed:
        return self._resources.enter_context(closing(self._log.feed(starts, self._wake)))

    def _take(self, record: Stored, in_order: bool = False) -> None:
        if delivery := self._router.route(record):
            self._decider.deliver(record, delivery, in_order)

    def _take_in_order(self, record: Stored) -> None:
        self._take(record, in_order=True)
        self._read.add(record.topic, 0, record.offset + 1)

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
            fetched = self._intake.ends if self._intake else {}
            read = checkpoints.positions.next.items()
            self.retention.trim({name: min(at, fetched.get(name, at)) for name, at in read}, now)
            self.store.forget_deleted()
