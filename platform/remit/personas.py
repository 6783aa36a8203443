"""Personas: the agents of `personas/*.yaml`. Code of the same name wins, option by option."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from remit import redaction
from remit.agent import Agent, outermost
from remit.errors import AppError
from remit.escalation import PERSON, Escalate, read_rules
from remit.patterns import Pattern
from remit.patterns.templates import KEYS, Template
from remit.skills import Skill, read_skills
from remit.tooling import ask_person
from remit.workflow import Workflow
from remit.yaml_file import Value, suggest

Options = dict[str, Any]

_NUMBERS: dict[str, Callable[[Value], object]] = {
    "temperature": Value.number,
    "top_p": Value.number,
    "max_tokens": Value.count,
}
_NO_KEYS = "Set the provider's own environment variable, or add a Provider to app.py."
_REFUSED = {
    "delegate_to": "List them under delegates.",
    "api_key_env": _NO_KEYS,
    "api_key": _NO_KEYS,
    "base_url": "Write `provider: local`, and set REMIT_LOCAL_BASE_URL.",
}


def _texts(value: Value) -> list[str]:
    return [item.text() for item in value.items()]


def _seconds(value: Value) -> float:
    return value.milliseconds() / 1000


def _kinds(value: Value) -> bool | list[str]:
    if not value.items():
        raise value.error("redact is empty. Write true, false or a list of kinds.")
    if [text.lower() for text in _texts(value)] in (["true"], ["false"], ["yes"], ["no"]):
        return value.flag()
    return [item.choice(*redaction.KINDS) for item in value.items()]


def _targets(value: Value) -> dict[str, float]:
    targets = value.entries(("success_rate", "latency_p99_ms"))
    return {name: target.number() for name, target in targets.items()}


_PLAIN: dict[str, Callable[[Value], object]] = {
    **dict.fromkeys(("description", "category", "version", "system", "model"), Value.text),
    **dict.fromkeys(("tools", "fallback", "delegates", "hand_over_to"), _texts),
    **dict.fromkeys(("max_steps", "max_tool_calls", "max_tokens"), Value.count),
    **dict.fromkeys(("attempts", "context_window", "max_depth", "max_descendants"), Value.count),
    **dict.fromkeys(("max_time", "timeout", "keep_content"), _seconds),
    "max_cost_usd": Value.number,
    "default": Value.flag,
    "redact": _kinds,
}
"""Keys that are options of `Agent` under the same name."""


def _refuse(entries: Mapping[str, Value]) -> None:
    for key in entries.keys() & _REFUSED.keys():
        raise entries[key].error(f"Remit has no {key}. {_REFUSED[key]}")


def _model_config(value: Value) -> Options:
    _refuse(value.entries())
    fields = value.fields((), ("provider", "model", *_NUMBERS, "extra_params"))
    settings = _model_settings(fields["extra_params"]) if "extra_params" in fields else {}
    settings |= {key: read(fields[key]) for key, read in _NUMBERS.items() if key in fields}
    found: Options = {"model_settings": settings} if settings else {}
    if "provider" in fields and "model" not in fields:
        raise value.error("model_config has a provider and no model. Add `model: ...`.")
    if "model" in fields:
        found["model"] = ":".join(fields[k].text() for k in ("provider", "model") if k in fields)
    return found


def _model_settings(value: Value) -> Options:
    _refuse(entries := value.entries())
    return {key: _NUMBERS.get(key, Value.data)(setting) for key, setting in entries.items()}


_TRANSLATED: dict[str, Callable[[Value], Options]] = {
    "model_config": _model_config,
    "model_settings": lambda value: {"model_settings": _model_settings(value)},
    "slo": lambda value: {"slo": _targets(value)},
    "slo_targets": lambda value: {"slo": _targets(value)},
}
_OWN = ("role", "skills", "escalation_rules")


class Persona:
    def __init__(self, path: Path, skills: Mapping[str, Skill]) -> None:
        root = Value.read(path, "a persona")
        _refuse(root.entries())
        fields = root.fields(["name"], [*_OWN, *KEYS, *_PLAIN, *_TRANSLATED])
        self.name, self.place = fields["name"].identifier("an agent"), fields["name"].place
        self._options: Options = {}
        for value in fields.values():
            self._take(value)
        self._role = f"Your role: {fields['role'].text()}" if "role" in fields else ""
        listed = {key: fields[key].items() if key in fields else [] for key in _OWN}
        self._skills = list(dict.fromkeys(_skill(item, skills) for item in listed["skills"]))
        has_rules = listed["escalation_rules"]
        self._rules = read_rules(fields["escalation_rules"], self.name) if has_rules else []
        self._template = Template(fields, self._skills)

    def _take(self, value: Value) -> None:
        key = value.name
        if key in _PLAIN:
            options: Options = {key: _PLAIN[key](value)}
        else:
            options = _TRANSLATED[key](value) if key in _TRANSLATED else {}
        if twice := options.keys() & self._options.keys():
            raise value.error(f"{key} gives {min(twice)} a second time. Keep one of the two.")
        try:
            Agent(self.name, **options)  # One key at a time, so that a mistake has its line.
        except AppError as error:
            raise value.error(str(error)) from None
        self._options |= options

    def agent(self, code: Agent | None, agents: Collection[str]) -> Agent:
        place = f"{self.place} and {code.place}" if code else self.place
        if isinstance(code, Pattern):
            agent: Agent = code.around(self._plain(code.agent, agents, place))
        elif isinstance(code, Workflow):
            raise AppError(
                f"{place}: A persona cannot fill in the options of a {code.kind}. Rename one of "
                "the two, or give the persona a graph_template in the code's place."
            )
        else:
            agent = self._template.around(self._plain(code, agents, place))
        for rule in self._rules if isinstance(agent, Pattern) else ():
            if rule.changing:
                raise AppError(
                    f"{rule.place}: Under a pattern, rules are checked before the work begins, so "
                    f"one on {rule.changing} cannot hold. Remove it, or use the pattern react."
                )
        agent.overrides, agent.place = code, place
        return agent

    def _plain(self, code: Agent | None, agents: Collection[str], place: str) -> Agent:
        options = self._options | (code.given if code else {})
        prompt = self._role, options.get("system"), *(skill.prompt for skill in self._skills)
        options["system"] = "\n\n".join(filter(None, prompt))
        agent = Agent(self.name, **options)
        if self._rules:
            agent = Agent(self.name, **options | self._escalating(agent, agents))
        agent.place = place
        return agent

    def _escalating(self, agent: Agent, agents: Collection[str]) -> Options:
        """These add to what code gives, or a callback of its own would switch the rules off."""
        known = [PERSON, *(name for name in agents if name != self.name)]
        for rule in self._rules:
            if rule.target not in known:
                raise AppError(
                    f"{rule.place}: The app has no other agent {rule.target!r}. "
                    + suggest(rule.target, known)
                )
        targets = [rule.target for rule in self._rules]
        others = [*agent.hand_over_to, *(target for target in targets if target != PERSON)]
        return {
            "tools": [*agent.given.get("tools", ()), *[ask_person] * (PERSON in targets)],
            "hand_over_to": list(dict.fromkeys(others)),
            "before_model": [Escalate(self._rules), *agent.before_model],
        }


def with_personas(
    definitions: list[object], paths: Iterable[Path], skill_paths: Iterable[Path]
) -> list[object]:
    """Adds each persona's agent, in the place of the code that overrides it."""
    skills, personas = read_skills(skill_paths), dict[str, Persona]()
    for persona in (Persona(path, skills) for path in paths):
        if (first := personas.setdefault(persona.name, persona)) is not persona:
            raise AppError(
                f"{persona.place}: Two personas are named {persona.name!r}; the other is at "
                f"{first.place}. Rename one of them."
            )
    code = {item.name: item for item in outermost(definitions)}
    names = list(code | personas)
    agents = [persona.agent(code.get(name), names) for name, persona in personas.items()]
    return [*definitions, *agents]


def _skill(value: Value, skills: Mapping[str, Skill]) -> Skill:
    name, _, version = value.text().partition("@")
    if name not in skills:
        hint = suggest(name, skills) if skills else f"Write skills/{name}.md."
        raise value.error(f"The app has no skill {name!r}. {hint}")
    skill = skills[name]
    if version and version != skill.version:
        raise value.error(
            f"{skill.path} is now version {skill.version}, not {version}. Read what changed, then "
            f"write {name}@{skill.version}."
        )
    return skill
