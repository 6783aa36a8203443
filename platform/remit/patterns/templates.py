"""How a persona chooses a pattern."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from remit.agent import Agent
from remit.errors import AppError
from remit.patterns import LlmCompiler, Orchestrator, PlanAndExecute, React, Reflexion, Supervisor
from remit.skills import Skill
from remit.yaml_file import Value

KEYS = "graph_template", "reflexion", "graph_options", "capabilities"
_BY_NAME: dict[str, Callable[..., Agent]] = {
    "react": React,
    "plan-and-execute": PlanAndExecute,
    "reflexion": Reflexion,
    "llm-compiler": LlmCompiler,
    "supervisor": Supervisor,
    "orchestrator": Orchestrator,
}
_FLAGS = "gsd_enabled", "superpowers_flow", "auto_research"


class Template:
    def __init__(self, fields: Mapping[str, Value], skills: Sequence[Skill]) -> None:
        self._value = fields.get("graph_template") or fields.get("reflexion") or fields["name"]
        name = fields["graph_template"].choice(*_BY_NAME) if "graph_template" in fields else "react"
        self._layers: dict[str, dict[str, Any]] = {name: _flows(name, fields, skills)}
        """Each pattern with its options, the innermost first."""
        if "reflexion" in fields and fields["reflexion"].flag():
            self._layers["reflexion"] = {}
        if "graph_options" in fields:
            owners = {option: name for name in self._layers for option in _limits(name)}
            if not owners:
                raise fields["graph_options"].error("react has no graph_options. Remove them.")
            for option, value in fields["graph_options"].entries(owners).items():
                self._layers[owners[option]][option] = value.count()

    def around(self, agent: Agent) -> Agent:
        try:
            for name, options in self._layers.items():
                agent = _BY_NAME[name](agent, **options)
        except AppError as error:
            raise self._value.error(str(error)) from None
        return agent


def _limits(name: str) -> list[str]:
    return [each for each in inspect.signature(_BY_NAME[name]).parameters if each[:4] == "max_"]


def _flows(name: str, fields: Mapping[str, Value], skills: Sequence[Skill]) -> dict[str, Any]:
    """The orchestrator's options, from `capabilities`."""
    value = fields.get("capabilities")
    if value and not value.is_mapping:
        raise value.error("Policies grant capabilities. Move these to a grant in policies/.")
    flags = value.entries(_FLAGS) if value else {}
    on = {key: flag.flag() for key, flag in flags.items()}
    if name != "orchestrator":
        for key in filter(on.get, on):
            raise flags[key].error(
                f"{key} is a flow of `graph_template: orchestrator`. Write that."
            )
        return {}
    scored = [skill for skill in skills if skill.rules]
    if on.get("auto_research") and not scored:
        raise flags["auto_research"].error(
            "No skill of this persona can be scored. Give one examples and rules, or write false."
        )
    roadmap = on.get("gsd_enabled", True)
    return {
        "roadmap": roadmap,
        "design": on.get("superpowers_flow", roadmap),
        "improve": scored if on.get("auto_research", True) else [],
    }
