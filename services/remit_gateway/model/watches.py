"""Callers who wait for records, so that nobody polls."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from remit_gateway.model.rows import Fetched
from remit_schemas.topics import Topic

Matters = Callable[[Fetched], bool]


class Watch:
    """Notes whether a record of interest has come since the last look."""

    def __init__(self, watches: "Watches") -> None:
        self._watches = watches
        self.subjects: set[tuple[str, bytes | None]] = set()
        self.changed = asyncio.Event()

    def add(self, topic: Topic, key: str | None, matters: Matters = lambda _: True) -> bool:
        """Watches a key, or with None the whole topic. True if it was not watched before."""
        subject = topic.name, None if key is None else key.encode()
        if subject in self.subjects:
            return False
        self.subjects.add(subject)
        self._watches.add(*subject, self, matters)
        return True

    async def wait(self, deadline: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self.changed.wait()
        changed = self.changed.is_set() and not self._watches.closing
        self.changed.clear()
        return changed


class Watches:
    def __init__(self, hurry: Callable[[str], None]) -> None:
        self._hurry = hurry
        self._by_topic: dict[str, dict[bytes | None, dict[Watch, Matters]]] = {}
        self.open: set[Watch] = set()
        self.closing = False

    @contextmanager
    def watch(self) -> Iterator[Watch]:
        watch = Watch(self)
        self.open.add(watch)
        try:
            yield watch
        finally:
            self.open.remove(watch)
            for topic, key in watch.subjects:
                del self._by_topic[topic][key][watch]
                if not self._by_topic[topic][key]:
                    del self._by_topic[topic][key]

    def add(self, topic: str, key: bytes | None, watch: Watch, matters: Matters) -> None:
        self._by_topic.setdefault(topic, {}).setdefault(key, {})[watch] = matters
        self._hurry(topic)

    def any_on(self, topic: str) -> bool:
        return bool(self._by_topic.get(topic))

    def notify(self, topic: str, records: Iterable[tuple[bytes | None, Fetched]]) -> None:
        if keys := self._by_topic.get(topic):
            for watch in keys.get(None, ()):
                watch.changed.set()
            for key, record in records:
                if key and key in keys:
                    for watch, matters in keys[key].items():
                        if not watch.changed.is_set() and matters(record):
                            watch.changed.set()

    def close(self) -> None:
        """Ends every wait, so that long polls are answered before the process stops."""
        self.closing = True
        for watch in self.open:
            watch.changed.set()
