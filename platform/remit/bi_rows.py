"""One flat row for each event that BI counts."""

from collections.abc import Iterator
from typing import Any

from remit.codec import from_branch
from remit.log import Stored
from remit_schemas import topics
from remit_schemas.events import Entry, approvals, executor, memory, policy, tools
from remit_schemas.topics import Topic

_OF_A_TASK = (
    *("status", "error_code", "agent_version", "parent_task_id"),
    *("duration_ms", "approval_wait_ms", "cost_usd", "total_cost_usd"),
)


def rows_of(record: Stored, entry: Entry) -> Iterator[tuple[Topic, Any]]:
    about = entry.about
    for index, branch in enumerate(entry.events):
        if found := columns_of(from_branch(branch), entry):
            topic, columns = found
            row = topic.record(
                event_id=event_id(record, index),
                task_id=about.task_id or None,
                root_task_id=about.root_task_id or None,
                agent=about.agent or None,
                scope=about.scope,
                occurred_at=entry.at,
                **columns,
            )
            yield topic, row


def event_id(record: Stored, index: int) -> str:
    return f"{record.topic.rpartition('.')[2]}:{record.partition}:{record.offset}:{index}"


def columns_of(event: Any, entry: Entry) -> tuple[Topic, dict[str, Any]] | None:
    stream, about = entry.stream, entry.about
    match event:
        case policy.VerdictGiven():
            verdicts = "verdict", "rule", "shadow_verdict", "shadow_rule"
            columns = _copy(event, "call_id", "capability", "policy_version", *verdicts)
            return topics.POLICY_DECISION_ROWS, columns
        case executor.ModelReplied() | executor.HistorySummarized():
            names = "model", "input_tokens", "output_tokens", "cost_usd", "estimated", "duration_ms"
            return topics.MODEL_CALL_ROWS, _copy(event, *names, outcome="ok")
        case tools.AttemptEnded() | memory.OperationEnded() if event.outcome != "cancelled":
            columns = _copy(event, "tool", "outcome", "duration_ms", call_id=stream)
            return topics.TOOL_CALL_ROWS, columns
        case executor.TaskFinished():
            columns = _copy(event, *_OF_A_TASK, requested_by=about.requested_by or None)
            columns["is_part"] = about.is_part
            return topics.TASK_ROWS, columns
        case executor.ModelFailed():
            billed = ("input_tokens", "output_tokens", "cost_usd") if event.input_tokens else ()
            return topics.MODEL_CALL_ROWS, _copy(event, "model", "outcome", "duration_ms", *billed)
        case approvals.DecisionRuled():
            columns = _copy(event, "call_id", "tool", "approver", "decision", "accepted")
            return topics.APPROVAL_ROWS, columns | {"request_id": stream}
        case approvals.RequestSettled(status="expired"):
            columns = _copy(event, "call_id", "tool", decision="expire", accepted=True)
            return topics.APPROVAL_ROWS, columns | {"request_id": stream}
    return None


def _copy(event: object, *names: str, **extra: object) -> dict[str, Any]:
    """Events write "none" as an empty string, and rows as null."""
    for name in names:
        value = getattr(event, name)
        extra[name] = None if value == "" else value
    return extra
