"""What auditors and admins send to the gateway, and what they get. Times are in milliseconds."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from remit.client.bodies import Id, Long, Name, new_id
from remit.policy_ledger import Status
from remit_schemas.documents import Passage
from remit_schemas.record import Requirement, Verdict
from remit_schemas.tables import Policy

Scope = Annotated[dict[str, str], Meta(max_length=16)]
Patience = Annotated[float, Meta(ge=0, le=3600, description="Seconds to wait without progress.")]
Step = Literal["minute", "hour", "day"]
Kind = Literal["task", "model-call", "tool-call", "verdict", "decision", "control", "erasure"]


class Body(Struct, forbid_unknown_fields=True):
    pass


class Pending(Struct, frozen=True):
    """The work goes on. Send the same request again, with this as its `ticket`."""

    ticket: str


class NewKey(Body):
    """A key to make. Its name is the requester or approver of all that it does."""

    name: Name
    roles: Annotated[list[Name], Meta(min_length=1, max_length=50)]
    scope: Scope = {}


class NewFork(Body):
    """Where to go on from. Choose its `goal_id` yourself, and sending it again is safe."""

    event: Annotated[Long, Meta(description="The `seq` of one of the executor's events.")]
    goal_id: Id = msgspec.field(default_factory=new_id)
    confirm: Annotated[bool, Meta(description="Fork even if a tool may then act twice.")] = False


class Forked(Struct, frozen=True):
    """It has no `task_id` if a tool might act twice, and that was not confirmed."""

    task_id: str | None
    warnings: list[str]


class Level(Struct, frozen=True, kw_only=True):
    """Tasks that ended. Latencies leave out waiting for people, and err upwards by under 19%."""

    tasks: int
    completed: int
    failed: int
    cancelled: int
    escalations: int
    success_rate: float | None
    latency_p50_ms: int | None
    latency_p95_ms: int | None
    latency_p99_ms: int | None
    cost_usd: float


class LevelAt(Level, frozen=True, kw_only=True):
    at: int


class AgentLevel(Level, frozen=True, kw_only=True):
    agent: str
    target: float
    error_budget_remaining: float | None
    latency_target_ms: float | None


class Levels(Struct, frozen=True):
    """One period: as a whole, step by step, and by agent."""

    step_ms: int
    since: int
    until: int
    total: Level
    points: list[LevelAt]
    agents: list[AgentLevel]


class Finding(Struct, frozen=True):
    """Something that was done, allowed or decided. `people` are those who acted here."""

    at: int
    kind: Kind
    task_id: str
    agent: str
    tool: str
    outcome: str
    detail: str
    people: list[str]
    requested_by: str
    scope: dict[str, str]
    event_id: str


class Findings(Struct, frozen=True):
    """While there is a cursor, the log has been searched only as far as `searched_to`."""

    items: list[Finding]
    cursor: str | None = None
    searched_to: int | None = None


class SealInfo(Struct, frozen=True):
    """A partition's newest seal, with how many records its chain covers."""

    partition: int
    number: int
    at: int
    records: int
    signer: str


class LogRecord(Struct, frozen=True):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


class LogPart(Struct, frozen=True):
    """Committed records, as they are stored. Ask again from `next` while that is below `end`."""

    records: list[LogRecord]
    next: int
    end: int
    partitions: int


class Verification(Body):
    pass


class LogFault(Struct, frozen=True):
    """`number` is the record's among its partition's committed ones, or the seal's. From 0."""

    topic: str
    partition: int
    number: int
    offset: int | None
    problem: str


class Unsealed(Struct, frozen=True):
    topic: str
    partition: int
    records: int


class Verified(Struct, frozen=True):
    """Whether the log agrees with its seals."""

    ok: bool
    seals: int
    records: int
    sealed_at: int | None
    faults: list[LogFault]
    unsealed: list[Unsealed]


class Export(Body):
    task_id: str
    content: bool


class PolicyVersion(Struct, frozen=True):
    """`text` is YAML that says the same as the file did."""

    code: str
    version: str
    status: Status
    changed_at: int
    changed_by: str | None
    policy: Policy
    text: str


class Policies(Struct, frozen=True):
    """Every version, by code."""

    items: list[PolicyVersion]
    warnings: list[str] = []


class PolicyText(Body):
    """A policy file. Errors name it by `name`."""

    name: Id
    text: str


Files = Annotated[list[PolicyText], Meta(max_length=100)]


