"""Another attempt at a failed job. It is a fork from the very start, so erasure follows it."""

from collections.abc import Iterable

from remit.client.fleet_views import Run
from remit.fleet import job_of, next_attempt
from remit.progress import Progress
from remit_schemas.events.executor import TaskAccepted
from remit_schemas.messages import Fork
from remit_schemas.public import Goal
from remit_schemas.record import About

_FUTILE = (
    *("invalid_goal", "payload_too_large", "deadline_exceeded"),
    *("thread_not_found", "thread_already_exists"),
)
"""The goal itself is at fault, and the log may not even have it whole."""


def retries(failed: Iterable[tuple[Progress, About]], run: Run, max_attempts: int) -> list[Fork]:
    """None for a job that was erased, or whose run was cancelled."""
    return [
        _retry_of(progress.accepted, about, run)
        for progress, about in failed
        if progress.finished
        and progress.finished.error_code not in _FUTILE
        and progress.accepted.fingerprint
        and job_of(about.task_id)[1] < max_attempts
        and run.status not in ("cancelling", "cancelled")
    ]


def _retry_of(accepted: TaskAccepted, about: About, run: Run) -> Fork:
    goal = Goal(
        next_attempt(about.task_id),
        accepted.input,
        thread_id=accepted.thread_id or None,
        scope=about.scope,
        metadata=accepted.metadata,
        context=accepted.context or None,
        success_criteria=accepted.success_criteria or None,
        requested_by=about.requested_by or None,
        deadline=accepted.deadline or None,
        messages=accepted.messages or None,
        attachments=accepted.attachments,
        save=accepted.saves,
        stream=accepted.streams,
        fleet=run.fleet,
        run_id=run.run_id,
    )
    return Fork(goal, accepted.subject, about.task_id, 0, [])
