"""What the gateway answers and the client returns. Times are milliseconds since 1970."""

from collections.abc import Iterable
from typing import Any, Generic, Literal, Self, TypeVar, get_args

from msgspec import Struct, structs, to_builtins

from remit.progress import Progress
from remit.turn import Message
from remit_schemas.events import Entry
from remit_schemas.public import ApprovalRequest, Criterion, StreamEvent, ToolInvocation
from remit_schemas.record import About, FinalStatus, LiveStatus
from remit_schemas.tables import Graph

T = TypeVar("T")
Status = Literal[LiveStatus, FinalStatus]
Action = Literal["cancel", "pause", "resume", "migrate"]
Choice = Literal["approve", "reject", "edit", "respond"]
FINAL: tuple[FinalStatus, ...] = get_args(FinalStatus)


class TaskSummary(Struct, frozen=True, kw_only=True):
    """A task in a list: facts, and no content."""

    task_id: str
    status: Status
    agent: str | None = None
    requested_by: str | None = None
    created_at: int | None = None
    error_code: str | None = None
    stranded: str | None = None
    scope: dict[str, str] = {}
    parent_task_id: str | None = None
    root_task_id: str | None = None
    finished_at: int | None = None
    total_cost_usd: float | None = None
    """With its descendants, once it has ended."""

    @property
    def done(self) -> bool:
        return self.status in FINAL


class Task(TaskSummary, frozen=True, kw_only=True):
    """A task as it stands. Once it is done, it has every field of its `TaskResult`."""

    output: str | None = None
    error: str | None = None
    warnings: list[str] = []
    explanation: str | None = None
    tool_invocations: list[ToolInvocation] = []
    requests: list[ApprovalRequest] = []
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    thread_id: str | None = None
    metadata: dict[str, str] = {}
    evidence: str | None = None
    criteria: list[Criterion] = []
    streams: bool = False

    @property
    def needs_person(self) -> bool:
        # For a moment after a decision the status still says that it waits, with nothing pending.
        return self.status == "paused" or (
            self.status == "awaiting_approval" and bool(self.requests)
        )

    @property
    def at_rest(self) -> bool:
        return self.done or self.needs_person

    @classmethod
    def of(cls, progress: Progress, about: About, pending: Iterable[ApprovalRequest] = ()) -> Self:
        facts: dict[str, Any] = {
            "created_at": progress.accepted.at,
            "streams": progress.accepted.streams,
            "root_task_id": about.root_task_id,
            "parent_task_id": progress.parent.parent_task_id if progress.parent else None,
            "total_cost_usd": progress.finished.total_cost_usd if progress.finished else None,
        }
        if result := progress.result(about):
            return cls(**facts, **structs.asdict(result))
        requests = list(pending)  # A root's include those of its descendants.
        waits = requests and progress.status == "running"
        return cls(
            task_id=about.task_id,
            status="awaiting_approval" if waits else progress.status,
            agent=progress.agent(about) or None,
            requested_by=about.requested_by or None,
            stranded=progress.stranded or None,
            warnings=progress.warnings,
            tool_invocations=progress.invocations(),
            requests=requests,
            input_tokens=progress.input_tokens,
            output_tokens=progress.output_tokens,
            cost_usd=progress.cost_usd,
            thread_id=progress.accepted.thread_id or None,
            scope=about.scope,
            metadata=progress.accepted.metadata,
            evidence=progress.accepted.context or None,
            **facts,
        )


class Submission(Struct, frozen=True):
    """What became of a goal. Show `receipt` when waiting, to be told of a later conflict."""

    task_id: str
    outcome: Literal["accepted", "repeated", "conflict"]
    receipt: str


class TrailEvent(Struct, frozen=True):
    """One event of the log, with its content unless that was erased."""

    at: int
    service: str
    stream: str
    seq: int
    type: str
    data: dict[str, Any]

    @classmethod
    def all_of(cls, topic: str, entry: Entry, events: list[Any]) -> list[Self]:
        place = entry.at, topic.rpartition(".")[2], entry.stream
        numbered = enumerate(events, entry.seq)
        return [cls(*place, seq, type(e).__name__, to_builtins(e)) for seq, e in numbered]


class Trail(Struct, frozen=True):
    """Events of all services in order. `cursor` asks for those that follow, now or later."""

    events: list[TrailEvent]
    cursor: str
    more: bool
    at_rest: bool


class StreamItem(Struct, frozen=True):
    """An event, or else a sign of life. `cursor` asks for what follows it."""

    cursor: str
    event: StreamEvent | None = None
    at_rest: bool = False


class ThreadSummary(Struct, frozen=True, kw_only=True):
    """A thread in a list. Its agent, requester and scope are those of its first goal."""

    thread_id: str
    status: Literal["idle", "running", "stopped", "erasing"]
    title: str | None = None
    agent: str | None = None
    requested_by: str | None = None
    scope: dict[str, str] = {}
    created_at: int
    updated_at: int


class ThreadTask(TaskSummary, frozen=True, kw_only=True):
    """A task of a thread, with what it added to the conversation when it ended."""

    messages: list[Message] = []


class Thread(ThreadSummary, frozen=True, kw_only=True):
    """A thread with its tasks, oldest first. `cursor` asks for more; the last part has none."""

    tasks: list[ThreadTask] = []
    cursor: str | None = None

    @property
    def messages(self) -> list[Message]:
        return [message for task in self.tasks for message in task.messages]


class Listed(Struct, frozen=True, kw_only=True):
    name: str
    version: str | None = None
    description: str | None = None
    category: str | None = None


class AgentInfo(Listed, frozen=True, kw_only=True):
    """An agent's latest definition. Only roles that read everything get `system`."""

    kind: str = "agent"
    model: str
    tools: list[str] = []
    output_schema: str | None = None
    digest: str
    system: str | None = None
    graph: Graph | None = None


class ToolInfo(Listed, frozen=True, kw_only=True):
    """A tool of the catalog. `parameters` holds the JSON Schema of its arguments."""

    capability: str
    approval: str
    parameters: str
    server: str | None = None
    status: str = "ready"


class Ruling(Struct, frozen=True):
    """A decision that counts, or that is queued: one on a paused task waits for the resume."""

    decision_id: str
    outcome: Literal["accepted", "queued"]
    request: ApprovalRequest


class Letter(Struct, frozen=True):
    """A dead letter. `topic`, `partition` and `offset` say where the input lay."""

    id: str
    at: int
    topic: str | None
    partition: int | None
    offset: int | None
    reason: str | None
    detail: str | None
    goal_id: str | None
    size: int


class KeyInfo(Struct, frozen=True):
    """An API key. `key` is given once, on creation."""

    name: str
    roles: list[str]
    created_at: int
    revoked: bool
    key: str | None = None
    scope: dict[str, str] = {}


class Session(Struct, frozen=True):
    """Who is calling, and what they may do."""

    name: str
    roles: list[str]
    scope: dict[str, str]
    local: bool
    expires_at: int | None
    may: list[str]


class Page(Struct, Generic[T], frozen=True):
    """Part of a list. `cursor` asks for the next part; the last has none."""

    items: list[T]
    cursor: str | None = None


class Problem(Struct, frozen=True):
    """An error as RFC 9457 has it, with a code for programs and a remedy for people."""

    title: str
    status: int
    code: str
    detail: str
    remedy: str
