"""What the services say to each other. Messages hold plain content, so they are short-lived."""

from typing import Annotated, Any, Literal

from remit_schemas.public import Goal
from remit_schemas.record import (
    About,
    CallOutcome,
    Json,
    Post,
    Record,
    RequestKind,
    Requirement,
    Timestamp,
    Vote,
)


class Envelope(Record, frozen=True):
    """One message for one stream of the service that reads the topic."""

    stream: str
    about: About
    key_id: str
    key: Annotated[bytes, "The task's content key, wrapped by the master key."]
    traceparent: str
    body: Any


class Relayed(Record, frozen=True):
    """A public input, untouched, on its way to the partition that owns its id."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes
    is_home: Annotated[bool, "It has passed that partition, and goes to its task's home."] = False


# To policy. The stream is the call's id, which is also the id of its approval request.


class Ask(Record, frozen=True):
    """May this task start, this tool run, or this call run a second time?"""

    kind: RequestKind
    call_id: str
    tool: str = ""
    arguments: Json = ""
    context: Json = ""
    reason: str = ""


class Suspend(Record, frozen=True):
    """The task was paused or resumed: an approval takes effect only while it is not paused."""

    paused: bool


class Withdraw(Record, frozen=True):
    """The call is no longer wanted. It follows the call to whichever service holds it."""

    tool: str = ""


class Review(Record, frozen=True):
    """People approved the request, or one of them edited it."""

    votes: list[Vote]
    edit: Json | None = None


# To and from the account of a budget, which is a stream of policy's.


class Draw(Record, frozen=True):
    """Set an allowance aside for one action."""

    draw_id: str
    service: Literal["executor", "policy"]
    stream: str
    home: str
    model: str = ""


class Drawn(Record, frozen=True):
    """An account's answer."""

    draw_id: str
    refusal: str = ""


class Spend(Record, frozen=True):
    """The draw is over."""

    draw_id: str
    used: Annotated[bool, "Whether its action began."]
    amount: Annotated[float | None, "Null: unknown, so it counts as the largest so far."] = None
    model: str = ""


# To approvals.


class OpenRequest(Record, frozen=True):
    """Put this to people."""

    ask: Ask
    arguments_schema: Json
    requirements: list[Requirement]
    decisions: Annotated[list[str], "Empty: all that its kind allows."] = []


class Reviewed(Record, frozen=True):
    """Policy's answer to a review."""

    result: Literal["released", "needs_votes", "refused", "denied"]
    reason: str = ""
    arguments: Json = ""
    requirements: list[Requirement] = []


# To tools and memory, from policy alone. The stream is the call's id.


class Order(Record, frozen=True):
    """Run the tool with exactly these arguments."""

    tool: str
    arguments: Json
    context: Json = ""


class Rerun(Record, frozen=True):
    """A person ordered a call with an unknown outcome to run again."""

    request_id: str


# To the executor. The stream is the task's id.


class CallWaits(Record, frozen=True):
    """The call waits for a person or for missing code. With neither, it has moved on."""

    call_id: str
    request_id: str = ""
    stranded: str = ""


class CallApproved(Record, frozen=True):
    """People let the call go ahead."""

    call_id: str
    approvers: list[str]
    edited: Annotated[Json, "The arguments, if a person changed them."] = ""


class CallSettled(Record, frozen=True):
    """How the call ended. Whoever holds a call sends this once."""

    call_id: str
    outcome: CallOutcome
    output: Json = ""
    error: str = ""
    request_id: Annotated[str, "The request whose answer this is, if any."] = ""
    error_code: Annotated[str, "The task fails with it. A denied start needs none."] = ""
    is_order: Annotated[bool, "The executor is to carry it out. `output` has the arguments."] = (
        False
    )


class ToolUse(Record, frozen=True, omit_defaults=True):
    """A tool call as a model wrote it."""

    name: str
    arguments: str
    provider_id: str = ""


class PastCall(Record, frozen=True):
    """A finished call of another task."""

    call_id: str
    use: ToolUse
    outcome: CallOutcome
    edited: Json = ""
    output: Json = ""
    error: str = ""


class PastRound(Record, frozen=True):
    """A reply that did not end another task, with what came of it."""

    text: str
    calls: list[PastCall]
    state: str = ""
    objection: Annotated[str, "With no calls: why its answer was sent back."] = ""


class Fork(Record, frozen=True):
    """Start a task that goes on from a point in another."""

    goal: Goal
    subject: Annotated[str, "The origin's keyed hash, so that its erasure reaches the fork."]
    origin_task_id: str
    origin_event: int
    rounds: list[PastRound]


class TaskEnded(Record, frozen=True):
    """To the partition that owns the id of a task whose home is another."""

    fingerprint: bytes


class Erase(Record, frozen=True):
    """Delete a key. It goes to its task, which ends first, and from there to memory."""

    key_id: str
    requested_by: str = ""
    due: Timestamp = 0


# Outcomes of effects. They reach a topic only when their partition has moved meanwhile.


class ModelAnswered(Record, frozen=True):
    """What a model call gave: a reply, or else an error."""

    step: int
    attempt: int
    duration_ms: int
    text: str = ""
    output: Json = ""
    explanation: str = ""
    warnings: list[str] = []
    tool_calls: list[ToolUse] = []
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    estimated: bool = False
    error_code: str = ""
    error: str = ""
    retryable: bool = False
    retry_after_ms: int = 0
    error_kind: str = ""
    state: str = ""
    objection: Annotated[str, "Why the answer does not fit the agent's output type."] = ""
    by_callback: Annotated[bool, "A callback answered, and no model was called."] = False
    is_summary: bool = False
    criteria: dict[str, bool] = {}


class Change(Record, frozen=True):
    """A field's new JSON is the first `kept` characters of the old, and then `text`."""

    field: str
    kept: int
    text: str


class StepComputed(Record, frozen=True, kw_only=True):
    branch: int = 0
    run: Annotated[int, "How many runs of that branch came before it."] = 0
    duration_ms: int = 0


class StepCalls(StepComputed, frozen=True):
    """The step needs the outcome of a call."""

    tool: str
    arguments: Json
    reason: str = ""
    reads_chat: bool = False


class StepSleeps(StepComputed, frozen=True):
    """The step waits for the later of these."""

    for_ms: int = 0
    until: Timestamp = 0


class StepLeads(StepComputed, frozen=True):
    """The step is done. If it splits, `to` is the step that follows the join."""

    to: str
    update: Json = ""
    changes: list[Change] = []
    posts: list[Post] = []
    split: str = ""
    steps: list[str] = []
    needs: Annotated[int, "0: all."] = 0
    items: list[Json] = []


class StepRaises(StepComputed, frozen=True):
    """The step failed."""

    error_code: str
    error: str
    retryable: bool = False


class StepAnswers(StepComputed, frozen=True):
    """The workflow's result."""

    answer: ModelAnswered


class ToolReturned(Record, frozen=True):
    """What a tool, or the function that reconciles it, gave."""

    attempt: int
    duration_ms: int
    outcome: Literal["ok", "error", "voided", "unknown"]
    output: Json = ""
    error: str = ""
    retryable: bool = False
    halted: Annotated[bool, "A callback ends the task."] = False
