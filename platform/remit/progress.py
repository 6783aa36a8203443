"""A task as its users see it: a fold of the executor's events into a status and a result."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from remit import criteria
from remit_schemas.events import executor as events
from remit_schemas.events.workflows import StepCalled, WorkflowAnswered
from remit_schemas.messages import PastCall, ToolUse
from remit_schemas.public import TaskResult, ToolInvocation
from remit_schemas.record import About, CallOutcome, FinalStatus, LiveStatus

ERASED = "The task's content was erased."
_EXCERPT = 4096
_ALL_EXCERPTS = 4 << 20
_MAX_WARNINGS = 200
_REASON_LENGTH = 2000
_Attempt = events.ModelReplied | events.ModelFailed | events.HistorySummarized


@dataclass(slots=True)
class Call:
    id: str
    use: ToolUse
    tool: str = ""
    edited: str = ""
    approvers: list[str] = field(default_factory=list)
    request_id: str = ""
    stranded: str = ""
    outcome: CallOutcome | None = None
    output: str = ""
    error: str = ""
    reason: str = ""
    reads_chat: bool = False
    child: str = ""
    """The id of the task that it became."""
    error_code: str = ""
    """That task's, as are the next two."""
    explanation: str = ""
    criteria: dict[str, bool] | None = None

    @classmethod
    def of(cls, past: PastCall) -> "Call":
        facts = {name: getattr(past, name) for name in ("edited", "outcome", "output", "error")}
        return cls(past.call_id, past.use, past.use.name, **facts)

    @property
    def arguments(self) -> str:
        return self.edited or self.use.arguments


