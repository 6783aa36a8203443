"""Runs an app in memory, inside a test: the real services and rules, with no broker."""

from collections.abc import Mapping
from os import PathLike
from typing import Unpack

from remit.agent import Agent, ModelFunction
from remit.client.inputs import Input
from remit.client.verbs import GoalOptions
from remit.client.views import Task
from remit.replay.recording import Recording
from remit.replay.report import Report
from remit.testing.rerun import rerun
from remit.testing.sandbox import Policies, Sandbox, Source

__all__ = ["Sandbox", "replay", "run"]


def run(agent: Agent, input: Input, **options: Unpack[GoalOptions]) -> Task:
    """Runs one goal until it ends or needs a person. The agent is granted its own tools."""
    return Sandbox(agent).run(agent, input, **options)


def replay(
    recording: str | PathLike[str] | Recording,
    app: Source,
    *,
    models: Mapping[str, ModelFunction] | None = None,
    policies: Policies = None,
) -> Report:
    """Runs the app on a recorded task, with no side effects, and fails where it departs."""
    __tracebackhide__ = True  # pytest then points at the user's own line.
    loaded = recording if isinstance(recording, Recording) else Recording.load(recording)
    report = rerun(loaded, app, models, policies)
    if report.departure:
        raise AssertionError(str(report))
    return report
