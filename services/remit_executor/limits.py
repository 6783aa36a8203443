"""The limits on a whole task. Each function says why it may not go on, if it may not."""

from collections.abc import Iterator

from remit.runtime.service import Context
from remit_executor.definitions import Deployed
from remit_executor.family import ancestors
from remit_executor.task import Task
from remit_schemas.tables import AgentDefinition

Ctx = Context[Deployed]


def after_reply(task: Task, pinned: AgentDefinition, ctx: Ctx) -> str:
    """For a task whose last reply was no answer."""
    progress = task.progress
    if task.steps >= pinned.max_steps:
        return f"The model had given no answer after {task.steps} replies. Raise max_steps."
    waiting = len(progress.reply.tool_calls) - progress.taken if progress.reply else 0
    return on_calls(pinned, len(progress.calls) + waiting) or on_spending(task, ctx, pinned)


def on_calls(pinned: AgentDefinition, asked: int) -> str:
    if 0 < pinned.max_tool_calls < asked:
        return f"It asked for {asked:,} tool calls in all. Raise max_tool_calls."
    return ""


def on_spending(task: Task, ctx: Ctx, pinned: AgentDefinition | None = None) -> str:
    """What a task uses counts for each task above it too."""
    for each, limits in lineage(task, ctx, pinned):
        progress, who = each.progress, "The task" if each is task else f"{limits.name}'s task"
        tokens, cost = progress.input_tokens + progress.output_tokens, progress.cost_usd or 0
        if 0 < limits.max_tokens <= tokens:
            return f"{who} has used {tokens:,} tokens, and has no answer yet. Raise max_tokens."
        if 0 < limits.max_cost_usd <= cost:
            return f"{who} has cost {cost:.4f} USD, and has no answer yet. Raise max_cost_usd."
    return ""


def lineage(
    task: Task, ctx: Ctx, pinned: AgentDefinition | None = None
) -> Iterator[tuple[Task, AgentDefinition]]:
    yield task, pinned or ctx.world.known[task.definition]
    for each in ancestors(task, ctx):
        if known := ctx.world.known.get(each.definition):
            yield each, known


def time_is_up_at(task: Task, ctx: Ctx) -> int:
    pinned, watch, parent = ctx.world.known.get(task.definition), task.working, task.progress.parent
    most = pinned.max_time_ms if pinned else 0
    if parent and parent.max_time_ms:
        most = min(most or parent.max_time_ms, parent.max_time_ms)
    return watch.since + most - watch.total_ms if most and watch.since else 0
