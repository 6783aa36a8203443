"""Runs the real shards and rules on the in-memory log, under faults that a seed picks.

    python -m tests.simulation.simulator FIRST_SEED [LAST_SEED]

One seed alone prints each step. A quarter of the seeds have orderly restarts and rebalances only,
and must end with no unknown outcome at all.
"""

import copy
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from random import Random

import structlog

from remit.app import App
from remit.entries import Reader
from remit.log import Outgoing
from remit.log.memory import MemoryLog
from remit.runtime.tuning import Tuning
from remit.settings import Settings
from remit.testing.stack import MemoryStack
from remit_schemas import topics
from tests.simulation import many_agents
from tests.simulation.app import TIMEOUT, Outside
from tests.simulation.fleet_checks import DEFINITIONS
from tests.simulation.people import People
from tests.simulation.process import Crash, Process
from tests.simulation.promises import Promises

STEPS = 500
CONCURRENCY = 3
BUSY_SERVICES = {"executor": 6, "policy": 4, "tools": 7, "approvals": 2, "memory": 1, "audit": 1}
WRITE_FAULTS = ["before error", "after error", "before crash", "after crash"]


@cache
def deployed():
    settings = Settings.model_construct(
        tool_concurrency=CONCURRENCY, model_concurrency=2, max_active_tasks=6
    )
    stack = MemoryStack(MemoryLog(), settings)
    app = App.of(
        [*vars(many_agents).values(), *DEFINITIONS], [Path(__file__).with_name("policy.yaml")]
    )
    return stack, stack.deploy(app)


