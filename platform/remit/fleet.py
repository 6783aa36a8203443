"""Fleets: many jobs for one agent, team or workflow, a bounded number at a time."""

import re
from typing import TYPE_CHECKING

from remit import options
from remit.errors import AppError
from remit.limits import RESERVED, too_large

if TYPE_CHECKING:
    from remit.agent import Agent
    from remit.app import App

# Together they keep a fleet's snapshot within one record.
MAX_RUNNING, MAX_QUEUE, MAX_JOB_ID_BYTES = 10_000, 100_000, 160
RUN_ID = r"^[A-Za-z0-9_.:-]{1,64}(?!\n)$"
_RETRY = f"{RESERVED}retry/"


class Fleet:
    def __init__(
        self,
        name: str,
        target: "Agent | str",
        *,
        max_running: int = 100,
        max_queue: int = 10_000,
    ) -> None:
        """
        At most `max_running` jobs have begun and not ended, and at most `max_queue` more wait.
        Both limits hold for all its runs together.
        """
        self.name, self.place = options.name("a fleet", name), options.place()
        owner = f"Fleet {name!r}"
        self.target = target_name(owner, target)
        self.max_running = _at_most(owner, "max_running", max_running, MAX_RUNNING)
        self.max_queue = _at_most(owner, "max_queue", max_queue, MAX_QUEUE)


def fleets_of(app: "App") -> dict[str, Fleet]:
    return {each.name: each for each in app.definitions if isinstance(each, Fleet)}


def target_name(owner: str, target: object) -> str:
    from remit.agent import Agent

    if not isinstance(target, Agent | str):
        raise AppError(
            f"{owner} has the target {target!r}. Give an agent, a team or a workflow, or its name."
        )
    return target if isinstance(target, str) else target.name


def why_no_job(run_id: str, job_id: str) -> str:
    if not re.match(RUN_ID, run_id):
        return f"{run_id[:80]!r} cannot be a run_id. Use 1 to 64 letters, digits, or any of _.:-"
    if too_large(job_id, MAX_JOB_ID_BYTES):
        return f"A job's goal_id may have {MAX_JOB_ID_BYTES} bytes. Use a shorter one."
    return ""


def job_of(task_id: str) -> tuple[str, int]:
    """The id that a job was given, and which attempt at it the task is."""
    if not task_id.startswith(_RETRY):
        return task_id, 1
    attempt, _, job_id = task_id.removeprefix(_RETRY).partition("/")
    return job_id, int(attempt)


def next_attempt(task_id: str) -> str:
    job_id, attempt = job_of(task_id)
    return f"{_RETRY}{attempt + 1}/{job_id}"


def _at_most(owner: str, option: str, value: object, most: int) -> int:
    if (count := options.count(owner, option, value)) > most:
        raise AppError(f"{owner} has {option}={count}. Give at most {most:,}, or add a fleet.")
    return count
