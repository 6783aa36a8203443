"""The rules of an agent's task: what follows from its model's last reply."""

from msgspec.structs import replace

from remit.own_tools import HAND_OVER
from remit.runtime.service import Context, Decisions
from remit_executor import asking, chat, family, limits
from remit_executor.definitions import Deployed
from remit_executor.ending import fail, next_call_id
from remit_executor.task import Task
from remit_schemas.events import executor as events

Ctx = Context[Deployed]


def proceed(task: Task, was_models_turn: bool, ctx: Ctx) -> Decisions:
    progress = task.progress
    if (reply := progress.reply) and not task.paused:
        if reply.objection and not reply.is_sent_back:
            error = f"The answer does not fit the agent's output type. {reply.objection}"
            yield from fail(task, ctx, "invalid_output", error)
        if progress.taken < len(reply.tool_calls):
            yield from _take_up_calls(task, reply, ctx)
        if task.models_turn and task.first_step < task.steps:
            yield from _hand_over(task, ctx)
    # Not later in the turn, when the model may have its prompt already.
    if (task.chat or progress.parent) and task.models_turn and not was_models_turn:
        yield from chat.read(task, ctx)


def _take_up_calls(task: Task, reply: events.ModelReplied, ctx: Ctx) -> Decisions:
    progress, pinned = task.progress, ctx.world.known[task.definition]
    if limit := limits.after_reply(task, pinned, ctx):
        yield from fail(task, ctx, "limit_exceeded", limit)
    names = ctx.world.catalog.callable_by(pinned)
    for use in reply.tool_calls[progress.taken :]:
        if len(progress.open_calls) >= asking.most_in_flight(task):
            return  # The rest follow as these end.
        yield events.ToolRequested(next_call_id(task), use.name if use.name in names else "")
        yield from asking.ask_to_call(task, progress.calls[-1], ctx)


def _hand_over(task: Task, ctx: Ctx) -> Decisions:
    """The other agent needs its own `task:run`, and acts under its own grants."""
    made = [
        call.tool
        for call in task.rounds[-1].calls
        if call.tool.startswith(HAND_OVER) and call.outcome == "ok"
    ]
    ours = ctx.world.own_tools(task.definition) if made else []
    if not (name := next((tool for tool in made if tool in ours), "").removeprefix(HAND_OVER)):
        return
    if (heir := ctx.world.current.get(name)) is None or heir.graph:
        error = f"The task was handed over to {name!r}, which the app no longer has."
        yield from fail(task, ctx, "unknown_agent", error)
        return
    if limit := limits.after_reply(task, heir, ctx):
        yield from fail(task, ctx, "limit_exceeded", f"It cannot go to {name}. {limit}")
        return
    former, task.about = task.about.agent, replace(task.about, agent=heir.name)
    call_id = f"{task.progress.accepted.run}-0.{len(task.former_definitions) + 1}"
    yield events.TaskHandedOver(former, heir.name, heir.digest, heir.version, call_id)
    if heir.keep_content_ms:
        kept = events.DescendantsCounted(keep_content_ms=heir.keep_content_ms)
        yield from family.tell_ancestors(task, kept, ctx)
    yield asking.ask_to_start(task)
