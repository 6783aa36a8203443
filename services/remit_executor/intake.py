"""Goals. They come to the partition of their id, which drops repeats.

A task of a thread lives in the thread's partition. Its id's stream then only points there.
"""

from remit.fingerprints import content_of
from remit.runtime.service import Context, Decisions, Forward, Refuse, Send
from remit_executor import goals, queueing
from remit_executor.controls import ENDINGS, control
from remit_executor.definitions import Deployed
from remit_executor.ending import fail
from remit_executor.task import Task
from remit_schemas import topics
from remit_schemas.events import executor as events
from remit_schemas.fleets import DismissJob, RefuseJob, ReleaseJob
from remit_schemas.messages import Fork, TaskEnded
from remit_schemas.public import Goal, TaskControl
from remit_schemas.record import About

Ctx = Context[Deployed]


def point_on(task: Task, message: object) -> Decisions:
    match message:
        case Goal():
            yield Forward(topics.EXECUTOR_GOALS, task.forwarded_to)
        case TaskControl():
            yield Forward(topics.EXECUTOR_INBOX, task.forwarded_to)
        case TaskEnded():
            yield events.ForwardingEnded(message.fingerprint)
        case ReleaseJob() | DismissJob() | RefuseJob():
            yield Send(topics.EXECUTOR_INBOX, task.about.task_id, message, home=task.forwarded_to)


def accept(task: Task, goal: Goal, ctx: Ctx, fork: Fork | None = None) -> Decisions:
    mark = ctx.digest(content_of(goal))
    if task.memo is not None:
        if task.memo != mark:
            what = "other content" if task.memo else "was erased"
            detail = f"An earlier goal has this id and {what}. Send this one under a new id."
            yield Refuse("goal_id_conflict", detail, goal.goal_id)
        return
    cancels = [kept for kept in task.kept if kept.action in ENDINGS]
    kept = [
        TaskControl(ctx.stream, k.action, k.requested_by) for k in cancels[-1:] or task.kept[-1:]
    ]
    if (home := goals.home_of(goal)) != ctx.stream and not ctx.is_here(home):
        task.about = About(ctx.stream, ctx.stream, ctx.stream)
        yield events.GoalForwarded(home)
        yield from (Send(topics.EXECUTOR_GOALS, ctx.stream, each, home=home) for each in kept)
        yield Forward(topics.EXECUTOR_GOALS, home)
        return
    task.about, accepted, fault = goals.accept(goal, mark, ctx, fork.subject if fork else "")
    yield accepted
    if fork:
        yield events.TaskForked(fork.origin_task_id, fork.origin_event, fork.rounds)
    is_over = bool(fault or cancels or 0 < accepted.deadline <= ctx.now)
    if goals.is_job(goal):
        yield from queueing.enrol(task, goal, is_over, ctx)
    if is_over:
        yield events.CallEnded(task.start_call, "cancelled")
    else:
        yield from queueing.enter(task, goal, ctx)
    if fault:
        yield from fail(task, ctx, fault.code, fault.message)
    for each in kept:
        yield from control(task, each, ctx)
