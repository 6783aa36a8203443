"""What is known of a running stack when somebody asks about policies: its tables, read anew."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from remit.budgets import TASK_RUN
from remit.entries import Reader
from remit.errors import RemitError
from remit.policy_ledger import Ledger
from remit.yaml_file import contents, suggest
from remit_policy.book import Book, Judgement
from remit_policy.files import PolicyFile, Vocabulary
from remit_policy.publishing import distinct
from remit_schemas import topics
from remit_schemas.record import About
from remit_schemas.tables import Policy


class Desk:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.ledger = Ledger.of(reader.table(topics.POLICIES))
        self._catalog = {spec.name: spec for spec in reader.table(topics.CATALOG)}
        self._agents = sorted({agent.name for agent in reader.table(topics.DEFINITIONS)})
        self.warnings: list[str] = []

    def read(self, paths: Iterable[Path]) -> list[PolicyFile]:
        return self.parse((path, contents(path)) for path in paths)

    def parse(self, texts: Iterable[tuple[Path, bytes]]) -> list[PolicyFile]:
        """Checked against every agent and tool that was ever deployed."""
        vocabulary = Vocabulary.of(self._agents, self._catalog.values())
        files = distinct(PolicyFile(name, vocabulary, data) for name, data in texts)
        self.warnings += (warning for file in files for warning in file.warnings)
        return files

    def book(self, instead: Iterable[Policy] = ()) -> Book:
        """The active policies, with these added or in place of those of the same code."""
        policies = self.ledger.having("active") | {policy.code: policy for policy in instead}
        return Book(policies, self._catalog)

    def explain(
        self, book: Book, about: About, action: str, arguments: str, context: str
    ) -> tuple[Judgement, list[dict[str, Any]]]:
        """The verdict, and what each rule that applies says."""
        for kind, name, known in (
            ("agent", about.agent, self._agents),
            ("tool", action, [TASK_RUN, *self._catalog]),
        ):
            if name not in known:
                raise RemitError(f"No {kind} {name!r} was ever deployed. {suggest(name, known)}")
        tool = "" if action == TASK_RUN else action
        rules: list[dict[str, Any]] = []
        return book.judge(about, tool, arguments, context, rules), rules
