"""Reads a policy file, and checks it against the app that it governs."""

import json
import math
import re
import sys
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from unicodedata import normalize

from remit.app import App
from remit.budgets import TASK_RUN
from remit.inventory import BUILT_IN, Inventory
from remit.mcp import may_match, prefix_of
from remit.wildcards import matches
from remit.yaml_file import Value, contents, suggest
from remit_policy import conditions
from remit_policy.keys import Keys
from remit_schemas.tables import Budget, Grant, Policy, Rule, ToolSpec

_MEASURES = ("calls", "tokens", "cost_usd")

T = TypeVar("T", Rule, Budget)


class Action(NamedTuple):
    """Something that gets a verdict, with the JSON Schema of its arguments."""

    tool: str
    capability: str
    schema: dict[str, Any]

    @classmethod
    def taking(cls, tool: str, capability: str, *names: str) -> "Action":
        schema = {"properties": {name: {} for name in names}, "required": names}
        return cls(tool, capability, schema | {"additionalProperties": False})


class Vocabulary(NamedTuple):
    """The names that a policy can speak of."""

    agents: list[str]
    actions: list[Action]
    prefixes: list[str]
    """Of the tools of MCP servers, which may be found only later."""

    def is_open(self, capability: str) -> bool:
        """Whether it may cover a tool that is not known yet."""
        is_settled = "*" not in capability and self.covered_by(capability)
        return not is_settled and any(may_match(capability, prefix) for prefix in self.prefixes)

    def covered_by(self, capability: str) -> list[Action]:
        return [action for action in self.actions if matches(capability, action.capability)]

    @classmethod
    def of(
        cls, agents: Collection[str], tools: Iterable[ToolSpec], servers: Iterable[str] = ()
    ) -> "Vocabulary":
        specs = *tools, *(tool.spec for tool in BUILT_IN.values())
        actions = [
            Action.taking("", TASK_RUN),
            *(Action(s.real_name or s.name, s.capability, json.loads(s.parameters)) for s in specs),
            *(Action.taking(f"delegate_to_{a}", f"delegate:{a}", "input") for a in agents),
        ]
        named = {*servers, *(spec.server for spec in specs if spec.server)}
        return cls(list(agents), actions, sorted(map(prefix_of, named)))

    @classmethod
    def of_app(cls, app: App) -> "Vocabulary":
        inventory = Inventory(app)
        return cls.of(app.agents, (t.spec for t in inventory.tools.values()), inventory.servers)


class PolicyFile:
    def __init__(self, path: Path, vocabulary: Vocabulary, data: bytes | None = None) -> None:
        """With `data`, the path is only its name, and `warnings` are left for its sender."""
        self.warnings: list[str] = []
        self.vocabulary, self._agents = vocabulary, vocabulary.agents
        self._capabilities = sorted({action.capability for action in vocabulary.actions})
        self.conditions: dict[str, Value] = {}
        """Each rule's `when`, by the rule's name."""
        self.fields = Value.parse(
            path, "a policy", contents(path) if data is None else data
        ).fields(("code", "version"), ("description", "grants", "rules", "budgets"))
        self.policy = Policy(
            self.fields["code"].text(),
            self.fields["version"].text(),
            [self._grant(item) for item in self._items("grants")],
            self._named("rules", self._rule),
            self._named("budgets", self._budget),
        )
        for warning in self.warnings if data is None else ():
            print(warning, file=sys.stderr)

    def _items(self, name: str) -> list[Value]:
        return self.fields[name].items() if name in self.fields else []

    def _named(self, name: str, read: Callable[[Value], T]) -> list[T]:
        found: dict[str, T] = {}
        for item in self._items(name):
            if found.setdefault((each := read(item)).name, each) is not each:
                raise item.error(f"Two {name} are named {each.name!r}. Rename one of them.")
        return list(found.values())

    def _reach(self, fields: dict[str, Value], what: str) -> dict[str, Any]:
        names: dict[str, Collection[str]] = {"agent": self._agents}
        if "capability" in fields:
            names["capability"] = self._known_for(fields["capability"])
        return {k: _ruled(fields[k], k, known, what) for k, known in names.items() if k in fields}

    def _known_for(self, capability: Value) -> list[str]:
        """A name that an MCP server may turn out to have is taken on trust."""
        name = capability.text()
        return [name] if self.vocabulary.is_open(name) else self._capabilities

    def _budget(self, item: Value) -> Budget:
        fields = item.fields(
            ("name", "period"), ("description", "agent", "capability", "scope", "per", *_MEASURES)
        )
        measures: list[Any] = [name for name in _MEASURES if name in fields]
        if len(measures) != 1:
            raise item.error("Give a budget exactly one of calls, tokens and cost_usd.")
        if "calls" in fields and "capability" not in fields:
            raise item.error("Say which calls count: add `capability:` with a tool or task:run.")
        if "capability" in fields and "calls" not in fields:
            raise fields["capability"].error("Models spend this, not tools. Remove capability.")
        period = fields["period"]
        return Budget(
            fields["name"].text(),
            measures[0],
            _limit(fields[measures[0]]),
            0 if period.text() == "month" else period.milliseconds("month, "),
            scope=_scope(fields),
            per=[_holder(value) for value in fields["per"].items()] if "per" in fields else [],
            **self._reach(fields, "budget"),
        )

    def _grant(self, item: Value) -> Grant:
        fields = item.fields(("agent", "capabilities"), ("scope",))
        return Grant(
            _granted(fields["agent"], "agent", self._agents, self.warnings),
            [
                _granted(c, "capability", self._known_for(c), self.warnings)
                for c in fields["capabilities"].items()
            ],
            _scope(fields),
        )

    def _rule(self, item: Value) -> Rule:
        fields = item.fields(
            ("name", "outcome"), ("description", "agent", "capability", "when", "approval")
        )
        found: dict[str, Any] = {
            "name": fields["name"].text(),
            "outcome": fields["outcome"].choice("deny", "require_approval"),
            **self._reach(fields, "rule"),
        }
        if "when" in fields:
            found["when"] = _condition(fields["when"])
            self._check_arguments(fields["when"], found.get("capability", "*"))
            self.conditions[found["name"]] = fields["when"]
        if "approval" in fields:
            if found["outcome"] == "deny":
                raise fields["approval"].error("A rule that denies takes no approval. Remove it.")
            found |= _approval(fields["approval"])
        return Rule(**found)

    def _check_arguments(self, when: Value, capability: str) -> None:
        """A misspelt argument would deny every call or, inside `has`, silently let all pass."""
        if self.vocabulary.is_open(capability):
            return
        actions = self.vocabulary.covered_by(capability)
        known = sorted({name for action in actions for name in action.schema.get("properties", ())})
        for name in Keys(when.text()).arguments:
            if name not in known:
                fix = suggest(name, known) if known else "Name the capability of one that has."
                raise when.error(f"No tool that this rule covers has the argument {name!r}. {fix}")


