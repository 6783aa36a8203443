"""Access, errors and limits, as any HTTP client meets them."""

import re

import pytest

from remit.client import Client, GatewayError
from remit.deploy import open_reader
from remit_schemas import topics


def with_key(stack, client, name, *roles):
    return Client(stack.settings.gateway_url, client.create_key(name, roles).key)


def test_names_and_roles_come_from_the_credential(stack, client, http):
    key = client.create_key("shop", ["submitter", "approver"]).key
    http.headers["authorization"] = f"Bearer {key}"

    sent = http.post("/v1/goals", json={"input": "refund A-1 800", "requested_by": "someone"})
    (request,) = client.wait(sent.json()["task_id"]).requests
    body = {"decision": "approve", "approver": "approver-1", "roles": ["finance"]}
    refused = http.post(f"/v1/approvals/{request.request_id}/decisions", json=body)

    assert request.requested_by == "shop"
    assert refused.status_code == 409
    assert client.approval(request.request_id).refusal.approver == "shop"
    assert http.get("/v1/tasks", headers={"remit-as": "approver-1"}).status_code == 403
    ruling = with_key(stack, client, "treasury", "approver", "finance").approve(request)
    assert ruling.request.approvers == ["treasury"]


def test_a_submitter_sees_and_touches_only_their_own(stack, client):
    shop = with_key(stack, client, "other-shop", "submitter")
    foreign, own = client.run("support", "refund A-1"), shop.run("support", "refund A-2")

    assert [task.task_id for task in shop.tasks()] == [own.task_id]
    assert shop.approvals() == own.requests
    attempts = [(verb, foreign) for verb in (shop.task, shop.trail, shop.cancel)]
    attempts += [(verb, foreign.requests[0].request_id) for verb in (shop.approval, shop.reject)]
    for verb, target in attempts:
        with pytest.raises(GatewayError, match="that you may see"):
            verb(target)
    assert shop.reject(own.requests[0]).request.status == "rejected"


def test_a_key_is_stored_hashed_and_ends_when_revoked(stack, client):
    key = client.create_key("brief", ["auditor"]).key
    auditor = Client(stack.settings.gateway_url, key)
    auditor.tasks()

    with pytest.raises(GatewayError, match="already"):
        client.create_key("brief", ["admin"])
    client.revoke_key("brief")

    with pytest.raises(GatewayError, match="revoked"):
        auditor.tasks()
    stored = [r.value for r in open_reader(stack.settings).log.read(topics.API_KEYS.name, 0)]
    assert any(b"brief" in value for value in stored)
    assert not any(key.encode() in value for value in stored)


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"host": "pages.example"}, "unknown_host"),
        ({"origin": "https://pages.example"}, "foreign_origin"),
        ({"origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"origin": "null"}, "foreign_origin"),
    ],
)
def test_a_web_page_cannot_drive_the_gateway(http, headers, code):
    answer = http.post("/v1/goals", json={"input": "hi"}, headers=headers)

    assert (answer.status_code, answer.json()["code"]) == (403, code)


@pytest.mark.parametrize(
    ("path", "content", "status", "cause"),
    [
        ("/v1/goals", b"{", 400, "truncated"),
        ("/v1/goals", b'{"input": "\xff"}', 400, "UTF-8"),
        ("/v1/goals", b'{"input": "a", "agnet": "b"}', 400, "agnet"),
        ("/v1/goals", b'{"input": "a", "context": "b"}', 400, "context"),
        ("/v1/goals", b'{"input": "a", "context": ' + b"[" * 100_000, 400, "depth"),
        ("/v1/goals", b" " * (33 << 20), 413, "larger"),
        ("/v1/goals/batch", b'{"goals": [{"input": "a"}, {}]}', 400, "goals[1]"),
        ("/v1/tasks?cursor=zz", None, 400, "cursor"),
        ("/v1/tasks?status=done", None, 400, "status"),
        ("/v1/tasks/x?wait=nan", None, 400, "wait"),
        ("/v1/tasks/x?receipt=1", None, 400, "receipt"),
        ("/v1/tasks/x", None, 404, "'x'"),
        ("/v2", None, 404, "no route"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_names_its_cause_and_remedy(http, path, content, status, cause):
    answer = http.request("POST" if content else "GET", path, content=content)

    assert answer.headers["content-type"] == "application/problem+json"
    assert answer.status_code == answer.json()["status"] == status
    assert cause in answer.json()["detail"]
    assert answer.json()["remedy"]


def test_a_goal_can_be_read_as_soon_as_it_is_acknowledged(http):
    goal = {
        "input": "evidence",
        "context": {"a": 1},
        "success_criteria": "[]",
        "deadline": "2100-01-01T00:00:00Z",
    }
    task_id = http.post("/v1/goals", json=goal).json()["task_id"]

    assert http.get(f"/v1/tasks/{task_id}").json()["task_id"] == task_id
    assert http.get(f"/v1/tasks/{task_id}?wait=60").json()["output"] == '[{"a": 1}, [], {}]'
    assert 'operation="submit_goal",status="202"' in http.get("/metrics").text


def test_agents_and_tools_are_listed_and_searched(stack, client, http):
    submitter = with_key(stack, client, "browser", "submitter")

    (scribe,) = submitter.agents(search="ASKED repeats", category="office")
    assert (scribe.name, scribe.version, scribe.tools) == ("scribe", "2.1", ["total", "await_file"])
    assert (scribe.system, submitter.agent("scribe").system) == (None, None)
    assert submitter.agents(search="minutes") == submitter.agents(category="Off") == []
    assert "Keep the minutes." in stack.cli("agents", "show", "scribe").stdout
    assert re.search(r"refund .* Pay money", stack.cli("tools", "list", "--search", "pay").stdout)
    first = http.get("/v1/agents", params={"limit": 1}).json()
    rest = http.get("/v1/agents", params={"cursor": first["cursor"]}).json()
    names = [each["name"] for each in first["items"] + rest["items"]]
    assert names == sorted({*names, "clerk", "forgetful", "reciter", "scribe", "support"})
