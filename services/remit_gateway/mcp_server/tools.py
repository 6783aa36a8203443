"""The tools that an assistant is offered, and what it is told of the tasks that they start.

None approves anything: that is for people, and the caller is a model.
"""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import mcp_types as types
import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from remit.client.bodies import new_id
from remit.client.views import AgentInfo, Submission, Task
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.operations import goals, registry, sessions, streams, tasks
from remit_gateway.operations.answers import Escalation
from remit_gateway.problems import Refused, invalid
from remit_gateway.shown import Shown
from remit_schemas.public import Goal

T = TypeVar("T")

WAIT = 25
"""Seconds. Many clients and proxies give up after 30, and hanging up would cancel the task."""
PAGE = 50_000
_PROMPT, _REQUESTS = 2000, 20
INSTRUCTIONS = (
    "Each tool gives a task to an agent, team or workflow, which acts under its owner's policy. "
    "If a task is still running or needs a person, do not start it again: use remit_get_task."
)


class Run(Struct, forbid_unknown_fields=True):
    input: Annotated[str, Meta(description="What to do.")]
    thread_id: Annotated[str, Meta(description="Calls with one id share a conversation.")] = ""


class GetTask(Struct, forbid_unknown_fields=True):
    """Wait for a task to end or to need a person, and give its result or where it stands."""

    task_id: str
    wait: Annotated[float, Meta(ge=0, le=WAIT, description="The most seconds to wait.")] = WAIT
    offset: Annotated[int, Meta(ge=0, description="Where to go on in a long output.")] = 0


class CancelTask(Struct, forbid_unknown_fields=True):
    """Cancel a task. What it has already done stays done."""

    task_id: str


class AnswerQuestion(Struct, forbid_unknown_fields=True):
    """Pass on the user's answer to a task's question, and wait for the task. Ask the user first."""

    task_id: str
    request_id: str
    answer: str


_OWN: dict[str, type[GetTask | CancelTask | AnswerQuestion]] = {
    "remit_get_task": GetTask,
    "remit_cancel_task": CancelTask,
    "remit_answer_question": AnswerQuestion,
}


async def offered(gateway: Gateway, caller: Caller) -> list[types.Tool]:
    runs = [
        types.Tool(
            name=each.name,
            description=each.description or f"Give a task to the {each.kind} {each.name}.",
            input_schema=_state_schema(each) or _schema(Run),
        )
        for each in await sessions.personas(gateway, caller)
        if each.name not in _OWN
    ]
    return runs + [
        types.Tool(
            name=name,
            description=kind.__doc__,
            input_schema=_schema(kind),
            annotations=types.ToolAnnotations(read_only_hint=kind is GetTask),
        )
        for name, kind in _OWN.items()
    ]


@dataclass
class Call:
    gateway: Gateway
    caller: Caller
    task_id: str
    """For the task that it may start."""
    report: Callable[[float, None, str], Awaitable[None]] | None
    """Takes text as it comes, if the client has asked for progress."""

    async def make(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        gateway, caller = self.gateway, self.caller
        match _read(arguments, _OWN[name]) if name in _OWN else None:
            case GetTask(task_id, wait, offset):
                return result_of(await tasks.get(gateway, caller, task_id, wait), offset)
            case CancelTask(task_id):
                task = await tasks.control(gateway, caller, task_id, "cancel", WAIT)
                return result_of(task).model_copy(update={"is_error": False})
            case AnswerQuestion(task_id, request_id, answer):
                caller.require(May.DECIDE)
                task = await tasks.get(gateway, caller, task_id)
                questions = [request for request in task.requests if request.kind == "question"]
                said = sessions.Response(content=answer, request_id=request_id)
                await sessions.respond(gateway, caller, questions, said)
                return result_of(await tasks.get(gateway, caller, task_id, WAIT))
        return result_of(await self._run(name, arguments))

    async def _run(self, name: str, arguments: dict[str, Any]) -> Task:
        gateway, caller = self.gateway, self.caller
        caller.require(May.SUBMIT)
        is_state = _state_schema(await registry.agent(gateway, caller, name)) is not None
        run = Run(msgspec.json.encode(arguments).decode()) if is_state else _read(arguments, Run)
        goal = Goal(self.task_id, run.input, name, run.thread_id or None, stream=bool(self.report))
        (sent,) = await goals.submit(gateway, caller, [goal])
        if sent.outcome == "conflict":  # Some clients use a request's id again.
            sent = await goals.submit_one(gateway, caller, replace(goal, goal_id=f"mcp-{new_id()}"))
        try:
            if self.report:
                await self._narrate(sent, self.report)
            wait = 0 if self.report else WAIT
            return await tasks.get(gateway, caller, sent.task_id, wait, sent.receipt)
        except Refused as refused:
            if refused.status != 503:
                raise
            return Task(task_id=sent.task_id, status="scheduled")  # An error invites a second one.

    async def _narrate(self, sent: Submission, report: Callable[..., Awaitable[None]]) -> None:
        shown, count = Shown(sent.task_id), 0
        batches = streams.follow(self.gateway, self.caller, sent.task_id, None, sent.receipt, WAIT)
        async with aclosing(batches):
            async for batch in batches:
                if text := "".join(shown.add(item.event) for item in batch):
                    count += len(text)
                    await report(count, None, text)


def refused(why: Refused) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=str(why))],
        structured_content={"code": why.code},
        is_error=True,
    )


