"""Route the work to specialists, round by round, and answer from what they report."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from remit.agent import Agent
from remit.errors import AppError
from remit.own_tools import DELEGATE
from remit.patterns.parts import arguments_of, instruction, planner, worker
from remit.patterns.pattern import Pattern, Work, answered, answerer, limit, plain, request
from remit.turn import ToolCall
from remit.workflow import CallFailed, StepContext, Update

MAX_ASSIGNMENTS = 20
SELF = "self"

_ROUTER = (
    "You only route work, and call no tool. Assign what is still needed to meet the request. "
    "Assignments run side by side, so leave for a later round what needs another's report. "
    "Each agent sees only the input that you write. If nothing more is needed, assign nothing. "
    "The agents: {}."
)
_OWN = f" Assign to {SELF} what takes your own tools."


class Assignment(BaseModel):
    agent: str
    input: str = Field(min_length=1)
    reason: str = ""


class Routing(BaseModel):
    assignments: list[Assignment] = Field(max_length=MAX_ASSIGNMENTS)


class Supervising(Work):
    assigned: list[Assignment] = []
    reports: Annotated[list[dict[str, Any]], operator.add] = []


class Supervisor(Pattern[Supervising]):
    def __init__(self, agent: Agent, /, *, max_rounds: int = 5) -> None:
        self.max_rounds = limit(plain(agent), "max_rounds", max_rounds)
        if not agent.delegates:
            raise AppError(f"{agent.name!r} has nobody to supervise. List some under delegates.")
        has_tools = bool(agent.tool_patterns.uses)
        names = [*agent.delegates, *[SELF] * has_tools]
        role = _ROUTER.format(", ".join(names)) + _OWN * has_tools
        checked = Annotated[Routing, AfterValidator(partial(_check, names))]
        parts = [
            planner(agent, "router", role, _as_plan, output=checked),
            *[worker(agent, SELF, delegates=())] * has_tools,
            answerer(agent),
        ]
        super().__init__(agent, Supervising, parts, max_steps=3 * (max_rounds + 1))
        if both := self.parts.keys() & agent.delegates:
            raise AppError(f"A supervisor has a part named {min(both)!r}. Rename that delegate.")
        route, assign, answer = map(self.step, (self.route, self.assign, self.answer))
        self.begin(route)
        route.each(lambda state: state.assigned, assign, when=lambda s: s.assigned).join(route)
        route.to(answer)

    def route(self, state: Supervising, ctx: StepContext) -> Update:
        asked = request(state, {"Reports so far": state.reports})
        assigned = ctx.run(self.parts["router"], asked, chat=True).assignments
        if assigned and ctx.visit > self.max_rounds:
            warning = f"Work was left after {self.max_rounds} rounds. Raise max_rounds."
            return {"assigned": [], "warnings": [warning]}
        return {"assigned": assigned}

    def assign(self, state: Supervising, ctx: StepContext) -> Update:
        work = Assignment(**ctx.item)
        try:
            outcome = {"report": ctx.run(work.agent, work.input, reason=work.reason)}
        except CallFailed as failure:
            if work.agent in self.parts:  # Its own failure, as it would be with no pattern.
                raise
            outcome = {"error": str(failure)}
        return {"reports": [{"agent": work.agent, "input": work.input} | outcome]}

    def answer(self, state: Supervising, ctx: StepContext) -> Update:
        return answered(state, ctx, {"Reports so far": state.reports, "Warnings": state.warnings})


def _check(names: Sequence[str], routing: Routing) -> Routing:
    for each in routing.assignments:
        if each.agent not in names:
            raise ValueError(f"There is no agent {each.agent[:64]!r}. Agents: {', '.join(names)}")
    return routing


def _as_plan(calls: Sequence[ToolCall]) -> object:
    def assignment(call: ToolCall) -> dict[str, object]:
        given = arguments_of(call)
        if call.name.startswith(DELEGATE) and isinstance(given, dict):
            return {"agent": call.name.removeprefix(DELEGATE), "input": given.get("input")}
        return {"agent": SELF, "input": instruction(call)}

    return {"assignments": list(map(assignment, calls))}
