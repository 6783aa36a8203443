"""Fleets, delayed goals and schedules under the simulator: what people do, and what must hold.

The checks read the tasks' own events and the results. They trust no count of a fleet's.
"""

from collections import Counter
from itertools import accumulate

from msgspec import structs

from remit import Fleet, Schedule
from remit.fleet import next_attempt
from remit.fleet_ledger import STREAMS, Ledger
from remit.retrying import retries
from remit.schedule import FIRING
from remit_schemas import topics
from remit_schemas.events import executor, fleets, schedules
from remit_schemas.messages import Envelope
from remit_schemas.public import FleetControl, ScheduleControl
from remit_schemas.record import About

MAX_RUNNING, MAX_QUEUE, RUNS = 2, 3, ["first", "second"]
DEFINITIONS = [
    Fleet("crew", "worker", max_running=MAX_RUNNING, max_queue=MAX_QUEUE),
    Schedule("minutely", "worker", cron="* * * * *", input="[]", scope={"site": "plain"}),
]


class FleetPeople:
    def __init__(self, sim):
        self.sim, self.random, self.retried = sim, sim.random, set()

    def dress(self, goal):
        """Makes some goals jobs, and delays some."""
        if goal.agent == "worker" and self.sim.chance(0.6):
            goal = structs.replace(goal, fleet="crew", run_id=self.random.choice(RUNS))
        if self.sim.chance(0.2):
            goal = structs.replace(goal, not_before=self.sim.now + self.random.randint(0, 3000))
        return goal

    def act(self):
        self.random.choice([self.steer_run, self.steer_run, self.steer_schedule, self.retry])()

    def steer_run(self):
        action = self.random.choice(["pause", "pause", "resume", "resume", "resume", "cancel"])
        control = FleetControl(
            "crew", self.random.choice(RUNS), action, "ops", self.sim.chance(0.5)
        )
        self._put(topics.FLEET_CONTROLS, control)

    def steer_schedule(self):
        if self.sim.promises.fleets.ledger.facts.get("remit:schedule/minutely"):
            action = self.random.choice(["pause", "resume", "resume", "fire"])
            control = ScheduleControl("minutely", action, "ops", f"{action}-{self.sim.now}")
            for _ in range(self.random.randint(1, 2)):
                self._put(topics.SCHEDULE_CONTROLS, control)

    def retry(self):
        """As the gateway does. Two orders may come before the fleet has counted the first."""
        ledger, stack = self.sim.promises.fleets.ledger, self.sim.stack
        for (fleet, run_id, _), ending in list(ledger.jobs.items()):
            if ending.status == "failed":
                run = ledger.runs[fleet, run_id].view(fleet, run_id)
                for fork in retries(stack.tasks([ending.task_id]).values(), run, 2):
                    self.retried.add(task_id := fork.goal.goal_id)
                    message = Envelope(task_id, About(*[task_id] * 3), "", b"", "", fork)
                    stack.put(topics.EXECUTOR_ADMIN, task_id, message)

    def finish_up(self):
        for run_id in RUNS:
            self._put(topics.FLEET_CONTROLS, FleetControl("crew", run_id, "resume"))
        if self.sim.promises.fleets.ledger.facts.get("remit:schedule/minutely", {}).get("next_at"):
            self._put(topics.SCHEDULE_CONTROLS, ScheduleControl("minutely", "pause"))

    @property
    def begun(self):
        """The ids of the tasks that no producer sent, and that must have results too."""
        return self.retried | self.sim.promises.fleets.fired

    def _put(self, topic, record):
        self.sim.stack.put(topic, "", record, self.random.randrange(self.sim.stack.log.partitions))


class FleetPromises:
    def __init__(self, max_running=MAX_RUNNING, max_queue=MAX_QUEUE):
        self.ledger, self.max_running, self.max_queue = Ledger(), max_running, max_queue
        self.slots = []
        """When each was taken, and given back."""
        self.jobs, self.delayed = {}, set()
        self.waiting, self.let_go, self.released, self.ended = set(), set(), set(), Counter()
        self.fired, self.orders, self.last_due = set(), set(), 0

    def follow(self, entry, events):
        """Takes each committed entry of the executor."""
        if entry.stream.startswith(STREAMS):
            self.ledger.add(entry)
        for event in events:
            held = len(self.let_go)
            self._note(entry.stream, event)
            self.slots += [(entry.at, len(self.let_go) - held)] * (len(self.let_go) != held)
        assert len(self.waiting) <= self.max_queue, f"{self.waiting} wait in the fleet"

    def attempts(self, goal_id):
        """The tasks that may carry that id in their metadata. A schedule's carry none."""
        return {goal_id, next_attempt(goal_id)} if goal_id else self.fired

    def check_now(self):
        """Once all that is committed has been followed, since jobs lie in many partitions."""
        assert len(self.let_go) <= self.max_running, f"{self.let_go} run at once"
        assert self.let_go <= self.released, f"{self.let_go - self.released} took no slot"

    def most_at_once(self):
        """By the clock, for a log that is read afterwards."""
        return max(accumulate(change for _, change in sorted(self.slots)), default=0)

    def check_end(self, results):
        assert not (self.waiting or self.let_go), f"{self.waiting | self.let_go} are in the fleet"
        assert self.ended == Counter(list(self.jobs)), "a job did not leave its fleet exactly once"
        assert self.fired == {task_id for task_id in results if task_id.startswith(FIRING)}
        last = Counter((run, e.status) for (_, run, _), e in self.ledger.jobs.items())
        for ending in self.ledger.jobs.values():
            assert results[ending.task_id].status == ending.status
        for (_, run_id), tally in self.ledger.runs.items():
            told = tally.queued, tally.running, tally.completed, tally.failed, tally.cancelled
            true = (last[run_id, status] for status in ("completed", "failed", "cancelled"))
            assert told == (0, 0, *true), f"the counts of {run_id} are wrong"

    def _note(self, stream, event):
        match event:
            case fleets.JobAccepted():
                self.jobs[stream] = event.run_id
            case fleets.JobLetGo():
                self.let_go.add(stream)
            case schedules.TaskDelayed():
                self.delayed.add(stream)
            case schedules.DelayEnded():
                self.delayed.remove(stream)
            case executor.TaskAdmitted():
                assert stream not in self.delayed, f"{stream} began before its time"
                assert stream not in self.jobs or stream in self.let_go, f"{stream} took no slot"
            case executor.TaskFinished():
                self.let_go.discard(stream)
            case fleets.JobJoined() if event.state != "refused":
                self.waiting.add(event.task_id)
            case fleets.JobsReleased():
                self.waiting -= {*event.task_ids}
                self.released |= {*event.task_ids}
            case fleets.JobsDismissed():
                self.waiting -= {*event.task_ids}
            case fleets.JobEnded():
                self.waiting.discard(event.task_id)
                self.ended[event.task_id] += 1
            case schedules.ScheduleControlled(action="fire"):
                assert event.control_id not in self.orders, f"{event.control_id} fired twice"
                self.orders.add(event.control_id)
            case schedules.ScheduleFired():
                assert not event.due or event.due > self.last_due, f"{event.task_id} fired again"
                self.last_due = max(self.last_due, event.due)
                self.fired.add(event.task_id)
