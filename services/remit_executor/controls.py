"""Cancelling, pausing, resuming and migrating a task."""

from remit.runtime.service import Context, Decisions, Refuse, Send, Tell
from remit_executor.definitions import Deployed
from remit_executor.ending import stop
from remit_executor.task import Task
from remit_schemas import topics
from remit_schemas.events import executor as events
from remit_schemas.events.workflows import END, START
from remit_schemas.messages import Suspend, Withdraw
from remit_schemas.public import TaskControl
from remit_schemas.record import About
from remit_schemas.tables import AgentDefinition

Ctx = Context[Deployed]

ENDINGS = ("cancel", "discard")
_CONTROL_KEPT_MS = 30 * topics.DAY


def control(task: Task, given: TaskControl, ctx: Ctx) -> Decisions:
    action, by = given.action.strip().lower(), (given.requested_by or "")[:1024]
    if action not in (*ENDINGS, "pause", "resume", "migrate"):
        detail = f"{action[:40]!r} is no action. Use cancel, pause, resume, migrate or stop_thread."
        yield Refuse("invalid_control", detail, given.task_id)
    elif not task.accepted:
        if task.memo is None and action != "migrate":
            task.about = About(ctx.stream, ctx.stream, ctx.stream)
            yield events.ControlKept(action, by, ctx.now + _CONTROL_KEPT_MS)
    elif task.progress.stopping:
        return
    elif action in ENDINGS:
        yield events.TaskControlled("cancel" if action == "cancel" else "discard", by)
        yield from stop(task, ctx, "cancelled", warning=f"Cancelled by {by}." if by else "")
    elif action == "migrate":
        yield from _migrate(task, by, ctx)
    elif task.paused != (action == "pause"):
        yield events.TaskControlled("pause" if action == "pause" else "resume", by)
        for call in task.progress.open_calls.values():
            if call.child:
                yield Tell(call.child, TaskControl(call.child, action, by))
            else:
                yield Send(topics.POLICY_ASKS, call.request_id or call.id, Suspend(task.paused))


def _migrate(task: Task, by: str, ctx: Ctx) -> Decisions:
    pinned = ctx.world.known.get(task.definition)
    name = pinned.name if pinned else task.about.agent
    current = ctx.world.deployed.get(name)
    if detail := _misfit(task, current) if current else f"The app has no agent {name!r}.":
        yield Refuse("cannot_migrate", f"{detail} Deploy it again, or cancel the task.", ctx.stream)
        return
    if current and current.digest != task.definition:
        yield events.TaskMigrated(current.digest, current.version, by)
    for call in task.progress.open_calls.values():
        if call.child:
            yield Tell(call.child, TaskControl(call.child, "migrate", by))
        elif call.stranded:
            yield Send(topics.POLICY_ASKS, call.id, Withdraw(call.tool))


def _misfit(task: Task, current: AgentDefinition) -> str:
    """Why the task cannot go on under that definition from where it stands, if it cannot."""
    if task.admitted and bool(task.flow) != bool(current.graph):
        return f"{current.name!r} has become another kind of thing: {current.kind}."
    if not (task.flow and current.graph):
        return ""
    known = {START, END, *(step.name for step in current.graph.steps)}
    needed = (b.opened.to if b.opened else b.step for b in task.flow.branches.values())
    return next((f"{current.name!r} has no step {n!r} now." for n in needed if n not in known), "")
