"""Plan all the tool calls at once, run them in parallel waves, then join the results or plan on."""

import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from remit.agent import Agent
from remit.patterns.dependencies import Id, waves
from remit.patterns.parts import arguments_of, part, planner, text_of, tools_of
from remit.patterns.pattern import Pattern, Work, answered, answerer, limit, plain, request
from remit.turn import ToolCall
from remit.workflow import CallFailed, StepContext, Update

MAX_CALLS = 50

_REFERENCE = re.compile(r"\{\{([\w-]+)((?:\.[^.{}]+)*)\}\}")
_PLANNER = (
    "You only plan, and call no tool yourself. List the tool calls that are still needed to meet "
    "the request. They run side by side unless one needs another. In any argument, {{ID}} stands "
    "for the output of the call with that id in this plan, and {{ID.key.0}} for a piece of it. "
    "Under `after`, name calls that must come first although their output is not used."
)
_JOINER = (
    "You are shown the tool calls made for the request. Say what is missing, if anything, and "
    "whether more calls are needed and could help."
)


class Call(BaseModel):
    id: Id
    tool: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    arguments: dict[str, Any] = {}
    after: list[Id] = []

    @property
    def needs(self) -> list[str]:
        return [*self.after, *(found[1] for found in _references(self.arguments))]


class Calls(BaseModel):
    calls: list[Call] = Field(max_length=MAX_CALLS)

    def in_waves(self) -> list[list[Call]]:
        by_id = {call.id: call for call in self.calls}
        order = waves([(call.id, call.needs) for call in self.calls], ())
        return [[by_id[id] for id in wave] for wave in order]


class Joined(BaseModel):
    missing: str
    needs_more_calls: bool


class Compiling(Work):
    ahead: list[list[Call]] = []
    plans: int = 0
    made: Annotated[list[dict[str, Any]], operator.add] = []
    missing: str = ""


class LlmCompiler(Pattern[Compiling]):
    def __init__(self, agent: Agent, /, *, max_replans: int = 3) -> None:
        self.max_replans = limit(plain(agent), "max_replans", max_replans)
        checked = Annotated[Calls, AfterValidator(partial(_check, tools_of(agent)))]
        parts = [
            planner(agent, "planner", _PLANNER, _as_plan, output=checked),
            part(agent, "joiner", _JOINER, output=Joined),
            answerer(agent),
        ]
        super().__init__(agent, Compiling, parts, max_steps=(max_replans + 2) * 3 * (MAX_CALLS + 1))
        plan, join, answer = map(self.step, (self.plan, self.join, self.answer))
        call_tool, next_wave = self.step(self.call_tool), self.step(self.next_wave)
        self.begin(plan)
        for step in plan, next_wave:
            wave = step.each(lambda state: state.ahead[0], call_tool, when=lambda s: s.ahead)
            wave.join(next_wave)
        plan.to(answer)
        next_wave.to(join)
        join.to(plan, when=lambda state: state.missing).to(answer)

    def plan(self, state: Compiling, ctx: StepContext) -> Update:
        asked = request(state, {"Calls so far": state.made, "Missing": state.missing})
        ahead = ctx.run(self.parts["planner"], asked, chat=True).in_waves()
        return {"ahead": ahead, "plans": state.plans + 1}

    def call_tool(self, state: Compiling, ctx: StepContext) -> Update:
        call = Call(**ctx.item)
        record = {"plan": state.plans, "id": call.id, "tool": call.tool}
        ours = (each for each in state.made if each["plan"] == state.plans and "output" in each)
        outputs = {each["id"]: each["output"] for each in ours}
        try:
            if lacking := [need for need in call.needs if need not in outputs]:
                raise LookupError(f"{lacking[0]} gave no output")
            arguments = _filled(call.arguments, outputs)
        except LookupError as error:
            return {"made": [record | {"error": f"It was not called, since {error}."}]}
        ctx.reason = f"Planned for this request: {state.goal}"
        with suppress(CallFailed):
            ctx.call(call.tool, **arguments)
        result = ctx.results[-1]
        # A person's words in place of a tool's output must not pass for it in later arguments.
        key = {"ok": "output", "answered": "a person answered"}.get(result.outcome or "", "error")
        outcome = {"arguments": result.arguments, key: result.error or result.output}
        return {"made": [record | outcome]}

    def next_wave(self, state: Compiling) -> Update:
        return {"ahead": state.ahead[1:]}

    def join(self, state: Compiling, ctx: StepContext) -> Update:
        asked = request(state, {"Calls so far": state.made})
        joined = ctx.run(self.parts["joiner"], asked, chat=True)
        if joined.needs_more_calls and state.plans > self.max_replans:
            warning = f"Calls were still needed after {state.plans} plans. Raise max_replans."
            return {"missing": "", "warnings": [warning]}
        return {"missing": (joined.missing or "More calls.") * joined.needs_more_calls}

    def answer(self, state: Compiling, ctx: StepContext) -> Update:
        return answered(state, ctx, {"Calls so far": state.made, "Warnings": state.warnings})


def _check(tools: Sequence[str], plan: Calls) -> Calls:
    # What a * stands for, under whatever names, is known only when the call is made.
    for call in () if any("*" in known for known in tools) else plan.calls:
        if call.tool not in tools:
            raise ValueError(f"There is no tool {call.tool!r}. Tools: {', '.join(tools)}")
    plan.in_waves()
    return plan


def _as_plan(calls: Sequence[ToolCall]) -> object:
    listed = [{"tool": call.name, "arguments": arguments_of(call)} for call in calls]
    return {"calls": [{"id": str(number)} | call for number, call in enumerate(listed, 1)]}


def _references(value: object) -> list[re.Match[str]]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [found for item in items for found in _references(item)]
    return list(_REFERENCE.finditer(value)) if isinstance(value, str) else []


def _filled(value: Any, outputs: dict[str, Any]) -> Any:
    """A reference by itself keeps its type. An output is never searched for more references."""
    if isinstance(value, dict):
        return {key: _filled(item, outputs) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, outputs) for item in value]
    if not isinstance(value, str):
        return value
    if whole := _REFERENCE.fullmatch(value):
        return _piece(whole, outputs)
    return _REFERENCE.sub(lambda found: text_of(_piece(found, outputs)), value)


def _piece(reference: re.Match[str], outputs: dict[str, Any]) -> Any:
    value = outputs[reference[1]]
    for key in reference[2].split(".")[1:]:
        try:
            value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            raise LookupError(f"the output has no {reference[0]}") from None
    return value
