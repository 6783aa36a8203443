"""Agents' definitions. A task pins the data; functions are found by name in the deployment."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from remit.agent import Agent, model_name
from remit.app import App
from remit.budgets import Budgets
from remit.catalog import Catalog
from remit.errors import AppError
from remit.own_tools import DELEGATE
from remit.policy_ledger import Ledger
from remit.runtime.service import Announce, Publication
from remit.settings import Settings
from remit.workflow import Workflow
from remit.yaml_file import suggest
from remit_executor.declarations import declared
from remit_executor.providers import Providers
from remit_executor.window import DEFAULT_WINDOW
from remit_schemas import topics
from remit_schemas.record import Record
from remit_schemas.tables import AgentDefinition, Graph, PolicyChange, StepSpec, ToolSpec

FUNCTION = "function:"
_DERIVED = {"digest", "name", "model", "tools", "tool_patterns", "output_schema"}
_AS_GIVEN = [name for name in AgentDefinition.__struct_fields__ if name not in _DERIVED]


def define(name: str, app: App, default_model: str) -> AgentDefinition:
    agent = app.everyone[name]
    model = agent.model or _inherited(name, app) or default_model
    if agent.graph:
        model = FUNCTION + agent.kind
    elif not model:
        raise AppError(
            f"{agent.place}: Agent {name!r} has no model. Give it one, or set REMIT_DEFAULT_MODEL."
        )
    elif isinstance(model, str):
        model = model_name("REMIT_DEFAULT_MODEL", model)
    else:
        model = FUNCTION + getattr(model, "__name__", type(model).__name__)
    definition = AgentDefinition(
        digest="",
        name=name,
        model=model,
        tools=[_described(tool.spec, app) for tool in agent.tools],
        tool_patterns=list(agent.tool_patterns),
        output_schema=agent.output.schema if agent.output else "",
        **{name: getattr(agent, name) for name in _AS_GIVEN},
    )
    digest = hashlib.sha256(msgspec.json.encode(definition)).hexdigest()[:24]
    return msgspec.structs.replace(definition, digest=digest)


def define_all(app: App, settings: Settings) -> dict[str, AgentDefinition]:
    """Of agents and of their parts."""
    everyone, providers = app.everyone, Providers(app, settings)
    for agent in everyone.values():
        _check_others(agent, app)
    definitions = {name: define(name, app, settings.default_model) for name in everyone}
    for name, definition in definitions.items():
        for model in provided(definition):
            providers.check(model, everyone[name].place)
    return definitions


def _described(spec: ToolSpec, app: App) -> ToolSpec:
    """A model chooses among its delegates by what each says of itself."""
    if spec.service != "executor" or not spec.name.startswith(DELEGATE):
        return spec
    other = app.agents[spec.name.removeprefix(DELEGATE)]
    words = [other.description, spec.description]
    if other.graph and not other.graph.input:
        words.append(f"The input is JSON that fits {other.graph.state_schema}")
    return msgspec.structs.replace(spec, description=" ".join(filter(None, words)))


def _inherited(name: str, app: App, seen: tuple[str, ...] = ()) -> str:
    """For an agent with no model: that of those who give it work, if they have the same."""
    whole, models = name.rpartition("/")[0], set()
    for other, agent in app.everyone.items():
        if other not in seen and (
            other == whole or name in (*agent.hand_over_to, *agent.delegates)
        ):
            models.add(agent.model or _inherited(other, app, (*seen, name)))
    named = [model for model in models if model and isinstance(model, str)]
    return named[0] if len(named) == 1 else ""


def _check_others(agent: Agent, app: App) -> None:
    who = f"{agent.place}: {agent.name!r}"
    for verb, names in ("delegates", agent.delegates), ("hands over", agent.hand_over_to):
        for name in (name for name in names if name not in app.agents):
            hint = suggest(name, app.agents)
            raise AppError(f"{who} {verb} to {name!r}, which is no agent of the app. {hint}")
    for name in agent.hand_over_to:
        if app.agents[name].graph:
            raise AppError(
                f"{who} hands over to {name!r}, which is a {app.agents[name].kind} and cannot "
                "take over a conversation. List it under delegates."
            )
        if more := set(app.agents[name].redact) - set(agent.redact):
            raise AppError(
                f"{who} hands over to {name!r}, which must not see {', '.join(sorted(more))}. "
                f"Have {agent.name!r} redact that too."
            )


def provided(definition: AgentDefinition) -> list[str]:
    """Its models that are no functions."""
    return [m for m in (definition.model, *definition.fallback) if not m.startswith(FUNCTION)]


@dataclass
class Deployed:
    """The executor's world."""

    app: App
    deployed: dict[str, AgentDefinition]
    providers: Providers
    concurrency: int
    """Of each model function."""
    announce: Callable[[Announce], None]
    catalog: Catalog = field(default_factory=Catalog)
    ledger: Ledger = field(default_factory=Ledger)
    budgets: Budgets = field(default_factory=lambda: Budgets({}))
    known: dict[str, AgentDefinition] = field(default_factory=dict)
    """Every definition that a task may have pinned, by digest."""

    def __post_init__(self) -> None:
        self.everyone = self.app.everyone
        self.current = {name: self.deployed[name] for name in self.app.agents}
        """Those that a goal may name."""
        self._steps: dict[str, dict[str, StepSpec]] = {}
        self._lacking: dict[str, str] = {}
        for definition in self.deployed.values():
            self.learn(definition)

    def learn(self, definition: AgentDefinition) -> None:
        self.known[definition.digest] = definition
        if definition.graph:
            self._steps[definition.digest] = {step.name: step for step in definition.graph.steps}

    def own_tools(self, digest: str) -> list[str]:
        """Those that the executor carries out. An app's tool may be named like one."""
        tools = self.known[digest].tools if digest in self.known else ()
        return [spec.name for spec in tools if spec.service == "executor"]

    def graph(self, digest: str) -> Graph:
        graph = self.known[digest].graph
        assert graph
        return graph

    def step(self, digest: str, name: str) -> StepSpec:
        """Remit's own steps have no options."""
        return self._steps[digest].get(name) or StepSpec(name, "function")

    def list_tool(self, spec: ToolSpec) -> None:
        self.catalog.learn(spec)

    def is_priced(self, model: str) -> bool:
        provider, _, name = model.partition(":")
        return model.startswith(FUNCTION) or self.providers.get(provider).is_priced(name)

    def change_policy(self, change: PolicyChange) -> None:
        self.ledger.apply(change)
        self.budgets = Budgets(self.ledger.having("active"))

    def model(self, pinned: AgentDefinition, fallbacks: int) -> str:
        return pinned.fallback[fallbacks - 1] if fallbacks else pinned.model

    def room(self, pinned: AgentDefinition, fallbacks: int, overflows: int) -> int:
        """The tokens that a request may have. Each one that was too long halves them."""
        model, size = self.model(pinned, fallbacks), pinned.context_window
        if not size and not model.startswith(FUNCTION):
            provider, _, name = model.partition(":")
            size = self.providers.get(provider).context_window(name) or 0
        size = size or DEFAULT_WINDOW
        asked = json.loads(pinned.model_settings or "{}").get("max_tokens")
        for_reply = min(size // 2, asked if isinstance(asked, int) else size // 8)
        return (size - for_reply) >> overflows

    def lacks(self, digest: str) -> str:
        """Why a task that pinned this definition cannot run here, if it cannot."""
        if digest not in self.known:
            return f"Definition {digest} is not in {topics.DEFINITIONS.name}."
        if digest not in self._lacking:
            self._lacking[digest] = self._missing(self.known[digest])
        return self._lacking[digest]

    def _missing(self, pinned: AgentDefinition) -> str:
        current = self.deployed.get(pinned.name)
        if current is None:
            return f"The app has no agent {pinned.name!r}."
        if pinned.version and pinned.version != current.version:
            now = current.version or "no version"
            return f"It needs version {pinned.version} of {pinned.name!r}, and the app has {now}."
        if pinned.kind != current.kind:
            return f"{pinned.name!r} is no {pinned.kind} any more."
        if pinned.graph and isinstance(workflow := self.everyone[pinned.name], Workflow):
            return _missing_function(pinned.graph, workflow)
        for model in provided(pinned) if pinned.digest != current.digest else ():
            try:
                self.providers.check(model, f"Agent {pinned.name!r}")
            except AppError as error:
                return str(error)
        if pinned.model.startswith(FUNCTION) and pinned.model != current.model:
            return f"Agent {pinned.name!r} no longer has the model {pinned.model}."
        return ""


def _missing_function(graph: Graph, workflow: Workflow[Any]) -> str:
    for spec in graph.steps:
        if (step := workflow.steps.get(spec.name)) is None:
            return f"{workflow.name!r} no longer has the step {spec.name!r}."
        for name in (name for route in spec.routes for name in (route.when, route.choose)):
            if name and name not in step.functions:
                return f"Step {spec.name!r} of {workflow.name!r} no longer has the route {name!r}."
    return ""


def publication(app: App, settings: Settings) -> Publication:
    definitions = list(define_all(app, settings).values())
    declared(app)  # The executor publishes those itself, but their mistakes are found now.

    def changes(table: list[AgentDefinition]) -> list[tuple[str, Record]]:
        # Each name's last record is what is deployed, so going back publishes the old one again.
        digests = {published.name: published.digest for published in table}.values()
        versions = {(old.name, old.version): old for old in table if old.version}
        new = [definition for definition in definitions if definition.digest not in digests]
        for definition in new:
            if old := versions.get((definition.name, definition.version)):
                _require_same(old, definition, app.everyone[definition.name].place)
        return [(definition.digest, definition) for definition in new]

    return Publication(topics.DEFINITIONS, changes)


def _require_same(old: AgentDefinition, new: AgentDefinition, place: str) -> None:
    names = [name for name in new.__struct_fields__ if name != "digest"]
    if changed := [name for name in names if getattr(old, name) != getattr(new, name)]:
        raise AppError(
            f"{place}: Version {new.version} of agent {new.name!r} was deployed before with other "
            f"content ({', '.join(changed)}). Give it a new version=, or undo the change."
        )
