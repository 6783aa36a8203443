"""The client's verbs, through a real gateway and real services."""

import asyncio
import json
import os
import signal
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from remit.client import Client, GatewayError, StillRunning
from remit.client.bodies import GoalBody
from remit.deploy import open_reader
from remit.log import Outgoing, partition_of
from remit_schemas import topics
from remit_schemas.public import Goal
from tests.stack import eventually


def refusal(call, *args, **kwargs):
    with pytest.raises(GatewayError) as raised:
        call(*args, **kwargs)
    return raised.value


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_run_returns_the_result(client):
    task = client.run(SimpleNamespace(name="support"), "total A-1", metadata={"ticket": "7"})

    assert (task.status, task.output, task.requested_by) == ("completed", "40.0", "requester-1")
    assert task.metadata == {"ticket": "7"}
    assert [(call.tool, call.outcome) for call in task.tool_invocations] == [("total", "ok")]


def test_python_values_reach_the_model(client):
    task = client.run(None, "evidence", context={"a": [1]}, success_criteria="ok", scope={"b": "c"})

    assert json.loads(task.output) == [{"a": [1]}, "ok", {"b": "c"}]


@pytest.mark.parametrize(
    ("agent", "size", "code"),
    [("nobody", 1, "unknown_agent"), (None, 9 << 20, "payload_too_large")],
)
def test_a_faulty_goal_is_a_failed_task(client, agent, size, code):
    task = client.run(agent, "x" * size)

    assert (task.status, task.error_code) == ("failed", code)


def test_waiting_after_an_approval_never_gives_the_old_state(client, approver):
    for number in range(5):
        task = client.run("support", f"refund A-{number}")
        (request,) = task.requests
        assert (task.status, request.tool) == ("awaiting_approval", "refund")

        ruling = approver.approve(request)

        assert (ruling.outcome, ruling.request.status) == ("accepted", "approved")
        assert client.wait(task).output == f"paid 40 for A-{number}"


def test_the_other_decisions(client, approver):
    edited, answered, rejected = (client.run("support", "refund A-1") for _ in range(3))

    too_much = refusal(approver.edit, edited.requests[0], {"order_id": "A-1", "amount": 9999})
    approver.edit(edited.requests[0], {"order_id": "A-1", "amount": 5})
    approver.respond(answered.requests[0].request_id, "Paid by hand.")
    approver.reject(rejected.requests[0], "Out of date.")

    assert "huge-refunds" in str(too_much)
    assert client.wait(edited).output == "paid 5 for A-1"
    assert "Paid by hand." in client.wait(answered).output
    assert client.wait(rejected).error_code == "approval_rejected"


def test_a_quorum_of_people_with_a_role(client, approver):
    task = client.run("support", "total SEALED")
    (request,) = task.requests

    assert "--role finance" in str(refusal(approver.approve, request))
    first = client.acting_as("approver-1", ["finance"]).approve(request)
    assert (first.request.status, first.request.approvers) == ("pending", ["approver-1"])
    assert client.wait(task).status == "awaiting_approval"
    client.acting_as("approver-2", ["finance"]).approve(request)

    assert client.wait(task).tool_invocations[0].approved_by == ["approver-1", "approver-2"]


def test_an_approval_of_a_paused_task_is_queued_until_the_resume(client, approver):
    task = client.run("support", "refund A-1")

    assert client.pause(task).status == "paused"
    assert approver.approve(task.requests[0]).outcome == "queued"
    assert client.resume(task).status != "paused"

    eventually(lambda: client.wait(task).status == "completed")


def test_cancelling_withdraws_the_request(client):
    task = client.run("support", "refund A-1")

    client.cancel(task)

    assert client.wait(task).status == "cancelled"
    eventually(lambda: client.approvals(task=task) == [])
    assert [r.status for r in client.approvals(task=task, status="all")] == ["withdrawn"]


def test_a_timeout_leaves_the_task_running(client, tmp_path):
    with pytest.raises(StillRunning) as raised:
        client.run("support", f"await {tmp_path / 'go'}", timeout=0.2)
    (tmp_path / "go").touch()

    assert client.wait(raised.value.task).output == "there"


