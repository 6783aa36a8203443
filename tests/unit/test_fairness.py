"""A backlog of one lane holds up no other, and every record is still taken exactly once."""

from dataclasses import replace
from operator import attrgetter
from random import Random

import pytest

from remit.log import Outgoing
from remit.log.memory import MemoryLog
from remit.registry.client import RegistryUnavailable
from remit.runtime.jobs import Jobs
from remit.runtime.positions import Positions
from remit.runtime.service import Agenda, Input, Publish, Service, State, Work
from remit.runtime.shard import Replica, Shard
from remit.runtime.slots import Slots
from remit.runtime.stream import Stream
from remit.runtime.tuning import Tuning
from remit.settings import Settings
from remit.testing.stack import MemoryStack
from remit_schemas import topics
from remit_schemas.messages import Relayed
from remit_schemas.public import Goal, TaskControl, TaskResult
from remit_schemas.record import About
from remit_schemas.topics import DAY

LOG = topics.EVENTS["executor"]


def echo(state, message, ctx):
    """It remembers nothing, so a record that is taken twice shows twice."""
    name = message.goal_id if isinstance(message, Goal) else message.action
    yield Publish(topics.RESULTS, name, TaskResult(name))


class Gate:
    """An intake that lets in `room` records a transaction. A goal's input is its lane."""

    def __init__(self, room=1, **tuning):
        self.now, self.room, self.tuning = 100 * DAY, room, Tuning(**tuning)
        self.stack = MemoryStack(MemoryLog(clock=lambda: self.now), Settings.model_construct())
        self.take_over()

    def take_over(self, lane=attrgetter("input")):
        service = Service(
            "executor",
            lambda stream: State(),
            echo,
            evolve=None,
            world=lambda: None,
            inbox=[],
            intake=[topics.EXECUTOR_GOALS, topics.GOALS],
            max_busy=self.room,
            inputs={topics.GOALS: Input(attrgetter("goal_id"), topics.EXECUTOR_GOALS, lane)},
        )
        replica = Replica(service, self.stack.reader, None, Slots(0), lambda: self.now, Random())
        self.shard = Shard(replace(replica, tuning=self.tuning), 0, lambda: None)
        self.shard.open()

    def send(self, names):
        for name in names.split():
            self.stack.put(topics.GOALS, name, Goal(name, name[0]))

    def relay(self, name):
        value = self.stack.reader.codec.encode(topics.GOALS, Goal(name, name[0]))
        self.tell(Relayed(topics.GOALS.name, 1, 0, None, value))

    def tell(self, body):
        self.stack.reader.tell(topics.EXECUTOR_GOALS, [(About("task"), body)])

    def run(self, transactions=10_000):
        for _ in range(transactions):
            if not self.shard.decide() | self.shard.commit():
                break
        return " ".join(result.task_id for result in self.stack.records(topics.RESULTS))

    def positions(self):
        return [entry.read for entry in self.stack.records(LOG)]


def test_lanes_take_turns_and_each_keeps_its_order():
    gate = Gate()
    gate.send("a1 a2 a3 a4 b1 b2 c1")

    assert gate.run() == "a1 b1 c1 a2 b2 a3 a4"


def test_with_no_backlog_nothing_is_sorted_and_one_offset_is_stored():
    gate = Gate(room=3)
    gate.take_over(lane=lambda goal: pytest.fail("a lane was asked for"))
    gate.send("a1 a2 b1")

    assert gate.run() == "a1 a2 b1"
    assert gate.positions() == [{"remit.goals": 5}]


def test_the_log_says_what_was_taken_out_of_turn_until_the_rest_has_caught_up():
    gate = Gate()
    gate.send("a1 a2 a3 b1 b2")  # At offsets 0, 2, 4, 6 and 8.
    gate.run()

    assert gate.positions() == [
        {"remit.goals": 1},
        {"remit.goals@5": 7},
        {"remit.goals": 3},
        {"remit.goals@5": 9},
        {"remit.goals": 9},
    ]
    assert gate.shard.checkpoints.positions.runs() == {"remit.goals": 9}


def test_past_its_bound_a_goal_waits_until_there_is_room_to_read_it():
    gate = Gate(read_ahead_bytes=1200)  # Three records.
    gate.send("a1 a2 a3 a4 a5 a6 a7 b1")

    assert gate.run() == "a1 a2 a3 a4 a5 a6 b1 a7"


