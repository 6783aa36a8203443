"""Everything that a client can do, written once. See `remit.client.exchange` for how they run."""

import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, Protocol, TypedDict, TypeVar, Unpack

import msgspec

from remit.client import inputs, views
from remit.client.bodies import MAX_BATCH, TIMES, DecisionBody, GoalBody, milliseconds, new_id
from remit.client.exchange import Steps, ask
from remit.client.inputs import AttachmentLike, Input, MessageLike, as_json
from remit.client.views import Page, Ruling, Submission, Task, TaskSummary
from remit.errors import RemitError
from remit_schemas.public import ApprovalRequest
from remit_schemas.record import RequestStatus

T = TypeVar("T")

_LONG_POLL = 25.0
_PAGE = 200
_BATCH_BYTES = 4 << 20
_THREADS = uuid.uuid5(uuid.NAMESPACE_OID, "remit.threads")


class Named(Protocol):
    @property
    def name(self) -> str: ...


AgentRef = str | Named | None
TaskRef = str | TaskSummary | Submission
ThreadRef = str | Task | views.ThreadSummary
RequestRef = str | ApprovalRequest
Duration = float | timedelta | None


class GoalOptions(TypedDict, total=False):
    goal_id: str | None
    scope: dict[str, str]
    metadata: dict[str, str]
    context: object
    success_criteria: object
    subject: str | None
    deadline: datetime | None
    not_before: datetime | None
    thread_id: str | None
    thread_mode: str | None
    messages: Sequence[MessageLike]
    attachments: Sequence[AttachmentLike]
    save: bool | None
    stream: bool | None


class StillRunning(RemitError, TimeoutError):
    """The time was up before the task came to rest. The task goes on."""

    task: Task


def goal(agent: AgentRef, input: Input, **options: Unpack[GoalOptions]) -> GoalBody:
    fields: dict[str, Any] = dict(options)
    for name in "context", "success_criteria":
        if fields.get(name) is not None:
            fields[name] = as_json(name, fields[name])
    for name in TIMES:
        fields[name] = milliseconds(fields.get(name))
    fields["goal_id"] = options.get("goal_id") or new_id()
    earlier, text, attached = inputs.split(input)
    fields["messages"] = [*inputs.messages(options.get("messages") or ()), *earlier] or None
    fields["attachments"] = [*attached, *inputs.attachments(options.get("attachments") or ())]
    try:
        return GoalBody(text, agent=_name(agent), **fields)
    except ValueError as error:
        raise RemitError(f"{error}.") from None


def submit(agent: AgentRef, input: Input, **options: Unpack[GoalOptions]) -> Steps[Submission]:
    """Returns once Kafka has the goal. The same `goal_id` and content again starts nothing."""
    return ask(Submission, "POST", "goals", body=goal(agent, input, **options))


def submit_all(goals: Iterable[GoalBody]) -> Steps[list[Submission]]:
    """Each goal's outcome, in order. A conflict is an outcome here, not an error."""
    outcomes: list[Submission] = []
    for batch in batches(goals):
        page = yield from ask(Page[Submission], "POST", "goals", "batch", body={"goals": batch})
        outcomes += page.items
    return outcomes


def run(
    agent: AgentRef, input: Input, *, timeout: Duration = None, **options: Unpack[GoalOptions]
) -> Steps[Task]:
    """Submits a goal, and returns when its task ends or needs a person."""
    return (yield from wait((yield from submit(agent, input, **options)), timeout=timeout))


def prompt(
    agent: AgentRef,
    text: Input,
    thread: ThreadRef | None = None,
    *,
    mode: Literal["auto", "new", "existing"] | None = None,
    timeout: Duration = None,
    **options: Unpack[GoalOptions],
) -> Steps[Task]:
    """As `run`, in a thread. Without one it makes a new one, and the task has its `thread_id`."""
    return run(agent, text, timeout=timeout, **in_thread(thread, mode, options))


def in_thread(thread: ThreadRef | None, mode: str | None, options: GoalOptions) -> GoalOptions:
    name = options.get("thread_id") if thread is None else thread_id(thread)
    mode = mode or options.get("thread_mode")
    if mode not in (None, "auto", "new", "existing"):
        raise RemitError(f"There is no thread mode {mode!r}. Use auto, new or existing.")
    if name is None:
        if mode == "existing":
            raise RemitError("The mode `existing` needs a thread. Name one, or leave the mode out.")
        # From the goal's id, so that the same prompt again is the same goal.
        name, mode = uuid.uuid5(_THREADS, options.get("goal_id") or new_id()).hex, "new"
    return {**options, "thread_id": name, "thread_mode": mode}


def submit_streamed(
    agent: AgentRef, input: Input, thread: ThreadRef | None, options: GoalOptions
) -> Steps[Submission]:
    given = options if thread is None else in_thread(thread, None, options)
    return submit(agent, input, **(given | {"stream": True}))


