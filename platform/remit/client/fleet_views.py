"""What the gateway says of fleets and schedules. Times are milliseconds since 1970."""

from typing import Literal, Self

from msgspec import Struct, structs

from remit.client.views import Status, Task
from remit.fleet import job_of
from remit.progress import Progress
from remit_schemas.fleets import Overlap
from remit_schemas.record import About

_INPUT_SHOWN = 200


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
    """Jobs that were started together. Each is counted once, by its last attempt.

    Those that are `awaiting_approval` are among the `running`.
    """

    fleet: str
    run_id: str
    status: Literal["running", "paused", "cancelling", "cancelled", "finished"]
    total: int
    queued: int
    running: int
    awaiting_approval: int = 0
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


class JobResult(Task, frozen=True, kw_only=True):
    """A job's last attempt. `input` has the first 200 characters, to tell the job by."""

    job_id: str = ""
    attempt: int = 1
    input: str = ""

    @classmethod
    def of_job(cls, progress: Progress, about: About) -> Self:
        (job_id, attempt), input = job_of(about.task_id), progress.accepted.input[:_INPUT_SHOWN]
        return structs.replace(cls.of(progress, about), job_id=job_id, attempt=attempt, input=input)


class Results(Struct, frozen=True):
    """Jobs in the order that they ended. `cursor` asks for those that follow, now or later."""

    items: list[JobResult]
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
