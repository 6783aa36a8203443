"""What an agent does with a goal before it reasons: callbacks, escalation rules, hand-overs.

This part has the goal's own words for its input. It either lets the pattern begin, or answers in
its place: through a callback's reply, or as the agent that it hands over to.
"""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from remit import hooks
from remit.agent import Agent
from remit.own_tools import HAND_OVER
from remit.patterns.parts import given, text_of, worker
from remit.turn import Reply, Turn

_ROLE = (
    "Do not begin the work yet. If this request belongs to another agent, hand it over. "
    "Otherwise call no tool, and reply with the word CONTINUE."
)


class Begin(BaseModel):
    begin_with_notes: list[str]


def notes_in(output: object) -> list[str] | None:
    """None if the output is the task's answer."""
    return output.get("begin_with_notes") if isinstance(output, dict) else None


def opening(agent: Agent) -> Agent | None:
    if not (agent.before_run or agent.before_model or agent.hand_over_to):
        return None
    output = agent.given.get("output")
    return worker(
        agent,
        "opening",
        _ROLE,
        **given(agent, "hand_over_to"),
        output=None if output is None else Begin | output,
        before_run=list(map(_keeping_the_messages, agent.before_run)),
        # The model is needed only to choose a hand-over.
        before_model=[*agent.before_model, *([] if agent.hand_over_to else [_begin])],
        after_model=[*agent.after_model, _only_hands_over],
        after_run=list(map(_on_answers, agent.after_run)),
    )


def _begin(turn: Turn) -> Reply:
    notes = [
        f"{result.name}({text_of(result.arguments)}) gave: {result.error or text_of(result.output)}"
        for result in turn.tool_results
    ]
    return Reply(output=Begin(begin_with_notes=notes))


def _only_hands_over(turn: Turn, reply: Reply) -> Reply:
    calls = [call for call in reply.tool_calls if call.name.startswith(HAND_OVER)]
    return replace(reply, tool_calls=calls) if calls else _begin(turn)


def _on_answers(hook: hooks.Hook) -> hooks.Hook:
    async def after_run(turn: Turn, reply: Reply) -> Any:
        return None if isinstance(reply.output, Begin) else await hooks.call(hook, turn, reply)

    return after_run


def _keeping_the_messages(hook: hooks.Hook) -> hooks.Hook:
    async def before_run(turn: Turn) -> Any:
        if isinstance(result := await hooks.call(hook, turn), list):
            raise hooks.Halt(
                "before_run returned messages, which no part of a pattern would be shown. "
                "Return them from before_model."
            )
        return result

    return before_run
