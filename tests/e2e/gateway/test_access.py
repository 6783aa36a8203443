"""Every operation of the HTTP API against every role and a foreign scope: see access.py."""

from uuid import uuid4

import pytest

from remit.client import GatewayError, oversight
from remit.client import oversight_verbs as verbs
from tests.e2e.gateway.access import OPEN, RULES, check
from tests.stack import eventually

RUN = "/fleets/readers/runs/{w.run_id}"
IDLE = {"name": "idle.yaml", "text": "code: idle\nversion: '1'"}


def send(path, body=None, *, shows=None, before=None):
    """`path` and `shows` are formatted with the world. `before` gets it, and may give a name."""

    def prepare(world):
        name = before(world) if before else None
        method, _, rest = path.partition(" ")
        content = body(world) if callable(body) else body
        return method, "/v1" + rest.format(w=world, name=name), content

    return prepare, shows


def goal(world):
    return {"input": "hello", "scope": world.scope}


def scoped(**fields):
    return lambda world: {"scope": world.scope, **fields}


def a_key(world):
    return world.root.create_key(uuid4().hex, ["auditor"], world.scope).name


def idle(status):
    proposal = oversight.Proposal([oversight.PolicyText(**IDLE)], status)

    def put(world):
        found = world.root.perform(verbs.policies()).items
        present = next((each.status for each in found if each.code == "idle"), None)
        if present == "active" != status:
            world.root.perform(verbs.move("idle", "retire"))
        elif present is None or status == "active" != present:
            world.root.perform(verbs.publish(proposal))

    return put


def sealed(world):
    def is_sealed():
        try:
            return world.root.perform(verbs.bundle(world.ended_id))
        except GatewayError as error:
            assert "not sealed yet" in str(error)

    world.is_sealed = getattr(world, "is_sealed", None) or eventually(is_sealed)


def renew(world):
    world.renew()


REQUESTS = {
    "get_session": send("GET /session"),
    "submit_goal": send("POST /goals", goal),
    "submit_goals": send("POST /goals/batch", lambda world: {"goals": [goal(world)]}),
    "list_tasks": send("GET /tasks?scope=tenant={w.name}", shows="{w.task_id}"),
    "get_task": send("GET /tasks/{w.task_id}"),
    "get_tree": send("GET /tasks/{w.task_id}/tree"),
    "get_trail": send("GET /tasks/{w.task_id}/trail"),
    "stream_task": send("GET /tasks/{w.ended_id}/stream"),
    "control_task": send("POST /tasks/{w.task_id}/controls", {"action": "resume"}),
    "control_task/migrate": send("POST /tasks/{w.task_id}/controls", {"action": "migrate"}),
    "fork_task": send("POST /tasks/{w.ended_id}/forks", {"event": 1, "confirm": True}),
    "list_threads": send("GET /threads", shows="{w.thread_id}"),
    "get_thread": send("GET /threads/{w.thread_id}"),
    "stop_thread": send("POST /threads/{w.thread_id}/stop"),
    "list_agents": send("GET /agents"),
    "get_agent": send("GET /agents/support"),
    "list_tools": send("GET /tools"),
    "list_approvals": send("GET /approvals", shows="{w.request_id}", before=renew),
    "get_approval": send("GET /approvals/{w.request_id}"),
    "decide": send(
        "POST /approvals/{w.request_id}/decisions", {"decision": "reject"}, before=renew
    ),
    "list_dead_letters": send(
        "GET /dead-letters", shows='"{w.letter_id}"', before=lambda world: world.letter_id
    ),
    "retry_dead_letter": send("POST /dead-letters/{w.letter_id}/retry"),
    "create_key": send("POST /keys", lambda w: scoped(name=uuid4().hex, roles=["auditor"])(w)),
    "list_keys": send("GET /keys", shows='"{w.name}"'),
    "revoke_key": send("DELETE /keys/{name}", before=a_key),
    "get_service_levels": send("GET /service-levels?scope=tenant={w.name}"),
    "search_audit": send("GET /audit?wait=30", shows="{w.task_id}"),
    "search_audit/task": send("GET /audit?task_id={w.task_id}", shows="{w.task_id}"),
    "export_task": send("GET /tasks/{w.ended_id}/bundle", before=sealed),
    "list_seals": send("GET /audit/seals"),
    "verify_log": send("POST /audit/verify?wait=0"),
    "read_log": send("GET /audit/log/remit.events.audit/0"),
    "get_schema": send("GET /audit/schemas/1"),
    "list_policies": send("GET /policies"),
    "get_policy": send("GET /policies/desk"),
    "check_policies": send("POST /policies/check", {"files": [IDLE]}),
    "explain_action": send("POST /policies/explain", {"agent": "clerk", "action": "task:run"}),
    "backtest_policies": send("POST /policies/backtest?wait=0", {}),
    "list_budgets": send("GET /budgets"),
    "publish_policies": send("POST /policies", {"files": [IDLE]}),
    "shadow_policy": send("POST /policies/idle@1/shadow", before=idle("proposed")),
    "activate_policy": send("POST /policies/idle@1/activate", before=idle("active")),
    "retire_policy": send("POST /policies/idle/retire", before=idle("active")),
    "erase": send("POST /erasures", lambda world: {"task_id": world.ended_id}),
    "list_documents": send("GET /documents?scope=tenant={w.name}"),
    "ingest_documents": send("POST /documents", scoped(documents=[])),
    "search_documents": send("POST /documents/search", scoped(query="pump")),
    "forget_documents": send("POST /documents/forget", scoped(names=[])),
    "reindex_documents": send("POST /documents/reindex", {}),
    "list_fleets": send("GET /fleets"),
    "list_runs": send(
        "GET /fleets/readers/runs", shows="{w.run_id}", before=lambda world: world.run_id
    ),
    "start_run": send("POST /fleets/readers/runs", scoped(jobs=[{"input": "hello"}])),
    "get_run": send(f"GET {RUN}"),
    "list_results": send(f"GET {RUN}/results"),
    "control_run": send(f"POST {RUN}/controls", {"action": "resume"}),
    "retry_run": send(f"POST {RUN}/retry", {}),
    "list_schedules": send("GET /schedules", shows="yearly"),
    "get_schedule": send("GET /schedules/yearly"),
    "control_schedule": send("POST /schedules/yearly/controls", {"action": "resume"}),
}


