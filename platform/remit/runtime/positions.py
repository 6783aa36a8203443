"""Which records of its inputs a partition has taken, as runs of offsets.

An input that is taken in order has one run, from 0. Lanes that overtake add later runs, which merge
as the records between them are taken. Lanes themselves are never stored, so a deployment that draws
them anew can neither lose a record nor take one twice.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping


def brief(topic: str, service: str) -> str:
    """Entries are kept for ever, so they name the service's own topics by their last part."""
    return topic.removeprefix(f"remit.{service}.")


def implied_by(cause: str) -> dict[str, int]:
    """The position that goes without saying in an entry with this cause."""
    name, in_order, offset = cause.partition(":")
    return {name: int(offset) + 1} if in_order else {}


class Positions:
    def __init__(self, service: str, runs: Mapping[str, int]) -> None:
        self._service = service
        self.next: dict[str, int] = {}
        """By topic, the offset before which every record is taken."""
        self.moved: set[tuple[str, int]] = set()
        """The topic and an offset of each run that has grown since `changes`."""
        self._ahead: defaultdict[str, list[int]] = defaultdict(list)
        """The later runs, in order: a start, its end, the next start, and so on."""
        self.update(runs)

    def has(self, topic: str, offset: int) -> bool:
        in_later_run = bisect_right(self._ahead[topic], offset) % 2 == 1
        return in_later_run or offset < self.next.get(topic, 0)

    def add(self, topic: str, start: int, end: int) -> None:
        """From `start` up to, and not including, `end`."""
        edges, reached = self._ahead[topic], self.next.get(topic, 0)
        if start > reached:
            low, high = bisect_left(edges, start), bisect_right(edges, end)
            edges[low:high] = [edge for edge, at in ((start, low), (end, high)) if at % 2 == 0]
            self.moved.add((topic, start))
            return
        if edges and (passed := bisect_right(edges, end)):
            end = edges[passed] if passed % 2 else end
            del edges[: passed + passed % 2]
        self.next[topic] = max(reached, end)
        self.moved.add((topic, 0))

    def update(self, runs: Mapping[str, int]) -> None:
        """Adds runs that are on the log already."""
        for name, end in runs.items():
            topic, _, start = name.partition("@")
            whole = topic if topic.startswith("remit.") else f"remit.{self._service}.{topic}"
            self.add(whole, int(start or 0), end)
        self.moved.clear()

    def changes(self) -> dict[str, int]:
        """The runs that have grown since the last call, as an entry records them."""
        moved, self.moved = sorted(self.moved), set()
        return dict(self._run_at(*place) for place in moved)

    def runs(self) -> dict[str, int]:
        """All of them, as a checkpoint records them."""
        later = [(topic, start) for topic, edges in self._ahead.items() for start in edges[::2]]
        return dict(self._run_at(*place) for place in [*((t, 0) for t in self.next), *later])

    def _run_at(self, topic: str, offset: int) -> tuple[str, int]:
        name, edges = brief(topic, self._service), self._ahead[topic]
        if after := bisect_right(edges, offset):
            return f"{name}@{edges[after - 1]}", edges[after]
        return name, self.next[topic]
