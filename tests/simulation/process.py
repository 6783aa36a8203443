"""One replica of one service, with no threads: the simulator says what happens next."""

from dataclasses import dataclass
from random import Random

from remit import CallFailed
from remit.entries import Reader
from remit.log import LogError
from remit.runtime.shard import Replica, Shard
from remit.runtime.slots import Slots
from remit_executor.computing import Fault


class Crash(BaseException):
    """kill -9, at the point where it is raised."""


class FaultyLog:
    """The shared log as one process sees it. A write may fail, before or after it took effect."""

    def __init__(self, log, fault):
        self._log, self._fault = log, fault

    def __getattr__(self, name):
        return getattr(self._log, name)

    def writer(self, name):
        return FaultyWriter(self._log.writer(name), self._fault)

    def send(self, records):
        write_with(self._fault(), lambda: self._log.send(records))


@dataclass
class FaultyWriter:
    writer: object
    fault: object

    def commit(self, records):
        return write_with(self.fault(), lambda: self.writer.commit(records))

    def close(self):
        self.writer.close()


def write_with(fault, write):
    when, _, how = (fault or "").partition(" ")
    written = None if when == "before" else write()
    if how:
        raise Crash if how == "crash" else LogError(fault)
    return written


@dataclass(eq=False)
class Run:
    """An effect. It acts at one step and returns at a later one."""

    effect: object
    done: object
    not_before: int
    outcome: object = None


class Process:
    def __init__(self, sim, service, store_dir):
        self.sim, self.service, self.store_dir = sim, service, store_dir
        self.runs, self.owned, self.former, self.owed = [], {}, [], {}
        self.frozen = self.stopping = False
        shared = sim.stack.reader
        reader = Reader(FaultyLog(shared.log, sim.write_fault), shared.codec, shared.vault)
        self.slots = Slots(service.concurrency)
        random = Random(sim.random.random())
        self.replica = Replica(
            service, reader, self, self.slots, lambda: sim.now, random, store_dir, sim.tuning
        )

    def start(self, effect, done):
        self.runs.append(Run(effect, done, self.sim.now + self.sim.effect_delay()))
        return lambda: None  # As with a thread, nothing can stop it.

    def gain(self, partition):
        self.lose(partition)
        self.owned[partition] = Shard(self.replica, partition, lambda: None)
        self.owned[partition].inherited = self.owed.get(partition, [])

    def lose(self, partition):
        if shard := self.owned.pop(partition, None):
            self.former.append(shard)
            if shard.is_open:
                self.guarded(shard, shard.hand_over)
            self.owed[partition] = shard.owed()

    def die(self):
        for shard in [*self.owned.values(), *self.former]:
            shard.close()
        self.runs.clear()

    def guarded(self, shard, step):
        try:
            return step()
        except LogError:
            shard.close()
            return True

    def serve(self, partition, may_open, commit=True):
        """True if it did something."""
        shard = self.owned[partition]
        if not shard.is_open:
            return may_open and (self.guarded(shard, shard.open) or True)
        return self.guarded(shard, lambda: shard.decide() | (commit and shard.commit()))

    def forward(self):
        for shard in list(self.former):
            failed = self.guarded(shard, shard.forward_outcomes)
            if not (failed or shard.jobs.running or shard.jobs.abandoned):
                self.former.remove(shard)

    def advance(self, run):
        if run.outcome:
            self.runs.remove(run)
            run.done(run.outcome)
            return
        try:
            value, error = run.effect.call(), None
        except (ConnectionError, PermissionError, CallFailed, Fault) as raised:
            value, error = None, raised
        run.outcome = run.effect.outcome(value, error, 1)
        run.not_before = self.sim.now + self.sim.effect_delay()
