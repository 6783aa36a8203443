"""The tools that the executor itself carries out, once policy has allowed the call."""

from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any

from pydantic import Field

from remit.errors import AppError, RemitError
from remit.tooling import Tool

HAND_OVER, DELEGATE = "hand_over_to_", "delegate_to_"
PART = "part:"
"""Begins the call with which a workflow starts one of its parts. No tool can have such a name."""
_BY_REMIT = "Remit itself carries this out. Add it to an agent instead of calling it."


@cache
def handing_over_to(agent: str) -> Tool[..., Any]:
    def hand_over(reason: str) -> str:
        raise RemitError(_BY_REMIT)

    words = f"Leave the rest of this task to the agent {agent}, which sees the conversation so far."
    return _towards(agent, HAND_OVER, hand_over, words)


@cache
def delegating_to(agent: str) -> Tool[..., Any]:
    def delegate(input: str) -> str:
        raise RemitError(_BY_REMIT)

    words = (
        f"Give {agent} a task, and get its answer. It sees the goal's evidence and your input, "
        "and nothing else of this conversation."
    )
    return _towards(agent, DELEGATE, delegate, words)


def _towards(agent: str, prefix: str, function: Callable[..., str], words: str) -> Tool[..., Any]:
    if len(name := prefix + agent) > 64:
        raise AppError(f"{name} is over the 64 characters of a tool's name. Shorten the agent's.")
    return Tool(function, "executor", name=name, description=words, capability=f"delegate:{agent}")


@partial(Tool, service="executor")
def message_agent(to: str, text: Annotated[str, Field(min_length=1, max_length=65_536)]) -> str:
    """Leave a message for another agent that works on this goal. It reads it at its next turn."""
    raise RemitError(_BY_REMIT)
