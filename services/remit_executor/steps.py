"""The rules of a workflow's task: what follows from each run of a step's function."""

from itertools import islice

from remit.limits import MAX_PAYLOAD_BYTES
from remit.own_tools import PART
from remit.runtime.attempts import MAX_LOSSES
from remit.runtime.service import IDLE, Agenda, Context, Decisions, Tell
from remit_executor import asking, chat, history, limits
from remit_executor.definitions import Deployed
from remit_executor.ending import fail, next_call_id
from remit_executor.flow import WORTH_RETRYING, Branch, Flow, Split
from remit_executor.task import Task
from remit_executor.thread import Compact
from remit_schemas.events import workflows as events
from remit_schemas.events.workflows import JOIN
from remit_schemas.messages import (
    StepAnswers,
    StepCalls,
    StepComputed,
    StepLeads,
    StepRaises,
    StepSleeps,
)

Ctx = Context[Deployed]

MAX_LIVE_BRANCHES = 50_000
_LONGEST_BACKOFF_MS = 3_600_000
_PLACES = {events.START: "Reading the input", events.END: "Making the result"}


def begin(task: Task, ctx: Ctx) -> Decisions:
    thread = ctx.peek(task.about.home) if task.has_thread else None
    state = thread.states.get(task.about.agent, "") if thread else ""
    yield events.WorkflowBegun(ctx.world.known[task.definition].kind, state)
    if thread and (count := history.overflow(task, ctx)):
        yield Tell(task.about.home, Compact(count, thread.summary))


def agenda(task: Task, flow: Flow, ctx: Ctx) -> Agenda:
    timer = flow.next_to_wake()
    room = ctx.world.graph(task.definition).max_parallel
    room = min(room, asking.most_in_flight(task)) - len(task.progress.open_calls)
    plan = IDLE
    if flow.attempts.worker or (flow.ready and room > 0):
        lane = f"function:{task.about.agent}"
        plan = flow.attempts.agenda(ctx, "", lane, ctx.world.concurrency, eager=True)
    work = [
        each._replace(id=f"{branch.id}/{branch.runs}")
        for each in plan.work
        for branch in islice(flow.ready.values(), max(0, room))
    ]
    wake_at = min(filter(None, (plan.wake_at, timer.wake_at if timer else 0)), default=0)
    return Agenda(wake_at, work)


def proceed(task: Task, flow: Flow, ctx: Ctx) -> Decisions:
    if flow.attempts.is_lost(ctx):
        yield events.StepsLost()
        if flow.attempts.losses >= MAX_LOSSES:
            names = ", ".join(dict.fromkeys(b.step for b in islice(flow.ready.values(), 5)))
            error = f"The executor stopped {MAX_LOSSES} times while it ran: {names}."
            yield from fail(task, ctx, "step_failed", error)
    while (branch := flow.next_to_wake()) and branch.wake_at <= ctx.now:
        yield events.StepWoke(branch.id)


def overdue(work: str) -> StepComputed:
    branch, run = map(int, work.split("/"))
    error = "It ran past its time limit. Raise the step's timeout."
    return StepRaises("step_failed", error, retryable=True, branch=branch, run=run)


def hear(task: Task, flow: Flow, computed: StepComputed, ctx: Ctx) -> Decisions:
    branch = flow.ready.get(computed.branch)
    if branch is None or branch.runs != computed.run:
        return
    match computed:
        case StepLeads():
            yield from _lead(task, flow, branch, computed, ctx)
        case StepCalls():
            yield from _call(task, branch, computed, ctx)
        case StepSleeps(for_ms, until):
            yield events.StepSlept(branch.id, branch.step, max(until, ctx.now + for_ms))
        case StepAnswers(answer):
            words = answer.text, answer.output, answer.explanation
            yield events.WorkflowAnswered(*words, answer.warnings, answer.criteria)
        case StepRaises():
            yield from _fail(task, flow, branch, computed, ctx)


