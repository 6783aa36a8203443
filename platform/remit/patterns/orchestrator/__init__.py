"""Design with a person, work through a roadmap, and then improve the agent's skills."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any

from remit.agent import Agent
from remit.errors import AppError
from remit.patterns.orchestrator.design import Design
from remit.patterns.orchestrator.improvement import Improvement
from remit.patterns.orchestrator.phases import Phases
from remit.patterns.orchestrator.roadmap import Roadmap, roadmapper
from remit.patterns.parts import given, worker
from remit.patterns.pattern import Answer, Pattern, Work, answered, answerer, limit, plain, request
from remit.skills import Skill
from remit.workflow import CallFailed, StepContext, Update
from remit.workflow.definition import Body


class Orchestrating(Work):
    roadmap: Roadmap | None = None
    work: dict[str, Any] = {}
    skills: Annotated[list[str], operator.add] = []
    """What became of each."""


class Orchestrator(Pattern[Orchestrating]):
    def __init__(
        self,
        agent: Agent,
        /,
        *,
        design: bool = True,
        roadmap: bool = True,
        improve: Sequence[Skill] = (),
        max_revisions: int = 3,
        max_returns: int = 2,
        max_mutations: int = 3,
    ) -> None:
        """With no `roadmap` the agent works as it would alone, and only its skills are improved."""
        limit(plain(agent), "max_revisions", max_revisions)
        limit(agent, "max_returns", max_returns)
        limit(agent, "max_mutations", max_mutations)
        if not roadmap and (design or not improve):
            raise AppError(
                f"The orchestrator of {agent.name!r} has no roadmap, so it can only improve "
                "skills. Turn the roadmap on, or else the design flow off and improvement on."
            )
        parts: list[Agent] = [
            Improvement(agent, skill, max_mutations=max_mutations) for skill in improve
        ]
        self.improvements = [each.name for each in parts]
        steps: list[Body[Orchestrating]]
        if roadmap:
            first = Design(agent, max_revisions) if design else roadmapper(agent)
            parts += first, Phases(agent, max_returns), answerer(agent)
            steps = [self.design if design else self.plan, self.carry_out, self.answer]
        else:
            parts.append(worker(agent, "actor", **given(agent, "output", "after_run")))
            steps = [self.act]
        super().__init__(agent, Orchestrating, parts, max_steps=6, levels=2)
        line = list(map(self.step, steps))
        self.begin(line[0])
        for step, following in pairwise(line):
            step.to(following)
        if improve:
            each = line[-1].each(lambda state: self.improvements, self.step(self.improve))
            each.join(self.step(self.report))

    def design(self, state: Orchestrating, ctx: StepContext) -> Update:
        return {"roadmap": ctx.run("design", request(state, {}), chat=True)}

    def plan(self, state: Orchestrating, ctx: StepContext) -> Update:
        return {"roadmap": ctx.run("roadmapper", request(state, {}), chat=True)}

    def carry_out(self, state: Orchestrating, ctx: StepContext) -> Update:
        work = ctx.run("phases", {"roadmap": state.roadmap})
        unmet = work.get("unmet")
        return {"work": work, "warnings": [f"The final check failed: {unmet}"] if unmet else []}

    def answer(self, state: Orchestrating, ctx: StepContext) -> Update:
        return answered(state, ctx, {"The work": state.work})

    def act(self, state: Orchestrating, ctx: StepContext) -> Update:
        ctx.run("actor", request(state, {}) if state.notes else state.goal, chat=True)
        return {"answer": Answer.of(ctx)}

    def improve(self, state: Orchestrating, ctx: StepContext) -> Update:
        try:
            return {"skills": [ctx.run(ctx.item, {})]}
        except CallFailed as failure:  # The request itself has been met.
            return {"warnings": [f"{ctx.item} ended early, and nothing is adopted. {failure}"]}

    def report(self, state: Orchestrating) -> Update:
        assert state.answer
        explanation = "\n\n".join(filter(None, (state.answer.explanation, *state.skills)))
        return {"answer": replace(state.answer, explanation=explanation)}