def test_a_relayed_goal_joins_its_lane_and_never_overtakes_a_control_sent_before_it():
    gate = Gate()
    for name in "a1", "a2", "a3":
        gate.relay(name)
    gate.tell(TaskControl("b1", "pause"))
    gate.tell(TaskControl("b1", "discard"))
    gate.relay("b1")
    gate.send("a4 b2")

    assert gate.run() == "pause discard a1 b1 a2 b2 a3 a4"


def test_undecodable_records_are_one_lane_and_one_dead_letter_each():
    gate = Gate()
    gate.stack.log.send([Outgoing(topics.GOALS.name, 0, None, b"{}")] * 5)
    gate.send("a1")

    assert gate.run(2) == "a1"
    gate.take_over()
    assert gate.run() == "a1"
    assert [letter.offset for letter in gate.stack.records(topics.DEAD_LETTERS)] == [0, 1, 2, 3, 4]


def test_a_backlog_waits_for_the_registry_and_keeps_its_order(monkeypatch):
    def away(topic, value):
        raise RegistryUnavailable("It is away.")

    gate = Gate()
    gate.send("a1 a2 b1")
    with monkeypatch.context() as patch:
        patch.setattr(gate.stack.reader.codec, "decode", away)
        gate.shard.decide()
    gate.now += 1000

    assert gate.run() == "a1 b1 a2"


def test_trimming_spares_what_was_overtaken():
    gate = Gate()
    gate.send("a1 a2 a3 b1")
    assert gate.run(2) == "a1 b1"

    gate.now += 8 * DAY
    gate.run(1)
    gate.take_over()

    assert [goal.goal_id for goal in gate.stack.records(topics.GOALS)] == ["a3", "b1"]
    assert gate.run() == "a1 b1 a2 a3"


def test_a_lane_for_each_goal_stores_no_more_than_one_lane_does():
    gate = Gate(room=10)
    gate.take_over(lane=attrgetter("goal_id"))
    gate.send(names := " ".join(f"a{number}" for number in range(100)))

    assert gate.run() == names
    assert {name for read in gate.positions() for name in read} == {"remit.goals"}


@pytest.mark.parametrize("seed", range(20))
def test_each_goal_is_taken_once_through_crashes_checkpoints_and_changes_of_lanes(seed):
    random = Random(seed)
    bound = random.choice([1, 4000, 10**6])
    gate = Gate(random.randint(1, 4), read_ahead=random.choice([3, 99]), read_ahead_bytes=bound)
    names = [f"{random.choice('aaaabbc')}{number}" for number in range(80)]
    for name in names:
        random.choice([gate.send, gate.send, gate.relay])(name)
        if random.random() < 0.3:
            gate.now += random.choice([0, 6000, 8 * DAY])
            gate.run(random.randint(1, 2))
        if random.random() < 0.15:
            gate.shard.decide()
            gate.take_over(random.choice([attrgetter("input"), lambda g: g.goal_id[-1], None]))
    gate.run()
    gate.now += 1000  # Retention's marks change nothing, so their position waits.

    assert sorted(gate.run().split()) == sorted(names)
    assert gate.shard.checkpoints.positions.runs().keys() == {"remit.goals", "goals"}


def test_runs_of_offsets_agree_with_a_set_of_them():
    random, taken, copy = Random(0), Positions("executor", {}), Positions("executor", {})
    offsets = random.sample(range(60), 60)
    for count, offset in enumerate(offsets, 1):
        taken.add("remit.goals", offset, offset + 1)
        if count % 3 == 0:
            copy.update(taken.changes())
            assert {n for n in range(61) if copy.has("remit.goals", n)} == set(offsets[:count])
            assert Positions("executor", copy.runs()).runs() == taken.runs()

    assert copy.runs() == {"remit.goals": 60}


def test_agents_and_scopes_take_turns_at_the_workers_of_one_tool():
    jobs, agenda = Jobs(Slots(4), None, lambda: None), Agenda(work=[Work("call", "tool", 4)])
    for name in "ax1", "ax2", "ax3", "ax4", "ay1", "bx1":
        about = About(agent=name[0], scope={"site": name[1]})
        jobs.follow(Stream(name, State(about), agenda=agenda))

    assert [job.stream.id for job in jobs.grants()] == ["ax1", "ay1", "bx1", "ax2"]
