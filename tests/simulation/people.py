"""Producers, approvers and operators. They repeat themselves, and they make mistakes."""

import json

from msgspec import structs

from remit import erasure
from remit.log import Outgoing
from remit_schemas import topics
from remit_schemas.public import ApprovalDecision, Goal, TaskControl
from tests.simulation.fleet_checks import FleetPeople

TOOLS = ["pay"] * 4 + ["look", "look", "ship", "ship", "wire", "ungranted", "remember", "recall"]
AGENTS = ["worker"] * 7 + ["lead", "flow", "team"]
SITES = ["watched", "metered", "plain"]


def make_plan(random):
    def call():
        name = random.choice(TOOLS)
        arguments = {"remember": {"fact": "a fact"}, "recall": {"query": "fact"}}
        return name, arguments.get(name, {"amount": random.randint(1, 100)})

    sizes = random.choices([1, 1, 2, 4], k=random.randint(0, 3))
    return json.dumps([[call() for _ in range(size)] for size in sizes])


class People:
    def __init__(self, sim, goals):
        self.sim, self.random = sim, sim.random
        self.ids = [f"goal-{number}" for number in range(goals)]
        self.goals, self.decisions = {}, []
        self.bad_inputs, self.erased = 0, set()
        self.fleets = FleetPeople(sim)

    def act(self):
        actions = [
            self.submit_burst,
            self.decide,
            self.control,
            self.repeat,
            self.blunder,
            self.erase,
        ]
        self.random.choices([*actions, self.fleets.act], weights=[8, 8, 1.5, 2, 0.5, 0.5, 2])[0]()

    def submit_burst(self):
        """A backlog, in which lanes overtake each other."""
        for _ in range(self.random.choice([1, 1, 1, 6])):
            self.submit()

    def submit(self):
        if len(self.goals) < len(self.ids):
            random, goal_id = self.random, self.ids[len(self.goals)]
            site = random.choices(SITES, [1, 3, 6])[0]
            thread = random.choice([None, None, site])
            deadline = self.sim.now + random.randint(0, 20_000) if random.random() < 0.15 else None
            self.goals[goal_id] = Goal(
                goal_id,
                make_plan(random),
                random.choice(AGENTS),
                thread_id=thread,
                scope={"site": site},
                metadata={"task": goal_id},
                deadline=deadline,
            )
            self.goals[goal_id] = self.fleets.dress(self.goals[goal_id])
            self._put(topics.GOALS, self.goals[goal_id])

    def decide(self, verbs=("approve",) * 6 + ("edit", "edit", "respond", "reject")):
        if pending := [r for r in self.sim.promises.requests.values() if r.status == "pending"]:
            request, random = self.random.choice(pending), self.random
            decision = ApprovalDecision(
                request.request_id,
                random.choice(verbs),
                f"approver-{random.randint(1, 3)}",
                revision=request.revision,
                decision_id=random.choice([None, f"decision-{len(self.decisions)}"]),
                arguments=json.dumps({"amount": random.choice([5, 85, 95, "no number"])}),
                message="It went through.",
            )
            self.decisions.append(decision)
            self._put(topics.DECISIONS, decision)

    def control(self):
        action = self.random.choice(["cancel", "pause", "pause", "resume", "resume"])
        self._put(topics.CONTROLS, TaskControl(self.random.choice(self._tasks()), action))
        if self.random.random() < 0.1:
            self._put(topics.CONTROLS, TaskControl(self.random.choice(SITES), "stop_thread"))

    def erase(self):
        reader = self.sim.stack.reader
        found = erasure.find(reader, erasure.Selection(task_id=self.random.choice(self._tasks())))
        erasure.order(reader, found, "officer")
        self.erased |= found.keys

    def repeat(self):
        if self.goals:
            self._put(topics.GOALS, self.random.choice(list(self.goals.values())))
        if self.decisions:
            self._put(topics.DECISIONS, self.random.choice(self.decisions))

    def blunder(self):
        self.bad_inputs += 1
        if accepted := sorted(self.sim.promises.accepted & self.goals.keys()):
            goal = self.goals[self.random.choice(accepted)]
            self._put(topics.GOALS, structs.replace(goal, input="something else"))
        else:
            self.sim.stack.log.send([Outgoing(topics.GOALS.name, 0, None, b"{}")])

    @property
    def expected(self):
        return {*self.ids, *self.fleets.begun}

    def finish_up(self):
        """What it takes for every task to end, once nothing fails any more."""
        while len(self.goals) < len(self.ids):
            self.submit()
        self.fleets.finish_up()
        for task_id in [*sorted(self.expected), *self.sim.promises.children]:
            if task_id not in self.sim.promises.results:
                self._put(topics.CONTROLS, TaskControl(task_id, "resume"))
                self.decide(["approve", "approve", "respond"])

    def _tasks(self):
        return [*self.ids, *self.sim.promises.children]

    def _put(self, topic, record):
        self.sim.stack.put(topic, "", record, self.random.randrange(self.sim.stack.log.partitions))