def result_of(task: Task, offset: int = 0) -> types.CallToolResult:
    """Of a bounded size, which suits both a model's window and a client that never reads it."""
    output, end = task.output or "", offset + PAGE
    pending = [Escalation.of(request) for request in task.requests[:_REQUESTS]]
    facts = {
        "task_id": task.task_id,
        "status": task.status,
        "output": output[offset:end] if task.status == "completed" else None,
        "next_offset": end if len(output) > end else None,
        "error_code": task.error_code,
        "error": task.error,
        "requests": [
            {"request_id": each.request_id, "kind": each.kind, "prompt": each.prompt[:_PROMPT]}
            for each in pending
        ],
    }
    facts = {name: value for name, value in facts.items() if value or value == ""}
    return types.CallToolResult(
        content=[types.TextContent(text=text) for text in _words(task, facts)],
        structured_content=facts,
        is_error=task.status in ("failed", "cancelled"),
    )


def _words(task: Task, facts: dict[str, Any]) -> list[str]:
    """The same for a client that shows its model only text."""
    again = f"remit_get_task with task_id {task.task_id}"
    if task.status == "completed":
        more = facts.get("next_offset")
        return [facts["output"], *([f"For more, use {again} and offset {more}."] if more else [])]
    if task.done:
        why = f" ({task.error_code}): {task.error}" if task.error else "."
        return [f"Task {task.task_id} ended as {task.status}{why}"]
    asked = [
        f"Question {each['request_id']}, for remit_answer_question: {each['prompt']}"
        if each["kind"] == "question"
        else f"Request {each['request_id']}, which a person decides in Remit: {each['prompt']}"
        for each in facts.get("requests", ())
    ]
    return [f"The task is {task.status}. Do not start it again: later, use {again}.", *asked]


def _state_schema(info: AgentInfo) -> dict[str, Any] | None:
    """None for one that takes plain text."""
    text = info.graph.state_schema if info.graph and not info.graph.input else ""
    return _as_object(msgspec.json.decode(text)) if text else None


def _schema(kind: type) -> dict[str, Any]:
    return _as_object(msgspec.json.schema(kind)) or {}


def _as_object(schema: dict[str, Any]) -> dict[str, Any] | None:
    """MCP wants `"type": "object"` at the top, where a schema may have only a reference."""
    named = schema.get("$defs", {})
    if name := schema.get("$ref", "").removeprefix("#/$defs/"):
        is_used = "$ref" in str(named)
        schema = named.get(name, {}) | ({"$defs": named} if is_used else {})
    return schema if schema.get("type") == "object" else None


def _read(arguments: dict[str, Any], kind: type[T]) -> T:
    try:
        return msgspec.convert(arguments, kind)
    except msgspec.ValidationError as error:
        detail = f"The arguments cannot be used: {str(error)[:200]}."
        raise invalid(detail, "Follow the tool's schema.") from None
