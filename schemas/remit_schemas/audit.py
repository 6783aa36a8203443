"""Flat rows for BI. They hold facts and no content."""

from typing import Annotated

from remit_schemas.record import FinalStatus, Json, Record, Timestamp, Verdict


class Row(Record, frozen=True):
    event_id: Annotated[str | None, "service:partition:offset:index in the event log."] = None
    task_id: str | None = None
    root_task_id: str | None = None
    agent: str | None = None
    scope: dict[str, str] = {}
    occurred_at: Timestamp | None = None


class TaskRow(Row, frozen=True):
    """One finished task."""

    parent_task_id: str | None = None
    status: FinalStatus | None = None
    error_code: str | None = None
    requested_by: str | None = None
    agent_version: str | None = None
    duration_ms: int | None = None
    approval_wait_ms: int | None = None
    cost_usd: Annotated[float | None, "Its own model calls."] = None
    total_cost_usd: Annotated[float | None, "With its descendants."] = None
    is_part: Annotated[bool | None, "Its parent has the same agent. Leave it out of counts."] = None


class ModelCallRow(Row, frozen=True):
    """One attempt to call a model."""

    model: str | None = None
    outcome: Annotated[str | None, "ok, error, timeout, lost or abandoned."] = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: Annotated[float | None, "Null if the model has no known price."] = None
    estimated: Annotated[bool | None, "Whether the provider left out the token counts."] = None
    duration_ms: int | None = None


class ToolCallRow(Row, frozen=True):
    """One attempt to run a tool."""

    call_id: str | None = None
    tool: str | None = None
    outcome: Annotated[str | None, "ok, error, timeout, lost, voided or unknown."] = None
    duration_ms: int | None = None


class PolicyDecisionRow(Row, frozen=True):
    """One verdict."""

    call_id: str | None = None
    capability: str | None = None
    verdict: Verdict | None = None
    rule: str | None = None
    policy_version: Annotated[str | None, "code@version of the policies that decided."] = None
    shadow_verdict: Annotated[Verdict | None, "With the shadow policies in force too."] = None
    shadow_rule: str | None = None


class ApprovalRow(Row, frozen=True):
    """One decision, accepted or refused, or one expiry."""

    request_id: str | None = None
    call_id: str | None = None
    tool: str | None = None
    approver: str | None = None
    decision: Annotated[str | None, "approve, reject, edit, respond, invalid or expire."] = None
    accepted: bool | None = None


class SloRow(Record, frozen=True):
    """One agent's service level in one window."""

    agent: str | None = None
    window_start: Timestamp | None = None
    window_end: Annotated[Timestamp | None, "The first moment after the window."] = None
    tasks: Annotated[int | None, "Those that finished. Each task is in one row."] = None
    completed: int | None = None
    failed: int | None = None
    cancelled: int | None = None
    late_tasks: Annotated[int | None, "Those of `tasks` whose own window had closed."] = None
    escalations: Annotated[int | None, "Tasks that waited for a person."] = None
    success_rate: Annotated[float | None, "completed / (completed + failed)."] = None
    latency_p50_ms: Annotated[int | None, "Latencies leave out waiting for people."] = None
    latency_p95_ms: int | None = None
    latency_p99_ms: int | None = None
    latency_max_ms: int | None = None
    target: Annotated[float | None, "The success rate aimed at."] = None
    error_budget: Annotated[float | None, "The failures that the target allows."] = None
    error_budget_remaining: Annotated[float | None, "1 - failed / error_budget."] = None
    bookmark: Annotated[Json | None, "Where the slo process resumes. Of no use to BI."] = None
    latency_target_ms: Annotated[float | None, "The agent's target for latency_p99_ms."] = None
    latency_target_met: bool | None = None
