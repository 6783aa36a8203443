"""The executor's rules. Each message is recorded, and then the task proceeds as far as it can."""

from typing import Any

import msgspec

from remit import handing_over
from remit.budgets import Asker
from remit.progress import Call
from remit.runtime.service import IDLE, Agenda, Context, Decisions, Leaving, Overdue, Send, Slot
from remit_executor import controls, intake, live, model_calls, queueing
from remit_executor.asking import REASON_LENGTH, ask_to_start
from remit_executor.definitions import Deployed
from remit_executor.ending import fail, finish, next_call_id, stop
from remit_executor.erasing import erase
from remit_executor.task import Task
from remit_schemas import topics
from remit_schemas.events import executor as events
from remit_schemas.messages import (
    Ask,
    CallApproved,
    CallSettled,
    CallWaits,
    Drawn,
    Erase,
    Fork,
    ModelAnswered,
    Suspend,
)
from remit_schemas.public import Goal, TaskControl
from remit_schemas.record import LiveStatus

Ctx = Context[Deployed]

_EVIDENCE_IN_FLIGHT = 32 * topics.MIB
_ENDS_THE_TASK = {"rejected": "approval_rejected", "expired": "approval_expired"}


def decide(task: Task, message: Any, ctx: Ctx) -> Decisions:
    streams = task.progress.accepted.streams or (isinstance(message, Goal) and message.stream)
    decisions = _decide(task, message, ctx)
    return live.announcing(decisions, task, ctx.now) if streams else decisions


def _decide(task: Task, message: Any, ctx: Ctx) -> Decisions:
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
        case _ if not task.accepted:
            if task.kept and ctx.now >= task.kept[-1].until:
                yield events.ControlDropped()
        case ModelAnswered():
            yield from model_calls.hear(task, message, ctx)
        case CallSettled() | CallWaits() | CallApproved():
            if call := task.progress.open_calls.get(message.call_id):
                yield from _hear_call(task, call, message, ctx)
        case Slot() | Leaving():
            yield from task.attempts.track(message, ctx)
        case Drawn():
            yield from task.allowance.hear(message, Asker("executor", task.about.home), ctx)
        case Overdue():
            limit = ctx.world.known[task.definition].timeout_ms / 1000
            yield from model_calls.failed(task, "timeout", f"It gave no reply in {limit:g} s.", ctx)
        case _:
            yield from queueing.hear(task, message, ctx)
    if task.accepted:
        yield from _proceed(task, ctx)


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
    if task.attempts.worker or (ready and not task.allowance.is_awaited):
        plan = model_calls.agenda(task, ctx)
    limits = () if progress.stopping else (progress.accepted.deadline, _time_is_up_at(task, ctx))
    wake_at = min(filter(None, (plan.wake_at, task.place.wake_at, *limits)), default=0)
    busy = status in ("scheduled", "running") and not task.awaits_turn
    return Agenda(wake_at, plan.work, busy, bool(stranded), task.definition)


def _hear_call(
    task: Task, call: Call, news: CallSettled | CallWaits | CallApproved, ctx: Ctx
) -> Decisions:
    starting = call.id == task.start_call
    if isinstance(news, CallWaits):
        yield events.CallDelayed(call.id, news.request_id, news.stranded)
        if task.paused and news.request_id:
            yield Send(topics.POLICY_ASKS, news.request_id, Suspend(True))
    elif isinstance(news, CallApproved):
        yield events.CallReleased(call.id, news.approvers, news.edited)
    elif starting and news.outcome == "ok":
        yield events.TaskAdmitted()
    else:
        yield events.CallEnded(call.id, news.outcome, news.output, news.error)
        if code := _ENDS_THE_TASK.get(news.outcome):
            yield from stop(task, ctx, "failed", code, news.error, warning=news.error)
        elif news.error_code or starting:
            yield from fail(task, ctx, news.error_code or "policy_denied", news.error)


