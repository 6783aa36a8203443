"""The JSON that the gateway takes for fleets and schedules."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from remit.client.bodies import MAX_BATCH, GoalBody, Name, new_id
from remit.fleet import RUN_ID, why_no_job
from remit_schemas.public import Goal

Count = Annotated[int, Meta(ge=0, le=1_000_000_000)]
RunAction = Literal["pause", "resume", "cancel"]
ScheduleAction = Literal["pause", "resume", "fire"]


class JobBody(GoalBody, forbid_unknown_fields=True):
    """A goal for a fleet's target. Without a `goal_id` it is named by its place in its run."""

    goal_id: str = ""


class StartBody(Struct, forbid_unknown_fields=True):
    """A run's jobs, or some of them. Choose its `run_id` yourself, and sending it again is safe."""

    jobs: Annotated[list[JobBody], Meta(min_length=1, max_length=MAX_BATCH)]
    run_id: Annotated[str, Meta(pattern=RUN_ID)] = msgspec.field(default_factory=new_id)
    scope: Annotated[dict[str, str], Meta(description="Added to each job's.")] = {}
    first: Annotated[Count, Meta(description="How many of the run's jobs come before these.")] = 0
    total: Annotated[Count, Meta(description="How many it has in all, if more follow.")] = 0

    def __post_init__(self) -> None:
        check_jobs(self.run_id, self.jobs)

    @property
    def size(self) -> int:
        return max(self.total, self.first + len(self.jobs))

    def goals(self, fleet: str) -> list[Goal]:
        return [
            msgspec.structs.replace(
                job.record(),
                goal_id=job.goal_id or f"{fleet}.{self.run_id}.{number}",
                scope=(job.scope or {}) | self.scope,
                fleet=fleet,
                run_id=self.run_id,
            )
            for number, job in enumerate(self.jobs, self.first + 1)
        ]


def check_jobs(run_id: str, jobs: Iterable[GoalBody]) -> None:
    """A run whose jobs cannot all be counted would never be finished."""
    for job_id, count in Counter(job.goal_id for job in jobs).items():
        if why := why_no_job(run_id, job_id):
            raise ValueError(why.removesuffix("."))
        if job_id and count > 1:
            raise ValueError(f"{count} jobs have the goal_id {job_id!r}. Give each its own")


class RunControlBody(Struct, forbid_unknown_fields=True):
    """A change to a run's course. With `force`, cancelling reaches its running jobs too."""

    action: RunAction
    force: bool = False


class RetryBody(Struct, forbid_unknown_fields=True):
    """Gives one more attempt to each failed job that has had fewer than `max_attempts`."""

    max_attempts: Annotated[int, Meta(ge=1, le=1000)] = 3
    cursor: str | None = None


class ScheduleControlBody(Struct, forbid_unknown_fields=True):
    """A change to a schedule's course. Choose its `control_id`, and sending it again is safe."""

    action: ScheduleAction
    control_id: Name = msgspec.field(default_factory=new_id)
