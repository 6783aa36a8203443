"""The routes under /v1. An id in a path is percent-encoded, so it may hold any character."""

from typing import Annotated, Literal
from urllib.parse import unquote

from fastapi import APIRouter, Header, Query, Response
from pydantic import AfterValidator, StringConstraints

from remit.client import views
from remit.client.bodies import BatchBody, ControlBody, DecisionBody, GoalBody
from remit.client.oversight import Forked, NewFork, NewKey
from remit.client.views import Page, Status, Submission, Task
from remit_gateway.http.wire import EVENTS, Authenticated, answer, described, events
from remit_gateway.model.marks import Traits
from remit_gateway.model.pages import END_OF_TIME
from remit_gateway.model.queries import Paging, TaskFilter
from remit_gateway.operations import (
    approvals,
    dead_letters,
    forks,
    goals,
    keys,
    registry,
    streams,
    tasks,
    threads,
    trail,
)
from remit_schemas.public import ApprovalRequest
from remit_schemas.record import RequestStatus

Id = Annotated[str, AfterValidator(lambda text: unquote(text))]
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str | None, Query(description="From the previous answer.")]
Wait = Annotated[float, Query(ge=0, le=60, description="The most seconds to wait.")]
Search = Annotated[str | None, Query(description="Words of the name, description or category.")]
Moment = Annotated[int, Query(ge=0, le=END_OF_TIME, description="Milliseconds since 1970.")]
Pairs = Annotated[
    list[Annotated[str, StringConstraints(pattern="^[^=]+=")]],
    Query(default_factory=list, max_length=16, description="NAME=VALUE. May be repeated."),
]

router = APIRouter(prefix="/v1", generate_unique_id_function=lambda route: route.name)


def scope_of(pairs: list[str]) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in pairs)


@router.post("/goals", **described(Submission, 202, GoalBody))
async def submit_goal(call: Authenticated) -> Response:
    """Answers once Kafka has the goal. Other content under a known id is a 409."""
    goal = (await call.body(GoalBody)).record()
    return answer(await goals.submit_one(call.gateway, call.caller, goal), 202)


@router.post("/goals/batch", **described(Page[Submission], 202, BatchBody))
async def submit_goals(call: Authenticated) -> Response:
    """Gives each goal's outcome, in order. A conflict holds up no other goal."""
    batch = [goal.record() for goal in (await call.body(BatchBody)).goals]
    return answer(Page(await goals.submit(call.gateway, call.caller, batch)), 202)


