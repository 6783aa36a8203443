"""The records that outside programs write and read."""

from typing import Annotated, Literal

from remit_schemas.record import (
    CallOutcome,
    FinalStatus,
    Json,
    Record,
    RequestKind,
    RequestStatus,
    Timestamp,
)

StreamEventType = Literal[
    "started",
    "text",
    "retry",
    "tool_called",
    "tool_ended",
    "waiting",
    "finished",
    "step",
    "message",
]


class Attachment(Record, frozen=True):
    """An image or a file for the model: its bytes, or an address that the provider fetches."""

    media_type: str
    data: bytes | None = None
    url: str | None = None
    name: str | None = None


class Goal(Record, frozen=True):
    """Work for an agent. The same goal again starts nothing."""

    goal_id: Annotated[str, "Chosen by the producer; becomes the task's id."]
    input: str
    agent: Annotated[str | None, "Absent: the app's default agent."] = None
    thread_id: str | None = None
    thread_mode: Annotated[str | None, "auto, new or existing."] = None
    scope: Annotated[dict[str, str], "What grants and BI group by, such as a site."] = {}
    metadata: Annotated[dict[str, str], "Returned with the result."] = {}
    context: Annotated[Json | None, "Evidence for the agent and for policy."] = None
    success_criteria: Json | None = None
    requested_by: str | None = None
    subject: Annotated[str | None, "Whose personal data the goal holds."] = None
    deadline: Timestamp | None = None
    messages: Annotated[Json | None, "What came before `input`: a list of role and content."] = None
    attachments: list[Attachment] = []
    save: Annotated[bool | None, "False: it reads its thread, and adds nothing to it."] = None
    stream: Annotated[bool | None, "True: its text and steps appear on remit.stream."] = None
    not_before: Annotated[Timestamp | None, "The task stays scheduled until then."] = None
    fleet: Annotated[str | None, "Makes it a job, which waits for a slot of that fleet."] = None
    run_id: Annotated[str | None, "Of a job: the run that it is counted and controlled in."] = None

    @property
    def thread(self) -> str:
        """The id of its thread, if it has one. A new thread may take the goal's."""
        return self.thread_id or (self.goal_id if self.thread_mode == "new" else "")


class TaskControl(Record, frozen=True):
    """Changes the course of a task. It is kept if it arrives before its goal."""

    task_id: str
    action: Annotated[
        str, "cancel, discard, pause, resume, migrate, or stop_thread with a thread's id."
    ]
    requested_by: str | None = None


class FleetControl(Record, frozen=True):
    """Changes the course of a fleet's run. It holds for jobs that arrive after it too."""

    fleet: str
    run_id: str
    action: Annotated[str, "pause, resume, cancel, or open to say how many jobs will come."]
    requested_by: str | None = None
    force: Annotated[bool | None, "For cancel: the running jobs too."] = None
    size: Annotated[int | None, "For open: how many jobs the run has in all."] = None
    scope: Annotated[dict[str, str], "For open: what the scopes of its jobs share."] = {}


class ScheduleControl(Record, frozen=True):
    """Changes the course of a schedule."""

    schedule: str
    action: Annotated[str, "pause, resume, or fire to send its goal at once."]
    requested_by: str | None = None
    control_id: Annotated[str | None, "A control sent again under its id is ignored."] = None


class ToolInvocation(Record, frozen=True):
    """One tool call of a task. Long arguments and outputs are cut; the log has them whole."""

    call_id: str | None = None
    tool: str | None = None
    arguments: Json | None = None
    outcome: CallOutcome | None = None
    output: Json | None = None
    error: str | None = None
    approved_by: list[str] = []
    truncated: bool | None = None
    child_task_id: Annotated[str | None, "The task that a delegation started."] = None


class Criterion(Record, frozen=True):
    """One of a goal's success criteria."""

    name: str | None = None
    met: Annotated[bool | None, "As the agent reports it. Null: it did not say."] = None


class TaskResult(Record, frozen=True):
    """How a goal ended. There is exactly one for each task."""

    task_id: str | None = None
    agent: str | None = None
    status: FinalStatus | None = None
    output: Annotated[str | None, "Text; JSON when the agent's output is structured."] = None
    error_code: str | None = None
    error: str | None = None
    warnings: list[str] = []
    explanation: str | None = None
    tool_invocations: list[ToolInvocation] = []
    input_tokens: Annotated[int | None, "Usage includes that of the task's descendants."] = None
    output_tokens: int | None = None
    cost_usd: Annotated[float | None, "Of the priced model calls; null if none was."] = None
    finished_at: Timestamp | None = None
    thread_id: str | None = None
    scope: dict[str, str] = {}
    metadata: dict[str, str] = {}
    requested_by: str | None = None
    evidence: Annotated[Json | None, "The goal's context, on which agent and policy acted."] = None
    criteria: list[Criterion] = []


class StreamEvent(Record, frozen=True):
    """Something that a streamed task did just now. A crash may lose one; the log has the truth."""

    task_id: str | None = None
    type: StreamEventType | None = None
    at: Timestamp | None = None
    step: Annotated[int | None, "Which reply of the task it belongs to, from 0."] = None
    attempt: Annotated[int | None, "`retry` voids all the text of its step so far."] = None
    text: str | None = None
    call_id: str | None = None
    tool: str | None = None
    status: Annotated[str | None, "A call's outcome, or the task's status."] = None
    name: Annotated[str | None, "Of a workflow's step, or of a message's sender."] = None


class Refusal(Record, frozen=True):
    """A decision that did not count, and why."""

    decision_id: str | None = None
    approver: str | None = None
    reason: str | None = None


class ApprovalRequest(Record, frozen=True):
    """Something that waits for a person. Each change is a new record under the same key."""

    request_id: str | None = None
    revision: Annotated[int | None, "Starts at 1; each edit raises it."] = None
    task_id: str | None = None
    root_task_id: str | None = None
    agent: str | None = None
    scope: dict[str, str] = {}
    requested_by: str | None = None
    kind: RequestKind | None = None
    tool: str | None = None
    arguments: Json | None = None
    arguments_schema: Json | None = None
    reason: Annotated[str | None, "Why the agent wants it, or why its outcome is unknown."] = None
    rule: Annotated[str | None, "The rules that stopped it."] = None
    status: RequestStatus | None = None
    allowed_decisions: list[str] = []
    required_roles: list[str] = []
    quorum: int | None = None
    approvers: Annotated[list[str], "Who has voted on this revision."] = []
    refusal: Annotated[Refusal | None, "The last decision that was refused."] = None
    created_at: Timestamp | None = None
    expires_at: Timestamp | None = None


class ApprovalDecision(Record, frozen=True):
    """A person's answer to a request. The producer vouches for `approver` and `roles`."""

    request_id: str
    decision: Annotated[str, "approve, reject, edit or respond."]
    approver: str
    roles: list[str] = []
    revision: Annotated[int | None, "The revision seen. Required once there was an edit."] = None
    decision_id: Annotated[str | None, "A decision sent again under its id is ignored."] = None
    arguments: Annotated[Json | None, "The whole new arguments, for edit."] = None
    message: str | None = None


class DeadLetter(Record, frozen=True):
    """An input that Remit could not use, with its bytes as they came."""

    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    reason: Annotated[str | None, "A code, such as goal_id_conflict."] = None
    detail: Annotated[str | None, "The cause and the remedy, in words."] = None
    key: bytes | None = None
    value: bytes | None = None
    goal_id: str | None = None