def wait(task: TaskRef, *, timeout: Duration = None) -> Steps[Task]:
    """Returns when the task ends or needs a person. After `timeout`, raises `StillRunning`."""
    deadline = time.monotonic() + seconds(timeout)
    while True:
        found = yield from _look(task, max(0, min(_LONG_POLL, deadline - time.monotonic())))
        if found.at_rest:
            return found
        if time.monotonic() >= deadline:
            raise still_running(found, timeout)


def seconds(timeout: Duration) -> float:
    if timeout is None:
        return float("inf")
    return timeout.total_seconds() if isinstance(timeout, timedelta) else timeout


def still_running(found: Task, timeout: Duration) -> StillRunning:
    error = StillRunning(
        f"Task {found.task_id} is still {found.status} after {seconds(timeout)} s. "
        "It goes on: wait again, or cancel it."
    )
    error.task = found
    return error


def task(task: TaskRef) -> Steps[Task]:
    """The task as it stands."""
    return _look(task, 0)


def tasks(
    *,
    status: views.Status | None = None,
    agent: AgentRef = None,
    requested_by: str | None = None,
    scope: Mapping[str, str] | None = None,
    search: str | None = None,
    parent: TaskRef | None = None,
    stranded: bool = False,
    limit: int | None = 100,
) -> Steps[list[TaskSummary]]:
    """Root tasks, or else the children of `parent`, newest first. `limit=None` gives them all."""
    filters = {"status": status, "agent": _name(agent), "stranded": stranded, "search": search}
    whose = {"requested_by": requested_by, "scope": pairs(scope)}
    below = {"parent": None if parent is None else task_id(parent)}
    return all_of(Page[TaskSummary], "tasks", limit, filters | whose | below)


def tree(task: TaskRef) -> Steps[list[TaskSummary]]:
    """The task's root, then all its descendants, oldest first."""
    return all_of(Page[TaskSummary], ("tasks", task_id(task), "tree"), None, {})


def trail(task: TaskRef) -> Steps[list[views.TrailEvent]]:
    """What every service has recorded about the task so far, in order."""
    page = yield from trail_after(task, None)
    events = page.events
    while page.more:
        page = yield from trail_after(task, page.cursor)
        events += page.events
    return events


def trail_after(task: TaskRef, cursor: str | None, *, wait: float = 0) -> Steps[views.Trail]:
    """The next part of the trail, waiting up to `wait` seconds (at most 60) for there to be one."""
    return ask(views.Trail, "GET", "tasks", task_id(task), "trail", cursor=cursor, wait=wait)


def control(task: TaskRef, action: views.Action, *, wait: float = 5) -> Steps[Task]:
    """Gives the task once the action has taken effect, or as it stands after `wait` seconds."""
    return ask(Task, "POST", "tasks", task_id(task), "controls", body={"action": action}, wait=wait)


def cancel(task: TaskRef) -> Steps[Task]:
    """The task starts nothing more, and ends once its running calls have."""
    return control(task, "cancel")


def pause(task: TaskRef) -> Steps[Task]:
    """The task starts nothing more until it is resumed."""
    return control(task, "pause")


def resume(task: TaskRef) -> Steps[Task]:
    """Lets a paused task go on."""
    return control(task, "resume")


def migrate(task: TaskRef) -> Steps[Task]:
    """Pins the task to its agent's present definition."""
    return control(task, "migrate")


def threads(*, agent: AgentRef = None, limit: int | None = 100) -> Steps[list[views.ThreadSummary]]:
    """Newest first. `limit=None` gives them all."""
    return all_of(Page[views.ThreadSummary], "threads", limit, {"agent": _name(agent)})


def thread(thread: ThreadRef) -> Steps[views.Thread]:
    """The thread as it stands, with all its tasks and its whole conversation."""
    name, cursor = thread_id(thread), None
    found: list[views.ThreadTask] = []
    while True:
        page = yield from ask(views.Thread, "GET", "threads", name, limit=_PAGE, cursor=cursor)
        found += page.tasks
        if (cursor := page.cursor) is None:
            return msgspec.structs.replace(page, tasks=found)


def stop_thread(thread: ThreadRef) -> Steps[views.ThreadSummary]:
    """Cancels its tasks. The conversation stays, and a later prompt takes it up again."""
    return ask(views.ThreadSummary, "POST", "threads", thread_id(thread), "stop", wait=5)


def agents(
    *, search: str | None = None, category: str | None = None
) -> Steps[list[views.AgentInfo]]:
    """Each agent's latest definition, by name."""
    return all_of(Page[views.AgentInfo], "agents", None, {"search": search, "category": category})


def agent(agent: str | Named) -> Steps[views.AgentInfo]:
    """One agent's latest definition."""
    return ask(views.AgentInfo, "GET", "agents", agent if isinstance(agent, str) else agent.name)


def tools(*, search: str | None = None, category: str | None = None) -> Steps[list[views.ToolInfo]]:
    """The tools of the catalog, by name."""
    return all_of(Page[views.ToolInfo], "tools", None, {"search": search, "category": category})


