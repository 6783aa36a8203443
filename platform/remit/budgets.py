"""Which budgets cover an action, and how whoever acts draws on their accounts.

An account is one stream of the policy service, so it is counted in one place however many replicas
run. Everyone asks accounts in the same order, so no two draws wait for each other.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from remit.policy_ledger import label
from remit.runtime.service import Context, Decisions, Send
from remit.wildcards import matches
from remit_schemas import topics
from remit_schemas.events import DrawAnswered, DrawBegun, DrawEnded
from remit_schemas.messages import Draw, Drawn, Spend
from remit_schemas.record import About
from remit_schemas.tables import Budget, Policy

ACCOUNT_STREAM = "budget/"
BUDGET_RULE = "budget:"
TASK_RUN = "task:run"


class AccountName(NamedTuple):
    """It leaves out the version and the limit, so that a new version keeps the count."""

    code: str
    budget: str
    measure: str
    holder: dict[str, str]

    @classmethod
    def of(cls, stream: str) -> "AccountName":
        return cls(*msgspec.json.decode(stream.removeprefix(ACCOUNT_STREAM)))

    @property
    def stream(self) -> str:
        return ACCOUNT_STREAM + msgspec.json.encode(self, order="sorted").decode()


class Budgets:
    def __init__(self, active: Mapping[str, Policy]) -> None:
        self.versions = {code: label(policy) for code, policy in active.items()}
        self.all: dict[tuple[str, str, str], Budget] = {
            (code, b.name, b.measure): b for code, p in active.items() for b in p.budgets
        }
        self._found: dict[tuple[str, str], list[tuple[str, Budget]]] = {}

    def accounts(self, about: About, capability: str = "") -> list[str]:
        """Of an action that policy releases or, with no capability, of a model call."""
        if not self.all:
            return []
        # A child spends from the budgets of the agents above it. Their starts were counted.
        agents = {*about.chain, about.agent}
        agents -= set(about.chain if capability == TASK_RUN else ())
        return sorted(
            {
                AccountName(code, b.name, b.measure, dict(_holder(b, about, agent))).stream
                for agent in agents
                for code, b in self._covering(agent, capability)
                if b.scope.items() <= about.scope.items()
            }
        )

    def _covering(self, agent: str, capability: str) -> list[tuple[str, Budget]]:
        if (agent, capability) not in self._found:
            self._found[agent, capability] = [
                (code, budget)
                for (code, _, measure), budget in self.all.items()
                if (measure == "calls") == bool(capability)
                and matches(budget.agent, agent)
                and matches(budget.capability, capability)
            ]
        return self._found[agent, capability]


def _holder(budget: Budget, about: About, agent: str) -> Iterator[tuple[str, str]]:
    facts = {"agent": agent, "requested_by": about.requested_by}
    for name in budget.per:
        in_scope = name.startswith("scope.")
        key = name.removeprefix("scope.")
        yield name, about.scope.get(key, "") if in_scope else facts[name]


@dataclass(slots=True)
class Allowance:
    """One action's draw, from its first account until each has been told what was spent."""

    draw_id: str = ""
    accounts: list[str] = field(default_factory=list)
    model: str = ""
    granted: int = 0
    refusal: str = ""

    @property
    def is_granted(self) -> bool:
        return 0 < self.granted == len(self.accounts)

    @property
    def is_awaited(self) -> bool:
        return self.granted < len(self.accounts) and not self.refusal

    @property
    def refused_by(self) -> AccountName:
        return AccountName.of(self.accounts[self.granted])

    def apply(self, event: DrawBegun | DrawAnswered | DrawEnded) -> None:
        if isinstance(event, DrawAnswered):
            self.granted, self.refusal = self.granted + (not event.refusal), event.refusal
        else:
            begun = event if isinstance(event, DrawBegun) else DrawBegun("", [])
            self.draw_id, self.accounts, self.model = begun.draw_id, begun.accounts, begun.model
            self.granted, self.refusal = 0, ""

    def begin(
        self, accounts: list[str], asker: "Asker", ctx: Context[Any], model: str = ""
    ) -> Decisions:
        yield DrawBegun(f"{ctx.random.getrandbits(64):x}", accounts, model)
        yield self._ask(asker, ctx)

    def hear(self, answer: Drawn, asker: "Asker", ctx: Context[Any]) -> Decisions:
        if answer.draw_id == self.draw_id and self.is_awaited:
            yield DrawAnswered(answer.refusal)
            if self.is_awaited:
                yield self._ask(asker, ctx)

    def end(self, spent: Mapping[str, float] | None = None) -> Decisions:
        """`spent` is by measure, and None if the action never began."""
        for account in self.accounts[: self.granted + self.is_awaited]:
            amount = spent.get(AccountName.of(account).measure) if spent else None
            spend = Spend(self.draw_id, spent is not None, amount, self.model)
            yield Send(topics.POLICY_BUDGETS, account, spend, home=account)
        if self.draw_id:
            yield DrawEnded()

    def _ask(self, asker: "Asker", ctx: Context[Any]) -> Send:
        account = self.accounts[self.granted]
        draw = Draw(self.draw_id, asker.service, ctx.stream, asker.home, self.model)
        return Send(topics.POLICY_BUDGETS, account, draw, home=account)


class Asker(NamedTuple):
    service: Literal["executor", "policy"]
    home: str
