"""Calling a model, a function of the app's or a provider's, between the agent's callbacks."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

from msgspec import structs

from remit import criteria, hooks
from remit.agent import Agent
from remit.conversation import Round, message_of, messages_of, opening_of
from remit.limits import describe
from remit.models import ModelRequest, Provider
from remit.output import unfenced
from remit.redaction import redact_json
from remit.runtime.service import Context, Effect, Work
from remit.turn import Message, Reply, ToolResult, Turn
from remit_executor import computing, history, live, window
from remit_executor.definitions import FUNCTION, Deployed
from remit_executor.ending import model_name
from remit_executor.history import Earlier
from remit_executor.replies import ByCallback, Reading, Stop, as_reply
from remit_executor.task import Task
from remit_schemas.events.executor import TaskAccepted
from remit_schemas.record import Post

Ctx = Context[Deployed]
OnText = Callable[[str], None] | None
Model = Callable[[Turn, OnText], Awaitable[Any]]


def effect(task: Task, work: Work, ctx: Ctx) -> Effect:
    """The wait for a provider's rate comes on top of the attempt's own time."""
    if task.flow:
        return computing.effect(task, task.flow, work, ctx)
    attempt, name = _attempt(task, ctx), model_name(task, ctx)
    delay = 0 if name.startswith(FUNCTION) else ctx.world.providers.delay(name.partition(":")[0])
    if not delay:
        return attempt

    async def later() -> Any:
        await asyncio.sleep(delay)
        return await attempt.call()

    return attempt._replace(call=later, timeout_ms=attempt.timeout_ms + int(delay * 1000))


def _attempt(task: Task, ctx: Ctx) -> Effect:
    pinned, world = ctx.world.known[task.definition], ctx.world
    agent, name = world.everyone[pinned.name], model_name(task, ctx)
    goal, is_function = task.progress.accepted, name.startswith(FUNCTION)
    reading = Reading(task.steps, task.attempts.current, task.about.redact, agent.output)
    if goal.success_criteria:
        reading = reading._replace(reads_criteria=True)
    asks = goal.success_criteria and not (is_function or agent.output)
    talk = _Talk(
        pinned.system,
        Earlier.of(task, ctx),
        goal,
        task.inherited + task.rounds,
        task.about.redact,
        task.about.agent,
        [(len(task.inherited) + rounds, post) for rounds, post in task.heard],
        criteria.request(goal.success_criteria) if asks else "",
    )
    turn = _turn(task, talk, ctx)
    if not is_function and (count := history.overflow(task, ctx)):
        reading = reading._replace(output=None, is_summary=True, reads_criteria=False)
        return Effect(
            _summarizer(task, name, count, turn, ctx), True, pinned.timeout_ms, reading.outcome
        )
    function = agent.model if is_function and callable(agent.model) else None
    text = live.Text(task, world.announce) if task.progress.accepted.streams else None
    is_first = task.steps == task.first_step
    if function and not (text or agent.has_model_hooks):
        is_async = inspect.iscoroutinefunction(function)
        return Effect(partial(function, turn), is_async, pinned.timeout_ms, reading.outcome)
    model: Model = (
        partial(_call_function, function) if function else _provided(task, name, talk, ctx)
    )
    call = partial(_between_hooks, agent, is_first, model, turn, text)
    return Effect(call, True, pinned.timeout_ms, reading.outcome)


@dataclass
class _Talk:
    """A conversation, put together only if somebody reads it, and then off the runner's thread."""

    system: str
    earlier: Earlier
    goal: TaskAccepted
    rounds: list[Round]
    redact: Sequence[str]
    agent: str
    heard: Sequence[tuple[int, Post]]
    request: str
    """For a report on the success criteria."""
    built: Sequence[Message] = ()
    history: range = range(0)
    """Where the thread's turns lie in it."""

    def build(self) -> list[Message]:
        messages = [Message("system", self.system)] if self.system else []
        messages += self.earlier.preface(self.redact)
        start = len(messages)
        messages += self.earlier.messages(self.redact, self.agent)
        self.history = range(start, len(messages))
        opening = opening_of("", self.goal)
        messages += messages_of(structs.replace(opening, prompt=opening.prompt + self.request))
        parts = [(number, each.messages) for number, each in enumerate(self.rounds)]
        if self.heard:  # Each before the reply that was first to know of it.
            parts = [(number, [message_of(post)]) for number, post in self.heard] + parts
            parts.sort(key=itemgetter(0))
        messages += (message for _, part in parts for message in part)
        self.built = messages
        return messages


def _turn(task: Task, talk: _Talk, ctx: Ctx) -> Turn:
    goal = task.progress.accepted
    results = [ToolResult(call) for past in task.inherited for call in past.calls] + task.results
    began = ctx.peek(task.about.home).opened_at if task.has_thread else goal.at
    elapsed = max(0, ctx.now - began) / 1000
    chat = [*talk.earlier.posts(talk.redact), *(post for _, post in task.heard)]
    return Turn(goal.input, dict(task.about.scope), results, goal, talk.build, elapsed, chat)


