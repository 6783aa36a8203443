"""Cancelling, pausing, resuming and migrating a task."""

from remit.runtime.service import Context, Decisions, Refuse, Send
from remit_executor.definitions import Deployed
from remit_executor.ending import stop
from remit_executor.task import Task
from remit_schemas import topics
from remit_schemas.events import executor as events
from remit_schemas.messages import Suspend, Withdraw
from remit_schemas.public import TaskControl
from remit_schemas.record import About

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
            yield Send(topics.POLICY_ASKS, call.request_id or call.id, Suspend(task.paused))


def _migrate(task: Task, by: str, ctx: Ctx) -> Decisions:
    current = ctx.world.current.get(task.about.agent)
    if current is None:
        detail = f"The app has no agent {task.about.agent!r}. Deploy it again, or cancel the task."
        yield Refuse("cannot_migrate", detail, ctx.stream)
        return
    if current.digest != task.definition:
        yield events.TaskMigrated(current.digest, current.version, by)
    for call in task.progress.open_calls.values():
        if call.stranded:
            yield Send(topics.POLICY_ASKS, call.id, Withdraw(call.tool))
