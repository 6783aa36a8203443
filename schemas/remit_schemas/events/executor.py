"""Events of a task. The stream is the task's id."""

from typing import Annotated, Literal

from remit_schemas.events import (
    AttemptHandedOver,
    AttemptStarted,
    DrawAnswered,
    DrawBegun,
    DrawEnded,
)
from remit_schemas.messages import PastRound, ToolUse
from remit_schemas.public import Attachment
from remit_schemas.record import (
    CONTENT,
    CallOutcome,
    Content,
    FinalStatus,
    LiveStatus,
    Post,
    Record,
    Timestamp,
)


class ControlKept(Record, frozen=True):
    """A control came before its goal."""

    action: str
    requested_by: str
    until: Timestamp


class ControlDropped(Record, frozen=True):
    """The goal of a kept control never came."""


class TaskAccepted(Record, frozen=True):
    """A goal became a task."""

    run: Annotated[str, "Unique to this task, and the start of its calls' ids."]
    at: Timestamp
    definition: Annotated[str, "The digest of the agent's definition."] = ""
    agent_version: str = ""
    thread_id: str = ""
    subject: Annotated[str, "A keyed hash."] = ""
    deadline: Annotated[Timestamp, "0: none."] = 0
    input: Content = ""
    context: Content = ""
    success_criteria: Content = ""
    metadata: Annotated[dict[str, str], CONTENT] = {}
    fingerprint: Annotated[bytes, CONTENT] = b""
    messages: Content = ""
    attachments: Annotated[list[Attachment], CONTENT] = []
    saves: Annotated[bool, "Whether it adds to its thread."] = True
    streams: bool = False


class GoalForwarded(Record, frozen=True):
    """The task lives with its thread. Until it ends, whatever names its id is sent there."""

    home: str


class ForwardingEnded(Record, frozen=True):
    """The task has its result."""

    fingerprint: Annotated[bytes, CONTENT] = b""


class TurnAwaited(Record, frozen=True):
    """The task waits for the earlier ones of its thread, or has ceased to."""

    waits: bool
    at: Timestamp


class TaskHandedOver(Record, frozen=True):
    """Another agent goes on with the task, once policy has let it start."""

    former_agent: str
    agent: str
    definition: str
    agent_version: str
    call_id: Annotated[str, "Of the question whether it may start."]


class TaskDelegated(Record, frozen=True):
    """Another task started this one, and waits for its result. They share one key."""

    parent_task_id: str
    call_id: Annotated[str, "The parent's."]
    reads_chat: Annotated[int, "It is shown this many of its parent's messages. -1: no chat."] = -1
    max_time_ms: Annotated[int, "A limit that the parent set. 0: none."] = 0
    reason: Content = ""


class ChildStarted(Record, frozen=True):
    """A call became a task."""

    call_id: str
    task_id: str
    agent: str


class ChildEnded(Record, frozen=True):
    """That task has its result. The call's outcome follows."""

    call_id: str
    status: FinalStatus
    error_code: str = ""
    warnings: Annotated[list[str], CONTENT] = []
    explanation: Content = ""
    criteria: Annotated[dict[str, bool], CONTENT] = {}


class DescendantsCounted(Record, frozen=True):
    """Tasks began below this one, or have used something."""

    tasks: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    keep_content_ms: Annotated[int, "A new task's, which binds all that share its key."] = 0


class MessagePosted(Record, frozen=True):
    """A message joined the chat that this task shares with its children."""

    sender: str
    audience: Annotated[list[str], "Empty: everyone."] = []
    text: Content = ""


class MessagesRead(Record, frozen=True):
    """The model's next prompt has the new messages for its agent."""

    own: Annotated[int, "How far this task's chat has been read."]
    parents: Annotated[int, "And that of its parent."]
    posts: Annotated[list[Post], CONTENT] = []


class HistorySummarized(Record, frozen=True):
    """A model summed up the oldest turns of the task's thread, which holds the summary."""

    model: str
    attempt: int
    duration_ms: int
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    estimated: bool = False


class TaskForked(Record, frozen=True):
    """The task goes on from a point in another, whose calls do not run again."""

    origin_task_id: str
    origin_event: Annotated[int, "The number of the last event that was taken over."]
    rounds: Annotated[list[PastRound], CONTENT] = []


