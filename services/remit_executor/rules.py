"""The executor's rules. Each message is recorded, and then the task proceeds as far as it can.

An agent's model drives its task (`replying`), and a workflow's graph drives its own (`steps`).
Both make the same calls, so all else here is the same for the two.
"""

from typing import Any

from remit.budgets import Asker
from remit.runtime.service import (
    IDLE,
    Agenda,
    Context,
    Decisions,
    Leaving,
    Overdue,
    Slot,
    Tell,
    Tick,
)
from remit_executor import (
    calls,
    chat,
    controls,
    family,
    intake,
    limits,
    live,
    model_calls,
    queueing,
    replying,
    steps,
)
from remit_executor.asking import ask_to_start
from remit_executor.definitions import Deployed
from remit_executor.ending import fail, finish, stop
from remit_executor.erasing import erase
from remit_executor.task import Task
from remit_schemas.events import executor as events
from remit_schemas.messages import (
    CallApproved,
    CallSettled,
    CallWaits,
    Drawn,
    Erase,
    Fork,
    ModelAnswered,
    StepComputed,
    Withdraw,
)
from remit_schemas.public import Goal, TaskControl
from remit_schemas.record import LiveStatus, Post

Ctx = Context[Deployed]


def decide(task: Task, message: Any, ctx: Ctx) -> Decisions:
    streams = task.progress.accepted.streams or (isinstance(message, Goal) and message.stream)
    decisions = _decide(task, message, ctx)
    return live.announcing(decisions, task, ctx.now) if streams else decisions


def _decide(task: Task, message: Any, ctx: Ctx) -> Decisions:
    was_models_turn = task.models_turn
    match message:
        case Erase() if task.accepted and message.key_id == ctx.key_id:
            yield events.ErasureAwaited(message.requested_by)
            yield from stop(task, ctx, "cancelled")
        case Erase():
            yield erase(message)
        case _ if task.forwarded_to:
            yield from intake.point_on(task, message)
        case Goal():
            yield from intake.accept(task, message, ctx)
        case Fork():
            yield from intake.accept(task, message.goal, ctx, message)
        case TaskControl():
            yield from controls.control(task, message, ctx)
        case family.Birth():
            task.about = message.about
            yield from (message.accepted, message.delegated)
            yield ask_to_start(task)
        case _ if not task.accepted:
            if task.kept and ctx.now >= task.kept[-1].until:
                yield events.ControlDropped()
        case Withdraw():  # From its parent. Unlike a control, it is not kept if it comes too late.
            yield from stop(task, ctx, "cancelled")
        case ModelAnswered():
            before = task.progress.usage
            yield from model_calls.hear(task, message, ctx)
            if task.progress.parent and (spent := task.progress.usage_since(before)):
                # It proceeds once those above have counted this, since their limits are its own.
                yield from family.tell_ancestors(task, spent, ctx)
                yield Tell(ctx.stream, Tick())
                return
        case CallSettled() | CallWaits() | CallApproved():
            if call := task.progress.open_calls.get(message.call_id):
                yield from calls.hear(task, call, message, ctx)
        case StepComputed() | Overdue() if task.flow:
            if _may_act(task, ctx):  # Else it runs again later.
                computed = steps.overdue(message.work) if isinstance(message, Overdue) else message
                yield from steps.hear(task, task.flow, computed, ctx)
        case Slot() | Leaving():
            yield from (task.flow or task).attempts.track(message, ctx)
        case family.Ending():
            yield from message
        case events.DescendantsCounted():
            yield message
        case Post():
            yield chat.posted(message)
        case Drawn():
            yield from task.allowance.hear(message, Asker("executor", task.about.home), ctx)
        case Overdue():
            limit = ctx.world.known[task.definition].timeout_ms / 1000
            yield from model_calls.failed(task, "timeout", f"It gave no reply in {limit:g} s.", ctx)
        case _:
            yield from queueing.hear(task, message, ctx)
    if task.accepted:
        yield from _proceed(task, was_models_turn, ctx)


