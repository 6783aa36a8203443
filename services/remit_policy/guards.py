"""Finds unguarded keys. Reading a missing key is an error in CEL, and an error denies.

For each action that a rule covers and each key that the action may lack, the condition is run on
sets of possible values, with that key missing. It is unguarded if the error can reach the result.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

from remit.client.oversight import Unguarded
from remit.wildcards import matches
from remit.yaml_file import Value
from remit_policy import conditions
from remit_policy.arguments import has_default, referenced
from remit_policy.files import Action, PolicyFile, Vocabulary
from remit_policy.keys import Key, Keys
from remit_policy.syntax import Node
from remit_schemas.tables import Grant, Policy, Rule

Values = set[bool | None]
"""What a part may come to. None is the error, and any value that is no boolean counts as both."""


def unguarded(files: Iterable[PolicyFile], in_force: Iterable[Policy]) -> Iterator[Unguarded]:
    """`in_force` includes the files' own policies. Their grants may vouch for keys of `scope`."""
    grants = [grant for policy in in_force for grant in policy.grants]
    for file in files:
        granted_scope = cache(partial(_granted_scope, grants, file.vocabulary))
        for rule in file.policy.rules:
            if when := file.conditions.get(rule.name):
                actions = file.vocabulary.covered_by(rule.capability)
                yield from _findings(
                    rule, when, actions, granted_scope(rule.agent, rule.capability)
                )


def _granted_scope(
    grants: list[Grant], vocabulary: Vocabulary, agent: str, capability: str
) -> set[str]:
    """Rules see only granted actions, whose scope has the keys that all their grants ask for."""
    agents = [name for name in vocabulary.agents if matches(agent, name)]
    capabilities = {action.capability for action in vocabulary.covered_by(capability)}
    scopes = [
        set(grant.scope)
        for grant in grants
        if any(matches(grant.agent, name) for name in agents)
        and any(matches(*pair) for pair in product(grant.capabilities, capabilities))
    ]
    return set.intersection(*scopes) if scopes else set()


def _findings(
    rule: Rule, when: Value, actions: list[Action], scope: set[str]
) -> Iterator[Unguarded]:
    keys = Keys(rule.when)
    for key in dict.fromkeys(k for k in keys.read.values() if k.kind in ("field", "computed")):
        trials = [_Trial(keys, action, scope, key) for action in actions]
        failing = [trial for trial in trials if trial.fails(key)]
        if not failing:
            continue
        reads = [node for node, read in keys.read.items() if read == key]
        culprit = next((node for node in reads if failing[0].fails_at(node)), reads[0])
        lacking = "a goal may lack"
        if key.variable == "args":
            names = list(dict.fromkeys(t.action.tool or t.action.capability for t in failing))
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            lacking = f"{', '.join(names[:3])}{more} may lack"
        opposite = f"!{key.guard}" if key.guard.startswith("has(") else f"!({key.guard})"
        narrow = key.variable == "args" and len(failing) < len(actions)
        message = (
            f"Rule {rule.name} reads {key.text}, which {lacking}, and then it denies. "
            f"Write `{key.guard} && ...` to skip the rule then, or `{opposite} || ...` to apply it."
            + " Or narrow its `capability`."
            * narrow
        )
        line = _line(when, culprit.offset)
        yield Unguarded(str(when.path), line, rule.name, key.text, key.guard, message)


