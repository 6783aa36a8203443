"""What a task waits for before it asks policy whether it may start: its turn in a thread."""

from remit.runtime.service import Context, Decisions, Tell
from remit_executor.asking import ask_to_start
from remit_executor.definitions import Deployed
from remit_executor.task import Task
from remit_executor.thread import Join, YourTurn
from remit_schemas.events import executor as events
from remit_schemas.public import Goal

Ctx = Context[Deployed]


def enter(task: Task, goal: Goal, ctx: Ctx) -> Decisions:
    if task.has_thread and ctx.peek(task.about.home).queue:
        yield events.TurnAwaited(True, ctx.now)
    else:
        yield ask_to_start(task)
    if task.has_thread:
        accepted = task.progress.accepted
        yield Tell(task.about.home, Join(task.about, accepted.subject, accepted.input))


def hear(task: Task, message: object, ctx: Ctx) -> Decisions:
    """Gets each `Tick`, and whatever else the task's other rules have no use for."""
    if isinstance(message, YourTurn) and task.awaits_turn:
        yield events.TurnAwaited(False, ctx.now)
        yield ask_to_start(task)


def leave(task: Task, ctx: Ctx) -> Decisions:
    """The task has its result."""
    return ()