def approvals(
    *,
    status: Literal[RequestStatus, "all"] = "pending",
    task: TaskRef | None = None,
    limit: int | None = 100,
) -> Steps[list[ApprovalRequest]]:
    """Oldest first. `limit=None` gives them all."""
    filters = {"status": status, "task_id": None if task is None else task_id(task)}
    return all_of(Page[ApprovalRequest], "approvals", limit, filters)


def approval(request_id: str) -> Steps[ApprovalRequest]:
    """One request, as it stands."""
    return ask(ApprovalRequest, "GET", "approvals", request_id)


def approve(
    request: RequestRef, message: str | None = None, *, revision: int | None = None
) -> Steps[Ruling]:
    """Votes for the action. Like every decision, raises `GatewayError` if it is refused."""
    return _decide(request, "approve", message, revision)


def reject(
    request: RequestRef, message: str | None = None, *, revision: int | None = None
) -> Steps[Ruling]:
    """Fails the task."""
    return _decide(request, "reject", message, revision)


def respond(request: RequestRef, message: str, *, revision: int | None = None) -> Steps[Ruling]:
    """Runs nothing, and gives the message to the model."""
    return _decide(request, "respond", message, revision)


def edit(
    request: RequestRef,
    arguments: Mapping[str, object],
    message: str | None = None,
    *,
    revision: int | None = None,
) -> Steps[Ruling]:
    """Approves the action with these arguments in place of all the old ones."""
    return _decide(request, "edit", message, revision, as_json("arguments", dict(arguments)))


def dead_letters(*, limit: int | None = 100) -> Steps[list[views.Letter]]:
    """Newest first."""
    return all_of(Page[views.Letter], "dead-letters", limit, {})


def retry_dead_letter(letter_id: str) -> Steps[None]:
    """Writes the letter's bytes to their input topic again."""
    return ask(type(None), "POST", "dead-letters", letter_id, "retry")


def create_key(
    name: str, roles: Sequence[str], scope: Mapping[str, str] | None = None
) -> Steps[views.KeyInfo]:
    """Its `key` cannot be read again. With a scope, it sees and touches only that scope's work."""
    body = {"name": name, "roles": roles, "scope": scope or {}}
    return ask(views.KeyInfo, "POST", "keys", body=body)


def keys() -> Steps[list[views.KeyInfo]]:
    """Every key, revoked ones too."""
    return (yield from ask(Page[views.KeyInfo], "GET", "keys")).items


def revoke_key(name: str) -> Steps[views.KeyInfo]:
    """The gateway refuses the key from now on."""
    return ask(views.KeyInfo, "DELETE", "keys", name)


def _look(task: TaskRef, wait: float) -> Steps[Task]:
    receipt = task.receipt if isinstance(task, Submission) else None
    return ask(Task, "GET", "tasks", task_id(task), wait=wait, receipt=receipt)


def _decide(
    request: RequestRef,
    choice: views.Choice,
    message: str | None,
    revision: int | None,
    arguments: str | None = None,
) -> Steps[Ruling]:
    """Given the request itself, the decision holds only for the revision that its maker saw."""
    if isinstance(request, ApprovalRequest):
        revision = revision or request.revision
        request = request.request_id or ""
    body = DecisionBody(choice, revision, arguments=arguments, message=message)
    return ask(Ruling, "POST", "approvals", request, "decisions", body=body)


def all_of(
    kind: type[Page[T]],
    path: str | tuple[str, ...],
    limit: int | None,
    filters: Mapping[str, object],
) -> Steps[list[T]]:
    items: list[T] = []
    cursor, parts = None, [path] if isinstance(path, str) else path
    while limit is None or len(items) < limit:
        size = _PAGE if limit is None else min(_PAGE, limit - len(items))
        page = yield from ask(kind, "GET", *parts, limit=size, cursor=cursor, **filters)
        items += page.items
        if (cursor := page.cursor) is None:
            break
    return items


def batches(goals: Iterable[GoalBody]) -> Iterator[list[msgspec.Raw]]:
    batch: list[msgspec.Raw] = []
    size = 0
    for goal in map(msgspec.json.encode, goals):
        if batch and (len(batch) == MAX_BATCH or size + len(goal) > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(msgspec.Raw(goal))
        size += len(goal)
    if batch:
        yield batch


def pairs(scope: Mapping[str, str] | None) -> list[str]:
    return [f"{name}={value}" for name, value in (scope or {}).items()]


def _name(agent: AgentRef) -> str | None:
    return agent if agent is None or isinstance(agent, str) else agent.name


def task_id(task: TaskRef) -> str:
    return task if isinstance(task, str) else task.task_id


def thread_id(thread: ThreadRef) -> str:
    if name := thread if isinstance(thread, str) else thread.thread_id:
        return name
    raise RemitError("That names no thread. Give a thread's id, or a task that `prompt` returned.")