@router.get("/tasks", **described(Page[views.TaskSummary]))
async def list_tasks(
    call: Authenticated,
    scope: Pairs,
    search: Annotated[str, Query(description="Whole ids, agents, requesters or NAME=VALUE.")] = "",
    status: Status | None = None,
    agent: str | None = None,
    requested_by: str | None = None,
    parent: str | None = None,
    stranded: bool = False,
    since: Moment = 0,
    until: Moment = END_OF_TIME,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Newest first. Root tasks, unless it asks for a parent's, the stranded, or one by its id."""
    traits = Traits(scope_of(scope), requested_by, agent)
    paging, wanted = Paging(limit, cursor), TaskFilter(status, stranded, parent, None, since, until)
    return answer(await tasks.search(call.gateway, call.caller, paging, traits, wanted, search))


@router.get("/tasks/{task_id}", **described(Task))
async def get_task(
    call: Authenticated, task_id: Id, wait: Wait = 0, receipt: str | None = None
) -> Response:
    """With `wait`, answers as soon as the task ends or needs a person."""
    return answer(await tasks.get(call.gateway, call.caller, task_id, wait, receipt))


@router.get("/tasks/{task_id}/tree", **described(Page[views.TaskSummary]))
async def get_tree(
    call: Authenticated, task_id: Id, limit: Limit = 1000, cursor: Cursor = None
) -> Response:
    """The task's root, then all its descendants, oldest first. `limit` counts those."""
    return answer(await tasks.tree(call.gateway, call.caller, task_id, Paging(limit, cursor)))


@router.get("/tasks/{task_id}/trail", **described(views.Trail))
async def get_trail(
    call: Authenticated, task_id: Id, wait: Wait = 0, limit: Limit = 200, cursor: Cursor = None
) -> Response:
    """With `wait`, answers as soon as there is an event. `limit` counts the log's entries."""
    return answer(await trail.read(call.gateway, call.caller, task_id, Paging(limit, cursor), wait))


@router.get("/tasks/{task_id}/stream", **described(views.StreamItem, media_type=EVENTS))
async def stream_task(
    call: Authenticated,
    task_id: Id,
    wait: Wait = 60,
    cursor: Cursor = None,
    receipt: str | None = None,
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    """Server-sent events. If the last is not `at_rest`, ask again with its id."""
    cursor = last_event_id or cursor  # A browser comes again with the same address.
    batches = streams.follow(call.gateway, call.caller, task_id, cursor, receipt, wait)
    return await events(call, batches)


@router.post("/tasks/{task_id}/controls", **described(Task, 202, ControlBody))
async def control_task(call: Authenticated, task_id: Id, wait: Wait = 5) -> Response:
    """Gives the task once the control has taken effect, or as it stands after `wait`."""
    action = (await call.body(ControlBody)).action
    return answer(await tasks.control(call.gateway, call.caller, task_id, action, wait), 202)


@router.post("/tasks/{task_id}/forks", **described(Forked, 200, NewFork))
async def fork_task(call: Authenticated, task_id: Id) -> Response:
    """Starts a task that goes on from an event of this one, with the caller as its requester."""
    return answer(await forks.start(call.gateway, call.caller, task_id, await call.body(NewFork)))


@router.get("/threads", **described(Page[views.ThreadSummary]))
async def list_threads(
    call: Authenticated, agent: str | None = None, limit: Limit = 100, cursor: Cursor = None
) -> Response:
    """Newest first."""
    return answer(await threads.search(call.gateway, call.caller, Paging(limit, cursor), agent))


@router.get("/threads/{thread_id}", **described(views.Thread))
async def get_thread(
    call: Authenticated, thread_id: Id, limit: Limit = 100, cursor: Cursor = None
) -> Response:
    """Its tasks, oldest first, each with what it added. `limit` counts those that have ended."""
    return answer(await threads.get(call.gateway, call.caller, thread_id, Paging(limit, cursor)))


@router.post("/threads/{thread_id}/stop", **described(views.ThreadSummary, 202))
async def stop_thread(call: Authenticated, thread_id: Id, wait: Wait = 5) -> Response:
    """Cancels its tasks. Gives the thread once they have ended, or as it stands after `wait`."""
    return answer(await threads.stop(call.gateway, call.caller, thread_id, wait), 202)


@router.get("/agents", **described(Page[views.AgentInfo]))
async def list_agents(
    call: Authenticated,
    search: Search = None,
    category: str | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Each agent's latest definition, by name."""
    paging, wanted = Paging(limit, cursor), registry.Wanted(search, category)
    return answer(await registry.agents(call.gateway, call.caller, paging, wanted))


@router.get("/agents/{name}", **described(views.AgentInfo))
async def get_agent(call: Authenticated, name: Id, digest: str | None = None) -> Response:
    """Its latest definition, or the one of that digest."""
    return answer(await registry.agent(call.gateway, call.caller, name, digest))


@router.get("/tools", **described(Page[views.ToolInfo]))
async def list_tools(
    call: Authenticated,
    search: Search = None,
    category: str | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """By name."""
    paging, wanted = Paging(limit, cursor), registry.Wanted(search, category)
    return answer(await registry.tools(call.gateway, call.caller, paging, wanted))


@router.get("/approvals", **described(Page[ApprovalRequest]))
async def list_approvals(
    call: Authenticated,
    status: Literal[RequestStatus, "all"] = "pending",
    task_id: str | None = None,
    order: Literal["oldest", "newest"] = "oldest",
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """A root task's include those of its descendants."""
    wanted = None if status == "all" else status, task_id, order == "newest"
    return answer(await approvals.search(call.gateway, call.caller, Paging(limit, cursor), *wanted))


@router.get("/approvals/{request_id}", **described(ApprovalRequest))
async def get_approval(call: Authenticated, request_id: Id) -> Response:
    return answer(await approvals.get(call.gateway, call.caller, request_id))


@router.post("/approvals/{request_id}/decisions", **described(views.Ruling, 200, DecisionBody))
async def decide(call: Authenticated, request_id: Id, wait: Wait = 15) -> Response:
    """A refused decision is a 409 that says why."""
    decision = (await call.body(DecisionBody)).record(request_id)
    return answer(await approvals.decide(call.gateway, call.caller, decision, wait))


@router.get("/dead-letters", **described(Page[views.Letter]))
async def list_dead_letters(
    call: Authenticated, limit: Limit = 100, cursor: Cursor = None
) -> Response:
    """Newest first."""
    return answer(await dead_letters.search(call.gateway, call.caller, Paging(limit, cursor)))


@router.post("/dead-letters/{letter_id}/retry", **described(None, 204))
async def retry_dead_letter(call: Authenticated, letter_id: Id) -> Response:
    """Writes the same bytes to the input topic that they came from."""
    await dead_letters.retry(call.gateway, call.caller, letter_id)
    return Response(status_code=204)


@router.post("/keys", **described(views.KeyInfo, 201, NewKey))
async def create_key(call: Authenticated) -> Response:
    """The answer holds the key, which cannot be read again."""
    body = await call.body(NewKey)
    made = await keys.create(call.gateway, call.caller, body.name, body.roles, body.scope)
    return answer(made, 201)


@router.get("/keys", **described(Page[views.KeyInfo]))
async def list_keys(call: Authenticated) -> Response:
    return answer(await keys.search(call.gateway, call.caller))


@router.delete("/keys/{name}", **described(views.KeyInfo))
async def revoke_key(call: Authenticated, name: Id) -> Response:
    return answer(await keys.revoke(call.gateway, call.caller, name))