class TaskAdmitted(Record, frozen=True):
    """Policy let the task start."""


class ModelReplied(Record, frozen=True):
    """A model gave its answer, or asked for tools."""

    model: str
    attempt: int
    duration_ms: int
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    estimated: bool = False
    text: Content = ""
    output: Content = ""
    explanation: Content = ""
    warnings: Annotated[list[str], CONTENT] = []
    tool_calls: Annotated[list[ToolUse], CONTENT] = []
    state: Annotated[str, CONTENT, "What its provider wants back with the reply."] = ""
    objection: Annotated[str, CONTENT, "Why the answer does not fit its type."] = ""
    is_sent_back: Annotated[bool, "The model is asked to answer again."] = False
    criteria: Annotated[dict[str, bool], CONTENT] = {}


class ModelFailed(Record, frozen=True):
    """An attempt gave no reply. It may still have been billed."""

    model: str
    attempt: int
    outcome: Literal["error", "timeout", "lost", "abandoned"]
    duration_ms: int
    retry_at: Annotated[Timestamp, "0: there is no other attempt."] = 0
    error: Content = ""
    input_tokens: Annotated[int, "Known only where a reply came and could not be used."] = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    kind: Annotated[str, "Of an error, such as rate_limited."] = ""
    falls_back: Annotated[bool, "The next attempt goes to the next model."] = False


class ToolRequested(Record, frozen=True):
    """The next call of the model's last reply was taken up."""

    call_id: str
    tool: Annotated[str, "Empty if the agent has no tool of the name that the model gave."]


class CallDelayed(Record, frozen=True):
    """A call waits for a person or for missing code. With neither, it has moved on."""

    call_id: str
    request_id: str = ""
    stranded: str = ""


class CallReleased(Record, frozen=True):
    """People approved a call."""

    call_id: str
    approvers: list[str]
    edited: Content = ""


class CallEnded(Record, frozen=True):
    """A tool call, or the question whether the task may start, has its outcome."""

    call_id: str
    outcome: CallOutcome
    output: Content = ""
    error: Content = ""


class TaskControlled(Record, frozen=True):
    """Someone paused, resumed or cancelled the task. `discard` leaves its result no content."""

    action: Literal["pause", "resume", "cancel", "discard"]
    requested_by: str


class ErasureAwaited(Record, frozen=True):
    """The task's content is erased as soon as it has ended."""

    requested_by: str


class TaskMigrated(Record, frozen=True):
    """Someone moved the task to the agent's present definition."""

    definition: str
    agent_version: str
    requested_by: str


class StatusChanged(Record, frozen=True):
    """The task began or ceased to wait."""

    status: LiveStatus
    at: Timestamp
    stranded: Annotated[str, "Which code the task lacks, if any."] = ""


class TaskStopping(Record, frozen=True):
    """The task starts nothing more, and ends once its calls have their outcomes."""

    status: FinalStatus
    error_code: str = ""
    error: Content = ""
    warning: Content = ""


class TaskFinished(Record, frozen=True):
    """The task has its result. A completed task's output is its model's last reply."""

    status: FinalStatus
    at: Timestamp
    duration_ms: int
    approval_wait_ms: int = 0
    error_code: str = ""
    agent_version: str = ""
    cost_usd: Annotated[float | None, "Of its own model calls."] = None
    total_cost_usd: Annotated[float | None, "With its descendants."] = None
    parent_task_id: str = ""


Event = (
    TaskAccepted
    | TaskAdmitted
    | ModelReplied
    | ToolRequested
    | CallEnded
    | TaskFinished
    | AttemptStarted
    | AttemptHandedOver
    | ModelFailed
    | CallDelayed
    | CallReleased
    | StatusChanged
    | TaskControlled
    | TaskMigrated
    | TaskStopping
    | ControlKept
    | ControlDropped
    | TaskForked
    | ErasureAwaited
    | DrawBegun
    | DrawAnswered
    | DrawEnded
    | GoalForwarded
    | ForwardingEnded
    | TurnAwaited
    | TaskHandedOver
    | HistorySummarized
    | TaskDelegated
    | ChildStarted
    | ChildEnded
    | DescendantsCounted
    | MessagePosted
    | MessagesRead
)
