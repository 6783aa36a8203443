"""An agent in one role of a pattern, and the prompts that it is given."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from remit.agent import Agent
from remit.catalog import SEARCH_TOOL
from remit.escalation import Escalate
from remit.limits import parse_json
from remit.own_tools import DELEGATE
from remit.turn import Reply, ToolCall, Turn
from remit.workflow.context import to_json

_OF_EACH = (
    *("model", "fallback", "model_settings", "context_window", "attempts", "timeout"),
    *("output_attempts", "max_steps", "max_depth", "version", "redact", "after_model"),
)


def given(agent: Agent, *names: str) -> dict[str, Any]:
    return {name: agent.given[name] for name in names if name in agent.given}


def part(agent: Agent, name: str, role: str = "", **options: Any) -> Agent:
    """It has the agent's model, prompt and model callbacks, and no tools."""
    kept: dict[str, Any] = given(agent, *_OF_EACH) | {
        "system": "\n\n".join(filter(None, (agent.system, role))),
        # Escalation rules are about the goal, so the opening alone has them.
        "before_model": [hook for hook in agent.before_model if not isinstance(hook, Escalate)],
    }
    made = Agent(name, **(kept | options))
    made.place = agent.place
    return made


def worker(agent: Agent, name: str, role: str = "", **options: Any) -> Agent:
    """A part with the agent's tools and delegates."""
    return part(agent, name, role, **given(agent, "tools", "delegates") | options)


def planner(
    agent: Agent,
    name: str,
    role: str,
    as_plan: Callable[[Sequence[ToolCall]], object],
    **options: Any,
) -> Agent:
    """A part that is shown the tools, and runs none: calls that it asks for are read as a plan."""

    def only_plans(turn: Turn, reply: Reply) -> Reply | None:
        calls = [call for call in reply.tool_calls if call.name != SEARCH_TOOL]
        return Reply(output=as_plan(calls)) if calls else None

    return worker(agent, name, role, after_model=[*agent.after_model, only_plans], **options)


def tools_of(agent: Agent) -> list[str]:
    """Names, and patterns of names."""
    others = (tool.name for tool in agent.tools if tool.name.startswith(DELEGATE))
    return [*(use.name or use.pattern for use in agent.tool_patterns.uses), *others]


def arguments_of(call: ToolCall) -> Any:
    """Text that is no JSON stays text, so that the plan goes back to the model."""
    try:
        return parse_json(text_of(call.arguments) or "{}")
    except ValueError:
        return call.arguments


def instruction(call: ToolCall) -> str:
    return f"Call {call.name} with {text_of(call.arguments)}."


def prompt(sections: Mapping[str, object]) -> str:
    """Under their headings. Empty ones are left out."""
    return "\n\n".join(f"# {title}\n\n{text_of(body)}" for title, body in sections.items() if body)


def text_of(value: object) -> str:
    return value if isinstance(value, str) else to_json(value)
