"""Which window a task belongs to, when a window closes, and where to resume. No I/O, no clock.

Windows close oldest first and never open again. A task whose window has closed counts, as late, in
the oldest that has not. So each task is in one row, and each agent and window has at most one.

Open windows are not saved: a `Bookmark` says which records to read again to rebuild them.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import msgspec

from remit_audit.slo.tally import Tally
from remit_schemas.audit import SloRow, TaskRow
from remit_schemas.tables import AgentDefinition

GRACE_MS = 5_000


class Bookmark(msgspec.Struct, frozen=True):
    """What the published rows cover: each task before `read` that finished before `closed`."""

    closed: int
    resume: list[int]
    """For each partition, the first offset that may hold a task which they do not cover."""
    read: list[int]

    @classmethod
    def first(cls, partitions: int) -> "Bookmark":
        return cls(0, [0] * partitions, [0] * partitions)


@dataclass
class _Window:
    end: int
    due: int
    tallies: dict[str | None, Tally] = field(default_factory=lambda: defaultdict(Tally))
    first_offsets: dict[int, int] = field(default_factory=dict)


class Windows:
    def __init__(self, size_ms: int, target: float, bookmark: Bookmark) -> None:
        self._size, self._target, self._restored = size_ms, target, bookmark
        self._grace = min(GRACE_MS, size_ms)
        self._closed = bookmark.closed
        self._open: dict[int, _Window] = {}
        self._read = list(bookmark.resume)
        self._reached = [0] * len(self._read)
        self._targets: dict[tuple[str | None, str], dict[str, float]] = {}

    def __len__(self) -> int:
        return len(self._open)

    def learn(self, definition: AgentDefinition) -> None:
        self._targets[definition.name, definition.version] = definition.slo

    def add(self, partition: int, offset: int, task: TaskRow, at: int, now: int) -> bool:
        """Counts a task that finished `at`, unless a published row covers it. Says if it did."""
        self._read[partition], self._reached[partition] = offset + 1, at
        is_covered = offset < self._restored.read[partition] and at < self._restored.closed
        if is_covered or task.is_part:
            return False
        late = at < self._closed
        window = self._window_at(max(at, self._closed), now)
        window.tallies[task.agent].add(task, late)
        window.first_offsets.setdefault(partition, offset)
        if not late:  # While a backlog of its tasks is still arriving, a window stays open.
            window.due = max(window.due, now + self._grace)
        return True

    def is_due(self, now: int) -> bool:
        """Whether time alone would let a window close."""
        return bool(self._open) and self._open[min(self._open)].due <= now

    def close(self, now: int, behind: Collection[int]) -> list[SloRow]:
        """The partitions that are `behind` hold more records, which may belong to any window that
        their latest task has not passed."""
        # A bookmark holds one time, so it cannot be moved until the old one's records are read.
        if any(self._read[partition] < self._restored.read[partition] for partition in behind):
            return []
        passed = min((self._reached[partition] - self._grace for partition in behind), default=now)
        rows = []
        for start, window in sorted(self._open.items()):
            if window.due > now or window.end > passed:
                break
            del self._open[start]
            self._closed = window.end
            for agent, tally in window.tallies.items():
                own = self._targets.get((agent, tally.version), {})
                targets = {"success_rate": self._target} | own
                rows.append(tally.row(agent, start, window.end, targets))
        return rows

    @property
    def bookmark(self) -> Bookmark:
        resume = list(self._read)
        for window in self._open.values():
            for partition, offset in window.first_offsets.items():
                resume[partition] = min(resume[partition], offset)
        return Bookmark(self._closed, resume, list(self._read))

    def _window_at(self, at: int, now: int) -> _Window:
        aligned = at - at % self._size
        start = max(aligned, self._closed)  # They differ once, after the size has been changed.
        if start not in self._open:
            end = aligned + self._size
            self._open[start] = _Window(end, due=max(end, now) + self._grace)
        return self._open[start]
