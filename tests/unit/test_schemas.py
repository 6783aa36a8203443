"""The published schemas match the typed records, and keep the names that outside programs use."""

import json
from pathlib import Path

import avro.schema
import pytest
import yaml

from remit_schemas import generate

FOLDER = Path(__file__).parents[2] / "schemas"
ROW = "event_id task_id root_task_id agent scope:map occurred_at:time"

# Each topic's record, its required fields, and its other fields. A field is a string unless it says
# otherwise. A change here breaks outside programs, unless it only adds a field to the others.
PUBLIC = {
    "remit.goals": (
        "Goal",
        "goal_id input",
        "agent thread_id thread_mode scope:map metadata:map context success_criteria requested_by "
        "subject deadline:time messages attachments:array save:boolean stream:boolean "
        "not_before:time fleet run_id",
    ),
    "remit.stream": (
        "StreamEvent",
        "",
        "task_id type at:time step:long attempt:long text call_id tool status name",
    ),
    "remit.controls": ("TaskControl", "task_id action", "requested_by"),
    "remit.fleets.controls": (
        "FleetControl",
        "fleet run_id action",
        "requested_by force:boolean size:long scope:map",
    ),
    "remit.schedules.controls": ("ScheduleControl", "schedule action", "requested_by control_id"),
    "remit.results": (
        "TaskResult",
        "",
        "task_id agent status output error_code error warnings:array explanation "
        "tool_invocations:array input_tokens:long output_tokens:long cost_usd:double "
        "finished_at:time thread_id scope:map metadata:map requested_by evidence criteria:array",
    ),
    "remit.approvals.requests": (
        "ApprovalRequest",
        "",
        "request_id revision:long task_id root_task_id agent scope:map requested_by kind tool "
        "arguments arguments_schema reason rule status allowed_decisions:array "
        "required_roles:array quorum:long approvers:array refusal:record created_at:time "
        "expires_at:time",
    ),
    "remit.approvals.decisions": (
        "ApprovalDecision",
        "request_id decision approver",
        "roles:array revision:long decision_id arguments message",
    ),
    "remit.dead-letters": (
        "DeadLetter",
        "",
        "topic partition:long offset:long reason detail key:bytes value:bytes goal_id",
    ),
    "remit.audit.tasks": (
        "TaskRow",
        "",
        f"{ROW} parent_task_id status error_code requested_by agent_version duration_ms:long "
        "approval_wait_ms:long cost_usd:double total_cost_usd:double is_part:boolean",
    ),
    "remit.audit.model-calls": (
        "ModelCallRow",
        "",
        f"{ROW} model outcome input_tokens:long output_tokens:long cost_usd:double "
        "estimated:boolean duration_ms:long",
    ),
    "remit.audit.tool-calls": ("ToolCallRow", "", f"{ROW} call_id tool outcome duration_ms:long"),
    "remit.audit.policy-decisions": (
        "PolicyDecisionRow",
        "",
        f"{ROW} call_id capability verdict rule policy_version shadow_verdict shadow_rule",
    ),
    "remit.audit.approvals": (
        "ApprovalRow",
        "",
        f"{ROW} request_id call_id tool approver decision accepted:boolean",
    ),
    "remit.audit.slo": (
        "SloRow",
        "",
        "agent window_start:time window_end:time tasks:long completed:long failed:long "
        "cancelled:long late_tasks:long escalations:long success_rate:double latency_p50_ms:long "
        "latency_p95_ms:long latency_p99_ms:long latency_max_ms:long target:double "
        "error_budget:double error_budget_remaining:double bookmark "
        "latency_target_ms:double latency_target_met:boolean",
    ),
}


def test_the_generated_files_have_not_drifted_and_none_is_stray():
    paths = [FOLDER / "asyncapi.yaml", *(FOLDER / "avro").iterdir()]

    published = {str(path.relative_to(FOLDER)): path.read_text("utf-8") for path in paths}

    assert published == generate.files(), "Run `make schemas`, and delete any stray file."


@pytest.mark.parametrize("path", sorted(FOLDER.glob("avro/*.avsc")), ids=lambda path: path.stem)
def test_apaches_own_package_parses_the_schema(path):
    schema = avro.schema.parse(path.read_text("utf-8"))

    assert (schema.type, schema.namespace) == ("record", "remit")


@pytest.mark.parametrize("topic", PUBLIC)
def test_a_public_record_has_exactly_its_names_types_and_defaults(topic):
    name, required, others = PUBLIC[topic]
    expected = dict.fromkeys(required.split(), ("string", "required"))
    for field, _, kind in (each.partition(":") for each in others.split()):
        empty = {"map": {}, "array": []}.get(kind)
        expected[field] = (["null", kind or "string"] if empty is None else kind, empty)

    schema = json.loads((FOLDER / "avro" / f"{topic}.avsc").read_text("utf-8"))

    assert schema["name"] == name
    assert {
        field["name"]: (kind_of(field["type"]), field.get("default", "required"))
        for field in schema["fields"]
    } == expected


def test_asyncapi_lists_each_public_topic_with_its_direction_and_schema():
    document = yaml.safe_load((FOLDER / "asyncapi.yaml").read_text("utf-8"))

    assert {name for name in document["channels"] if ".events." not in name} == set(PUBLIC)
    for topic, (name, required, _) in PUBLIC.items():
        payload = document["channels"][topic]["messages"][name]["payload"]
        assert payload["schema"] == {"$ref": f"./avro/{topic}.avsc"}
        assert document["operations"][topic]["action"] == ("receive" if required else "send")


def kind_of(schema):
    match schema:
        case list():
            return [kind_of(branch) for branch in schema]
        case {"type": "long", "logicalType": "timestamp-millis"}:
            return "time"
        case {"type": kind}:
            return kind
    return schema
