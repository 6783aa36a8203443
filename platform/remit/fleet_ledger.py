"""Fleets and schedules as their users see them: a fold of their entries, which hold no content.

Folding part of the log gives the changes that it makes: counts to add, and facts to overwrite. The
gateway stores those, so its rows do not depend on where batches begin and end.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from remit.client.fleet_views import FleetInfo, Run, ScheduleInfo
from remit.client.views import Status
from remit.codec import from_branch
from remit.fleet import job_of
from remit_schemas.events import Entry, fleets, schedules
from remit_schemas.events.fleets import FLEET_STREAM, RunState
from remit_schemas.events.schedules import SCHEDULE_STREAM
from remit_schemas.record import FinalStatus

STREAMS = FLEET_STREAM, SCHEDULE_STREAM
Facts = dict[str, Any]


@dataclass(slots=True)
class Tally:
    at: int | None = None
    """Of its first opening, as are the next two."""
    requested_by: str | None = None
    scope: dict[str, str] | None = None
    state: RunState | None = None
    updated: int = 0
    size: int = 0
    queued: int = 0
    running: int = 0
    completed: int = 0
    failed: int = 0
    cancelled: int = 0
    awaiting_approval: int = 0
    """The fleet does not know. Whoever has the requests fills it in."""

    @property
    def joined(self) -> int:
        return self.queued + self.running + self.completed + self.failed + self.cancelled

    def view(self, fleet: str, run_id: str) -> Run:
        is_cancelled, coming = self.state == "cancelled", max(0, self.size - self.joined)
        status: Any = "paused" if self.state == "paused" else "running"
        if is_cancelled:
            status = "cancelling" if self.queued or self.running else "cancelled"
        elif not (self.queued or self.running or coming):
            status = "finished"
        return Run(
            fleet=fleet,
            run_id=run_id,
            status=status,
            total=self.joined + coming,
            queued=self.queued + (0 if is_cancelled else coming),
            running=self.running,
            awaiting_approval=self.awaiting_approval,
            completed=self.completed,
            failed=self.failed,
            cancelled=self.cancelled + (coming if is_cancelled else 0),
            requested_by=self.requested_by or None,
            scope=self.scope or {},
            created_at=self.at or 0,
            updated_at=self.updated,
        )


class Attempt(NamedTuple):
    seq: int
    """Of its end, in its fleet's stream. 0: it has yet to end."""
    task_id: str
    status: FinalStatus | Literal["queued", "running"]


@dataclass
class Ledger:
    facts: defaultdict[str, Facts] = field(default_factory=lambda: defaultdict(dict))
    """By stream."""
    runs: defaultdict[tuple[str, str], Tally] = field(default_factory=lambda: defaultdict(Tally))
    jobs: dict[tuple[str, str, str], Attempt] = field(default_factory=dict)
    """By fleet, run and job. One that has never left the queue is only counted."""

    def add(self, entry: Entry) -> None:
        for seq, event in enumerate(map(from_branch, entry.events), entry.seq):
            if hasattr(event, "run_id"):
                self._count(entry.stream.removeprefix(FLEET_STREAM), seq, entry.at, event)
            elif facts := _facts(event, entry.at):
                self.facts[entry.stream] |= facts

    def _count(self, fleet: str, seq: int, at: int, event: Any) -> None:
        run = self.runs[fleet, event.run_id]
        run.updated = at
        match event:
            case fleets.JobJoined():
                run.queued += 1
                if job_of(event.task_id)[1] > 1:
                    run.failed -= 1
                    self._note(fleet, event.run_id, Attempt(0, event.task_id, "queued"))
            case fleets.JobEnded():
                run.running -= event.had_slot
                run.queued -= not event.had_slot
                setattr(run, event.status, getattr(run, event.status) + 1)
                self._note(fleet, event.run_id, Attempt(seq, event.task_id, event.status))
            case fleets.JobsReleased():
                run.queued -= len(event.task_ids)
                run.running += len(event.task_ids)
                for task_id in event.task_ids:
                    self._note(fleet, event.run_id, Attempt(0, task_id, "running"))
            case fleets.RunOpened():
                run.state, run.size = event.state, max(run.size, event.size)
                if run.at is None:
                    run.at, run.requested_by, run.scope = at, event.requested_by, event.scope
            case fleets.RunControlled():
                run.state = event.state

    def _note(self, fleet: str, run_id: str, attempt: Attempt) -> None:
        self.jobs[fleet, run_id, job_of(attempt.task_id)[0]] = attempt


def fleet_view(name: str, facts: Facts, queued: int, running: int) -> FleetInfo:
    return FleetInfo(name=name, queued=queued, running=running, **facts)


def schedule_view(name: str, facts: Facts, last_status: Status | None) -> ScheduleInfo:
    return msgspec.convert(facts | {"name": name, "last_status": last_status}, ScheduleInfo)


def _facts(event: object, at: int) -> Facts:
    facts: Facts = {"next_at": event.next_at or None} if hasattr(event, "next_at") else {}
    match event:
        case fleets.FleetDefined():
            facts |= msgspec.structs.asdict(event) | {"removed": False}
        case fleets.FleetRemoved() | schedules.ScheduleRemoved():
            facts["removed"] = True
        case schedules.ScheduleDefined(target, timing, scope, paused):
            facts |= msgspec.structs.asdict(timing)
            facts |= {"target": target, "scope": scope, "paused": paused, "removed": False}
        case schedules.ScheduleControlled():
            facts["control_id"] = event.control_id.encode().hex()  # PostgreSQL refuses a NUL.
            facts |= {} if event.action == "fire" else {"paused": event.action == "pause"}
        case schedules.ScheduleFired():
            facts |= {"last_at": at, "last_task_id": event.task_id}
        case schedules.FiringSkipped():
            facts |= {"skipped_at": event.since, "skipped_why": event.why}
    return facts