def _proceed(task: Task, ctx: Ctx) -> Decisions:
    progress = task.progress
    if not task.memo:  # Its fingerprint is content too. An empty reply must not pass for an answer.
        yield from stop(task, ctx, "failed", "internal")
    if task.attempts.is_lost(ctx):
        yield from model_calls.failed(task, "lost", "The executor stopped during the call.", ctx)
    reply = None if progress.stopping or task.paused else progress.reply
    if reply and not reply.tool_calls and not reply.is_sent_back:
        if not reply.objection:
            yield from finish(task, "completed", ctx)
            return
        error = f"The answer does not fit the agent's output type. {reply.objection}"
        yield from fail(task, ctx, "invalid_output", error)
    yield from _mind_the_time(task, ctx)
    if reply and not progress.stopping and task.definition in ctx.world.known:
        if progress.taken < len(reply.tool_calls):
            yield from _take_up_calls(task, reply, ctx)
        if task.models_turn and task.first_step < task.steps:
            yield from _hand_over(task, ctx)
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


def _mind_the_time(task: Task, ctx: Ctx) -> Decisions:
    if 0 < task.progress.accepted.deadline <= ctx.now:
        return fail(task, ctx, "deadline_exceeded", "The goal's deadline passed.")
    if 0 < _time_is_up_at(task, ctx) <= ctx.now:
        error = f"The task had worked for {task.working.read(ctx.now) / 1000:g} s. Raise max_time."
        return fail(task, ctx, "limit_exceeded", error)
    return ()


def _time_is_up_at(task: Task, ctx: Ctx) -> int:
    pinned, watch = ctx.world.known.get(task.definition), task.working
    if not (pinned and pinned.max_time_ms and watch.since):
        return 0
    return watch.since + pinned.max_time_ms - watch.total_ms


def _take_up_calls(task: Task, reply: events.ModelReplied, ctx: Ctx) -> Decisions:
    progress, pinned = task.progress, ctx.world.known[task.definition]
    if limit := model_calls.reached_limit(task, pinned):
        yield from fail(task, ctx, "limit_exceeded", limit)
    names = ctx.world.catalog.callable_by(pinned)
    reason = (reply.explanation or reply.text)[:REASON_LENGTH]
    for use in reply.tool_calls[progress.taken :]:
        if len(progress.open_calls) * len(progress.accepted.context) > _EVIDENCE_IN_FLIGHT:
            return  # Each ask carries the evidence. The rest follow as these end.
        call_id = next_call_id(task)
        if use.name in names:
            yield events.ToolRequested(call_id, use.name)
            ask = Ask("action", call_id, use.name, use.arguments, progress.accepted.context, reason)
            yield Send(topics.POLICY_ASKS, call_id, ask)
        else:
            yield events.ToolRequested(call_id, "")
            error = f"There is no tool {use.name[:64]!r}. Tools: {', '.join(names) or 'none'}."
            yield events.CallEnded(call_id, "denied", error=error)


def _hand_over(task: Task, ctx: Ctx) -> Decisions:
    """The other agent needs its own `task:run`, and acts under its own grants."""
    ours = [
        spec.name for spec in ctx.world.known[task.definition].tools if spec.service == "executor"
    ]
    made = (
        call.tool for call in task.rounds[-1].calls if call.outcome == "ok" and call.tool in ours
    )
    if not ours or not (name := next(made, "").removeprefix(handing_over.PREFIX)):
        return
    if (heir := ctx.world.current.get(name)) is None:
        error = f"The task was handed over to {name!r}, which the app no longer has."
        yield from fail(task, ctx, "unknown_agent", error)
        return
    if limit := model_calls.reached_limit(task, heir):
        yield from fail(task, ctx, "limit_exceeded", f"It cannot go to {name}. {limit}")
        return
    former, task.about = task.about.agent, msgspec.structs.replace(task.about, agent=heir.name)
    call_id = f"{task.progress.accepted.run}-0.{len(task.former_definitions) + 1}"
    yield events.TaskHandedOver(former, heir.name, heir.digest, heir.version, call_id)
    yield ask_to_start(task)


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
