"""Events of a fleet, in the executor's log. The stream is `FLEET_STREAM` and the fleet's name.

They hold ids and counts alone. Each job is a task with a stream of its own.
"""

from typing import Annotated, Literal

from remit_schemas.record import FinalStatus, Record, Snapshot, Timestamp

FLEET_STREAM = "remit:fleet/"
RunState = Literal["open", "paused", "cancelled"]


class JobAccepted(Record, frozen=True):
    """In a task's stream: it is a job, and waits until its fleet lets it go."""

    fleet: str
    run_id: str


class JobLetGo(Record, frozen=True):
    """In a task's stream: it has one of its fleet's slots."""

    at: Timestamp


class FleetDefined(Record, frozen=True):
    """A deployment brought the fleet, or changed it."""

    target: str
    max_running: int
    max_queue: int


class FleetRemoved(Record, frozen=True):
    """A deployment lacks the fleet. The jobs that it has go on."""


class RunOpened(Record, frozen=True):
    """Jobs are coming to a run that had none, or someone said how many will.

    A fleet forgets a run that has no jobs, so this recurs. The first says whose run it is.
    """

    run_id: str
    requested_by: str
    scope: dict[str, str]
    state: RunState
    size: Annotated[int, "How many jobs the run has in all. 0: not said."] = 0


class RunControlled(Record, frozen=True):
    """Someone paused, resumed or cancelled the run."""

    run_id: str
    state: RunState
    requested_by: str


class JobJoined(Record, frozen=True):
    """The run has another job, or another attempt at one. A refused job is about to end."""

    run_id: str
    task_id: str
    state: Literal["queued", "delayed", "refused"]


class JobCameDue(Record, frozen=True):
    """A delayed job went to the end of its run's queue."""

    run_id: str
    task_id: str


class JobsReleased(Record, frozen=True):
    """These jobs took a slot each."""

    run_id: str
    task_ids: list[str]


class JobsDismissed(Record, frozen=True):
    """These waiting jobs of a cancelled run were told to end."""

    run_id: str
    task_ids: list[str]
    at: Timestamp


class JobEnded(Record, frozen=True):
    """A job has its result."""

    run_id: str
    task_id: str
    status: FinalStatus
    had_slot: bool


class HeldRun(Record, frozen=True):
    """A run in a fleet's snapshot."""

    run_id: str
    state: RunState
    cancelled_by: str
    delayed: list[str]
    queued: list[str]
    running: list[str]


class FleetRestated(Snapshot, frozen=True):
    """All that the fleet holds. Its limits bound this."""

    max_running: int
    max_queue: int
    runs: list[HeldRun]


Event = (
    JobJoined
    | JobEnded
    | JobsReleased
    | JobAccepted
    | JobLetGo
    | JobCameDue
    | JobsDismissed
    | RunOpened
    | RunControlled
    | FleetDefined
    | FleetRemoved
    | FleetRestated
)
