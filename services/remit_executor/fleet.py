"""A fleet: which of its jobs wait, and which have one of its slots.

One stream hands out all the slots, so the limits hold whatever runs where. A job keeps its slot
until it has its result. Slots are handed out on a `Tick`, and so once in a transaction.
"""

from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from remit.fleet import MAX_QUEUE, fleets_of, why_no_job
from remit.limits import MAX_ID_LENGTH, scope_fault
from remit.runtime.service import IDLE, Agenda, Context, Decisions, Refuse, State, Tick
from remit_executor import declarations
from remit_executor.definitions import Deployed
from remit_executor.telling import tell
from remit_schemas import fleets
from remit_schemas.events import fleets as events
from remit_schemas.public import FleetControl

Ctx = Context[Deployed]
Ids = dict[str, None]
"""A set that keeps its order."""

_STATES: dict[str, events.RunState] = {"pause": "paused", "resume": "open", "cancel": "cancelled"}
_AT_ONCE = Agenda(wake_at=1)
_DISMISSED_AT_ONCE = 200
_RESTATE_AFTER, _IDLE_RUNS_KEPT = 3000, 1000


@dataclass(slots=True)
class Run:
    state: events.RunState = "open"
    cancelled_by: str = ""
    delayed: Ids = field(default_factory=dict)
    queued: Ids = field(default_factory=dict)
    running: Ids = field(default_factory=dict)

    @property
    def waiting(self) -> int:
        return len(self.delayed) + len(self.queued)

    @property
    def is_idle(self) -> bool:
        return not (self.running or self.waiting)


@dataclass(slots=True)
class Fleet(State):
    max_running: int = 0
    """Jobs may overtake the news of their fleet. They then wait for it."""
    max_queue: int = MAX_QUEUE
    runs: dict[str, Run] = field(default_factory=dict)
    """Those that have jobs, or are paused or cancelled."""
    ready: Ids = field(default_factory=dict)
    """The runs that could use a slot. The first has waited longest."""
    draining: Ids = field(default_factory=dict)
    """The cancelled runs in which jobs still wait."""
    waiting: int = 0
    running: int = 0
    dismissed_at: int = 0
    unstated: int = 0
    """How many events there were since the last snapshot."""

    @property
    def can_release(self) -> bool:
        return bool(self.ready) and self.running < self.max_running


def evolve(fleet: Fleet, event: Any) -> None:
    fleet.unstated += 1
    match event:
        case events.FleetDefined():
            fleet.max_running, fleet.max_queue = event.max_running, event.max_queue
        case events.FleetRestated():
            fleet.max_running, fleet.max_queue = event.max_running, event.max_queue
            fleet.runs, fleet.ready, fleet.draining = {}, {}, {}
            fleet.waiting = fleet.running = fleet.dismissed_at = fleet.unstated = 0
            for held in event.runs:
                ids = map(dict.fromkeys, (held.delayed, held.queued, held.running))
                _put(fleet, held.run_id, Run(held.state, held.cancelled_by, *ids))
        case events.FleetRemoved() | events.RunOpened():
            pass
        case _:
            run = fleet.runs.get(event.run_id) or Run()
            fleet.waiting -= run.waiting
            fleet.running -= len(run.running)
            _change(fleet, run, event)
            _put(fleet, event.run_id, run)


def _change(fleet: Fleet, run: Run, event: events.Event) -> None:
    match event:
        case events.JobJoined() if event.state != "refused":
            (run.queued if event.state == "queued" else run.delayed)[event.task_id] = None
        case events.JobEnded():
            for ids in run.running, run.queued, run.delayed:
                ids.pop(event.task_id, None)
        case events.JobsReleased():
            fleet.ready.pop(event.run_id, None)  # It goes to the back.
            for task_id in event.task_ids:
                run.running[task_id] = run.queued.pop(task_id)
        case events.JobCameDue():
            run.queued[event.task_id] = run.delayed.pop(event.task_id)
        case events.JobsDismissed():
            fleet.dismissed_at = event.at
            for task_id in event.task_ids:
                del (run.queued if task_id in run.queued else run.delayed)[task_id]
        case events.RunControlled():
            run.state = event.state
            run.cancelled_by = event.requested_by if event.state == "cancelled" else ""


def _put(fleet: Fleet, run_id: str, run: Run) -> None:
    fleet.waiting += run.waiting
    fleet.running += len(run.running)
    _keep(fleet.runs, run_id, run, run.state != "open" or not run.is_idle)
    _keep(fleet.ready, run_id, None, run.state == "open" and bool(run.queued))
    _keep(fleet.draining, run_id, None, run.state == "cancelled" and bool(run.waiting))


def _keep(index: dict[str, Any], run_id: str, value: object, belongs: bool) -> None:
    if belongs:
        index[run_id] = value
    else:
        index.pop(run_id, None)