def agenda(task: Task, ctx: Ctx) -> Agenda:
    progress = task.progress
    if not task.accepted:
        return IDLE if task.forwarded_to else Agenda(wake_at=task.kept[-1].until)
    status, stranded = _status(task, ctx)
    ready = task.models_turn and status == "running"
    is_unreadable = not (task.memo or progress.stopping)
    if stranded != progress.stranded or is_unreadable or (ready and model_calls.undrawn(task, ctx)):
        return Agenda(wake_at=1)  # The deployment or a budget has changed, or the content is gone.
    plan = IDLE
    if task.flow and _may_act(task, ctx):
        plan = steps.agenda(task, task.flow, ctx)
    elif task.attempts.worker or (ready and not task.allowance.is_awaited):
        plan = model_calls.agenda(task, ctx)
    ends = (
        () if progress.stopping else (progress.accepted.deadline, limits.time_is_up_at(task, ctx))
    )
    wake_at = min(filter(None, (plan.wake_at, task.place.wake_at, *ends)), default=0)
    busy = status in ("scheduled", "running") and not task.awaits_turn and not task.only_waits
    return Agenda(wake_at, plan.work, busy, bool(stranded), task.definition)


def _may_act(task: Task, ctx: Ctx) -> bool:
    return not (task.paused or task.progress.stopping or ctx.world.lacks(task.definition))


def _proceed(task: Task, was_models_turn: bool, ctx: Ctx) -> Decisions:
    progress = task.progress
    if not task.memo:  # Its fingerprint is content too. An empty reply must not pass for an answer.
        yield from stop(task, ctx, "failed", "internal")
    if task.attempts.is_lost(ctx):
        yield from model_calls.failed(task, "lost", "The executor stopped during the call.", ctx)
    if progress.answer and not (progress.stopping or task.paused or progress.open_calls):
        yield from finish(task, "completed", ctx)
        return
    yield from _mind_the_time(task, ctx)
    if (pinned := ctx.world.known.get(task.definition)) and not progress.stopping:
        if not pinned.graph:
            yield from replying.proceed(task, was_models_turn, ctx)
        elif task.flow:
            yield from steps.proceed(task, task.flow, ctx)
        elif task.admitted:
            yield from steps.begin(task, ctx)
    status, stranded = _status(task, ctx)
    if task.allowance.refusal:
        yield from fail(task, ctx, "budget_exceeded", task.allowance.refusal)
    elif task.attempts.worker:
        pass
    elif task.models_turn and status == "running":
        yield from model_calls.prepare(task, ctx)
    elif task.allowance.draw_id:  # Others must not wait for a task that is paused.
        yield from task.allowance.end()
    if progress.stopping:
        if not progress.open_calls:
            yield from finish(task, progress.stopping.status, ctx)
            return
        status, stranded = _status(task, ctx)
    if (status, stranded) != (progress.status, progress.stranded):
        yield events.StatusChanged(status, ctx.now, stranded)
    if progress.parent:
        yield from family.show_waiting(task, progress.parent, ctx)


def _mind_the_time(task: Task, ctx: Ctx) -> Decisions:
    if 0 < task.progress.accepted.deadline <= ctx.now:
        return fail(task, ctx, "deadline_exceeded", "The goal's deadline passed.")
    if 0 < limits.time_is_up_at(task, ctx) <= ctx.now:
        error = f"The task had worked for {task.working.read(ctx.now) / 1000:g} s. Raise max_time."
        return fail(task, ctx, "limit_exceeded", error)
    return ()


def _status(task: Task, ctx: Ctx) -> tuple[LiveStatus, str]:
    """With what the task lacks, if it is stranded."""
    calls = task.progress.open_calls.values()
    stranded = "" if task.progress.stopping else ctx.world.lacks(task.definition)
    awaiting = False
    for call in calls:
        stranded, awaiting = stranded or call.stranded, awaiting or bool(call.request_id)
    if task.paused and not task.progress.stopping:
        return "paused", stranded
    if awaiting:
        return "awaiting_approval", stranded
    if stranded:
        return "paused", stranded
    return ("running" if task.admitted else "scheduled"), ""
