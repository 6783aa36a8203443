"""A set of policies with the tool catalog, and the verdicts that they give.

No grant denies. Among the rules that apply the strictest wins, and one without an answer denies.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from remit.budgets import TASK_RUN
from remit.policy_ledger import label
from remit.tooling import strictest
from remit.wildcards import matches
from remit_policy import conditions
from remit_policy.arguments import BadArguments, Parameters
from remit_schemas.record import About, Requirement, Verdict
from remit_schemas.tables import Grant, Policy, Rule, ToolSpec


class Judgement(NamedTuple):
    verdict: Verdict
    capability: str
    rule: str
    policy_version: str
    arguments: str
    reason: str = ""
    requirements: tuple[Requirement, ...] = ()
    read_context: bool = False


class _Applicable(NamedTuple):
    grants: list[tuple[str, Grant]]
    rules: list[tuple[str, Rule]]
    reads_context: bool


_parameters = lru_cache(maxsize=4096)(Parameters)


def _reads_context(rule: Rule) -> bool:
    return "context" in rule.when


@dataclass
class Book:
    active: dict[str, Policy]
    catalog: dict[str, ToolSpec]
    _applicable: dict[tuple[str, str], _Applicable] = field(default_factory=dict)

    @property
    def reads_context(self) -> bool:
        return any(_reads_context(rule) for policy in self.active.values() for rule in policy.rules)

    def judge(
        self,
        about: About,
        tool: str,
        arguments: str,
        context: str,
        notes: list[dict[str, Any]] | None = None,
    ) -> Judgement:
        """With no tool, the question is whether the task may start.

        `notes` is given a line for each rule that applies, also after one has denied.
        """
        spec = self.catalog[tool] if tool else None
        capability = spec.capability if spec else TASK_RUN
        applicable = self._applicable_to(about.agent, capability)
        granted = (
            v for v, grant in applicable.grants if grant.scope.items() <= about.scope.items()
        )
        version = next(granted, None)
        if version is None:
            reason = _missing_grant(about.agent, capability, applicable.grants)
            return Judgement("deny", capability, "no-grant", "", arguments, reason)
        try:
            values, arguments = _parameters(spec.parameters).settle(arguments) if spec else ({}, "")
        except BadArguments as error:
            reason = f"The arguments do not fit {tool}. {error}"
            return Judgement("deny", capability, "invalid-arguments", version, arguments, reason)
        allowed = Judgement(
            "allow", capability, "granted", version, arguments, "", (), applicable.reads_context
        )
        evidence = context if allowed.read_context else ""
        variables = {
            "agent": about.agent,
            "capability": capability,
            "tool": (spec and spec.real_name) or tool,
            "args": values,
            "scope": about.scope,
            "context": msgspec.json.decode(evidence) if evidence else {},
            "requested_by": about.requested_by,
        }
        names = "".join([about.requested_by, *about.scope, *about.scope.values()])
        if "\0" in names or r"\u0000" in arguments or r"\u0000" in evidence:
            variables = conditions.without_nuls(variables)
        if notes is not None:
            notes += _notes(applicable.rules, variables)
        judged = _apply_rules(allowed, applicable.rules, variables, _own_gate(spec, about.agent))
        # A part's start is the very question that its whole has had answered.
        is_answered = not spec and about.is_part and judged.verdict == "require_approval"
        return allowed._replace(rule="part") if is_answered else judged

    def _applicable_to(self, agent: str, capability: str) -> _Applicable:
        if found := self._applicable.get((agent, capability)):
            return found
        policies = [(label(p), p) for _, p in sorted(self.active.items())]
        grants = [
            (version, grant)
            for version, policy in policies
            for grant in policy.grants
            if matches(grant.agent, agent)
            and any(matches(c, capability) for c in grant.capabilities)
        ]
        rules = [
            (version, rule)
            for version, policy in policies
            for rule in policy.rules
            if matches(rule.agent, agent) and matches(rule.capability, capability)
        ]
        found = _Applicable(grants, rules, any(_reads_context(rule) for _, rule in rules))
        self._applicable[agent, capability] = found
        return found


def _own_gate(spec: ToolSpec | None, agent: str) -> Requirement | None:
    level = strictest(spec.approval, spec.approval_for.get(agent, "none")) if spec else "none"
    if spec is None or level == "none":
        return None
    return Requirement(f"tool:{spec.real_name or spec.name}", by_requester=level == "confirm")


def _apply_rules(
    allowed: Judgement, rules: list[tuple[str, Rule]], variables: object, own: Requirement | None
) -> Judgement:
    gates: list[tuple[str, Requirement]] = []
    values = conditions.activation(variables) if rules else None
    for version, rule in rules:
        holds = conditions.evaluate(rule.when, values)
        if holds is False:
            continue
        if holds is not True or rule.outcome == "deny":
            why = "" if holds is True else f", which could not be evaluated: {holds[:500]}"
            reason = f"Denied by rule {rule.name} of policy {version}{why}."
            return allowed._replace(
                verdict="deny", rule=rule.name, policy_version=version, reason=reason
            )
        needs = Requirement(
            rule.name,
            rule.quorum,
            rule.roles,
            rule.by_requester,
            rule.expires_ms,
            rule.escalate_ms,
            rule.escalate_to,
        )
        gates.append((version, needs))
    if own:
        gates.append((allowed.policy_version, own))
    if not gates:
        return allowed
    return allowed._replace(
        verdict="require_approval",
        rule=",".join(needs.rule for _, needs in gates),
        policy_version=",".join(dict.fromkeys(version for version, _ in gates)),
        requirements=tuple(needs for _, needs in gates),
    )


def _notes(rules: list[tuple[str, Rule]], variables: object) -> Iterator[dict[str, Any]]:
    values = conditions.activation(variables)
    for version, rule in rules:
        holds = conditions.evaluate(rule.when, values)
        yield {
            "rule": rule.name,
            "policy": version,
            "outcome": rule.outcome,
            "when": rule.when,
            "holds": holds,
        }


def _missing_grant(agent: str, capability: str, grants: list[tuple[str, Grant]]) -> str:
    if grants:
        scopes = " or ".join(msgspec.json.encode(grant.scope).decode() for _, grant in grants[:5])
        return f"Denied: agent {agent} holds {capability} only for goals with the scope {scopes}."
    return f"Denied: no policy grants {capability} to agent {agent}. Add it in policies/*.yaml."
