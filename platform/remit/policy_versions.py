"""Published policies as people read them. The log keeps what a file said, and not its text."""

from functools import lru_cache
from typing import Any

import msgspec
import yaml

from remit.client.oversight import PolicyVersion
from remit.policy_ledger import Ledger, Version
from remit_schemas.tables import Budget, Policy, Rule

_UNITS = ("d", 86_400_000), ("h", 3_600_000), ("m", 60_000)


def versions_of(ledger: Ledger) -> list[PolicyVersion]:
    """By code, and each code's in the order of their publication."""
    return [view_of(v) for v in sorted(ledger.versions.values(), key=lambda v: v.policy.code)]


def view_of(version: Version) -> PolicyVersion:
    policy, changed = version.policy, (version.changed_at, version.changed_by or None)
    text = _text(msgspec.msgpack.encode(policy))
    return PolicyVersion(policy.code, policy.version, version.status, *changed, policy, text)


@lru_cache(maxsize=1024)
def _text(packed: bytes) -> str:
    """Writing YAML is slow, and a version never changes."""
    policy = msgspec.msgpack.decode(packed, type=Policy)
    grants = [
        {"agent": grant.agent, "capabilities": grant.capabilities} | _given(scope=grant.scope)
        for grant in policy.grants
    ]
    rules, budgets = list(map(_rule, policy.rules)), list(map(_budget, policy.budgets))
    whole = {"code": policy.code, "version": policy.version}
    whole |= _given(grants=grants, rules=rules, budgets=budgets)
    return yaml.safe_dump(whole, sort_keys=False, allow_unicode=True, width=100)


def _rule(rule: Rule) -> dict[str, Any]:
    approval = _given(
        quorum=rule.quorum > 1 and rule.quorum,
        roles=rule.roles,
        by=rule.by_requester and "requester",
        expires=_duration(rule.expires_ms),
        escalate=_given(after=_duration(rule.escalate_ms), roles=rule.escalate_to),
    )
    when = rule.when != "true" and rule.when
    return _given(
        name=rule.name, **_reach(rule), when=when, outcome=rule.outcome, approval=approval
    )


def _budget(budget: Budget) -> dict[str, Any]:
    limit = f"{budget.limit:.12f}".rstrip("0").rstrip(".")
    period = _duration(budget.period_ms) or "month"
    spent = {"name": budget.name, budget.measure: int(limit) if limit.isdecimal() else limit}
    return spent | _given(period=period, **_reach(budget), scope=budget.scope, per=budget.per)


def _reach(each: Rule | Budget) -> dict[str, Any]:
    """A budget of calls must name a capability, even if that is any."""
    counts_calls = isinstance(each, Budget) and each.measure == "calls"
    return {
        "agent": each.agent != "*" and each.agent,
        "capability": (each.capability != "*" or counts_calls) and each.capability,
    }


def _duration(milliseconds: int) -> str:
    parts = []
    for unit, size in _UNITS:
        count, milliseconds = divmod(milliseconds, size)
        parts += [f"{count}{unit}"] if count else []
    return "".join(parts) + (f"{milliseconds / 1000:g}s" if milliseconds else "")


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