@dataclass(slots=True)
class Progress:
    accepted: events.TaskAccepted
    status: LiveStatus | FinalStatus = "scheduled"
    stranded: str = ""
    open_calls: dict[str, Call] = field(default_factory=dict)
    """By id. At first it holds the question whether the task may start."""
    calls: list[Call] = field(default_factory=list)
    reply: events.ModelReplied | None = None
    answer: events.ModelReplied | WorkflowAnswered | None = None
    taken: int = 0
    """How many of the last reply's tool calls were taken up."""
    warnings: list[str] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """With its descendants', as the tokens are."""
    own_cost_usd: float | None = None
    hand_overs: list[events.TaskHandedOver] = field(default_factory=list)
    parent: events.TaskDelegated | None = None
    stopping: events.TaskStopping | None = None
    finished: events.TaskFinished | None = None

    def __post_init__(self) -> None:
        start = f"{self.accepted.run}-0"
        self.open_calls[start] = Call(start, ToolUse("", ""))

    @property
    def usage(self) -> events.DescendantsCounted:
        return events.DescendantsCounted(0, self.input_tokens, self.output_tokens, self.cost_usd)

    def usage_since(self, then: events.DescendantsCounted) -> events.DescendantsCounted | None:
        if self.usage == then:
            return None
        tokens = self.input_tokens - then.input_tokens, self.output_tokens - then.output_tokens
        cost = None if self.cost_usd is None else self.cost_usd - (then.cost_usd or 0)
        return events.DescendantsCounted(0, *tokens, cost)

    def apply(self, event: object) -> None:
        match event:
            case events.ModelReplied():
                self.reply, self.taken = event, 0
                self.answer = None if event.tool_calls or event.objection else event
                self._warn(event.warnings)
                self._charge(event)
            case events.ToolRequested(call_id, tool):
                uses = self.reply.tool_calls if self.reply else []
                use = uses[self.taken] if uses else ToolUse(tool, "")  # None left after erasure.
                self.taken += 1
                reason = (self.reply.explanation or self.reply.text) if self.reply else ""
                self._open(Call(call_id, use, tool, reason=reason[:_REASON_LENGTH]))
            case events.CallEnded(call_id):
                call = self.open_calls.pop(call_id)
                call.outcome, call.output, call.error = event.outcome, event.output, event.error
            case events.TaskAdmitted():
                self.open_calls.clear()
                self.status = "running"
            case events.TaskFinished():
                self.finished, self.status, self.stranded = event, event.status, ""
            case events.TaskHandedOver(call_id=call_id):
                self.open_calls[call_id] = Call(call_id, ToolUse("", ""))
                self.hand_overs.append(event)
            case events.ModelFailed() | events.HistorySummarized():
                self._charge(event)
            case events.CallDelayed(call_id):
                call = self.open_calls[call_id]
                call.request_id, call.stranded = event.request_id, event.stranded
            case events.CallReleased(call_id):
                call = self.open_calls[call_id]
                call.request_id, call.approvers = "", event.approvers
                call.edited = event.edited or call.edited
            case events.StatusChanged():
                self.status, self.stranded = event.status, event.stranded
            case events.TaskStopping():
                self.stopping = event
                self.warnings += [event.warning] if event.warning else []
            case StepCalled(call_id=call_id, tool=tool, reason=reason, reads_chat=reads_chat):
                use = ToolUse(tool or event.unknown, event.arguments)
                self._open(Call(call_id, use, tool, reason=reason, reads_chat=reads_chat))
            case WorkflowAnswered():
                self.answer = event
                self._warn(event.warnings)
            case events.TaskDelegated():
                self.parent = event
            case events.ChildStarted(call_id):
                self.open_calls[call_id].child = event.task_id
            case events.ChildEnded(call_id):
                call = self.open_calls[call_id]
                call.error_code, call.explanation = event.error_code, event.explanation
                call.criteria = event.criteria
                self._warn(event.warnings)
            case events.DescendantsCounted():
                self._add_up(event)

    def _open(self, call: Call) -> None:
        self.open_calls[call.id] = call
        self.calls.append(call)

    def _warn(self, warnings: list[str]) -> None:
        room = max(0, _MAX_WARNINGS - len(self.warnings))  # The result must stay one record.
        self.warnings += [warning[:_EXCERPT] for warning in warnings[:room]]

    def _charge(self, attempt: _Attempt) -> None:
        self._add_up(attempt)
        if attempt.cost_usd is not None:
            self.own_cost_usd = (self.own_cost_usd or 0) + attempt.cost_usd

    def _add_up(self, used: _Attempt | events.DescendantsCounted) -> None:
        self.input_tokens += used.input_tokens
        self.output_tokens += used.output_tokens
        if used.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + used.cost_usd

    def agent(self, about: About) -> str:
        return self.hand_overs[-1].agent if self.hand_overs else about.agent

    def result(self, about: About, erased: bool = False) -> TaskResult | None:
        if not self.finished:
            return None
        facts = TaskResult(
            task_id=about.task_id,
            agent=self.agent(about) or None,
            status=self.finished.status,
            error_code=self.finished.error_code or None,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cost_usd=self.cost_usd,
            finished_at=self.finished.at,
            thread_id=self.accepted.thread_id or None,
            scope=about.scope,
            requested_by=about.requested_by or None,
        )
        if erased or not self.accepted.fingerprint:
            calls = [
                ToolInvocation(c.id, c.tool or None, outcome=c.outcome, approved_by=c.approvers)
                for c in self.calls
            ]
            return replace(facts, warnings=[ERASED], tool_invocations=calls)
        reply = self.answer if self.finished.status == "completed" else None
        return replace(
            facts,
            output=(reply.output or reply.text) if reply else None,
            error=(self.stopping.error or None) if self.stopping else None,
            warnings=self.warnings,
            explanation=(reply.explanation or None) if reply else None,
            tool_invocations=self.invocations(),
            metadata=self.accepted.metadata,
            evidence=self.accepted.context or None,
            criteria=criteria.judged(
                self.accepted.success_criteria, reply.criteria if reply else {}
            ),
        )

    def invocations(self) -> list[ToolInvocation]:
        """Cut to fit, so that a result stays one Kafka record however long the task was."""
        limit = min(_EXCERPT, _ALL_EXCERPTS // (3 * len(self.calls) or 1))
        return [
            ToolInvocation(
                call.id,
                call.tool or call.use.name[:64],
                call.arguments[:limit],
                call.outcome,
                call.output[:limit] or None,
                call.error[:limit] or None,
                call.approvers,
                max(len(call.arguments), len(call.output), len(call.error)) > limit,
                call.child or None,
            )
            for call in self.calls
        ]