async def _call_function(function: Callable[[Turn], Any], turn: Turn, on_text: OnText) -> Any:
    return await hooks.call(function, turn)


def _provider(name: str, ctx: Ctx) -> tuple[Provider, str]:
    provider, _, model = name.partition(":")
    return ctx.world.providers.get(provider), model


def _provided(task: Task, name: str, talk: _Talk, ctx: Ctx) -> Model:
    pinned, (provider, model) = ctx.world.known[task.definition], _provider(name, ctx)
    tools = ctx.world.catalog.offered_to(pinned, task.results)
    room = ctx.world.room(pinned, task.fallbacks, task.overflows)

    async def complete(turn: Turn, on_text: OnText) -> Reply:
        messages, left = turn.messages, room - window.size_of_tools(tools)
        is_as_built = len(messages) == len(talk.built)
        fitted = window.fit(messages, left, talk.history if is_as_built else range(0))
        settings = json.loads(pinned.model_settings or "{}")
        return await provider.complete(
            ModelRequest(model, fitted, tools, settings, pinned.output_schema, on_text)
        )

    return complete


def _summarizer(
    task: Task, name: str, count: int, turn: Turn, ctx: Ctx
) -> Callable[[], Awaitable[Reply]]:
    pinned, (provider, model) = ctx.world.known[task.definition], _provider(name, ctx)
    room, earlier = ctx.world.room(pinned, task.fallbacks, 0), Earlier.of(task, ctx)
    oldest, kinds = Earlier(earlier.summary, earlier.turns[:count]), task.about.redact
    callbacks = ctx.world.everyone[pinned.name].before_model

    def conversation() -> list[Message]:
        return [*oldest.preface(kinds), *oldest.messages(kinds)]

    async def summarize() -> Reply:
        """A callback that keeps something from the provider must see these messages too."""
        shown, instead = await _before(callbacks, replace(turn, _conversation=conversation))
        if instead:
            raise Stop.of("halted", "A callback answered, so no summary was asked for.")
        reply = await provider.complete(
            ModelRequest(model, history.summary_request(shown.messages, room))
        )
        return replace(reply, text=window.cut(reply.text, history.summary_room(room)))

    return summarize


async def _between_hooks(
    agent: Agent, is_first: bool, model: Model, turn: Turn, text: live.Text | None
) -> Reply | ByCallback:
    if text:
        text.begin()
    turn, reply = await _before(
        [*(agent.before_run if is_first else ()), *agent.before_model], turn
    )
    by_callback, is_json = reply is not None, bool(agent.output and agent.redact)
    if reply is None:
        # What a callback may yet refuse, or what is redacted as JSON, is not shown as it comes.
        on_text = (
            text.add if text and not (agent.after_model or agent.after_run or is_json) else None
        )
        reply = await _after(agent.after_model, turn, as_reply(await model(turn, on_text)))
    if not reply.tool_calls:
        reply = await _after(agent.after_run, turn, reply)
    if text:
        text.end(redact_json(unfenced(reply.text), agent.redact) if is_json else reply.text or "")
    return ByCallback(reply) if by_callback else reply


async def _before(callbacks: Sequence[hooks.Hook], turn: Turn) -> tuple[Turn, Reply | None]:
    for callback in callbacks:
        match await _call(callback, None, turn):
            case Reply() as reply:
                return turn, reply
            case list() as messages if all(isinstance(each, Message) for each in messages):
                turn = replace(turn, _conversation=messages.copy)
            case None:
                pass
            case other:
                raise _misfit(callback, other, "None, a list of messages or a Reply", None)
    return turn, None


async def _after(callbacks: Sequence[hooks.Hook], turn: Turn, reply: Reply) -> Reply:
    """What the model used stays counted, whatever takes its reply's place."""
    for callback in callbacks:
        match await _call(callback, reply, turn, reply):
            case Reply() as other:
                names = "input_tokens", "output_tokens", "cost_usd", "estimated"
                reply = replace(other, **{name: getattr(reply, name) for name in names})
            case None:
                pass
            case other:
                raise _misfit(callback, other, "None or a Reply", reply)
    return reply


async def _call(callback: hooks.Hook, billed: Reply | None, *arguments: object) -> Any:
    try:
        return await hooks.call(callback, *arguments)
    except hooks.Halt as halt:
        raise Stop.of("halted", str(halt) or f"{_name(callback)} halted it.", billed) from None
    except Exception as error:
        raise Stop.of(
            "callback_failed", f"{_name(callback)} raised {describe(error)}", billed
        ) from None


def _misfit(callback: hooks.Hook, value: object, wanted: str, billed: Reply | None) -> Stop:
    words = f"{_name(callback)} returned {type(value).__name__}. Return {wanted}."
    return Stop.of("callback_failed", words, billed)


def _name(callback: hooks.Hook) -> str:
    return f"Callback {getattr(callback, '__name__', type(callback).__name__)}"
