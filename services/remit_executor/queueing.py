"""What a task waits for before it asks policy whether it may start: its time, then a slot of its
fleet, then its turn in its thread.

The thread comes last, so whoever holds up a thread waits for nothing else, and no two tasks can
wait for each other.
"""

from typing import NamedTuple

from remit.runtime.service import Context, Decisions, Tell
from remit.schedule import FIRING
from remit_executor.asking import ask_to_start
from remit_executor.definitions import Deployed
from remit_executor.goals import Fault, closed_to
from remit_executor.task import Task
from remit_executor.telling import tell
from remit_executor.thread import Join, YourTurn
from remit_schemas import fleets
from remit_schemas.events import executor as events
from remit_schemas.events.fleets import FLEET_STREAM, JobAccepted, JobLetGo
from remit_schemas.events.schedules import SCHEDULE_STREAM, DelayEnded, TaskDelayed
from remit_schemas.messages import CallSettled
from remit_schemas.public import Goal, TaskControl

Ctx = Context[Deployed]


class _Joined(NamedTuple):
    """To itself, after `Join`. Tasks that are let go together would all find the thread empty."""


def enrol(task: Task, goal: Goal, is_over: bool, ctx: Ctx) -> Decisions:
    """Its run counts even a job that ends before it could wait."""
    about, job = task.about, JobAccepted(goal.fleet or "", goal.run_id or "")
    yield job
    is_delayed = (goal.not_before or 0) > ctx.now
    joining = fleets.JoinFleet(
        job.run_id,
        ctx.stream,
        about.requested_by,
        about.scope,
        "faulty" if is_over else "delayed" if is_delayed else "queued",
    )
    yield tell(FLEET_STREAM + job.fleet, joining, ctx)


def enter(task: Task, goal: Goal, ctx: Ctx) -> Decisions:
    if goal.not_before and goal.not_before > ctx.now:
        yield TaskDelayed(goal.not_before)
    is_held = bool(task.place.wake_at or task.place.awaits_slot)
    if is_held or (task.has_thread and ctx.peek(task.about.home).queue):
        yield events.TurnAwaited(True, ctx.now)
    else:
        yield ask_to_start(task)
    if task.has_thread:  # Even a held task opens it now, so that no stranger can meanwhile.
        yield _join(task, queues=not is_held)


def hear(task: Task, message: object, ctx: Ctx) -> Decisions:
    """Gets each `Tick`, and whatever else the task's other rules have no use for."""
    place = task.place
    if isinstance(message, fleets.DismissJob):
        yield Tell(ctx.stream, TaskControl(ctx.stream, "cancel", message.requested_by))
    elif not task.awaits_turn or 0 < task.progress.accepted.deadline <= ctx.now:
        return
    elif isinstance(message, fleets.RefuseJob):
        error = f"The fleet has {message.max_queue:,} jobs waiting. Retry, or raise its max_queue."
        yield from _turn_away(task, Fault("limit_exceeded", error), ctx)
    elif isinstance(message, fleets.ReleaseJob) and place.awaits_slot:
        yield JobLetGo(ctx.now)
        yield from _go_to_thread(task, ctx)
    elif 0 < place.wake_at <= ctx.now:
        yield DelayEnded(ctx.now)
        if job := place.job:
            yield tell(FLEET_STREAM + job.fleet, fleets.JobDue(job.run_id, ctx.stream), ctx)
        else:
            yield from _go_to_thread(task, ctx)
    elif isinstance(message, YourTurn) or (isinstance(message, _Joined) and _is_first(task, ctx)):
        yield from _start(task, ctx)


def leave(task: Task, ctx: Ctx) -> Decisions:
    """The task has its result."""
    assert task.progress.finished
    status = task.progress.finished.status
    if job := task.place.job:
        yield tell(FLEET_STREAM + job.fleet, fleets.LeaveFleet(job.run_id, ctx.stream, status), ctx)
    elif ctx.stream.startswith(FIRING):
        name = ctx.stream.removeprefix(FIRING).partition("/")[0]
        yield tell(SCHEDULE_STREAM + name, fleets.LeaveSchedule(ctx.stream, status), ctx)


def _go_to_thread(task: Task, ctx: Ctx) -> Decisions:
    if not task.has_thread:
        yield from _start(task, ctx)
    elif fault := closed_to(task.about, ctx.peek(task.about.home)):
        yield from _turn_away(task, fault, ctx)
    else:
        yield _join(task, queues=True)
        yield Tell(ctx.stream, _Joined())


def _join(task: Task, queues: bool) -> Tell:
    accepted = task.progress.accepted
    return Tell(task.about.home, Join(task.about, accepted.subject, accepted.input, queues))


def _is_first(task: Task, ctx: Ctx) -> bool:
    return next(iter(ctx.peek(task.about.home).queue), "") == ctx.stream


def _start(task: Task, ctx: Ctx) -> Decisions:
    yield events.TurnAwaited(False, ctx.now)
    yield ask_to_start(task)


def _turn_away(task: Task, fault: Fault, ctx: Ctx) -> Decisions:
    """The question whether it may start has its answer, with no need to ask policy."""
    yield events.TurnAwaited(False, ctx.now)
    settled = CallSettled(task.start_call, "cancelled", error=fault.message, error_code=fault.code)
    yield Tell(ctx.stream, settled)