class Proposal(Body):
    """Versions to put on the log."""

    files: Files
    status: Literal["proposed", "shadow", "active"] = "proposed"


class Move(Body):
    name: str
    status: Literal["shadow", "active", "retired"]


class Check(Body):
    """Files to check against the agents and tools that were deployed."""

    files: Files


class Unguarded(Struct, frozen=True):
    """A key that a rule reads, and that an action may lack."""

    file: str
    line: int
    rule: str
    key: str
    guard: str
    message: str


class Checked(Struct, frozen=True):
    items: list[Unguarded]
    warnings: list[str] = []


class Supposition(Body):
    """An action to judge, as if `files` were active. `action` is a tool's name, or task:run."""

    agent: str
    action: str
    arguments: dict[str, Any] = {}
    scope: Scope = {}
    context: Any = None
    requested_by: str = ""
    files: Files = []


class RuleNote(Struct, frozen=True):
    """What one rule says. Text in `holds` tells why it could not be evaluated."""

    rule: str
    policy: str
    outcome: str
    when: str
    holds: bool | str


class Explanation(Struct, frozen=True):
    verdict: Verdict
    capability: str
    rule: str
    policy_version: str
    arguments: str
    reason: str
    requirements: list[Requirement]
    rules: list[RuleNote]


class Trial(Body):
    """Files, and published versions as code@version, to judge the whole history by."""

    files: Files = []
    versions: Annotated[list[str], Meta(max_length=100)] = []
    examples: Annotated[Long, Meta(description="The most to give. 0: all.")] = 20


class Shift(Struct, frozen=True):
    was: Verdict
    would_be: Verdict
    rule: str
    count: int


class Example(Struct, frozen=True):
    at: int
    task_id: str
    call_id: str
    agent: str
    capability: str
    was: Verdict
    would_be: Verdict
    rule: str


class Backtest(Struct, frozen=True):
    """`erased` actions could not be judged. `more_approvals` may be negative."""

    actions: int
    erased: int
    changed: int
    more_approvals: int
    changes: list[Shift]
    examples: list[Example]


class Statement(Body):
    pass


class Spending(Struct, frozen=True):
    """What one holder has spent of a budget in its present period."""

    policy: str
    budget: str
    holder: dict[str, str]
    measure: str
    spent: float
    limit: float
    under_way: int
    ends_at: int


class Erasure(Body):
    """One of `subject`, `task_id` and `before`. Without `confirm`, it only says what would go."""

    subject: str = ""
    task_id: str = ""
    before: Long = 0
    confirm: bool = False
    patience: Patience = 120

    def __post_init__(self) -> None:
        if sum(map(bool, (self.subject, self.task_id, self.before))) != 1:
            raise ValueError("Give exactly one of `subject`, `task_id` and `before`")


class Erased(Struct, frozen=True):
    """The ids of tasks and threads. `queued` goals had not been accepted yet."""

    confirmed: bool
    erased: list[str]
    queued: list[str]
    threads: list[str]
    documents: int
    erased_before: int


class NewDocument(Body):
    """`text` is read as its name's ending says: Markdown, HTML or plain. Or give `passages`."""

    name: Id
    text: str | None = None
    passages: list[Passage] = []
    media_type: str = ""
    media: bytes | None = None


class Ingestion(Body):
    """Documents for goals with this scope. One of the same name is replaced."""

    documents: list[NewDocument]
    scope: Scope = {}
    subject: str = ""
    patience: Patience = 600


class Ingested(Struct, frozen=True, order=True):
    name: str
    status: str
    passages: int = 0
    error: str | None = None


class Shelf(Body):
    scope: dict[str, str]


class DocumentInfo(Struct, frozen=True):
    name: str
    scope: dict[str, str]
    passages: int
    model: str
    ingested_at: int


class Search(Body):
    """What `search_documents` is asked, for a goal with this scope."""

    query: Annotated[str, Meta(pattern=r"\S", max_length=10_000)]
    scope: Scope = {}
    limit: Annotated[int, Meta(ge=1, le=100)] = 5


class Cited(Struct, frozen=True):
    citation: str
    text: str
    document: str
    heading: str
    page: int | None


class Forgetting(Body):
    """Documents of exactly this scope. A name that ends in / is a folder."""

    names: list[str]
    scope: Scope = {}
    patience: Patience = 120


class Reindexing(Body):
    """Embeds every document again, with the memory service's present model."""

    patience: Patience = 600
