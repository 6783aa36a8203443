"""Records of the broadcast tables, the content keys and the checkpoints."""

from typing import Annotated, Any, Literal

from remit_schemas.record import Json, Record, Timestamp

Approval = Literal["none", "required", "confirm"]


class ToolSpec(Record, frozen=True):
    """A tool as policy and models know it."""

    name: str
    description: str
    parameters: Annotated[Json, "The JSON Schema of its arguments."]
    capability: str
    approval: Approval = "none"
    service: Literal["tools", "memory", "approvals", "executor"] = "tools"
    reads_context: Annotated[bool, "Whether its orders carry the goal's evidence."] = False
    decisions: Annotated[list[str], "What people may decide of a call. Empty: anything."] = []
    version: str = ""
    category: str = ""
    real_name: Annotated[str, "What rules see as `tool`, if that is not its name."] = ""
    is_alias: Annotated[bool, "Some agents' own name for a tool, which no pattern matches."] = False
    approval_for: Annotated[dict[str, Approval], "By agent. The stricter setting holds."] = {}
    server: Annotated[str, "The MCP server that has it."] = ""
    status: Literal["ready", "degraded", "removed"] = "ready"


class Route(Record, frozen=True):
    """A way on from a step. The first whose condition holds is taken."""

    to: Annotated[list[str], "Steps, or END."]
    when: Annotated[str, "The function that is its condition, if any."] = ""
    choose: Annotated[str, "The function that picks among `to`, or gives a split its items."] = ""
    split: Annotated[str, "Its name, if the steps run side by side."] = ""
    is_each: Annotated[bool, "The split runs its one step for each item."] = False
    join: Annotated[str, "The step that follows the split."] = ""
    needs: Annotated[int, "How many branches the join waits for. 0: all."] = 0


class StepSpec(Record, frozen=True):
    """One step of a workflow."""

    name: str
    kind: Annotated[str, "function, agent, team, workflow, tool or wait."]
    target: Annotated[str, "The agent, team, workflow or tool that it calls."] = ""
    routes: list[Route] = []
    on_error: str = ""
    attempts: int = 1
    backoff_ms: int = 0
    timeout_ms: int = 0
    max_visits: int = 0


class Graph(Record, frozen=True):
    """The steps of a workflow or a team. The first is the start."""

    steps: list[StepSpec]
    on_error: str = ""
    max_parallel: int = 0
    state_schema: Json = ""
    input: Annotated[str, "The field that takes a goal's text. Empty: the input is JSON."] = ""
    keeps_state: Annotated[bool, "From one task of a thread to the next."] = True


class AgentDefinition(Record, frozen=True):
    """The data of an agent, which a task pins by its digest."""

    digest: str
    name: str
    model: Annotated[str, "provider:name, or function:name."]
    version: str = ""
    description: str = ""
    system: str = ""
    tools: list[ToolSpec] = []
    max_steps: int = 0
    attempts: int = 0
    timeout_ms: int = 0
    keep_content_ms: Annotated[int, "From a task's end until its erasure. 0: for ever."] = 0
    category: str = ""
    tool_patterns: Annotated[
        list[str], "Of names in the catalog. After a leading ?, they are offered through search."
    ] = []
    fallback: Annotated[list[str], "Models, in order."] = []
    model_settings: Json = ""
    context_window: Annotated[int, "In tokens. 0, as in the limits below: not given."] = 0
    output_schema: Json = ""
    output_attempts: int = 0
    max_tool_calls: int = 0
    max_tokens: int = 0
    max_cost_usd: float = 0.0
    max_time_ms: int = 0
    redact: list[str] = []
    slo: Annotated[dict[str, float], "success_rate and latency_p99_ms."] = {}
    kind: Annotated[str, "agent, team or workflow."] = "agent"
    graph: Graph | None = None
    max_depth: int = 0
    max_descendants: int = 0


class Grant(Record, frozen=True):
    """Capabilities that an agent holds."""

    agent: str
    capabilities: list[str]
    scope: dict[str, str] = {}


class Rule(Record, frozen=True):
    """A condition under which a granted action is denied or needs approval."""

    name: str
    outcome: Literal["deny", "require_approval"]
    when: Annotated[str, "CEL."] = "true"
    agent: str = "*"
    capability: str = "*"
    quorum: int = 1
    roles: list[str] = []
    by_requester: bool = False
    expires_ms: int = 0
    escalate_ms: int = 0
    escalate_to: list[str] = []


class Budget(Record, frozen=True):
    """A limit on what may be spent in a period."""

    name: str
    measure: Literal["calls", "tokens", "cost_usd"]
    limit: float
    period_ms: Annotated[int, "Counted from 1970 in UTC. 0: the calendar month."]
    agent: str = "*"
    capability: str = "*"
    scope: dict[str, str] = {}
    per: Annotated[list[str], "agent, requested_by or scope.NAME: each value has its own."] = []


class Policy(Record, frozen=True):
    """One version of one policy."""

    code: str
    version: str
    grants: list[Grant] = []
    rules: list[Rule] = []
    budgets: list[Budget] = []


class PolicyChange(Record, frozen=True):
    """Changes that take effect together. Activating a version supersedes the one before it."""

    at: Timestamp
    by: Annotated[str, "Who made the change. Empty for a deployment."] = ""
    proposed: list[Policy] = []
    shadowed: Annotated[list[Policy], "Proposed, and judged beside the active ones."] = []
    activated: list[Policy] = []
    retired: Annotated[list[str], "Codes."] = []
    deployed: Annotated[
        dict[str, str] | None, "From a deployment: the version of each code in the app's folder."
    ] = None


class ContentKey(Record, frozen=True):
    """The one lasting copy of a key that encrypts content."""

    key_id: Annotated[str, "Its partition, its time of creation in hex, and a serial number."]
    key: Annotated[bytes, "Wrapped by the master key."]


class Checkpoint(Record, frozen=True):
    """One part of a partition's checkpoint. Checkpoints are a cache of the event topic."""

    body: Any


class Chunk(Record, frozen=True):
    """Entries of a live stream, as they stand in the event topic."""

    stream: str
    index: int
    entries: list[bytes]
    key: bytes
    wake_at: int
    busy: bool
    watching: bool
    pin: str


class Finished(Record, frozen=True):
    """Streams that ended, each with what its service wants to remember of it."""

    at: Timestamp
    memos: dict[str, bytes]


class Position(Record, frozen=True):
    """What a checkpoint covers."""

    lineage: Annotated[str, "Changes when checkpoints are begun afresh."]
    checksum: Annotated[int, "The sum of the CRC-32 of the key of each of its other parts."]
    offset: Annotated[int, "Where its tail begins in the event topic."]
    read: Annotated[dict[str, int], "What is taken of each input, named as in an entry's read."]


class ApiKey(Record, frozen=True):
    """A key to the gateway. The key itself is never stored."""

    name: str
    digest: Annotated[str, "SHA-256 of the key, in hex."]
    roles: list[str]
    created_at: Timestamp
    scope: dict[str, str] = {}
    revoked: bool = False
