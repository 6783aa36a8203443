"""Plan the steps, carry them out in order, and plan again from what came of them."""

import operator
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field

from remit.agent import Agent
from remit.patterns.parts import instruction, planner, worker
from remit.patterns.pattern import Pattern, Work, answered, answerer, limit, plain, request
from remit.turn import ToolCall
from remit.workflow import StepContext, Update

MAX_STEPS = 20

_PLANNER = (
    "You only plan, and call no tool. List the steps that are still needed to meet the request, "
    "in order, each a whole instruction for someone who has your tools. Leave out what is done, "
    "and the final answer. If nothing more is needed, or can be done, list no steps."
)
_EXECUTOR = (
    "Carry out your one step of a plan, and no other. Then report what you did and found, with "
    "every fact that later steps may need, and whether the step succeeded."
)


class Plan(BaseModel):
    steps: list[Annotated[str, Field(min_length=1)]] = Field(max_length=MAX_STEPS)


class Outcome(BaseModel):
    report: str
    succeeded: bool


class Planning(Work):
    ahead: list[str] = []
    done: Annotated[list[dict[str, Any]], operator.add] = []


class PlanAndExecute(Pattern[Planning]):
    def __init__(self, agent: Agent, /, *, max_replans: int = 3) -> None:
        self.max_replans = limit(plain(agent), "max_replans", max_replans)
        parts = [
            planner(agent, "planner", _PLANNER, _as_plan, output=Plan),
            worker(agent, "executor", _EXECUTOR, output=Outcome),
            answerer(agent),
        ]
        super().__init__(agent, Planning, parts, max_steps=(max_replans + 2) * (MAX_STEPS + 1))
        plan, execute, answer = map(self.step, (self.plan, self.execute, self.answer))
        self.begin(plan)
        plan.to(execute, when=lambda state: state.ahead).to(answer)
        execute.to(execute, when=lambda state: state.ahead).to(plan)

    def plan(self, state: Planning, ctx: StepContext) -> Update:
        asked = request(state, {"Steps so far": state.done})
        steps = ctx.run(self.parts["planner"], asked, chat=True).steps
        if steps and ctx.visit > 1 + self.max_replans:
            return {
                "warnings": [f"Steps were left after {ctx.visit - 1} plans. Raise max_replans."]
            }
        return {"ahead": steps}

    def execute(self, state: Planning, ctx: StepContext) -> Update:
        step, *rest = state.ahead
        asked = request(state, {"Steps so far": state.done, "Your step": step})
        outcome = ctx.run(self.parts["executor"], asked, reason=step, chat=True)
        # The later steps counted on this one.
        return {"done": [{"step": step, **dict(outcome)}], "ahead": rest * outcome.succeeded}

    def answer(self, state: Planning, ctx: StepContext) -> Update:
        return answered(state, ctx, {"Steps so far": state.done, "Warnings": state.warnings})


def _as_plan(calls: Sequence[ToolCall]) -> object:
    return {"steps": list(map(instruction, calls))}
