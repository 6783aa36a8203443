"""The runner under a small service of its own: what the simulator's faults do not reach."""

from collections import Counter
from dataclasses import dataclass
from operator import attrgetter
from random import Random
from threading import Event

import pytest

from remit.errors import RemitError
from remit.log.memory import MemoryLog
from remit.runtime.decider import RuleFault
from remit.runtime.service import Agenda, Input, Publish, Service, State, Tick
from remit.runtime.shard import Replica, Shard
from remit.runtime.slots import Slots
from remit.runtime.tuning import Tuning
from remit.settings import Settings
from remit.testing.stack import MemoryStack
from remit.vault import Vault
from remit_schemas import topics
from remit_schemas.events.executor import TaskAccepted, TaskAdmitted
from remit_schemas.public import Goal, TaskResult
from remit_schemas.topics import DAY, HOUR


@dataclass(slots=True)
class Alarm(State):
    set: TaskAccepted | None = None


def decide(alarm, message, ctx):
    """A goal sets an alarm for its deadline, which then publishes the goal's input."""
    if isinstance(message, Goal) and alarm.memo is None and not alarm.set:
        yield TaskAccepted("", ctx.now, deadline=message.deadline or 1, input=message.input)
        if message.input == "a bug":
            raise KeyError
    elif isinstance(message, Tick) and alarm.set and ctx.now >= alarm.set.deadline:
        yield TaskAdmitted()
        yield Publish(topics.RESULTS, ctx.stream, TaskResult(ctx.stream, output=alarm.set.input))


def evolve(alarm, event):
    if isinstance(event, TaskAccepted):
        alarm.set = event
    else:
        alarm.done, alarm.memo = True, b"rang"


ALARMS = Service(
    "executor",
    lambda stream: Alarm(),
    decide,
    evolve,
    world=lambda: None,
    agenda=lambda alarm, ctx: Agenda(wake_at=alarm.set.deadline),
    inbox=[topics.GOALS],
    inputs={topics.GOALS: Input(attrgetter("goal_id"), topics.EXECUTOR_GOALS)},
)


class Bench:
    def __init__(self, store_dir=None):
        self.now, self.store_dir = 100 * DAY, store_dir
        self.stack = MemoryStack(MemoryLog(clock=lambda: self.now), Settings.model_construct())
        self.take_over()

    def take_over(self):
        tuning = Tuning(idle_bytes=0)
        replica = Replica(
            ALARMS,
            self.stack.reader,
            None,
            Slots(0),
            lambda: self.now,
            Random(),
            self.store_dir,
            tuning,
        )
        self.shard = Shard(replica, 0, lambda: None)
        self.shard.open()

    def set(self, name, text="ring", after=0):
        self.stack.put(topics.GOALS, name, Goal(name, text, deadline=self.now + after))

    def run(self, after=0):
        self.now += after
        while self.shard.decide() | self.shard.commit():
            pass
        return [(result.task_id, result.output) for result in self.stack.records(topics.RESULTS)]


