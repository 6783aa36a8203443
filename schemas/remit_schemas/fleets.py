"""What an app declares of its fleets and schedules, and what they and their tasks say."""

from typing import Annotated, Literal

from remit_schemas.record import FinalStatus, Json, Record

Overlap = Literal["skip", "allow"]


class FleetDeclared(Record, frozen=True):
    """A deployment has this fleet."""

    target: str
    max_running: int
    max_queue: int


class Timing(Record, frozen=True):
    """When a schedule fires."""

    cron: str
    timezone: str
    overlap: Overlap = "skip"
    max_delay_ms: Annotated[int, "A time that is missed by more is skipped. 0: no limit."] = 0


class ScheduleDeclared(Record, frozen=True):
    """A deployment has this schedule."""

    target: str
    timing: Timing
    scope: dict[str, str] = {}
    input: str = ""
    context: Json = ""
    metadata: dict[str, str] = {}


class Undeclared(Record, frozen=True):
    """A deployment no longer has the fleet or the schedule."""


class JoinFleet(Record, frozen=True):
    """A job was accepted."""

    run_id: str
    task_id: str
    requested_by: str
    scope: dict[str, str]
    state: Annotated[Literal["queued", "delayed", "faulty"], "A faulty one is about to end."]


class JobDue(Record, frozen=True):
    """A delayed job's time has come."""

    run_id: str
    task_id: str


class LeaveFleet(Record, frozen=True):
    """A job has its result."""

    run_id: str
    task_id: str
    status: FinalStatus


class ReleaseJob(Record, frozen=True):
    """The job has one of its fleet's slots, until it leaves."""


class DismissJob(Record, frozen=True):
    """The job's run was cancelled."""

    requested_by: str


class RefuseJob(Record, frozen=True):
    """The fleet's queue is full."""

    max_queue: int


class LeaveSchedule(Record, frozen=True):
    """A task that the schedule began has its result."""

    task_id: str
    status: FinalStatus


DECLARATIONS = (FleetDeclared, ScheduleDeclared, Undeclared)
MESSAGES = (JoinFleet, JobDue, LeaveFleet, ReleaseJob, DismissJob, RefuseJob, LeaveSchedule)
