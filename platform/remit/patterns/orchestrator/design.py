"""From a request to a roadmap. A person chooses the approach, and approves the roadmap."""

import operator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from remit.agent import Agent
from remit.patterns.orchestrator.roadmap import Roadmap, roadmapper
from remit.patterns.parts import part, prompt, text_of, worker
from remit.workflow import END, CallFailed, State, StepContext, Update, Workflow

_LOOK = "Use tools only to look, and change nothing. "
_SURVEYOR = _LOOK + "Map the terrain: report what exists that bears on the request."
_RESEARCHER = _LOOK + "Find and close the gaps in the survey: risks, users' needs, feasibility."
_BRAINSTORMER = "Offer two or three different approaches to the request, with their trade-offs."
_SPECIFIER = "Write the specification of the chosen approach: what is to be done, and its limits."


class Approach(BaseModel):
    name: str = Field(min_length=1, max_length=200)
    description: str = Field(max_length=5000)
    trade_offs: str = Field(max_length=5000)

    def __str__(self) -> str:
        return f"{self.name}: {self.description}\nTrade-offs: {self.trade_offs}"


class Approaches(BaseModel):
    approaches: list[Approach] = Field(min_length=2, max_length=3)


class Designing(State):
    request: str
    known: Annotated[dict[str, str], operator.or_] = {}
    """Each step's result, under the heading that later steps see."""
    approaches: list[Approach] = []
    roadmap: Roadmap | None = None
    is_approved: bool = False


class Design(Workflow[Designing]):
    def __init__(self, agent: Agent, max_revisions: int) -> None:
        self.max_revisions = max_revisions
        super().__init__(
            "design",
            Designing,
            input="request",
            output="roadmap",
            parts=[
                worker(agent, "surveyor", _SURVEYOR),
                worker(agent, "researcher", _RESEARCHER),
                part(agent, "brainstormer", _BRAINSTORMER, output=Approaches),
                part(agent, "specifier", _SPECIFIER),
                roadmapper(agent),
            ],
            max_steps=7 + 2 * max_revisions,
            max_depth=agent.max_depth + 1,
        )
        first = self.survey, self.research, self.brainstorm, self.choose, self.specify
        plan, approve = self.step(self.plan), self.step(self.approve)
        self.start(*map(self.step, first), plan, approve)
        approve.to(END, when=lambda state: state.is_approved).to(plan)

    def survey(self, state: Designing, ctx: StepContext) -> Update:
        return {"known": {"Survey": self._consult("surveyor", state, ctx)}}

    def research(self, state: Designing, ctx: StepContext) -> Update:
        return {"known": {"Research": self._consult("researcher", state, ctx)}}

    def brainstorm(self, state: Designing, ctx: StepContext) -> Update:
        return {"approaches": self._consult("brainstormer", state, ctx).approaches}

    def choose(self, state: Designing, ctx: StepContext) -> Update:
        listed = "".join(f"{n}. {each}\n\n" for n, each in enumerate(state.approaches, 1))
        number = Literal[1, 2] if len(state.approaches) == 2 else Literal[1, 2, 3]
        chosen = ctx.ask(f"{listed}Which approach?", number)
        return {"known": {"The chosen approach": str(state.approaches[chosen - 1])}}

    def specify(self, state: Designing, ctx: StepContext) -> Update:
        return {"known": {"Specification": self._consult("specifier", state, ctx)}}

    def plan(self, state: Designing, ctx: StepContext) -> Update:
        return {"roadmap": self._consult("roadmapper", state, ctx)}

    def approve(self, state: Designing, ctx: StepContext) -> Update:
        words = ctx.ask(
            f"Answer yes to start this roadmap, or say what to change.\n\n{state.roadmap}"
        )
        if words.lower().rstrip(".!") == "yes":
            return {"is_approved": True}
        if ctx.visit > self.max_revisions:
            cause = f"None of {ctx.visit} roadmaps was approved. Raise max_revisions."
            raise CallFailed("limit_exceeded", cause)
        return {"known": {"Your last roadmap": str(state.roadmap), f"Change {ctx.visit}": words}}

    def _consult(self, name: str, state: Designing, ctx: StepContext) -> Any:
        asked = f"{state.request}\n\n{prompt(state.known)}".strip()
        value = ctx.run(self.parts[name], asked, chat=True)
        return value if self.parts[name].output else text_of(value)
