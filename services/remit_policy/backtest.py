"""What other policies would have said of the actions in the log. Nothing is written."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from remit.budgets import BUDGET_RULE
from remit.client.oversight import Example
from remit.entries import Reader, events_of
from remit_policy.book import Book
from remit_schemas import topics
from remit_schemas.events import Entry
from remit_schemas.events.policy import VerdictGiven
from remit_schemas.record import Verdict


@dataclass
class Report:
    actions: int = 0
    erased: int = 0
    """Their arguments are gone, so they were not judged."""
    changed: int = 0
    more_approvals: int = 0
    """Requests that people would have faced, less those that they did."""
    changes: Counter[tuple[Verdict, Verdict, str]] = field(default_factory=Counter)
    """By past verdict, new verdict and new rule."""
    examples: list[Example] = field(default_factory=list)


def backtest(book: Book, reader: Reader, examples: int | None) -> Report:
    report = Report()
    for entry, past, context in _history(reader, book.reads_context):
        if context is None:
            report.erased += 1
            continue
        report.actions += 1
        now = book.judge(entry.about, past.tool, past.arguments, context)
        was_over_budget = past.rule.startswith(BUDGET_RULE)  # The rules had allowed it.
        if now.verdict == ("allow" if was_over_budget else past.verdict):
            continue
        report.changed += 1
        report.changes[past.verdict, now.verdict, now.rule] += 1
        gated = now.verdict == "require_approval", past.verdict == "require_approval"
        report.more_approvals += gated[0] - gated[1]
        if examples is None or len(report.examples) < examples:
            who = entry.at, entry.about.task_id, past.call_id, entry.about.agent
            verdicts = past.verdict, now.verdict, now.rule
            report.examples.append(Example(*who, past.capability, *verdicts))
    return report


def _history(
    reader: Reader, with_context: bool
) -> Iterator[tuple[Entry, VerdictGiven, str | None]]:
    """Each action's first verdict, with its goal's evidence, or None if it was erased."""
    topic, erased = topics.EVENTS["policy"], reader.erased()
    for partition in range(reader.log.partitions):
        evidence: dict[str, str] = {}
        reviewed: set[str] = set()
        for window in reader.entries(topic, partition):
            keys = reader.keys({entry.key_id for _, entry in window} - erased)
            for _, entry in window:
                key = keys.get(entry.key_id)
                for event in events_of(entry, key):
                    # A stream other than the call's own is about running it a second time.
                    if not isinstance(event, VerdictGiven) or event.call_id != entry.stream:
                        continue
                    if with_context and not event.tool and event.context:
                        evidence[entry.key_id] = event.context
                    if event.call_id not in reviewed:
                        yield entry, event, evidence.get(entry.key_id, "") if key else None
                    if event.verdict == "require_approval":
                        reviewed.add(event.call_id)