def _is_known(pattern: str, known: Collection[str]) -> bool:
    return any(matches(pattern, name) for name in known)


def _ruled(value: Value, kind: str, known: Collection[str], what: str) -> str:
    if not _is_known(name := value.text(), known):
        raise value.error(
            f"The app has no {kind} {name!r}, so this {what} never applies. {suggest(name, known)}"
        )
    return name


def _granted(value: Value, kind: str, known: Collection[str], warnings: list[str]) -> str:
    """A grant that outlives its tool allows nothing, so only a likely slip stops the app."""
    if not _is_known(name := value.text(), known):
        problem = f"The app has no {kind} {name!r}."
        if "," in name:
            raise value.error(f"{problem} Put a list in brackets: [{name}].")
        meant = normalize("NFKC", name).lower()
        if get_close_matches(meant, known, cutoff=0.8):
            raise value.error(f"{problem} {suggest(meant, known)}")
        warnings.append(f"{value.place}: {problem} This grant has no effect.")
    return name


def _condition(value: Value) -> str:
    if problem := conditions.problem(when := value.text()):
        names = ", ".join(conditions.VARIABLES)
        raise value.error(f"`{when}` is no condition: {problem}. Write CEL over {names}.")
    return when


def _approval(value: Value) -> dict[str, Any]:
    fields = value.fields((), ("quorum", "roles", "expires", "by", "escalate"))
    found: dict[str, Any] = {}
    if "quorum" in fields:
        found["quorum"] = fields["quorum"].count()
    if "roles" in fields:
        found["roles"] = _roles(fields["roles"])
    if "by" in fields:
        found["by_requester"] = bool(fields["by"].choice("requester"))
    if "expires" in fields:
        found["expires_ms"] = fields["expires"].milliseconds()
    if "escalate" in fields:
        escalate = fields["escalate"].fields(("after", "roles"), ())
        found["escalate_ms"] = escalate["after"].milliseconds()
        found["escalate_to"] = _roles(escalate["roles"])
        if "roles" not in fields:
            raise fields["escalate"].error(
                "Anyone may approve already. Give `roles` to begin with."
            )
        if found["escalate_ms"] >= found.get("expires_ms", math.inf):
            raise escalate["after"].error("The request expires by then. Escalate earlier.")
    return found


def _roles(value: Value) -> list[str]:
    roles = [role.text() for role in value.items()]
    if not roles or any("," in role for role in roles):
        raise value.error("List the roles in brackets, as in [finance, legal].")
    return roles


def _limit(value: Value) -> float:
    text = value.text()
    whole = value.name != "cost_usd"
    if not re.fullmatch(r"[0-9][0-9_]{0,17}" + ("" if whole else r"(\.[0-9]+)?"), text):
        example = "5000 or 2_000_000" if whole else "50 or 0.25"
        raise value.error(f"{value.name} is {text!r}. Give a plain number, such as {example}.")
    return float(text.replace("_", ""))


def _holder(value: Value) -> str:
    if not re.fullmatch(r"agent|requested_by|scope\.[^,]+", name := value.text()):
        raise value.error(
            f"A budget cannot be per {name!r}. List agent, requested_by or scope.NAME in brackets."
        )
    return name


def _scope(fields: dict[str, Value]) -> dict[str, str]:
    entries = fields["scope"].entries() if "scope" in fields else {}
    return {name: value.text() for name, value in entries.items()}