def _call(task: Task, branch: Branch, wanted: StepCalls, ctx: Ctx) -> Decisions:
    pinned, made = ctx.world.known[task.definition], len(task.progress.calls)
    if limit := limits.on_calls(pinned, made + 1) or limits.on_spending(task, ctx):
        yield from fail(task, ctx, "limit_exceeded", limit)
        return
    is_part = f"{pinned.name}/{wanted.tool.removeprefix(PART)}" in ctx.world.deployed
    is_known = (
        is_part and wanted.tool.startswith(PART)
    ) or wanted.tool in ctx.world.catalog.callable_by(pinned)
    tool, unknown = (wanted.tool, "") if is_known else ("", wanted.tool)
    facts = branch.id, branch.step, next_call_id(task), tool, wanted.reads_chat
    yield events.StepCalled(*facts, wanted.arguments, wanted.reason, unknown)
    yield from asking.ask_to_call(task, task.progress.calls[-1], ctx)


def _lead(task: Task, flow: Flow, branch: Branch, leads: StepLeads, ctx: Ctx) -> Decisions:
    if fault := chat.lacks_room(task, leads.posts) or _too_wide(flow, leads):
        yield from _fail(task, flow, branch, StepRaises("limit_exceeded", fault), ctx)
        return
    for post in leads.posts:
        yield chat.posted(post)
    to = JOIN if leads.split else leads.to
    yield events.StepEnded(
        branch.id, branch.step, to, leads.duration_ms, leads.update, leads.changes
    )
    if leads.split:
        needs = min(leads.needs or len(leads.steps), len(leads.steps))
        yield events.SplitOpened(branch.id, leads.split, leads.steps, needs, leads.to, leads.items)
    if split := branch.opened or branch.within:
        yield from _settle(task, flow, split, ctx)


def _too_wide(flow: Flow, leads: StepLeads) -> str:
    if len(flow.branches) + len(leads.steps) <= MAX_LIVE_BRANCHES:
        return ""
    return f"The task would have over {MAX_LIVE_BRANCHES:,} branches at once. Use a fleet."


def _settle(task: Task, flow: Flow, split: Split, ctx: Ctx) -> Decisions:
    fault = None
    if split.size > 2 * MAX_PAYLOAD_BYTES:
        error = f"The branches' updates are over {2 * MAX_PAYLOAD_BYTES:,} bytes. Return less."
        fault = StepRaises("payload_too_large", error)
    elif len(split.branches) - len(split.failed) < split.needs:
        fault = StepRaises(split.failed[0].error_code, split.failed[0].error)
    elif len(split.arrived) < split.needs:
        return
    given_up = [each.calls[-1] for each in flow.within(split.owner) if each.calls]
    yield events.SplitClosed(split.owner.id, split.name)
    yield from (asking.withdrawal(call) for call in given_up if not call.outcome)
    if fault:
        yield from _fail(task, flow, split.owner, fault, ctx)


def _fail(task: Task, flow: Flow, branch: Branch, fault: StepRaises, ctx: Ctx) -> Decisions:
    """A failed split is a failure of the step that it came from, and is not tried again."""
    pinned, split = ctx.world.known[task.definition], branch.opened
    spec = ctx.world.step(task.definition, split.origin if split else branch.step)
    is_final = fault.error_code == "halted" or branch.depth > pinned.max_steps
    is_final |= fault.error_code == "limit_exceeded" and bool(limits.on_spending(task, ctx))
    retry_at, to, repeats = 0, "", False
    if fault.retryable and not (split or is_final) and branch.failures + 1 < spec.attempts:
        longest = min(_LONGEST_BACKOFF_MS, spec.backoff_ms << min(branch.failures, 30))
        retry_at = ctx.now + ctx.random.randint(longest // 2 + 1, longest + 1)
        repeats = bool(branch.calls) and branch.calls[-1].error_code in WORTH_RETRYING
    elif not is_final:
        handler = ctx.world.graph(task.definition).on_error
        is_exempt = branch.within or spec.name in (handler, *_PLACES)
        to = spec.on_error or ("" if is_exempt else handler)
    step, error = spec.name, fault.error
    if split and split.failed and error == split.failed[0].error:
        step = split.failed[0].step
    elif pinned.kind != "team":  # A team's steps are not its author's.
        where = f"The join of {split.name!r}" if split else _PLACES.get(step, f"Step {step!r}")
        error = f"{where} failed. {error}"
    yield events.StepFailed(branch.id, step, fault.error_code, retry_at, to, error, repeats)
    if is_final or not (retry_at or to or branch.within):
        yield from fail(task, ctx, fault.error_code, error)
    elif branch.within and branch.id not in flow.branches:
        yield from _settle(task, flow, branch.within, ctx)
