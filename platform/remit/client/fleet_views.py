"""What the gateway says of fleets and schedules. Times are milliseconds since 1970."""

from typing import Literal

from msgspec import Struct

from remit.client.views import Status, Task
from remit_schemas.fleets import Overlap


class FleetInfo(Struct, frozen=True, kw_only=True):
    """A fleet, with the jobs of all its runs. One that the app has dropped is `removed`."""

    name: str
    target: str
    max_running: int
    max_queue: int
    queued: int = 0
    running: int = 0
    removed: bool = False


class Run(Struct, frozen=True, kw_only=True):
    """Jobs that were started together. Each is counted once, by its last attempt."""

    fleet: str
    run_id: str
    status: Literal["running", "paused", "cancelling", "cancelled", "finished"]
    total: int
    queued: int
    running: int
    completed: int
    failed: int
    cancelled: int
    requested_by: str | None = None
    scope: dict[str, str] = {}
    created_at: int
    updated_at: int

    @property
    def done(self) -> bool:
        return self.status in ("finished", "cancelled")

    @property
    def at_rest(self) -> bool:
        return self.done or (self.status == "paused" and not self.running)


class Results(Struct, frozen=True):
    """Jobs in the order that they ended. `cursor` asks for those that follow, now or later."""

    items: list[Task]
    cursor: str
    more: bool
    done: bool


class Retried(Struct, frozen=True):
    """How many jobs got another attempt. If there is a `cursor`, send it to go on."""

    retried: int
    run: Run
    cursor: str | None = None


class ScheduleInfo(Struct, frozen=True, kw_only=True):
    """A schedule, with its next time, its last task, and the last time that it skipped."""

    name: str
    target: str
    cron: str
    timezone: str
    overlap: Overlap
    scope: dict[str, str] = {}
    paused: bool = False
    next_at: int | None = None
    last_at: int | None = None
    last_task_id: str | None = None
    last_status: Status | None = None
    skipped_at: int | None = None
    skipped_why: Literal["missed", "overlap"] | None = None
