"""How a task ends. One that must end early first withdraws its open calls and waits for their
outcomes, so that its result says what really ran."""

from remit.runtime.service import Context, Decisions, Publish, Send, Tell
from remit_executor import family, history, queueing
from remit_executor.asking import withdrawal
from remit_executor.definitions import Deployed
from remit_executor.erasing import erase
from remit_executor.task import Task
from remit_executor.thread import Leave
from remit_schemas import topics
from remit_schemas.events import executor as events
from remit_schemas.messages import Erase, TaskEnded
from remit_schemas.record import FinalStatus

Ctx = Context[Deployed]


def fail(task: Task, ctx: Ctx, code: str, error: str) -> Decisions:
    return stop(task, ctx, "failed", code, error)


def stop(
    task: Task, ctx: Ctx, status: FinalStatus, code: str = "", error: str = "", warning: str = ""
) -> Decisions:
    progress, attempts = task.progress, task.attempts
    if progress.stopping:
        return
    yield events.TaskStopping(status, code, error, warning)
    yield from task.allowance.end({} if attempts.worker else None)
    if attempts.worker:
        model = model_name(task, ctx)
        yield events.ModelFailed(model, attempts.number, "abandoned", attempts.elapsed(ctx))
    if task.awaits_turn:  # Policy has not been asked.
        yield events.CallEnded(task.start_call, "cancelled")
    yield from map(withdrawal, progress.open_calls.values())
    for _ in range(progress.taken, len(progress.reply.tool_calls) if progress.reply else 0):
        call_id = next_call_id(task)
        yield events.ToolRequested(call_id, "")
        yield events.CallEnded(call_id, "cancelled", error="The task ended before this call ran.")


def finish(task: Task, status: FinalStatus, ctx: Ctx) -> Decisions:
    progress = task.progress
    yield events.TaskFinished(
        status=status,
        at=ctx.now,
        duration_ms=max(0, ctx.now - max(progress.accepted.at, task.place.let_go_at)),
        approval_wait_ms=task.awaiting_people.read(ctx.now),
        error_code=progress.stopping.error_code if progress.stopping else "",
        agent_version=task.agent_version,
        cost_usd=progress.own_cost_usd,
        total_cost_usd=progress.cost_usd,
        parent_task_id=progress.parent.parent_task_id if progress.parent else "",
    )
    if progress.parent:  # The result, the thread and the key are its root's.
        yield family.report(task, progress.parent)
        return
    yield Publish(
        topics.RESULTS,
        ctx.stream,
        progress.result(task.about, bool(task.erasure or task.discarded)),
    )
    agents = filter(None, map(ctx.world.known.get, (task.definition, *task.former_definitions)))
    kept = task.keep_content_ms, *(agent.keep_content_ms for agent in agents)
    keep = min(filter(None, kept), default=0)
    if task.has_thread:
        yield Tell(
            task.about.home,
            Leave(ctx.stream, history.turn_of(task), keep, history.states_of(task, ctx)),
        )
        if not ctx.is_here(ctx.stream):
            ended = TaskEnded(task.memo or b"")
            yield Send(topics.EXECUTOR_INBOX, ctx.stream, ended, home=ctx.stream, shares=True)
    yield from queueing.leave(task, ctx)
    if task.erasure:
        yield erase(Erase(ctx.key_id, task.erasure.requested_by))
    elif keep:
        yield erase(Erase(ctx.key_id, due=ctx.now + keep))


def model_name(task: Task, ctx: Ctx) -> str:
    pinned = ctx.world.known.get(task.definition)
    return ctx.world.model(pinned, task.fallbacks) if pinned else ""


def next_call_id(task: Task) -> str:
    return f"{task.progress.accepted.run}-{len(task.progress.calls) + 1}"
