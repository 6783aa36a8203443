"""What an audit search finds in an entry: what was done, allowed and decided, with no content."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from remit.bi_rows import columns_of, event_id
from remit.client.oversight import Finding, Kind
from remit.entries import events_of
from remit.log import Stored
from remit_schemas import topics
from remit_schemas.events import Entry, executor, memory
from remit_schemas.topics import Topic

_KINDS: dict[Topic, Kind] = {
    topics.TASK_ROWS: "task",
    topics.MODEL_CALL_ROWS: "model-call",
    topics.TOOL_CALL_ROWS: "tool-call",
    topics.POLICY_DECISION_ROWS: "verdict",
    topics.APPROVAL_ROWS: "decision",
}
_SERVICES: dict[Kind | None, tuple[str, ...]] = {
    None: ("executor", "policy", "approvals", "tools", "memory"),
    "tool-call": ("tools", "memory"),
    "verdict": ("policy",),
    "decision": ("approvals",),
    "erasure": ("memory",),
}


@dataclass(frozen=True)
class Query:
    scope: dict[str, str] = field(default_factory=dict)
    agent: str = ""
    tool: str = ""
    person: str = ""
    since: int = 0
    until: int = 2**62
    kind: Kind | None = None
    task_id: str = ""

    @property
    def topics(self) -> list[Topic]:
        """Those that can hold a match."""
        return [topics.EVENTS[name] for name in _SERVICES.get(self.kind, ("executor",))]

    def may_match(self, record: Any) -> bool:
        """Avro stores text as it is, so a record that lacks a word need not be decoded."""
        value = record.value or b""
        for word in self._words:
            if word not in value:
                return False
        return bool(record.key)

    def matches(self, found: Finding) -> bool:
        return (
            self.since <= found.at < self.until
            and self.scope.items() <= found.scope.items()
            and self.kind in (None, found.kind)
            and self.agent in ("", found.agent)
            and self.tool in ("", found.tool)
            and self.person in ("", found.requested_by, *found.people)
        )

    @cached_property
    def _words(self) -> list[bytes]:
        return [w.encode() for w in (self.person, self.tool, self.agent, *self.scope.values()) if w]


def findings_of(record: Stored, entry: Entry) -> Iterator[Finding]:
    about = entry.about
    for index, event in enumerate(events_of(entry, None)):
        if described := _describe(event, entry):
            kind, tool, outcome, detail, people = described
            what = kind, about.task_id, about.agent, tool, outcome, detail, [*filter(None, people)]
            yield Finding(entry.at, *what, about.requested_by, about.scope, event_id(record, index))


def _describe(event: Any, entry: Entry) -> tuple[Kind, str, str, str, list[str]] | None:
    """Its kind, tool, outcome and detail, and who acted."""
    match event:
        case executor.TaskControlled():
            return "control", "", event.action, "", [event.requested_by]
        case memory.ErasureOrdered() if event.requested_by:
            return "erasure", "", "ordered", "", [event.requested_by]
        case memory.ContentErased():
            return "erasure", "", "done", "", []
    if not (found := columns_of(event, entry)):
        return None
    topic, columns = found

    def first(*names: str) -> str:
        return next(filter(None, map(columns.get, names)), "")

    detail = "refused" if columns.get("accepted") is False else first("rule", "model", "error_code")
    people = getattr(event, "approvers", [first("approver")])
    outcome = first("verdict", "decision", "outcome", "status")
    return _KINDS[topic], getattr(event, "tool", ""), outcome, detail, people