class Simulation:
    def __init__(self, seed, folder):
        self.random = random = Random(seed)
        self.now, self.trace, self.folder = 1_800_000_000_000, [], folder
        self.orderly = seed % 4 == 0
        self.fault_rate = 0 if self.orderly else random.choice([0.01, 0.04, 0.1])
        self.tuning = Tuning(
            random.choice([1, 3, 100]),
            random.choice([0, 100]),
            random.choice([50, 500, 9000]),
            random.choice([7, 999]),
            0,
            new_at_once=random.choice([1, 250]),
            read_ahead=random.choice([4, 100]),
            read_ahead_bytes=random.choice([6000, 10**8]),
        )
        self.stack, self.services = self._fresh_stack(random.choice([1, 2, 2, 3]))
        self.promises = Promises(self.stack)
        self.people = People(self, random.randint(3, 10))
        self.processes = {name: [] for name in self.services}
        self.owners = {}
        Outside.act, Outside.think = self.promises.act, self.promises.think
        Outside.void, Outside.chance = self.promises.void, self.chance
        for name in self.services:
            self.spawn(name)

    def run(self):
        calm = {self.serve: 50, self.run_effect: 25, self.people.act: 8}
        calm |= {self.rebalance: 1.5, self.restart: 1, self.damage_checkpoints: 0.5, self.refold: 1}
        rough = {self.kill: 1, self.freeze: 1, self.thaw: 1.5, self.jump_clock: 0.3}
        actions = calm if self.orderly else calm | rough
        try:
            for action in self.random.choices(list(actions), actions.values(), k=STEPS):
                self.now += self.random.randint(0, 10)
                self.trace.append(f"{self.now} {action.__name__}")
                action()
                self.promises.catch_up()
            self.heal()
        finally:
            for process in self.everyone():
                process.die()

    # What processes ask.

    def chance(self, probability):
        return self.random.random() < probability

    def write_fault(self):
        if self.chance(self.fault_rate):
            self.note(fault := self.random.choice(WRITE_FAULTS))
            return fault
        return None

    def effect_delay(self):
        hangs = self.fault_rate and self.chance(0.03)
        return TIMEOUT * 1200 if hangs else self.random.choice([0, 0, 0, 200])

    # Steps.

    def serve(self):
        process = self.pick()
        if process.frozen:
            return
        self.within(process, process.forward)
        if process.owned and process in self.everyone():
            partition = self.random.choice(list(process.owned))
            rightful = self.owners[process.service.name, partition] is process
            self.note(process.service.name, partition, "" if rightful else "as a zombie")
            if rightful or self.chance(0.7):
                may_open, commit = rightful or self.chance(0.3), self.chance(0.85)
                self.within(process, lambda: process.serve(partition, may_open, commit))
            else:
                self.within(process, lambda: process.lose(partition))

    def run_effect(self):
        awake = [p for p in self.everyone() if not p.frozen]
        if due := [(p, run) for p in awake for run in p.runs if run.not_before <= self.now]:
            process, run = self.random.choice(due)
            process.advance(run)
        return bool(due)

    def rebalance(self):
        name = self.pick().service.name
        if len(self.processes[name]) < 3 and self.chance(0.5):
            self.spawn(name)
        self.move(name, self.random.randrange(self.stack.log.partitions))

    def restart(self):
        """SIGTERM. The process lingers until it has sent on its running calls' outcomes."""
        process = self.pick()
        if not process.frozen and not process.stopping:
            process.stopping = True
            self.spawn(process.service.name)

    def kill(self):
        self.crash(self.pick())

    def freeze(self):
        """SIGSTOP, past the session timeout. It is not told that its partitions have moved."""
        process = self.pick()
        process.frozen = True
        self.spawn(process.service.name)

    def thaw(self):
        if frozen := [process for process in self.everyone() if process.frozen]:
            self.random.choice(frozen).frozen = False

    def jump_clock(self):
        self.now += self.random.choice([-3000, 7000, 30_000, 3 * topics.HOUR])

    def damage_checkpoints(self):
        """Compacts them as Kafka would, or loses some or all."""
        topic = topics.CHECKPOINTS[self.pick().service.name].name
        partition = self.random.randrange(self.stack.log.partitions)
        place = self.stack.log.places[topic, partition]
        if self.chance(0.6):
            last = {record.key: record for record in place.records}
            place.records = [r for r in place.records if last[r.key] is r and r.value]
        else:
            self.stack.log.trim(topic, partition, self.random.randint(0, place.end))

    def refold(self):
        """An owner, old or new, with or without its disk, has the state that the log gives."""
        process = self.pick()
        for partition, shard in list(process.owned.items()):
            if not process.frozen and self.owners[process.service.name, partition] is process:
                rate, self.fault_rate = self.fault_rate, 0
                if not (self.orderly and shard.is_open and self.chance(0.5)):
                    shard.open()
                shard.commit()
                self.fault_rate = rate
                self.promises.check_state(process.service, shard)

    def heal(self):
        self.fault_rate = 0
        for process in self.everyone():
            process.frozen = False
            for partition in list(process.owned):
                if self.owners[process.service.name, partition] is not process:
                    process.lose(partition)
        for _ in range(150):
            self.people.finish_up()
            self.settle()
            if len(self.promises.results) == len(self.people.expected) and not self.has_runs():
                break
            self.now += 250 if self.has_runs() else 1000
        for wait in 5000, 5000, 1100, 1100, 1100, 1100:  # A position may wait, and then its seal.
            self.now += wait
            self.settle()
        self.promises.check_end(self.people.expected, self.people.bad_inputs)
        assert not self.promises.check_seals(self.stack.reader), "some records were never sealed"
        assert self.stack.reader.erased() == self.people.erased, "an erasure was lost"
        assert not any(process.slots.held for process in self.everyone()), "a slot was never freed"
        if self.orderly:
            assert not self.promises.counts["OutcomeDoubted"], "a restart caused an unknown outcome"

    # Helpers.

    def settle(self):
        for _ in range(2000):
            moved = False
            while self.run_effect():
                moved = True
            for process in self.everyone():
                process.forward()
                for partition in process.owned:
                    moved |= process.serve(partition, may_open=True)
            if not moved:
                return self.promises.catch_up()
        raise AssertionError("the services never come to rest")

    def has_runs(self):
        return any(process.runs for process in self.everyone())

    def note(self, *words):
        self.trace[-1] += "".join(f", {word}" for word in words if word != "")

    def everyone(self):
        return [process for group in self.processes.values() for process in group]

    def pick(self):
        (name,) = self.random.choices(list(BUSY_SERVICES), BUSY_SERVICES.values())
        for process in list(self.processes[name]):
            if process.stopping and not (process.owned or process.former or process.runs):
                self.processes[name].remove(process)
        return self.random.choice(self.processes[name])

    def spawn(self, name):
        """Starts a replica, perhaps on an earlier one's disk, and gives it the orphans."""
        in_use = {process.store_dir for process in self.processes[name]}
        disks = [self.folder / f"{name}-{n}" for n in range(3)] if self.folder else []
        disk = next((disk for disk in disks if disk not in in_use), None)
        self.processes[name].append(Process(self, self.services[name], disk))
        for partition in range(self.stack.log.partitions):
            owner = self.owners.get((name, partition))
            if owner not in self.processes[name] or owner.frozen or owner.stopping:
                self.move(name, partition)

    def move(self, name, partition):
        old = self.owners.get((name, partition))
        if old in self.processes[name] and not old.frozen:
            self.within(old, lambda: old.lose(partition))
            if old not in self.processes[name]:
                return  # It crashed, and its partitions have found new owners.
        new = self.random.choice([p for p in self.processes[name] if not (p.frozen or p.stopping)])
        self.owners[name, partition] = new
        self.within(new, lambda: new.gain(partition))

    def within(self, process, step):
        try:
            step()
        except Crash:
            self.crash(process)

    def crash(self, process):
        name = process.service.name
        self.note(f"{name} dies")
        self.promises.catch_up()
        workers = {shard.worker for shard in process.owned.values()}
        in_flight = sum(worker in workers for worker in self.promises.running.values())
        assert in_flight <= CONCURRENCY, f"one crash left {in_flight} outcomes unknown"
        process.die()
        self.processes[name].remove(process)
        self.spawn(name)

    def _fresh_stack(self, partitions):
        template, services = deployed()
        stack = copy.copy(template)
        stack.log = MemoryLog(partitions, lambda: self.now)
        stack.reader = Reader(stack.log, template.reader.codec, template.reader.vault)
        for place in list(template.log.places):
            stack.log.send([Outgoing(*place, r.key, r.value) for r in template.log.read(*place)])
        return stack, services


def simulate(seed, trace=None):
    """Raises if a promise broke. Gives how often each kind of event occurred."""
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    folder = Path(tempfile.mkdtemp()) if seed % 10 == 1 else None  # Files are slow.
    simulation = Simulation(seed, folder)
    simulation.trace = [] if trace is None else trace
    try:
        simulation.run()
    except Exception as error:
        error.add_note(f"Replay it with: python -m tests.simulation.simulator {seed}")
        raise
    finally:
        structlog.reset_defaults()
        if folder:
            shutil.rmtree(folder)
    return simulation.promises.counts


def main(first, last=None):
    if last is None:
        trace = []
        try:
            simulate(first, trace)
        finally:
            print("\n".join(trace))
        return
    with ProcessPoolExecutor() as pool:
        counts = sum(pool.map(simulate, range(first, last + 1), chunksize=20), Counter())
    print(f"{last - first + 1} seeds kept every promise. Events: {dict(counts.most_common())}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
