"""Works through a roadmap. Each task begins afresh, and each phase must pass its gate."""

import operator
from typing import Annotated

from pydantic import BaseModel, Field

from remit.agent import Agent
from remit.patterns.orchestrator.roadmap import MAX_PHASES, MAX_TASKS, Phase, Roadmap, Task
from remit.patterns.parts import prompt, worker
from remit.workflow import CallFailed, State, StepContext, Update, Workflow

_BUILDER = (
    "Carry out your one task of a roadmap. If it was sent back, mend what is wrong, and do not "
    "repeat what is done. Then sum up what you did and found: later tasks see nothing else of it."
)
_VERIFIER = (
    "You only check work against what must be true. Use tools only to look, and change nothing. "
    "Say what falls short, and then whether it passes."
)
_GATEKEEPER = _VERIFIER + " If it does not, give the ids of the tasks to do again."


class Summary(BaseModel):
    summary: str = Field(max_length=2000)


class Verdict(BaseModel):
    feedback: str
    passed: bool


class GateVerdict(Verdict):
    redo: list[str] = []


class Attempt(BaseModel):
    summary: str
    objection: str = ""
    """Why it must be done again."""
    is_due: bool = False


class Sequencing(State):
    roadmap: Roadmap
    passed: int = 0
    """How many phases have."""
    returns: int = 0
    attempts: Annotated[dict[str, Attempt], operator.or_] = {}
    unmet: str = ""


class Phases(Workflow[Sequencing]):
    def __init__(self, agent: Agent, max_returns: int) -> None:
        self.max_returns = max_returns
        super().__init__(
            "phases",
            Sequencing,
            output=lambda state: {"summaries": _summaries(state), "unmet": state.unmet},
            parts=[
                worker(agent, "builder", _BUILDER, output=Summary),
                worker(agent, "verifier", _VERIFIER, output=Verdict),
                worker(agent, "gatekeeper", _GATEKEEPER, output=GateVerdict),
            ],
            max_steps=MAX_PHASES * (max_returns + 1) * 3 * (MAX_TASKS + 1),
            max_depth=agent.max_depth + 1,
        )
        wave = self.step(lambda state: None, name="wave")
        task, gate, check = map(self.step, (self.task, self.gate, self.check))
        self.start(wave)
        wave.each(_ready, task, when=_ready).join(wave)
        wave.to(gate)
        gate.to(wave, when=lambda state: state.passed < len(state.roadmap.phases)).to(check)

    def task(self, state: Sequencing, ctx: StepContext) -> Update:
        task = Task(**ctx.item)
        last = state.attempts.get(task.id)
        asked = {
            f"Objectives of {state.roadmap.title}": state.roadmap.objectives,
            "Earlier tasks": _summaries(state),
            "Your task": str(task),
            "Your last attempt": last and last.summary,
            "Why it was sent back": last and last.objection,
        }
        summary = ctx.run(self.parts["builder"], prompt(asked), reason=task.description).summary
        verdict = ctx.run(self.parts["verifier"], prompt({"Task": str(task), "Work": summary}))
        return {"attempts": {task.id: Attempt(summary=summary, objection=_objection(verdict))}}

    def gate(self, state: Sequencing, ctx: StepContext) -> Update:
        phase = state.roadmap.phases[state.passed]
        back = {id: each.objection for id, each in state.attempts.items() if each.objection}
        if not back:
            asked = prompt({"The phase": str(phase), "Work": _summaries(state)})
            verdict = ctx.run(self.parts["gatekeeper"], asked)
            if verdict.passed:
                return {"passed": state.passed + 1, "returns": 0}
            back = dict.fromkeys(_to_redo(phase, verdict.redo), _objection(verdict))
        if state.returns == self.max_returns:
            why = " ".join(dict.fromkeys(back.values()))
            cause = (
                f"The phase {phase.name!r} had not passed after {state.returns + 1} tries. {why}"
            )
            raise CallFailed("limit_exceeded", cause)
        again = {
            id: Attempt(summary=state.attempts[id].summary, objection=why, is_due=True)
            for id, why in back.items()
        }
        return {"attempts": again, "returns": state.returns + 1}

    def check(self, state: Sequencing, ctx: StepContext) -> Update:
        asked = prompt({"Objectives": state.roadmap.objectives, "Work": _summaries(state)})
        return {"unmet": _objection(ctx.run(self.parts["verifier"], asked))}


def _objection(verdict: Verdict) -> str:
    return "" if verdict.passed else verdict.feedback or "It did not pass."


def _summaries(state: Sequencing) -> dict[str, str]:
    """Of the tasks that stand."""
    return {id: each.summary for id, each in state.attempts.items() if not each.objection}


def _ready(state: Sequencing) -> list[Task]:
    done, attempts = _summaries(state), state.attempts
    return [
        task
        for task in state.roadmap.phases[state.passed].tasks
        if (task.id not in attempts or attempts[task.id].is_due)
        and all(need in done for need in task.depends_on)
    ]


def _to_redo(phase: Phase, named: list[str]) -> list[str]:
    """With the tasks that built on them. If none of the phase is named, all of it."""
    found = [task.id for task in phase.tasks if task.id in named]
    for id in found:
        found += [t.id for t in phase.tasks if id in t.depends_on and t.id not in found]
    return found or [task.id for task in phase.tasks]
