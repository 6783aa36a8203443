"""Child tasks. A goal's tasks share a partition and a key, and speak within one transaction."""

from base64 import b32hexencode
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from remit.own_tools import DELEGATE, PART
from remit.progress import Call
from remit.redaction import redact, redact_json
from remit.runtime.service import Context, Decisions, Tell
from remit_executor.definitions import Deployed
from remit_executor.task import Task
from remit_schemas.events import executor as events
from remit_schemas.messages import CallWaits
from remit_schemas.public import TaskControl
from remit_schemas.record import About, CallOutcome

Ctx = Context[Deployed]

_MARK = b"child"
"""In place of a fingerprint. No goal has it, so none can take a child's id."""


class Birth(NamedTuple):
    about: About
    accepted: events.TaskAccepted
    delegated: events.TaskDelegated


class Ending(NamedTuple):
    """To the parent."""

    child: events.ChildEnded
    call: events.CallEnded


def ancestors(task: Task, ctx: Ctx) -> Iterator[Task]:
    """The parent first."""
    while task.progress.parent:
        task = ctx.peek(task.progress.parent.parent_task_id)
        yield task


def tell_ancestors(task: Task, news: events.DescendantsCounted, ctx: Ctx) -> Decisions:
    return [Tell(each.about.task_id, news) for each in ancestors(task, ctx)]


def start(task: Task, call: Call, arguments: str, ctx: Ctx) -> Decisions:
    pinned, world = ctx.world.known[task.definition], ctx.world
    is_part = call.tool.startswith(PART)
    name = call.tool.removeprefix(PART if is_part else DELEGATE)
    child = world.deployed.get(f"{pinned.name}/{name}" if is_part else name)
    if child is None:
        yield events.CallEnded(call.id, "error", error=f"The app no longer has {name!r}.")
        return
    if limit := _reached_limit(task, ctx):
        yield events.CallEnded(call.id, "error", error=f"{name} was not started. {limit}")
        return
    task_id, goal = _new_id(call.id, ctx), task.progress.accepted
    agent = task.about.agent if is_part else name
    kinds = sorted({*task.about.redact, *child.redact})
    more = [kind for kind in kinds if kind not in task.about.redact]
    chain = [*task.about.chain, task.about.agent]
    about = replace(task.about, task_id=task_id, agent=agent, redact=kinds, chain=chain)
    accepted = events.TaskAccepted(
        run=new_run(ctx),
        at=ctx.now,
        definition=child.digest,
        agent_version=task.agent_version if is_part else child.version,
        subject=goal.subject,
        input=redact_json(msgspec.json.decode(arguments)["input"], more),
        context=redact_json(goal.context, more),
        success_criteria=redact_json(goal.success_criteria, more) * (is_part and call.reads_chat),
        metadata={key: redact(value, more) for key, value in goal.metadata.items()},
        fingerprint=_MARK,
        streams=goal.streams,
    )
    caller = task.flow.callers[call.id] if task.flow else None
    delegated = events.TaskDelegated(
        task.about.task_id,
        call.id,
        len(task.chat) if call.reads_chat else -1,
        world.step(task.definition, caller.step).timeout_ms if caller else 0,
        redact(call.reason, more),
    )
    counted = events.DescendantsCounted(tasks=1, keep_content_ms=child.keep_content_ms)
    yield events.ChildStarted(call.id, task_id, agent)
    yield counted
    yield from tell_ancestors(task, counted, ctx)
    yield Tell(task_id, Birth(about, accepted, delegated), begets=True)
    if task.paused:
        yield Tell(task_id, TaskControl(task_id, "pause"))


def new_run(ctx: Ctx) -> str:
    return b32hexencode(ctx.random.randbytes(10)).decode().lower()


def report(task: Task, parent: events.TaskDelegated) -> Tell:
    """The child has its result."""
    progress, agent = task.progress, task.about.agent
    stopping, answer = progress.stopping, progress.answer
    status, code = (stopping.status, stopping.error_code) if stopping else ("completed", "")
    outcome: CallOutcome = "ok" if not stopping else "error" if code else "cancelled"
    output = error = ""
    if stopping:
        error = f"{agent} failed ({code}). {stopping.error}" if code else f"{agent} was cancelled."
    elif answer:
        output = answer.output or msgspec.json.encode(answer.text).decode()
    warnings = [f"{agent}: {warning}" for warning in progress.warnings]
    child = events.ChildEnded(parent.call_id, status, code, warnings)
    if answer and not stopping:
        child = replace(child, explanation=answer.explanation, criteria=answer.criteria)
    return Tell(
        parent.parent_task_id,
        Ending(child, events.CallEnded(parent.call_id, outcome, output, error)),
    )


def show_waiting(task: Task, parent: events.TaskDelegated, ctx: Ctx) -> Decisions:
    """A parent waits for whatever its child waits for."""
    progress, above = task.progress, ctx.peek(parent.parent_task_id)
    call, stranded = above.progress.open_calls[parent.call_id], progress.stranded
    request_id = next(filter(None, (each.request_id for each in progress.open_calls.values())), "")
    if task.paused and not (above.paused or progress.stopping):
        request_id, stranded = "", f"Its child task {ctx.stream} is paused."
    if (bool(request_id), stranded) != (bool(call.request_id), call.stranded):
        yield Tell(parent.parent_task_id, CallWaits(call.id, request_id, stranded))


def _new_id(call_id: str, ctx: Ctx) -> str:
    """One that belongs to this partition, so that a control which names it comes straight here."""
    while not ctx.is_here(task_id := f"{call_id}.{ctx.random.getrandbits(40):010x}"):
        pass
    return task_id


def _reached_limit(task: Task, ctx: Ctx) -> str:
    for depth, each in enumerate((task, *ancestors(task, ctx)), 1):
        if pinned := ctx.world.known.get(each.definition):
            if depth > pinned.max_depth:
                return f"It would be {depth} levels below {pinned.name}. Raise its max_depth."
            if each.descendants >= pinned.max_descendants:
                count = each.descendants
                return f"{pinned.name} has had {count:,} tasks below it. Raise its max_descendants."
    return ""
