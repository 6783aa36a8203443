"""A task's events, folded into the model's replies and what became of each call.

The same fold reads the record and today's run of it, so the two can be compared. Only the order
within one stream is relied on, since services' clocks differ.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Self, get_args

import msgspec

from remit.budgets import BUDGET_RULE
from remit.client.views import TrailEvent
from remit.errors import RemitError
from remit.progress import Call, Progress
from remit.replay.recording import Recording
from remit_schemas import topics
from remit_schemas.events import approvals, executor, policy, workflows
from remit_schemas.messages import PastRound, ToolUse
from remit_schemas.public import Goal
from remit_schemas.record import RequestStatus

_READ: dict[str, tuple[Any, ...]] = {
    "executor": topics.EVENTS["executor"].variants,
    "policy": (policy.VerdictGiven,),
    "approvals": get_args(approvals.Event),
}
_KINDS = {(service, kind.__name__): kind for service, kinds in _READ.items() for kind in kinds}


@dataclass(slots=True)
class Decision:
    given: approvals.DecisionReceived
    at: int
    ruled: approvals.DecisionRuled | None = None
    left: RequestStatus = "pending"
    """The request's status, if this decision settled it."""


@dataclass(slots=True)
class Passage:
    """One call's way through policy, people and its tool."""

    event: int = 0
    """The number of the executor's event that took the call up."""
    verdict: policy.VerdictGiven | None = None
    """The first, before any person or budget had a say."""
    over_budget: set[str] = field(default_factory=set)
    """The reasons that budgets gave for refusing it."""
    asked_at: int = 0
    decisions: list[Decision] = field(default_factory=list)
    rulings: int = 0
    expired_at: int = 0
    allowed: bool = False
    """Whether policy let it go ahead, at once or after people had."""
    ended_at: int = 0

    def apply(self, event: object, at: int) -> None:
        match event:
            case policy.VerdictGiven():
                self.allowed |= event.verdict == "allow"
                if event.rule.startswith(BUDGET_RULE):  # Only what the rules allow meets a budget.
                    self.over_budget.add(event.reason)
                    event = msgspec.structs.replace(event, verdict="allow")
                self.verdict = self.verdict or event
            case approvals.RequestOpened():
                self.asked_at = event.at
            case approvals.DecisionReceived():
                self.decisions.append(Decision(event, at))
            case approvals.DecisionRuled() if self.rulings < len(self.decisions):
                self.decisions[self.rulings].ruled = event
                self.rulings += 1
            case approvals.RequestSettled(status="expired"):
                self.expired_at = event.at
            case approvals.RequestSettled(status="approved" | "rejected" | "answered"):
                self.decisions[self.rulings - 1].left = event.status


@dataclass(slots=True)
class Step:
    """One reply, with those of its calls that were taken up."""

    event: int
    reply: executor.ModelReplied
    calls: list[Call] = field(default_factory=list)

    @property
    def is_whole_round(self) -> bool:
        asked = len(self.reply.tool_calls)
        return 0 < asked == len(self.calls) and all(call.outcome for call in self.calls)


class History:
    def __init__(self) -> None:
        self.progress = Progress(executor.TaskAccepted("", 0))
        self.start = Call("", ToolUse("", ""))
        """The question whether the task may start."""
        self.forked: executor.TaskForked | None = None
        self.is_workflows = False
        self.definitions: list[str] = []
        self.steps: list[Step] = []
        self.passages: defaultdict[str, Passage] = defaultdict(Passage)
        self.first = self.last = self.stopped = -1
        """Numbers of events: the task's first, its latest, and the one at which it was stopped."""

    @classmethod
    def of(cls, recording: Recording, until: int | None = None) -> Self:
        """`until` is the number of the last of the executor's events to fold."""
        history, last = cls(), -1
        for event in recording.events:
            if event.service == "executor":
                last = event.seq
                if until is not None and last > until and event.type != "TaskAccepted":
                    continue
            history._read(event, recording.task_id)
        if history.first < 0:
            raise RemitError(
                f"Task {recording.task_id!r} has no events yet: the executor has not read its "
                "goal. Try again once `remit tasks show` lists some."
            )
        if until is not None and not history.first <= until <= last:
            raise RemitError(
                f"Task {recording.task_id!r} has no event {until}. Choose one from "
                f"{history.first} to {last}."
            )
        return history

    def require_agents(self, task_id: str, doing: str) -> None:
        if self.is_workflows:
            raise RemitError(
                f"Task {task_id!r} is a workflow's or a team's. Only an agent's can be {doing}. "
                "Name one of its child tasks, or submit its goal again under a new id."
            )

    @property
    def inherited(self) -> list[PastRound]:
        return self.forked.rounds if self.forked else []

    def goal(self, recording: Recording) -> Goal:
        """Without its deadline, which has passed, and its subject, which is only a hash."""
        accepted = self.progress.accepted
        return Goal(
            recording.task_id,
            accepted.input,
            recording.agent,
            scope=recording.scope,
            context=accepted.context or None,
            success_criteria=accepted.success_criteria or None,
            requested_by=recording.requested_by or None,
            metadata=accepted.metadata,
            messages=accepted.messages or None,
            attachments=accepted.attachments,
        )

    def add(self, service: str, stream: str, seq: int, at: int, event: Any) -> None:
        if service != "executor":
            self.passages[stream].apply(event, at)
            return
        self.last = max(self.last, seq)
        self.progress.apply(event)
        match event:
            case executor.TaskAccepted():
                self.progress, self.first = Progress(event), seq
                (self.start,) = self.progress.open_calls.values()
                self.passages[self.start.id].event = seq
                self.definitions.append(event.definition)
            case executor.TaskMigrated():
                self.definitions.append(event.definition)
            case executor.TaskForked():
                self.forked = event
            case workflows.WorkflowBegun():
                self.is_workflows = True
            case executor.ModelReplied():
                self.steps.append(Step(seq, event))
            case executor.ToolRequested():
                self.steps[-1].calls.append(self.progress.calls[-1])
                self.passages[event.call_id].event = seq
            case executor.CallEnded():
                self.passages[event.call_id].ended_at = at
            case executor.TaskStopping():
                self.stopped = seq

    def _read(self, event: TrailEvent, task_id: str) -> None:
        kind = _KINDS.get((event.service, event.type))
        place = f"Event {event.seq} of {event.service} in task {task_id!r}"
        if kind is None and event.service == "executor":
            raise RemitError(
                f"{place} is a {event.type}, which a later release of Remit wrote. Upgrade Remit."
            )
        try:
            if kind:
                typed = msgspec.convert(event.data, kind)
                self.add(event.service, event.stream, event.seq, event.at, typed)
        except (msgspec.ValidationError, LookupError) as error:
            raise RemitError(
                f"{place} is malformed, or an earlier one is missing ({error}). If the recording "
                "was edited, undo that or save it again."
            ) from None
