"""A partition's effects, from the agenda to a committed outcome.

Jobs outlive a failed commit, unlike state. So if the restored state says that this worker started
something, either its job is still here, with any outcome, or it never ran.
"""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from remit.runtime.pool import Pool
from remit.runtime.service import Effect, Work
from remit.runtime.slots import Slots
from remit.runtime.stream import Stream
from remit.runtime.turns import Turns
from remit_schemas.record import Record


class Phase(Enum):
    QUEUED = auto()
    GRANTED = auto()
    """It holds a slot, as in every later phase."""
    CLAIMED = auto()
    """Its start is in the open batch."""
    LAUNCHED = auto()
    SPECULATING = auto()
    """Launched from state that may not be committed."""
    DROPPED = auto()


@dataclass(slots=True, eq=False)
class Job:
    stream: Stream
    work: Work
    party: Hashable
    """Those who wait for one lane's workers take turns: each agent in each scope."""
    phase: Phase = Phase.QUEUED
    effect: Effect | None = None
    deadline: int = 0
    cancel: Callable[[], None] | None = None
    outcome: Record | None = None


def _refuse() -> None:
    raise RuntimeError(
        "It did not run: too many earlier calls still hang in this process. Give the code a "
        "timeout of its own, and restart the service."
    )


class Jobs:
    def __init__(self, slots: Slots, pool: Pool, wake: Callable[[], None]) -> None:
        self._slots, self._pool, self._wake = slots, pool, wake
        self._wanted: dict[str, dict[str, Job]] = {}
        self._queues: dict[str, Turns[Job]] = {}
        self._granted: list[Job] = []
        self._returned: deque[Job] = deque()  # The one thing that other threads touch.
        self.running: dict[Job, None] = {}
        self.abandoned: set[Job] = set()
        """No longer wanted and not yet returned. Their outcomes are still delivered."""
        self.fresh: set[Job] = set()
        """Running, and launched since the last commit."""
        self.next_deadline: int | None = None
        # In the open batch:
        self._claimed: list[Job] = []
        self._ended: list[Job] = []
        self._ending: Counter[str] = Counter()
        self._delivered: list[Job] = []

    @property
    def streams(self) -> list[str]:
        return list(self._wanted)

    @property
    def queued(self) -> int:
        return sum(map(len, list(self._queues.values())))

    @property
    def launched(self) -> list[Job]:
        """Whose start is committed, and whose outcome is not."""
        jobs = (job for jobs in self._wanted.values() for job in jobs.values())
        return [job for job in jobs if job.phase is Phase.LAUNCHED]

    def follow(self, stream: Stream) -> None:
        """Makes the stream's jobs match its agenda."""
        if not stream.agenda.work and stream.id not in self._wanted:
            return
        jobs: dict[str, Job] = self._wanted.pop(stream.id, {})
        wanted = {}
        for work in stream.agenda.work:
            job = jobs.pop(work.id) if work.id in jobs else self._enqueue(stream, work)
            wanted[work.id], job.stream = job, stream
        if wanted:
            self._wanted[stream.id] = wanted
        for job in jobs.values():
            self._end(job)

    def outcomes(self) -> Iterator[Job]:
        for _ in range(len(self._returned)):
            job = self._returned.popleft()
            self.running.pop(job, None)
            self.fresh.discard(job)
            if job in self.abandoned:
                self.abandoned.remove(job)
                self._slots.note_abandoned(job.work.lane, -1)
            if job.outcome and job.phase is not Phase.DROPPED:
                self._delivered.append(job)
                yield job

    def overdue(self, now: int) -> list[Job]:
        if self.next_deadline is None or now < self.next_deadline:
            return []
        later = (job.deadline for job in self.running if job.deadline > now)
        self.next_deadline = min(later, default=None)
        late = (job for job in self.running if job.deadline <= now and not job.outcome)
        return [job for job in late if self.is_wanted(job)]

    def grants(self) -> list[Job]:
        """Jobs that now hold a slot. Each must be claimed or launched in this batch."""
        granted, self._granted = self._granted, []
        for lane, queue in list(self._queues.items()):
            limit = queue.peek().work.limit
            count = self._slots.take(self._wake, lane, limit, len(queue), self._ending)
            for _ in range(count):
                granted.append(job := queue.pop())
                job.phase = Phase.GRANTED
            if not queue:
                self._close_queue(lane)
            elif count:
                self._queues[lane] = self._queues.pop(lane)  # The other lanes go first next time.
        return granted

    def is_wanted(self, job: Job) -> bool:
        return self._wanted.get(job.stream.id, {}).get(job.work.id) is job

    def claim(self, job: Job, effect: Effect) -> None:
        job.phase, job.effect = Phase.CLAIMED, effect
        self._claimed.append(job)

    def speculate(self, job: Job, effect: Effect, now: int) -> None:
        job.phase = Phase.SPECULATING
        self._launch(job, effect, now)

    def committed(self, now: int) -> None:
        self.fresh.clear()
        for job in self._claimed:
            if job.effect and self.is_wanted(job):
                job.phase = Phase.LAUNCHED
                self._launch(job, job.effect, now)
        for job in self._ended:
            self._abandon(job)
        if self._ended:
            self._slots.release(self._ending)
        self._claimed, self._ended, self._ending, self._delivered = [], [], Counter(), []

    def aborted(self) -> None:
        """Goes back to the last commit that is known to have held."""
        jobs = [job for jobs in self._wanted.values() for job in jobs.values()] + self._ended
        self._returned.extendleft(reversed(self._delivered))
        self._wanted, self._granted, self._claimed, self._delivered = {}, [], [], []
        self._ended, self._ending = [], Counter()
        self.fresh.clear()
        for job in jobs:
            wanted = self._wanted.get(job.stream.id, {})
            if job.phase in (Phase.QUEUED, Phase.SPECULATING) or job.work.id in wanted:
                self._drop(job)
                continue
            self._wanted[job.stream.id] = wanted | {job.work.id: job}
            if job.phase is not Phase.LAUNCHED:
                job.phase = Phase.GRANTED
                self._granted.append(job)
        self.next_deadline = min((job.deadline for job in self.running), default=None)

    def orphan(self, now: int) -> None:
        """With the partition gone, only launched jobs are kept, until they return or time out."""
        for jobs in list(self._wanted.values()):
            for job in list(jobs.values()):
                if job not in self.running or job.deadline <= now:
                    del jobs[job.work.id]
                    self._end(job)
        self.committed(now)

    def _launch(self, job: Job, effect: Effect, now: int) -> None:
        if self._slots.is_jammed(job.work.lane):  # To wait would hold back every other task.
            effect = effect._replace(call=_refuse, is_async=False)
        job.effect, job.deadline = None, now + effect.timeout_ms
        self.next_deadline = min(job.deadline, self.next_deadline or job.deadline)
        self.running[job] = None
        self.fresh.add(job)
        job.cancel = self._pool.start(effect, partial(self._on_return, job))

    def _on_return(self, job: Job, outcome: Record | None) -> None:
        job.outcome, job.cancel = outcome, None
        self._returned.append(job)
        self._wake()

    def _enqueue(self, stream: Stream, work: Work) -> Job:
        about = stream.state.about
        job = Job(stream, work, (about.agent, frozenset(about.scope.items())))
        if work.lane not in self._queues:
            self._queues[work.lane] = Turns()
        self._queues[work.lane].add(job.party, job)
        return job

    def _dequeue(self, job: Job) -> None:
        queue = self._queues[job.work.lane]
        queue.remove(job.party, job)
        if not queue:
            self._close_queue(job.work.lane)

    def _close_queue(self, lane: str) -> None:
        del self._queues[lane]
        self._slots.stop_waiting(self._wake, lane)

    def _end(self, job: Job) -> None:
        if job.phase is Phase.QUEUED:
            self._dequeue(job)
        else:
            self._ended.append(job)
            self._ending[job.work.lane] += 1

    def _drop(self, job: Job) -> None:
        if job.phase is Phase.QUEUED:
            self._dequeue(job)
        else:
            self._abandon(job)
            self._slots.release(Counter([job.work.lane]))
        job.phase = Phase.DROPPED

    def _abandon(self, job: Job) -> None:
        if self.running.pop(job, False) is None:
            self.fresh.discard(job)
            self.abandoned.add(job)
            self._slots.note_abandoned(job.work.lane, 1)
            if cancel := job.cancel:
                cancel()
