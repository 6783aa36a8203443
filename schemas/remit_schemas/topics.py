"""The one description of the topology: each topic, its record, its users and its retention."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, get_args

from remit_schemas import audit, documents, fleets, inquiries, messages, public, tables
from remit_schemas.events import (
    Entry,
    approvals,
    executor,
    memory,
    policy,
    schedules,
    threads,
    tools,
    workflows,
)
from remit_schemas.events import fleets as fleet_events
from remit_schemas.events.audit import Sealed
from remit_schemas.record import Record

HOUR = 3_600_000
DAY = 24 * HOUR
NO_CAP = 365 * DAY
MIB = 1 << 20
MAX_INPUT_BYTES = 32 * MIB
MAX_RECORD_BYTES = 40 * MIB
"""Above the limit on inputs, so that a dead letter can always hold one."""


class Kind(Enum):
    INPUT = "Written by outside programs. Trimmed once read and older than its retention."
    MESSAGES = "Between services. Trimmed once read and older than its retention."
    OUTPUT = "For outside programs. Records expire after its retention."
    LOG = "Kept for ever."
    COMPACTED = "Keeps the last record of each key, and lets go of the others within its retention."


@dataclass(frozen=True, eq=False)
class Topic:
    name: str
    kind: Kind
    record: type[Record]
    writers: tuple[str, ...]
    readers: tuple[str, ...]
    retention_ms: int = 0
    variants: tuple[type[Record], ...] = ()
    """The records that may stand in the field that `record` leaves open."""
    broadcast: bool = False
    """It has one partition, which every replica reads whole."""
    by_stream: bool = False
    """Its messages are partitioned by their stream, not by their task's home."""

    @property
    def subject(self) -> str:
        return f"{self.name}-value"

    @property
    def is_public(self) -> bool:
        return not set(OUTSIDERS).isdisjoint(self.writers + self.readers)

    @cached_property
    def may_repeat(self) -> bool:
        """Its writers are no services, and so may send a record twice."""
        return set(SERVICES).isdisjoint(self.writers)

    def kept_ms(self, cap_ms: int) -> int:
        """A cap shortens the retention of whatever holds content."""
        return self.retention_ms if "bi" in self.readers else min(self.retention_ms, cap_ms)

    def segment_ms(self, cap_ms: int) -> int:
        return min(DAY, self.kept_ms(cap_ms) // 2)

    def config(self, cap_ms: int = NO_CAP) -> dict[str, str]:
        """The Kafka settings that the promises rest on."""
        limit = MAX_INPUT_BYTES if self.kind is Kind.INPUT else MAX_RECORD_BYTES + MIB
        config: dict[str, object] = {
            "max.message.bytes": limit,
            "cleanup.policy": "compact" if self.kind is Kind.COMPACTED else "delete",
            "retention.ms": self.kept_ms(cap_ms) if self.kind is Kind.OUTPUT else -1,
            "retention.bytes": -1,
            "message.timestamp.type": "CreateTime",  # Keys are found by the time in their id.
            "unclean.leader.election.enable": "false",
        }
        if self is STREAM:  # It promises nothing, so it need not wait for the disk.
            config["flush.messages"] = 2**63 - 1
        if self.kind is not Kind.LOG:
            config["segment.ms"] = self.segment_ms(cap_ms)
            config["file.delete.delay.ms"] = min(60_000, cap_ms)
        if self.kind is Kind.COMPACTED:
            config["max.compaction.lag.ms"] = self.kept_ms(cap_ms) // 2
            config["segment.bytes"] = 64 * MIB
        return {name: str(value) for name, value in config.items()}


OUTSIDERS = ("producer", "approval-app", "bi", "auditor")
SERVICES = ("executor", "policy", "approvals", "tools", "memory", "audit")
ALL: dict[str, Topic] = {}


def _topic(
    name: str, kind: Kind, record: type[Record], flow: str, retention_ms: int = 0, **traits: Any
) -> Topic:
    """`flow` reads "writers > readers"."""
    writers, readers = (tuple(side.split()) for side in flow.split(">"))
    topic = Topic(f"remit.{name}", kind, record, writers, readers, retention_ms, **traits)
    ALL[topic.name] = topic
    return topic


def _input(name: str, record: type[Record], flow: str) -> Topic:
    return _topic(name, Kind.INPUT, record, flow, 7 * DAY)


def _messages(name: str, flow: str, *bodies: type[Record], by_stream: bool = False) -> Topic:
    envelope = messages.Envelope
    return _topic(
        name, Kind.MESSAGES, envelope, flow, 2 * HOUR, variants=bodies, by_stream=by_stream
    )


def _rows(name: str, record: type[Record], flow: str = "audit > bi") -> Topic:
    return _topic(f"audit.{name}", Kind.OUTPUT, record, flow, 90 * DAY)


def _table(name: str, record: type[Record], flow: str, *bodies: type[Record]) -> Topic:
    return _topic(name, Kind.COMPACTED, record, flow, 2 * DAY, variants=bodies, broadcast=True)


_everyone = " ".join(SERVICES)

GOALS = _input("goals", public.Goal, "producer gateway > executor")
CONTROLS = _input("controls", public.TaskControl, "producer gateway > executor")
FLEET_CONTROLS = _input("fleets.controls", public.FleetControl, "producer gateway > executor")
SCHEDULE_CONTROLS = _input(
    "schedules.controls", public.ScheduleControl, "producer gateway > executor"
)
DECISIONS = _input(
    "approvals.decisions", public.ApprovalDecision, "approval-app gateway > approvals"
)
RESULTS = _topic("results", Kind.OUTPUT, public.TaskResult, "executor > producer", 30 * DAY)
STREAM = _topic("stream", Kind.OUTPUT, public.StreamEvent, "executor > producer gateway", HOUR)
DEAD_LETTERS = _topic(
    "dead-letters", Kind.OUTPUT, public.DeadLetter, f"{_everyone} > producer gateway", 30 * DAY
)
REQUESTS = _topic(
    "approvals.requests",
    Kind.COMPACTED,
    public.ApprovalRequest,
    "approvals > approval-app gateway",
    2 * DAY,
)

TASK_ROWS = _rows("tasks", audit.TaskRow, "audit > bi slo")
MODEL_CALL_ROWS = _rows("model-calls", audit.ModelCallRow)
TOOL_CALL_ROWS = _rows("tool-calls", audit.ToolCallRow)
POLICY_DECISION_ROWS = _rows("policy-decisions", audit.PolicyDecisionRow)
APPROVAL_ROWS = _rows("approvals", audit.ApprovalRow)
SLO_ROWS = _rows("slo", audit.SloRow, "slo > bi slo")

EXECUTOR_GOALS = _messages(
    "executor.goals", "executor > executor", messages.Relayed, public.TaskControl, public.Goal
)
EXECUTOR_INBOX = _messages(
    "executor.inbox",
    "executor policy tools memory > executor",
    messages.CallSettled,
    messages.CallWaits,
    messages.CallApproved,
    messages.Relayed,
    messages.Drawn,
    messages.TaskEnded,
    *fleets.MESSAGES,
    *fleets.DECLARATIONS,
)
EXECUTOR_ADMIN = _messages(
    "executor.admin", "admin gateway > executor", messages.Fork, messages.Erase
)
EXECUTOR_LATE = _messages(
    "executor.late",
    "executor > executor",
    messages.ModelAnswered,
    messages.StepCalls,
    messages.StepSleeps,
    messages.StepLeads,
    messages.StepRaises,
    messages.StepAnswers,
)
POLICY_ASKS = _messages(
    "policy.asks", "executor tools > policy", messages.Ask, messages.Withdraw, messages.Suspend
)
POLICY_REVIEWS = _messages(
    "policy.reviews",
    "approvals policy > policy",
    messages.Review,
    messages.CallSettled,
    messages.Drawn,
)
POLICY_BUDGETS = _messages(
    "policy.budgets", "executor policy > policy", messages.Draw, messages.Spend
)
APPROVALS_INBOX = _messages(
    "approvals.inbox",
    "policy approvals > approvals",
    messages.OpenRequest,
    messages.Reviewed,
    messages.Withdraw,
    messages.Relayed,
    by_stream=True,  # A decision names only its request.
)
TOOLS_ORDERS = _messages(
    "tools.orders",
    "policy > tools",
    messages.Order,
    messages.Withdraw,
    messages.Rerun,
    messages.CallSettled,
)
TOOLS_LATE = _messages("tools.late", "tools > tools", messages.ToolReturned)
MEMORY_ORDERS = _messages("memory.orders", "policy > memory", messages.Order, messages.Withdraw)
MEMORY_ERASURES = _messages("memory.erasures", "executor memory admin > memory", messages.Erase)
MEMORY_DOCUMENTS = _messages("memory.documents", "admin > memory", documents.Ingest)

INQUIRIES = _topic(
    "admin.inquiries", Kind.OUTPUT, inquiries.Inquiry, "gateway > admin", HOUR, broadcast=True
)
ANSWERS = _topic(
    "admin.answers", Kind.OUTPUT, inquiries.Answer, "admin > gateway", HOUR, broadcast=True
)

POLICIES = _topic(
    "policies",
    Kind.LOG,
    tables.PolicyChange,
    "admin > policy executor audit gateway",
    broadcast=True,
)
CATALOG = _table("tools.catalog", tables.ToolSpec, "tools > policy executor gateway")
DEFINITIONS = _table("definitions", tables.AgentDefinition, "executor > executor gateway slo")
DECLARATIONS = _table(
    "executor.declarations", messages.Envelope, "executor > executor", *fleets.DECLARATIONS
)
API_KEYS = _table("gateway.keys", tables.ApiKey, "gateway > gateway")
KEYS = _topic(
    "keys",
    Kind.COMPACTED,
    tables.ContentKey,
    "executor memory > executor policy approvals tools memory gateway",
    2 * DAY,
)

_events = {
    "executor": executor.Event
    | fleet_events.Event
    | threads.Event
    | workflows.Event
    | schedules.Event,
    "policy": policy.Event,
    "approvals": approvals.Event,
    "tools": tools.Event,
    "memory": memory.Event,
}
EVENTS = {
    service: _topic(
        f"events.{service}",
        Kind.LOG,
        Entry,
        f"{service} > {service} audit gateway auditor",
        variants=get_args(_events.get(service)) or (Sealed,),
    )
    for service in SERVICES
}
CHECKPOINTS = {
    service: _topic(
        f"{service}.checkpoints",
        Kind.COMPACTED,
        tables.Checkpoint,
        f"{service} > {service}",
        2 * HOUR,
        variants=(tables.Chunk, tables.Finished, tables.Position),
    )
    for service in SERVICES
}