@dataclass
class _Trial:
    """One action, with one key missing."""

    keys: Keys
    action: Action
    scope: set[str]
    missing: Key
    only_at: Node | None = None

    def fails(self, key: Key) -> bool:
        return self._has(key) is not True and None in self._values(self.keys.tree, {})

    def fails_at(self, node: Node) -> bool:
        """Whether this reading of the key is to blame. Another may be guarded."""
        return _Trial(self.keys, self.action, self.scope, self.missing, node).fails(self.missing)

    def _values(self, node: Node, totals: dict[str, Values]) -> Values:
        if node in self.keys.settled:
            known = {"tool": self.action.tool, "capability": self.action.capability}
            value = conditions.evaluate_part(node, conditions.activation(known))
            return {value} if isinstance(value, bool) else {True, False}
        if node.kind == "loop":
            return self._loop(node, totals)
        if node.kind == "name":
            return totals.get(node.name, {True, False})
        if self.keys.read.get(node) == self.missing and self.only_at in (None, node):
            return {None}
        parts = [self._values(part, totals) for part in node.parts]
        if node.kind == "call" and node.name in _OPERATORS:
            return {_OPERATORS[node.name](*values) for values in product(*parts)}
        errors: Values = {None} if any(None in part for part in parts) else set()
        if key := self.keys.tested.get(node):
            present = False if key == self.missing else self._has(key)
            if present is not None:
                return errors | {present}
        return errors | {True, False}

    def _loop(self, node: Node, totals: dict[str, Values]) -> Values:
        over, start, step, result = node.parts
        total = self._values(start, totals)
        while not (more := self._values(step, totals | {node.accumulator: total})) <= total:
            total = total | more
        errors = self._values(over, totals) - {True, False}
        return errors | self._values(result, totals | {node.accumulator: total})

    def _has(self, key: Key) -> bool | None:
        """Whether the key is always there, or never. None: it depends."""
        if key.kind != "field" or not key.parent:
            return None
        if key.variable == "scope":
            return key.name in self.scope or None
        if key.variable != "args":
            return None
        answers = {_holds(schema, key.name) for schema in self._schemas(key.parent)}
        return answers.pop() if len(answers) == 1 else None

    def _schemas(self, key: Key) -> list[dict[str, Any]]:
        """Those of which one describes this part of the arguments."""
        if not key.parent:
            return self._branches(self.action.schema)
        found = []
        for schema in self._schemas(key.parent):
            others = schema.get("items" if key.kind == "item" else "additionalProperties", {})
            found += self._branches(schema.get("properties", {}).get(key.name, others))
        return found

    def _branches(self, schema: Any, followed: tuple[str, ...] = ()) -> list[dict[str, Any]]:
        if not isinstance(schema, dict):
            return [{}] if schema else []
        if reference := schema.get("$ref"):
            target = referenced(self.action.schema, reference)
            return [] if reference in followed else self._branches(target, (*followed, reference))
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return [branch for choice in choices for branch in self._branches(choice, followed)]
        return [] if schema.get("type") == "null" else [schema]


def _holds(schema: dict[str, Any], name: str) -> bool | None:
    declared = schema.get("properties", {}).get(name)
    if name in schema.get("required", ()) or has_default(declared):
        return True
    return False if declared is None and schema.get("additionalProperties") is False else None


def _either(decisive: bool, *sides: bool | None) -> bool | None:
    """In CEL the side that decides `&&` or `||` hides an error on the other, in either order."""
    return decisive if decisive in sides else None if None in sides else not decisive


_OPERATORS: dict[str, Any] = {
    "_&&_": partial(_either, False),
    "_||_": partial(_either, True),
    "!_": lambda value: None if value is None else not value,
    "_?_:_": lambda test, then, otherwise: None if test is None else then if test else otherwise,
    "_==_": lambda left, right: None if None in (left, right) else left == right,
    "_!=_": lambda left, right: None if None in (left, right) else left != right,
}


def _line(when: Value, offset: int) -> int:
    """YAML folds lines and undoes escapes, so the text is traced through the file's own."""
    start, end = when.node.start_mark, when.node.end_mark
    source = (start.buffer or "")[start.pointer : end.pointer]
    at = source.find("\n") + 1 if source.startswith(("|", ">")) else 0
    for character in "".join(when.text()[: offset + 1].split()):
        at = source.find(character, at) + 1 or at
    return start.line + 1 + source.count("\n", 0, at)
