"""A schedule. Its goal is sent in the transaction that moves its timer on, and so exactly once."""

from dataclasses import dataclass, field
from typing import Any

from remit.limits import MAX_ID_LENGTH
from remit.runtime.service import Agenda, Context, Decisions, Refuse, Send, State, Tick
from remit.schedule import firing_id, first_after, last_until
from remit_executor import declarations
from remit_executor.definitions import Deployed
from remit_executor.telling import tell
from remit_schemas import topics
from remit_schemas.events import schedules as events
from remit_schemas.fleets import LeaveSchedule, ScheduleDeclared, Undeclared
from remit_schemas.public import Goal, ScheduleControl

Ctx = Context[Deployed]

_REMEMBERED, _RESTATE_AFTER = 100, 200
_NEWS_MS = 30_000
"""How long news of a deployment may take to come."""


@dataclass(slots=True)
class Schedule(State):
    declared: ScheduleDeclared | None = None
    paused: bool = False
    next_at: int = 0
    covered: int = 0
    """It outlasts changes and removal, so no time fires twice even if the clock is set back."""
    deferred_until: int = 0
    running: list[str] = field(default_factory=list)
    orders: list[str] = field(default_factory=list)
    unstated: int = 0
    """How many events there were since the last snapshot."""


def evolve(schedule: Schedule, event: events.Event) -> None:
    schedule.unstated += 1
    match event:
        case events.ScheduleDefined():
            goal = event.scope, event.input, event.context, event.metadata
            schedule.declared = ScheduleDeclared(event.target, event.timing, *goal)
            schedule.paused, schedule.next_at = event.paused, event.next_at
            schedule.running, schedule.orders = [*event.running], [*event.orders]
            schedule.covered, schedule.deferred_until, schedule.unstated = event.covered, 0, 0
        case events.ScheduleRemoved():
            schedule.declared, schedule.paused, schedule.next_at = None, False, 0
        case events.ScheduleControlled():
            schedule.paused = {"pause": True, "resume": False}.get(event.action, schedule.paused)
            schedule.next_at = event.next_at
            schedule.orders = [*schedule.orders, event.control_id][-_REMEMBERED:]
        case events.ScheduleFired():
            schedule.running = [*schedule.running, event.task_id][-_REMEMBERED:]
            schedule.next_at, schedule.covered = event.next_at, max(schedule.covered, event.due)
        case events.FiringSkipped():
            schedule.next_at, schedule.covered = event.next_at, event.until
        case events.FiringDeferred():
            schedule.deferred_until = event.until
        case events.FiringEnded():
            schedule.running.remove(event.task_id)


def decide(schedule: Schedule, message: Any, ctx: Ctx) -> Decisions:
    schedule.about = declarations.about(ctx)
    match message:
        case Tick() if schedule.declared and 0 < _wake_at(schedule) <= ctx.now:
            yield from _on_time(schedule, schedule.declared, ctx)
        case LeaveSchedule() if message.task_id in schedule.running:
            yield events.FiringEnded(message.task_id, message.status)
        case ScheduleControl():
            yield from _control(schedule, message, ctx)
        case ScheduleDeclared() | Undeclared() if not ctx.is_here(ctx.stream):
            yield tell(ctx.stream, message, ctx)
        case ScheduleDeclared() if message != schedule.declared:
            yield _defined(schedule, message, ctx)
        case Undeclared() if schedule.declared:
            yield events.ScheduleRemoved()
    if schedule.declared and schedule.unstated > _RESTATE_AFTER:
        yield _defined(schedule, schedule.declared, ctx)


def agenda(schedule: Schedule, ctx: Ctx) -> Agenda:
    return Agenda(wake_at=_wake_at(schedule))


def _wake_at(schedule: Schedule) -> int:
    return schedule.next_at and max(schedule.next_at, schedule.deferred_until)


def _on_time(schedule: Schedule, declared: ScheduleDeclared, ctx: Ctx) -> Decisions:
    # After an outage the timer is due before the deployment that ended it has been heard of.
    is_outdated = declarations.declared(ctx.world.app).get(ctx.stream) != declared
    if is_outdated and schedule.deferred_until < schedule.next_at:
        yield events.FiringDeferred(ctx.now + _NEWS_MS)
        return
    timing = declared.timing
    due = last_until(timing, schedule.next_at, ctx.now)
    if due > schedule.next_at:
        yield events.FiringSkipped("missed", schedule.next_at, due - 1, due)
    following = first_after(timing, due)
    if 0 < timing.max_delay_ms < ctx.now - due:
        yield events.FiringSkipped("missed", due, due, following)
    elif schedule.running and timing.overlap == "skip":
        yield events.FiringSkipped("overlap", due, due, following)
    else:
        name = ctx.stream.removeprefix(events.SCHEDULE_STREAM)
        yield from _fire(declared, events.ScheduleFired(firing_id(name, due), due, following), ctx)


def _fire(
    declared: ScheduleDeclared, fired: events.ScheduleFired, ctx: Ctx, by: str = ""
) -> Decisions:
    yield fired
    goal = Goal(
        fired.task_id,
        declared.input,
        declared.target,
        scope=declared.scope,
        metadata=declared.metadata,
        context=declared.context or None,
        requested_by=by or ctx.stream,
    )
    yield Send(topics.EXECUTOR_GOALS, goal.goal_id, goal, home=goal.goal_id)


def _control(schedule: Schedule, control: ScheduleControl, ctx: Ctx) -> Decisions:
    action, by = control.action.strip().lower(), (control.requested_by or "")[:MAX_ID_LENGTH]
    control_id, declared = (control.control_id or "")[:MAX_ID_LENGTH], schedule.declared
    if declared is None:
        detail = f"The app has no schedule {control.schedule[:64]!r}. See `remit schedules list`."
        yield Refuse("invalid_control", detail)
    elif control_id and control_id in schedule.orders:
        return
    elif action == "pause":
        yield events.ScheduleControlled("pause", by, control_id, 0)
    elif action == "resume":
        next_at = schedule.next_at or _next_from_now(schedule, declared, ctx)
        yield events.ScheduleControlled("resume", by, control_id, next_at)
    elif action == "fire":
        yield events.ScheduleControlled("fire", by, control_id, schedule.next_at)
        task_id = f"{firing_id(control.schedule, ctx.now)}-{ctx.random.getrandbits(40):010x}"
        yield from _fire(declared, events.ScheduleFired(task_id, 0, schedule.next_at), ctx, by)
    else:
        yield Refuse("invalid_control", f"{action[:40]!r} is no action. Use pause, resume or fire.")


def _defined(schedule: Schedule, new: ScheduleDeclared, ctx: Ctx) -> events.ScheduleDefined:
    old, timing, next_at = schedule.declared, new.timing, schedule.next_at
    keeps_times = old and (old.timing.cron, old.timing.timezone) == (timing.cron, timing.timezone)
    if not keeps_times and not schedule.paused:
        next_at = _next_from_now(schedule, new, ctx)
    state = schedule.paused, next_at, schedule.covered, schedule.running, schedule.orders
    content = new.input, new.context, new.metadata
    return events.ScheduleDefined(new.target, timing, new.scope, *state, *content)


def _next_from_now(schedule: Schedule, declared: ScheduleDeclared, ctx: Ctx) -> int:
    return first_after(declared.timing, max(ctx.now, schedule.covered))
