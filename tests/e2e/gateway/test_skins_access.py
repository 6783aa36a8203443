"""WebSocket, gRPC and MCP, held to the table of who may do what."""

import json

import grpc
import httpx
import pytest

from tests.e2e.gateway.access import RULES, check
from tests.e2e.gateway.talkers import rpc, socket

# That the caller was let in, and had reached its target, is all that these say.
ALLOWED = {None, "session_busy", "not_pending"}


def outcome(code):
    return "ok" if code in ALLOWED else {"invalid_session": "not_found"}.get(code, code)


@pytest.fixture(autouse=True)
def own_scope(monkeypatch):
    """These protocols cannot name a scope, so a foreign caller only starts work in its own."""
    monkeypatch.setitem(RULES, "submit_in_own_scope", RULES["submit_goal"]._replace(foreign="ok"))


@pytest.fixture(scope="module")
def call(stack):
    address = stack.status()["grpc_address"]

    def call(key, method, **fields):
        with rpc(address, key) as remote:
            answer = remote(method, **fields)
            return list(answer) if isinstance(answer, grpc.Call) else answer

    return call


def target(call, key, world):
    """A new session of the submitter's. Not even an admin may use another's, so it gets its own."""
    owner = key if key == world.keys["admin"] else world.keys["submitter"]
    return call(owner, "CreateSession", persona_id="support").session_id


@pytest.mark.parametrize(
    ("operation", "kind"),
    [
        ("submit_in_own_scope", "create_session"),
        *(
            ("stop_thread", k)
            for k in ("message", "human_response", "resume_session", "close_session")
        ),
    ],
)
def test_websocket(world, call, operation, kind):
    def attempt(key, world):
        fields = {"session_id": target(call, key, world), "persona_id": "support", "content": "hi"}
        with socket(world.stack.settings.gateway_url) as ws:
            first = ws.ask("authenticate", token=key)
            return outcome((first if "reason" in first else ws.ask(kind, **fields)).get("reason"))

    check(world, operation, attempt)


@pytest.mark.parametrize(
    ("operation", "method"),
    [
        ("list_agents", "ListPersonas"),
        ("submit_in_own_scope", "CreateSession"),
        *(("stop_thread", f"{verb}Session") for verb in ("Get", "Resume", "Close")),
        ("stop_thread", "SendMessage"),
        ("stop_thread", "ResumeHITL"),
    ],
)
def test_grpc(world, call, operation, method):
    def attempt(key, world):
        fields = {"ListPersonas": {}, "CreateSession": {"persona_id": "support"}}.get(method)
        if fields is None:
            fields = {"session_id": target(call, key, world)}
        try:
            call(key, method, **fields)
        except grpc.RpcError as error:
            return outcome(dict(error.trailing_metadata())["remit-reason"])
        return "ok"

    check(world, operation, attempt)


def test_an_admin_cannot_speak_in_anothers_session(world, call):
    session_id = target(call, "", world)

    with pytest.raises(grpc.RpcError, match="You have no session"):
        call(world.keys["admin"], "SendMessage", session_id=session_id, content="hi")


@pytest.mark.parametrize(
    ("operation", "tool"),
    [
        ("list_agents", None),
        ("submit_in_own_scope", "support"),
        ("get_task", "remit_get_task"),
        ("decide", "remit_answer_question"),
        ("control_task", "remit_cancel_task"),
    ],
)
def test_mcp(world, operation, tool):
    def attempt(key, world):
        world.renew()
        arguments = {"input": "hi"} if tool == "support" else {"task_id": world.task_id}
        if operation == "decide":
            arguments |= {"request_id": world.request_id, "answer": "yes"}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call" if tool else "tools/list"}
        body["params"] = {"name": tool, "arguments": arguments} if tool else {}
        answer = http.post("/mcp", json=body, headers={"authorization": f"Bearer {key}".strip()})
        if answer.status_code != 200:
            return answer.json()["code"]
        said = json.loads(answer.text.partition("data: ")[2])
        if "error" in said:
            return said["error"]["data"]["code"]
        return outcome(said["result"].get("structuredContent", {}).get("code"))

    url, headers = world.stack.settings.gateway_url, {"accept": "*/*"}
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as http:
        check(world, operation, attempt)