def decide(fleet: Fleet, message: Any, ctx: Ctx) -> Decisions:
    if fleet.about.home != ctx.stream:
        fleet.about = declarations.about(ctx)
    match message:
        case fleets.JoinFleet():
            yield from _join(fleet, message, ctx)
        case fleets.LeaveFleet(run_id, task_id):
            had_slot = run_id in fleet.runs and task_id in fleet.runs[run_id].running
            yield events.JobEnded(run_id, task_id, message.status, had_slot)
        case Tick():
            yield from _release(fleet, ctx)
            yield from _dismiss(fleet, ctx)
        case fleets.JobDue(run_id, task_id):
            if run_id in fleet.runs and task_id in fleet.runs[run_id].delayed:
                yield events.JobCameDue(run_id, task_id)
        case FleetControl():
            yield from _control(fleet, message, ctx)
        case fleets.FleetDeclared() | fleets.Undeclared() if not ctx.is_here(ctx.stream):
            yield tell(ctx.stream, message, ctx)
        case fleets.FleetDeclared():
            yield events.FleetDefined(message.target, message.max_running, message.max_queue)
        case fleets.Undeclared():
            yield events.FleetRemoved()
    # A snapshot costs as much as the fleet holds, so as many events must come between two.
    if fleet.unstated > _RESTATE_AFTER + 2 * (fleet.waiting + fleet.running):
        yield _restated(fleet)


def agenda(fleet: Fleet, ctx: Ctx) -> Agenda:
    if fleet.can_release:
        return _AT_ONCE
    # Not at once, so that a transaction ends between two parts of a long queue.
    return Agenda(wake_at=fleet.dismissed_at + 1) if fleet.draining else IDLE


def _join(fleet: Fleet, job: fleets.JoinFleet, ctx: Ctx) -> Decisions:
    run = fleet.runs.get(job.run_id) or Run()
    if run.is_idle:
        yield events.RunOpened(job.run_id, job.requested_by, job.scope, run.state)
    if fleet.waiting >= fleet.max_queue:
        yield from _release(fleet, ctx)
    if job.state != "faulty" and run.state != "cancelled" and fleet.waiting < fleet.max_queue:
        yield events.JobJoined(job.run_id, job.task_id, job.state)
        return
    yield events.JobJoined(job.run_id, job.task_id, "refused")
    if run.state == "cancelled":
        yield tell(job.task_id, fleets.DismissJob(run.cancelled_by), ctx)
    elif job.state != "faulty":
        yield tell(job.task_id, fleets.RefuseJob(fleet.max_queue), ctx)


def _release(fleet: Fleet, ctx: Ctx) -> Decisions:
    """Runs take turns, so a large one starves no other."""
    while fleet.can_release:
        run_id = next(iter(fleet.ready))
        share = max(1, (fleet.max_running - fleet.running) // len(fleet.ready))
        task_ids = list(islice(fleet.runs[run_id].queued, share))
        yield events.JobsReleased(run_id, task_ids)
        yield from (tell(task_id, fleets.ReleaseJob(), ctx) for task_id in task_ids)


def _dismiss(fleet: Fleet, ctx: Ctx) -> Decisions:
    room = _DISMISSED_AT_ONCE
    while fleet.draining and room:
        run = fleet.runs[run_id := next(iter(fleet.draining))]
        task_ids = list(islice(chain(run.queued, run.delayed), room))
        room -= len(task_ids)
        yield events.JobsDismissed(run_id, task_ids, ctx.now)
        yield from (tell(each, fleets.DismissJob(run.cancelled_by), ctx) for each in task_ids)


def _control(fleet: Fleet, control: FleetControl, ctx: Ctx) -> Decisions:
    action, by = control.action.strip().lower(), (control.requested_by or "")[:MAX_ID_LENGTH]
    run = fleet.runs.get(control.run_id) or Run()
    if fault := _fault(fleet, control, action, ctx):
        yield Refuse("invalid_control", fault)
    elif action == "open":
        yield events.RunOpened(control.run_id, by, control.scope, run.state, control.size or 0)
    elif run.state != "cancelled":
        yield events.RunControlled(control.run_id, _STATES[action], by)
    if action == "cancel" and control.force and not fault:
        yield from (tell(task_id, fleets.DismissJob(by), ctx) for task_id in run.running)


def _fault(fleet: Fleet, control: FleetControl, action: str, ctx: Ctx) -> str:
    if action not in (*_STATES, "open"):
        return f"{action[:40]!r} is no action. Use pause, resume, cancel or open."
    if not fleet.max_running and control.fleet not in fleets_of(ctx.world.app):
        return f"The app has no fleet {control.fleet[:64]!r}. See `remit fleets list`."
    if fault := scope_fault(control.scope):
        return fault
    if not 0 <= (control.size or 0) < 2**31:
        return f"A run cannot have {control.size} jobs. Give their number."
    return why_no_job(control.run_id, "")


def _restated(fleet: Fleet) -> events.FleetRestated:
    idle = [run_id for run_id, run in fleet.runs.items() if run.is_idle]
    forgotten = set(idle[:-_IDLE_RUNS_KEPT])
    runs = [
        events.HeldRun(
            run_id, run.state, run.cancelled_by, [*run.delayed], [*run.queued], [*run.running]
        )
        for run_id, run in fleet.runs.items()
        if run_id not in forgotten
    ]
    return events.FleetRestated(fleet.max_running, fleet.max_queue, runs)