def test_waiting_streams_leave_memory_and_their_timers_still_fire_in_order():
    bench = Bench()
    for number in range(2500):
        bench.set(f"alarm-{number:04}", after=HOUR + number // 1200)
    bench.run()

    assert bench.run(after=10_000) == []
    assert bench.shard.streams.loaded == {}
    assert len(bench.run(after=HOUR - 10_000)) == 1200
    assert bench.run(after=2) == [(f"alarm-{number:04}", "ring") for number in range(2500)]


def test_a_new_owner_reads_no_entry_that_a_checkpoint_covers():
    bench = Bench()
    bench.set("finished")
    bench.set("waiting", "secret", after=HOUR)
    bench.run()
    bench.run(after=10_000)
    for topic in topics.EVENTS["executor"], topics.KEYS:
        bench.stack.log.places[topic.name, 0].records.clear()

    bench.take_over()
    bench.set("finished")

    assert bench.run(after=HOUR) == [("finished", "ring"), ("waiting", "secret")]


def test_an_entry_leaves_out_the_position_that_its_cause_gives():
    bench = Bench()
    bench.set("alarm", after=HOUR)
    bench.run()
    (entry,) = bench.stack.records(topics.EVENTS["executor"])

    bench.take_over()

    assert (entry.cause, entry.read) == ("remit.goals:0", {})
    assert bench.shard.checkpoints.positions.next == {"remit.goals": 1}


def test_a_finished_id_is_remembered_for_30_days_and_then_let_go():
    bench = Bench()
    bench.set("once")
    bench.run()
    bench.run(after=10_000)

    bench.run(after=30 * DAY - 10_000)
    bench.set("once")
    assert len(bench.run()) == 1

    bench.run(after=DAY)
    assert bench.shard.store.part_keys() == []
    bench.set("once")
    assert len(bench.run()) == 2


def test_inputs_are_trimmed_only_once_read_and_old():
    bench = Bench()
    bench.set("old and read")
    bench.run()
    bench.run(after=6 * DAY)
    assert len(bench.stack.records(topics.GOALS)) == 1

    bench.set("old and unread")
    bench.now += 8 * DAY
    bench.shard.retention.trim(bench.shard.checkpoints.positions.next, bench.now)

    assert [goal.goal_id for goal in bench.stack.records(topics.GOALS)] == ["old and unread"]


def test_a_message_on_which_a_rule_raises_becomes_a_dead_letter_and_leaves_no_event():
    bench = Bench()
    for name, text in ("before", "ring"), ("poison", "a bug"), ("after", "ring"):
        bench.set(name, text)

    with pytest.raises(RuleFault):
        bench.run()
    bench.shard.open()

    assert sorted(bench.run()) == [("after", "ring"), ("before", "ring")]
    (letter,) = bench.stack.records(topics.DEAD_LETTERS)
    assert (letter.reason, letter.goal_id) == ("internal", "poison")
    assert "poison" not in {entry.stream for entry, _ in bench.stack.events("executor")}


def test_a_store_that_is_no_database_is_replaced(tmp_path):
    bench = Bench(tmp_path)
    bench.set("waiting", after=HOUR)
    bench.run()
    bench.run(after=10_000)
    bench.shard.close()
    bench.shard.store_path.write_bytes(b"not a database" * 1000)

    bench.take_over()

    assert bench.run(after=HOUR) == [("waiting", "ring")]


def test_content_whose_key_is_gone_folds_as_empty():
    bench = Bench()
    bench.set("erased", "secret", after=HOUR)
    bench.run()
    bench.stack.log.places[topics.KEYS.name, 0].records.clear()

    bench.take_over()

    assert bench.run(after=HOUR) == [("erased", "")]


def test_another_master_key_stops_the_service_instead_of_reading_as_erased():
    bench = Bench()
    bench.set("waiting", after=HOUR)
    bench.run()
    bench.stack.reader.vault = Vault("A" * 43 + "=")

    with pytest.raises(RemitError, match="REMIT_MASTER_KEY"):
        bench.take_over()


def test_a_gap_in_a_stream_stops_the_service():
    bench = Bench()
    bench.set("alarm", after=10)
    bench.run()
    bench.run(after=10)
    del bench.stack.log.places[topics.EVENTS["executor"].name, 0].records[0]

    with pytest.raises(RemitError, match="event 1 of stream 'alarm' where event 0 should be"):
        bench.take_over()


def test_large_inputs_are_spread_over_several_transactions():
    bench = Bench()
    for number in range(6):
        bench.set(f"large-{number}", "x" * 8_000_000, after=HOUR)

    bench.shard.decide()
    bench.shard.commit()

    assert len(bench.stack.events("executor")) == 3
    assert len(bench.run(after=HOUR)) == 6


def test_large_entries_bring_the_checkpoint_forward():
    bench = Bench()
    for number in range(3):
        bench.set(f"large-{number}", "x" * 8_000_000, after=HOUR)

    bench.run()

    assert len(bench.shard.store.live()) == 3


def test_a_record_that_only_compression_let_in_is_a_dead_letter():
    bench = Bench()
    bench.set("huge", "x" * (45 << 20))
    bench.set("next")

    assert bench.run() == [("next", "ring")]
    (letter,) = bench.stack.records(topics.DEAD_LETTERS)
    assert (letter.reason, letter.goal_id, letter.value) == ("payload_too_large", "huge", None)


def test_a_partition_with_a_backlog_does_not_keep_every_worker():
    slots, busy, other = Slots(2), Event().set, Event().set
    assert slots.take(busy, "a", 2, 100, Counter()) == 2
    assert slots.take(other, "b", 2, 1, Counter()) == 0

    assert slots.take(busy, "a", 2, 100, Counter(a=2)) == 0
    slots.release(Counter(a=2))
    assert slots.take(busy, "a", 2, 100, Counter()) == 0
    assert slots.take(other, "b", 2, 1, Counter()) == 1
    assert slots.take(busy, "a", 2, 100, Counter()) == 1
