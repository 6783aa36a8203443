"""What all patterns share: a workflow that stands in for an agent, under its name and grants."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar

from remit import options
from remit.agent import Agent
from remit.errors import AppError
from remit.patterns.opening import notes_in, opening
from remit.patterns.parts import given, part, prompt
from remit.turn import Reply
from remit.workflow import END, State, Step, StepContext, Update, Workflow
from remit.workflow.context import to_json
from remit.workflow.definition import Common

_ANSWER = (
    "The work on the request is over, and you are shown what came of it. Give the final answer, "
    "as you would to whoever asked. Claim nothing that the work does not show, and say what failed."
)


@dataclass
class Answer:
    output: Any
    explanation: str
    criteria: dict[str, bool]

    @classmethod
    def of(cls, ctx: StepContext) -> "Answer":
        """That of the step's last child."""
        result = ctx.results[-1]
        return cls(result.output, result.explanation, result.criteria)


class Work(State):
    goal: str
    notes: list[str] = []
    """What the opening learned, such as a person's answer to an escalation."""
    answer: Answer | None = None
    warnings: Annotated[list[str], operator.add] = []


W = TypeVar("W", bound=Work)


def answerer(agent: Agent) -> Agent:
    return part(agent, "answer", _ANSWER, **given(agent, "output", "after_run"))


def request(state: Work, sections: Mapping[str, object]) -> str:
    return prompt({"The request": state.goal, "Known so far": "\n".join(state.notes), **sections})


def answered(state: Work, ctx: StepContext, work: Mapping[str, object]) -> dict[str, Any]:
    """Runs the `answerer`."""
    ctx.run("answer", request(state, work), chat=True)
    return {"answer": Answer.of(ctx)}


def limit(agent: Agent, option: str, value: int) -> int:
    return options.count(f"The pattern of {agent.name!r}", option, value)


def plain(agent: object) -> Agent:
    if not isinstance(agent, Agent) or isinstance(agent, Workflow):
        raise AppError(
            f"A pattern was given {agent!r}. Give it an Agent; Reflexion also takes a pattern."
        )
    return agent


class Pattern(Workflow[W]):
    """A subclass takes the agent, and then keywords alone. It adds steps, and calls `begin`."""

    def __init__(
        self,
        agent: Agent,
        state: type[W],
        parts: Sequence[Agent],
        *,
        max_steps: int,
        levels: int = 1,
    ) -> None:
        """`levels` is how deep its parts nest, which does not count toward `max_depth`."""
        if agent.max_tool_calls:
            raise AppError(
                f"{agent.name!r} has max_tool_calls, which cannot hold under a pattern: each part "
                "counts its own calls. Remove it, and bound the calls with a budget in a policy."
            )
        self.agent, self.levels = agent, levels
        first = opening(agent)
        whole = given(agent, "tools", "delegates", *Common.__annotations__)
        whole["max_depth"] = agent.max_depth + levels
        whole["model"] = None if callable(agent.model) else agent.model  # For its delegates.
        super().__init__(
            agent.name,
            state,
            input="goal",
            output=self._reply,
            parts=[first, *parts] if first else parts,
            keeps_state=False,
            max_steps=max_steps + 1,
            **whole,
        )
        self.overrides, self.output, self.hand_over_to = agent, agent.output, agent.hand_over_to

    def around(self, agent: Agent) -> Self:
        """The same pattern, with the same options, for another agent."""
        return type(self)(agent, **self.given)

    def begin(self, first: Step[W]) -> None:
        if "opening" not in self.parts:
            self.start(first)
            return
        step = self.step(self._open, name="opening")
        self.start(step.to(END, when=lambda state: state.answer), first)

    def _open(self, state: W, ctx: StepContext) -> Update:
        notes = notes_in(ctx.run("opening", state.goal, chat=True))
        return {"answer": Answer.of(ctx)} if notes is None else {"notes": notes}

    def _is_typed(self, text: str) -> bool:
        """An agent that was handed the task answers in its own way."""
        try:
            return bool(self.output and self.output.read(to_json(text)))
        except ValueError:
            return False

    def _reply(self, state: W) -> Reply:
        answer = state.answer
        assert answer
        is_text = isinstance(answer.output, str) and not self._is_typed(answer.output)
        return Reply(
            answer.output if is_text else "",
            output=None if is_text else answer.output,
            explanation=answer.explanation,
            warnings=state.warnings,
            criteria=answer.criteria,
        )
