"""The rules around a model call: its budgets and limits, its reply, its retries and fallbacks."""

from typing import Literal

from remit.budgets import AccountName, Asker
from remit.runtime.service import Agenda, Context, Decisions, Tell
from remit_executor import history, limits
from remit_executor.definitions import FUNCTION, Deployed
from remit_executor.ending import fail, model_name
from remit_executor.task import Task
from remit_executor.thread import Compact
from remit_schemas.events import executor as events
from remit_schemas.messages import ModelAnswered

Ctx = Context[Deployed]

_WORTH_WAITING_MS = 10_000
"""If a provider asks for longer, the next model is tried at once."""
_NO_FALLBACK = ("", "refused")
"""Of errors' kinds. The first are the app's own doing."""


def agenda(task: Task, ctx: Ctx) -> Agenda:
    model = model_name(task, ctx)
    provider = model.partition(":")[0]
    if model.startswith(FUNCTION):
        # Each function has a lane, so that one that hangs holds up no other agent.
        lane, limit = f"{provider}:{task.about.agent}", ctx.world.concurrency
        eager = not (task.allowance.draw_id or task.progress.accepted.streams)
    else:
        lane, limit, eager = f"{provider}:", ctx.world.providers.concurrency(provider), False
    return task.attempts.agenda(ctx, str(task.steps), lane, limit, eager)


def undrawn(task: Task, ctx: Ctx) -> list[str]:
    """The accounts that have yet to be asked for the next model call."""
    # Nothing is held while it waits to try again, since others would wait with it.
    if task.allowance.draw_id or task.attempts.worker or task.attempts.retry_at > ctx.now:
        return []
    return ctx.world.budgets.accounts(task.about)


def prepare(task: Task, ctx: Ctx) -> Decisions:
    """It is the model's turn, and no call is under way."""
    pinned, model = ctx.world.known[task.definition], model_name(task, ctx)
    accounts = undrawn(task, ctx)
    budgets = [name.budget for name in map(AccountName.of, accounts) if name.measure == "cost_usd"]
    has_family = task.progress.parent or task.descendants
    above = (each for _, each in limits.lineage(task, ctx)) if has_family else (pinned,)
    if has_family and (limit := limits.on_spending(task, ctx)):
        yield from fail(task, ctx, "limit_exceeded", limit)
    elif (budgets or any(each.max_cost_usd for each in above)) and not ctx.world.is_priced(model):
        what = f"Budget {budgets[0]}" if budgets else "max_cost_usd"
        error = (
            f"{what} limits cost, and the price of {model} is not known. Upgrade genai-prices, or "
            "limit this agent's tokens instead."
        )
        yield from fail(task, ctx, "budget_exceeded" if budgets else "limit_exceeded", error)
    elif accounts:
        yield from task.allowance.begin(accounts, Asker("executor", task.about.home), ctx, model)
    # A function cannot be asked for a summary.
    if task.has_thread and model.startswith(FUNCTION) and (count := history.overflow(task, ctx)):
        yield Tell(task.about.home, Compact(count, ctx.peek(task.about.home).summary))


def hear(task: Task, answer: ModelAnswered, ctx: Ctx) -> Decisions:
    if not task.models_turn or (answer.step, answer.attempt) != (task.steps, task.attempts.current):
        return
    if answer.error_code:
        yield from failed(task, "error", answer.error, ctx, answer)
        return
    model = "callback" if answer.by_callback else model_name(task, ctx)
    facts = model, answer.attempt, answer.duration_ms, answer.input_tokens, answer.output_tokens
    pinned = ctx.world.known.get(task.definition)
    if answer.is_summary:
        count = history.overflow(task, ctx) if pinned and answer.text else 0
        yield events.HistorySummarized(*facts, answer.cost_usd, answer.estimated)
        if count:
            yield Tell(task.about.home, Compact(count, answer.text))
    else:
        may_repair = bool(pinned and task.repairs + 1 < pinned.output_attempts)
        yield events.ModelReplied(
            *facts,
            answer.cost_usd,
            answer.estimated,
            text=answer.text,
            output=answer.output,
            explanation=answer.explanation,
            warnings=answer.warnings,
            tool_calls=answer.tool_calls,
            state=answer.state,
            objection=answer.objection,
            is_sent_back=bool(answer.objection) and may_repair,
            criteria=answer.criteria,
        )
    yield from task.allowance.end(None if answer.by_callback else _spent(answer))
    if answer.objection and pinned and (limit := limits.after_reply(task, pinned, ctx)):
        yield from fail(task, ctx, "limit_exceeded", limit)


def failed(
    task: Task,
    outcome: Literal["error", "timeout", "lost"],
    error: str,
    ctx: Ctx,
    answer: ModelAnswered | None = None,
) -> Decisions:
    attempts, model = task.attempts, model_name(task, ctx)
    pinned = ctx.world.known.get(task.definition)
    kind, delay = (answer.error_kind, answer.retry_after_ms) if answer else ("unavailable", 0)
    retry_at = 0
    if answer is None or answer.retryable or kind == "context_too_long":
        retry_at = attempts.next_try(outcome, pinned.attempts if pinned else 1, ctx, delay)
    has_another = bool(pinned and task.fallbacks < len(pinned.fallback))
    gives_up = not retry_at or delay > _WORTH_WAITING_MS
    falls_back = has_another and gives_up and kind not in _NO_FALLBACK and outcome != "lost"
    if falls_back or (answer and answer.is_summary and not retry_at):  # It can do without one.
        retry_at = ctx.now
    duration = answer.duration_ms if answer else attempts.elapsed(ctx)
    if outcome == "timeout" and pinned:  # A function's start is not recorded, so none has elapsed.
        duration = duration or pinned.timeout_ms
    usage = (answer.input_tokens, answer.output_tokens, answer.cost_usd) if answer else (0, 0, None)
    kind = kind if answer else ""
    yield events.ModelFailed(
        model, attempts.current, outcome, duration, retry_at, error, *usage, kind, falls_back
    )
    spent = _spent(answer) if answer else {}  # With no answer, nobody knows.
    yield from task.allowance.end(None if answer and not any(spent.values()) else spent)
    if not retry_at:
        code = answer.error_code if answer else "model_error"
        by_callback = code in ("halted", "callback_failed")
        words = (
            error if by_callback else f"Model {model} failed on attempt {attempts.number}. {error}"
        )
        yield from fail(task, ctx, code, words)


def _spent(answer: ModelAnswered) -> dict[str, float]:
    return {"tokens": answer.input_tokens + answer.output_tokens, "cost_usd": answer.cost_usd or 0}
