"""What the active budgets' accounts have spent in their present periods, read from the log."""

from collections import defaultdict
from collections.abc import Iterator

from remit.budgets import ACCOUNT_STREAM, AccountName, Budgets
from remit.client.oversight import Spending
from remit.entries import Reader, events_of
from remit_policy.account import Account, evolve, period_end
from remit_schemas import topics
from remit_schemas.topics import DAY


def statement(reader: Reader, budgets: Budgets, now: int) -> list[Spending]:
    """A budget on which nothing was drawn has one line, with no holder."""
    longest = max((budget.period_ms or 31 * DAY for budget in budgets.all.values()), default=0)
    held = defaultdict(list)
    for stream, account in sorted(_accounts(reader, now - longest)):
        name = AccountName.of(stream)
        if (budget := budgets.all.get(name[:3])) and now < period_end(budget, account.opened_at):
            held[name[:3]].append((name.holder, account))
    return [
        Spending(
            budgets.versions[key[0]],
            budget.name,
            holder,
            budget.measure,
            account.spent,
            budget.limit,
            len(account.lent),
            period_end(budget, now),
        )
        for key, budget in sorted(budgets.all.items())
        for holder, account in held[key] or [({}, Account())]
    ]


def _accounts(reader: Reader, since: int) -> Iterator[tuple[str, Account]]:
    """An account is restated in each period, so what came before is not needed."""
    topic = topics.EVENTS["policy"]
    for partition in range(reader.log.partitions):
        start = reader.log.offset_at(topic.name, partition, max(0, since))
        accounts: defaultdict[str, Account] = defaultdict(Account)
        for record in () if start is None else reader.log.read(topic.name, partition, start):
            entry = reader.codec.decode(topic, record.value) if record.key == b"" else None
            if entry and entry.stream.startswith(ACCOUNT_STREAM):
                for event in events_of(entry, None):
                    evolve(accounts[entry.stream], event)
        yield from accounts.items()
