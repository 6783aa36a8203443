"""Improves a skill: try it on its examples, score it by its rules, mutate it, and keep the best.

The best version stays in the log. Adopting it means that a person has said yes, and that the result
says how to release it: a task never changes the app that it runs in.
"""

import operator
import re
from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model

from remit.agent import Agent
from remit.errors import AppError
from remit.patterns.parts import part, prompt, text_of
from remit.skills import Skill
from remit.workflow import END, State, StepContext, Update, Workflow

_JUDGE = "Judge the answer by each rule, strictly. Give true or false for each, in their order."
_MUTATOR = (
    "Rewrite the instructions so that answers keep the rules which they broke, and still keep the "
    "others. Keep them general: they must serve other requests than these."
)


class Mutation(BaseModel):
    instructions: str = Field(pattern=r"\S", max_length=60_000)


class Version(BaseModel):
    instructions: str
    score: int
    faults: list[dict[str, Any]]


class Improving(State):
    candidate: str = ""
    """Empty for the skill as it is."""
    trials: Annotated[dict[int, dict[str, Any]], operator.or_] = {}
    """The latest of each example."""
    tried: int = 0
    first: int = 0
    """The score of the skill as it is."""
    best: Version | None = None
    standing: str = ""
    """The scores in words, of the version that was tried. A release may bring another."""
    is_adopted: bool = False


class Improvement(Workflow[Improving]):
    def __init__(self, agent: Agent, skill: Skill, *, max_mutations: int) -> None:
        if not (skill.examples and skill.rules):
            raise AppError(
                f"The skill {skill.name!r} cannot be scored. Give it examples and rules."
            )
        self.skill, self.perfect = skill, len(skill.examples) * len(skill.rules)
        count = len(skill.rules)
        kept = create_model("Kept", kept=(list[bool], Field(min_length=count, max_length=count)))
        super().__init__(
            "improve-" + re.sub(r"[^A-Za-z0-9_-]", "-", skill.name)[:56],
            Improving,
            output=self._report,
            parts=[
                # With no tools, since a trial must not act.
                part(agent, "trial", system=agent.system.replace(skill.prompt, "").strip()),
                part(agent, "judge", system=_JUDGE, output=kept),
                part(agent, "mutator", system=_MUTATOR, output=Mutation),
            ],
            max_steps=5 * (max_mutations + 1) + 1,
        )
        batch = self.step(lambda state: None, name="batch")
        trial, keep = self.step(self.trial), self.step(self.keep)
        mutate, adopt = self.step(self.mutate), self.step(self.adopt)
        self.start(batch)
        batch.each(lambda state: range(len(skill.examples)), trial).join(keep)
        keep.to(mutate, when=lambda s: s.best and s.best.faults and s.tried <= max_mutations)
        keep.to(adopt, when=lambda s: s.best and s.best.score > s.first).to(END)
        mutate.to(batch)

    def trial(self, state: Improving, ctx: StepContext) -> Update:
        example, rules = self.skill.examples[ctx.item], self.skill.rules
        instructions = state.candidate or self.skill.instructions
        answer = text_of(ctx.run("trial", prompt({"Skill": instructions, "The request": example})))
        asked = prompt({"The request": example, "The answer": answer, "Rules": rules})
        kept = ctx.run(self.parts["judge"], asked).kept
        broke = [rule for rule, is_kept in zip(rules, kept, strict=True) if not is_kept]
        return {"trials": {ctx.item: {"request": example, "answer": answer, "broke": broke}}}

    def keep(self, state: Improving) -> Update:
        faults = [trial for trial in state.trials.values() if trial["broke"]]
        score = self.perfect - sum(len(trial["broke"]) for trial in faults)
        instructions = state.candidate or self.skill.instructions
        # The same text again was only luckier.
        if state.best and (score <= state.best.score or instructions == state.best.instructions):
            return {"tried": state.tried + 1}
        first = state.first if state.best else score
        standing = f"Skill {self.skill.name}@{self.skill.version} passed {first} of {self.perfect}"
        return {
            "tried": state.tried + 1,
            "first": first,
            "best": Version(instructions=instructions, score=score, faults=faults),
            "standing": f"{standing} checks" + f", and a rewrite {score}" * (score > first),
        }

    def mutate(self, state: Improving, ctx: StepContext) -> Update:
        assert state.best
        lost = state.candidate if state.candidate != state.best.instructions else ""
        asked = {
            "Instructions": state.best.instructions,
            "Rules": self.skill.rules,
            "Answers that broke some": state.best.faults,
            "A rewrite that did no better": lost,
        }
        return {"candidate": ctx.run(self.parts["mutator"], prompt(asked)).instructions.strip()}

    def adopt(self, state: Improving, ctx: StepContext) -> Update:
        assert state.best
        question = f"{state.standing}. The rewrite:\n\n{state.best.instructions}\n\nAdopt it?"
        return {"is_adopted": ctx.ask(question, bool)}

    def _report(self, state: Improving) -> str:
        if not (state.is_adopted and state.best):
            return f"{state.standing}. It stays as it is."
        return (
            f"{state.standing}. The rewrite was approved. To release it, raise the skill's "
            f"version, and put this in place of its instructions:\n\n{state.best.instructions}"
        )
