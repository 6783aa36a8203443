"""A roadmap: phases of tasks, each phase behind a gate."""

from typing import Self

from pydantic import BaseModel, Field, model_validator

from remit.agent import Agent
from remit.patterns.dependencies import Id, waves
from remit.patterns.parts import part, tools_of

MAX_PHASES, MAX_TASKS = 10, 20
_LONGEST = 60_000
"""A person approves all of it, in one question."""

_ROLE = (
    "Write a roadmap for the request: measurable objectives, and phases that run in order. Each "
    "task is done by someone who sees only its spec and summaries of earlier tasks, so put into "
    "the spec all that it needs. A phase's tasks run side by side unless one depends on another. "
    "Its gate says what must be true before the next begins. The tools for the tasks: {}."
)


class Task(BaseModel):
    id: Id
    description: str
    spec: str = Field(min_length=1)
    verification_criteria: list[str] = Field(min_length=1)
    depends_on: list[Id] = []

    def __str__(self) -> str:
        after = f" (after {', '.join(self.depends_on)})" if self.depends_on else ""
        criteria = "; ".join(self.verification_criteria)
        return f"- {self.id}{after}: {self.description}\n  {self.spec}\n  Verified by: {criteria}"


class Phase(BaseModel):
    name: str
    tasks: list[Task] = Field(min_length=1, max_length=MAX_TASKS)
    gate: str = Field(min_length=1)

    def __str__(self) -> str:
        return "\n".join([f"Phase: {self.name}", *map(str, self.tasks), f"Gate: {self.gate}"])


class Roadmap(BaseModel):
    title: str
    objectives: list[str] = Field(min_length=1)
    phases: list[Phase] = Field(min_length=1, max_length=MAX_PHASES)

    def __str__(self) -> str:
        objectives = f"Objectives: {'; '.join(self.objectives)}"
        return "\n\n".join([self.title, objectives, *map(str, self.phases)])

    @model_validator(mode="after")
    def _can_be_followed(self) -> Self:
        earlier: list[str] = []
        for phase in self.phases:
            waves([(task.id, task.depends_on) for task in phase.tasks], earlier)
            earlier += (task.id for task in phase.tasks)
        if len(str(self)) > _LONGEST:
            raise ValueError(f"The roadmap is over {_LONGEST:,} characters. Shorten it")
        return self


def roadmapper(agent: Agent) -> Agent:
    role = _ROLE.format(", ".join(tools_of(agent)) or "none")
    return part(agent, "roadmapper", role, output=Roadmap)
