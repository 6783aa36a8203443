"""Events of delayed tasks and of schedules, in the executor's log.

A schedule's stream is `SCHEDULE_STREAM` and its name.
"""

from typing import Annotated, Literal

from remit_schemas.fleets import Timing
from remit_schemas.record import CONTENT, Content, FinalStatus, Record, Snapshot, Timestamp

SCHEDULE_STREAM = "remit:schedule/"


class TaskDelayed(Record, frozen=True):
    """In a task's stream: it waits for its goal's `not_before`."""

    until: Timestamp


class DelayEnded(Record, frozen=True):
    """In a task's stream: that time has come."""

    at: Timestamp


class ScheduleDefined(Snapshot, frozen=True):
    """All that the schedule holds: written when a deployment changes it, and now and then."""

    target: str
    timing: Timing
    scope: dict[str, str]
    paused: bool
    next_at: Annotated[Timestamp, "0: none, as while it is paused."]
    covered: Annotated[Timestamp, "No time up to this one will fire."]
    running: Annotated[list[str], "The last tasks that it began, if they have yet to end."]
    orders: Annotated[list[str], "The ids of the last controls."]
    input: Content = ""
    context: Content = ""
    metadata: Annotated[dict[str, str], CONTENT] = {}


class ScheduleRemoved(Record, frozen=True):
    """A deployment lacks the schedule. It fires no more, and its tasks go on."""


class ScheduleControlled(Record, frozen=True):
    """Someone paused or resumed the schedule, or had it fire at once."""

    action: Literal["pause", "resume", "fire"]
    requested_by: str
    control_id: str
    next_at: Timestamp


class ScheduleFired(Record, frozen=True):
    """A goal was sent, in this very transaction."""

    task_id: str
    due: Annotated[Timestamp, "The time that it is for. 0: someone ordered it."]
    next_at: Timestamp


class FiringSkipped(Record, frozen=True):
    """The times from `since` to `until` began nothing."""

    why: Literal["missed", "overlap"]
    since: Timestamp
    until: Timestamp
    next_at: Timestamp


class FiringDeferred(Record, frozen=True):
    """The replica's app has another schedule or none, so news of a deployment is likely to come."""

    until: Timestamp


class FiringEnded(Record, frozen=True):
    """A task that the schedule began has its result."""

    task_id: str
    status: FinalStatus


Event = (
    TaskDelayed
    | DelayEnded
    | ScheduleDefined
    | ScheduleRemoved
    | ScheduleControlled
    | ScheduleFired
    | FiringSkipped
    | FiringDeferred
    | FiringEnded
)
