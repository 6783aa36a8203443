"""Act, have the answer criticised, and try again with the criticism."""

import operator
from typing import Annotated, Any

from pydantic import BaseModel

from remit.agent import Agent
from remit.patterns.parts import given, part, worker
from remit.patterns.pattern import Answer, Pattern, Work, limit, plain, request
from remit.workflow import END, StepContext, Update

_CRITIC = (
    "You only judge an answer to the request. Say what is wrong or missing and how to mend it, "
    "and then whether it is good enough to give as it is."
)
_AGAIN = "Give a better answer. What these attempts did with tools is done: do not repeat it."


class Critique(BaseModel):
    feedback: str
    is_good: bool


class Reflecting(Work):
    rejected: Annotated[list[dict[str, Any]], operator.add] = []
    is_over: bool = False


class Reflexion(Pattern[Reflecting]):
    def __init__(self, agent: Agent, /, *, max_attempts: int = 3) -> None:
        """`agent` may be another pattern, which each attempt then runs whole."""
        self.inner = inner = agent if isinstance(agent, Pattern) else None
        agent = inner.agent if inner else plain(agent)
        self.max_attempts = limit(agent, "max_attempts", max_attempts)
        actor = worker(agent, "actor", **given(agent, "output", "after_run"))
        parts = [
            inner.around(actor) if inner else actor,
            part(agent, "critic", _CRITIC, output=Critique),
        ]
        levels = 1 + (inner.levels if inner else 0)
        super().__init__(agent, Reflecting, parts, max_steps=2 * max_attempts, levels=levels)
        self.overrides = inner or agent
        act, criticise = self.step(self.act), self.step(self.criticise)
        self.begin(act.to(criticise))
        criticise.to(END, when=lambda state: state.is_over).to(act)

    def around(self, agent: Agent) -> "Reflexion":
        return Reflexion(self.inner.around(agent) if self.inner else agent, **self.given)

    def act(self, state: Reflecting, ctx: StepContext) -> Update:
        again = {"Earlier attempts": state.rejected, "Now": _AGAIN} if state.rejected else {}
        ctx.run("actor", request(state, again) if again or state.notes else state.goal, chat=True)
        return {"answer": Answer.of(ctx)}

    def criticise(self, state: Reflecting, ctx: StepContext) -> Update:
        output = state.answer and state.answer.output
        critique = ctx.run(self.parts["critic"], request(state, {"The answer": output}), chat=True)
        if critique.is_good:
            return {"is_over": True}
        if ctx.visit < self.max_attempts:
            return {"rejected": [{"answer": output, "feedback": critique.feedback}]}
        warning = f"The critic accepted none of {ctx.visit} attempts: {critique.feedback}"
        return {"is_over": True, "warnings": [warning]}