def outcome(answer):
    return "ok" if answer.is_success else answer.json()["code"]


def test_the_table_has_every_operation(http):
    paths = http.get("/openapi.json").json()["paths"]
    described = {each["operationId"] for methods in paths.values() for each in methods.values()}

    assert described - OPEN == {name.partition("/")[0] for name in RULES}
    assert RULES.keys() == {"sign_in", *REQUESTS}


@pytest.mark.parametrize("operation", REQUESTS)
def test_an_operation_is_closed_to_other_roles_and_scopes(world, http, operation):
    prepare, shows = REQUESTS[operation]

    def attempt(key, world):
        method, path, body = prepare(world)
        headers = {"authorization": f"Bearer {key}".strip()}
        answer = http.request(method, path, json=body, headers=headers)
        is_hidden = answer.is_success and shows and shows.format(w=world) not in answer.text
        return "not_found" if is_hidden else outcome(answer)

    check(world, operation, attempt)


def test_any_key_signs_in_and_nothing_else_does(world, http):
    check(world, "sign_in", lambda key, _: outcome(http.post("/v1/session", json={"key": key})))


def test_work_and_keys_inherit_the_scope_of_their_credential(world):
    admin = world.client(world.keys["admin"])

    task = admin.run("support", "hello", scope={"region": "eu"})
    narrower = world.client(admin.create_key(uuid4().hex, ["auditor"], {"region": "eu"}).key)

    assert task.scope == {"region": "eu", **world.scope}
    assert [each.task_id for each in narrower.tasks()] == [task.task_id]
    assert narrower.perform(verbs.service_levels()).total.tasks == 1
    seen = admin.keys()
    assert all(key.scope["tenant"] == world.name for key in seen)


def test_another_scopes_ids_cannot_be_taken_and_tell_nothing(world):
    foreign, taken = world.client(world.strangers["foreign"]), a_key(world)
    world.root.revoke_key(taken)
    own = foreign.run("support", "hello", subject=world.name)
    theirs = world.submitter.run("support", "hello", subject=world.name)

    for code, attempt in [
        ("goal_id_conflict", lambda: foreign.submit("support", "hello", goal_id=theirs.task_id)),
        ("foreign_thread", lambda: foreign.prompt("scribe", "hello", world.thread_id)),
        ("key_exists", lambda: foreign.create_key(taken, ["admin"])),
    ]:
        with pytest.raises(GatewayError) as raised:
            attempt()
        assert raised.value.code == code
        assert world.name not in str(raised.value)
    assert foreign.tasks(search=theirs.task_id) == foreign.tasks(parent=theirs) == []
    erased = foreign.perform(verbs.erase(oversight.Erasure(world.name, confirm=True)))
    assert erased.erased == [own.task_id]
    assert world.submitter.task(theirs).output == "hello"
