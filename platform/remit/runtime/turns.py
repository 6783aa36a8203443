"""A queue that is fair between parties: they take turns, and each keeps its own order."""

from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Turns(Generic[T]):
    def __init__(self) -> None:
        self._parties: OrderedDict[Hashable, deque[T]] = OrderedDict()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, party: Hashable, item: T) -> None:
        if (items := self._parties.get(party)) is None:
            items = self._parties[party] = deque()
        items.append(item)
        self._length += 1

    def peek(self) -> T:
        return next(iter(self._parties.values()))[0]

    def pop(self) -> T:
        party, items = self._parties.popitem(last=False)
        if len(items) > 1:
            self._parties[party] = items
        self._length -= 1
        return items.popleft()

    def remove(self, party: Hashable, item: T) -> None:
        self._parties[party].remove(item)
        if not self._parties[party]:
            del self._parties[party]
        self._length -= 1
