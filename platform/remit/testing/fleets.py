"""The sandbox's verbs for fleets and schedules."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

import msgspec

from remit.client import fleet_verbs as verbs
from remit.client.fleet_bodies import StartBody
from remit.client.fleet_verbs import Job, RunRef
from remit.client.fleet_views import JobResult, Retried, Run, ScheduleInfo
from remit.client.verbs import Named, TaskRef
from remit.client.views import Task
from remit.errors import RemitError
from remit.fleet_ledger import STREAMS, Attempt, Ledger, schedule_view
from remit.replay import fork
from remit.retrying import retries
from remit.testing.stack import MemoryStack
from remit_schemas import topics
from remit_schemas.events.schedules import SCHEDULE_STREAM
from remit_schemas.public import ApprovalRequest, FleetControl, ScheduleControl
from remit_schemas.record import FinalStatus, Record
from remit_schemas.topics import Topic


class FleetVerbs(ABC):
    stack: MemoryStack

    @abstractmethod
    def task(self, task: TaskRef) -> Task: ...

    @abstractmethod
    def approvals(self) -> list[ApprovalRequest]: ...

    @abstractmethod
    def settle(self) -> None: ...

    @abstractmethod
    def _send(self, topic: Topic, key: str, *records: Record) -> None: ...

    def start_run(
        self,
        fleet: str | Named,
        jobs: Iterable[Job],
        *,
        run_id: str | None = None,
        scope: Mapping[str, str] | None = None,
        requested_by: str | None = None,
    ) -> Run:
        name, parts = verbs.name_of(fleet), verbs.start_bodies(jobs, run_id, scope)
        try:
            bodies = [msgspec.json.decode(msgspec.json.encode(p), type=StartBody) for p in parts]
        except msgspec.ValidationError as error:
            raise RemitError(f"A job cannot be used: {error}.") from None
        run = bodies[0]
        opening = FleetControl(name, run.run_id, "open", requested_by, None, run.size, run.scope)
        self._send(topics.FLEET_CONTROLS, name, opening)
        goals = (goal for body in bodies for goal in body.goals(name))
        signed = (msgspec.structs.replace(goal, requested_by=requested_by) for goal in goals)
        self._send(topics.GOALS, name, *signed)
        return self.run_status(f"{name}/{run.run_id}")

    def run_status(self, run: RunRef) -> Run:
        names, ledger = verbs.names_of(run), self._ledger()
        if (tally := ledger.runs.get(names)) is None:
            raise RemitError(f"There is no run {'/'.join(names)!r}. Start one with `start_run`.")
        asking = {request.root_task_id for request in self.approvals()}
        tally.awaiting_approval = sum(each.task_id in asking for each in _attempts(ledger, names))
        return tally.view(*names)

    wait_for_run = run_status

    def results(self, run: RunRef, *, status: FinalStatus | None = None) -> list[JobResult]:
        tasks = self.stack.tasks(self._ended(run, status)).values()
        return [JobResult.of_job(*task) for task in tasks]

    def pause_run(self, run: RunRef) -> Run:
        return self._control_run(run, "pause")

    def resume_run(self, run: RunRef) -> Run:
        return self._control_run(run, "resume")

    def cancel_run(self, run: RunRef, *, force: bool = False) -> Run:
        return self._control_run(run, "cancel", force)

    def retry_failed(self, run: RunRef, *, max_attempts: int = 3) -> Retried:
        failed = self.stack.tasks(self._ended(run, "failed")).values()
        forks = retries(failed, self.run_status(run), max_attempts)
        for each in forks:
            fork.send(each, self.stack.reader)
        self.settle()
        return Retried(len(forks), self.run_status(run))

    def schedule(self, schedule: str | Named) -> ScheduleInfo:
        name = verbs.name_of(schedule)
        facts = self._ledger().facts.get(SCHEDULE_STREAM + name)
        if not facts or facts["removed"]:
            raise RemitError(f"The app has no schedule {name!r}. Give it to the sandbox.")
        last = facts.get("last_task_id")
        return schedule_view(name, facts, self.task(last).status if last else None)

    def pause_schedule(self, schedule: str | Named) -> ScheduleInfo:
        return self._control_schedule(schedule, "pause")

    def resume_schedule(self, schedule: str | Named) -> ScheduleInfo:
        return self._control_schedule(schedule, "resume")

    def fire_schedule(self, schedule: str | Named) -> ScheduleInfo:
        return self._control_schedule(schedule, "fire")

    def _control_run(self, run: RunRef, action: str, force: bool = False) -> Run:
        if not (found := self.run_status(run)).done:
            control = FleetControl(found.fleet, found.run_id, action, force=force)
            self._send(topics.FLEET_CONTROLS, found.fleet, control)
        return self.run_status(run)

    def _control_schedule(self, schedule: str | Named, action: str) -> ScheduleInfo:
        name = verbs.name_of(schedule)
        self._send(topics.SCHEDULE_CONTROLS, name, ScheduleControl(name, action))
        return self.schedule(name)

    def _ledger(self) -> Ledger:
        ledger = Ledger()
        for entry in self.stack.records(topics.EVENTS["executor"]):
            if entry.stream.startswith(STREAMS):
                ledger.add(entry)
        return ledger

    def _ended(self, run: RunRef, status: FinalStatus | None) -> list[str]:
        attempts = _attempts(self._ledger(), verbs.names_of(self.run_status(run)))
        return [each.task_id for each in attempts if each.seq and status in (None, each.status)]


def _attempts(ledger: Ledger, run: tuple[str, str]) -> list[Attempt]:
    return sorted(attempt for job, attempt in ledger.jobs.items() if job[:2] == run)