def test_the_same_goal_again_is_the_same_task_and_another_is_a_conflict(client):
    goal = {"goal_id": "twice", "scope": {"a": "1", "b": "2"}, "context": [1], "subject": "s"}
    first = client.run("support", "hello", **goal)

    assert client.submit("support", "hello", **goal).outcome == "repeated"
    assert client.run("support", "hello", **goal) == first
    assert refusal(client.run, "support", "other", **goal).code == "goal_id_conflict"


def test_a_conflict_that_only_the_executor_can_see_is_reported_too(client, stack):
    reader = open_reader(stack.settings)
    value = reader.codec.encode(topics.GOALS, Goal("raced", "from another producer"))
    with frozen(stack.pids("executor")[0]):
        reader.log.send([Outgoing(topics.GOALS.name, partition_of(b"raced", 3), b"raced", value)])
        submission = client.submit("support", "mine", goal_id="raced")
        assert client.task("raced").status == "scheduled"

    assert refusal(client.wait, submission).code == "goal_id_conflict"
    assert client.wait("raced").output == "from another producer"


@pytest.mark.parametrize("goal_id", ["a/b/trail", "nul\0", "..", "100%25 ü?#", "x" * 1024])
def test_an_id_may_hold_anything(client, goal_id):
    task = client.run("no\0agent", "nul\0", goal_id=goal_id)

    assert (task.task_id, task.error_code) == (goal_id, "unknown_agent")
    assert goal_id in [each.task_id for each in client.tasks(agent="no\0agent", status="failed")]
    assert client.trail(goal_id)[0].data["input"] == "nul\0"


def test_the_trail_tells_every_service_in_order_whatever_the_page_size(client, approver, http):
    task = client.run("support", "refund A-1")
    approver.approve(task.requests[0])
    client.wait(task)
    trail = client.trail(task)

    story = ["TaskAccepted", "ModelReplied", "RequestOpened", "AttemptEnded", "TaskFinished"]
    types = [event.type for event in trail]
    assert sorted(story, key=types.index) == story
    assert trail[types.index("AttemptEnded")].data["output"] == '"paid 40 for A-1"'
    page, paged = {"more": True, "cursor": ""}, []
    while page["more"]:
        query = {"limit": 2, "cursor": page["cursor"]}
        page = http.get(f"/v1/tasks/{task.task_id}/trail", params=query).json()
        paged += [event["type"] for event in page["events"]]
    assert paged == types


def test_lists_are_paged_without_gaps(client):
    submitted = client.submit_all(GoalBody("hi", agent="paged") for _ in range(450))

    def listed():
        return client.tasks(agent="paged", status="failed", limit=None)

    eventually(lambda: len(listed()) >= 450)
    assert sorted(t.task_id for t in listed()) == sorted(s.task_id for s in submitted)
    assert [t.created_at for t in listed()] == sorted(
        (t.created_at for t in listed()), reverse=True
    )


def test_the_async_client_has_the_same_verbs(stack):
    async def many():
        async with Client(settings=stack.settings) as client:
            return await asyncio.gather(*(client.run("support", f"echo {n}") for n in range(30)))

    assert [task.output for task in asyncio.run(many())] == [f"echo {n}" for n in range(30)]


def test_a_root_stands_for_its_descendants_in_lists_and_requests(stack, client, approver):
    root = client.run("manager", "refund A-1", scope={"family": "one"})
    (request,), (_, child) = root.requests, client.tree(root)

    assert (root.status, request.task_id) == ("awaiting_approval", child.task_id)
    waiting = client.tasks(search="manager family=one", status="awaiting_approval")
    assert waiting == client.tasks(scope=root.scope) == client.tree(child)[:1]
    assert [each.task_id for each in client.tasks(parent=root)] == [child.task_id]
    assert client.approvals(task=root) == [request]
    assert "- support" in stack.cli("tasks", "tree", root.task_id).stdout
    approver.approve(request)
    assert client.wait(root).output == "They say: paid 40 for A-1"
    assert (client.agent("adder").kind, client.agent("adder").graph.steps[0].name) == (
        "workflow",
        "add",
    )
