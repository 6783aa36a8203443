"""The real services and an app's tables, on the in-memory log."""

from collections.abc import Iterable, Sequence
from importlib.metadata import entry_points
from typing import Any

from remit.app import App
from remit.codec import Codec
from remit.entries import Reader, events_of
from remit.log import Outgoing, partition_of
from remit.log.memory import MemoryLog
from remit.progress import Progress
from remit.publishing import publications, publish
from remit.registry.client import MemoryRegistry
from remit.runtime.service import Deployment, Service
from remit.settings import Settings
from remit.vault import Vault, new_key
from remit_schemas import topics
from remit_schemas.events import Entry
from remit_schemas.events.executor import TaskAccepted
from remit_schemas.record import About, Record
from remit_schemas.topics import Topic


class MemoryStack:
    def __init__(self, log: MemoryLog, settings: Settings) -> None:
        self.log, self._settings = log, settings
        vault = Vault(new_key())
        self.registry = MemoryRegistry()
        self.reader = Reader(log, Codec(self.registry), vault)

    def deploy(
        self, app: App, services: Iterable[str] = topics.SERVICES
    ) -> dict[str, Service[Any, Any]]:
        publish(publications(app, settings=self._settings), self.reader)
        deployment = Deployment(self._settings, lambda: app, self.reader, in_memory=True)
        runners = entry_points(group="remit.runners")
        return {name: runners[name].load()(deployment) for name in services}

    def put(self, topic: Topic, key: str, record: Record, partition: int | None = None) -> None:
        if partition is None:
            partition = partition_of(key.encode(), self.log.partitions)
        value = self.reader.codec.encode(topic, record)
        self.log.send([Outgoing(topic.name, partition, key.encode(), value)])

    def records(self, topic: Topic, key: str | None = None) -> list[Any]:
        """Decoded, partition by partition, and without tombstones."""
        wanted = key and key.encode()
        return [
            self.reader.codec.decode(topic, record.value)
            for partition in range(self.log.partitions)
            for record in self.log.read(topic.name, partition)
            if record.value is not None and (key is None or record.key == wanted)
        ]

    def events(self, service: str, task_id: str | None = None) -> list[tuple[Entry, Any]]:
        return [(e, event) for e, events in self.entries(service, task_id) for event in events]

    def tasks(self, task_ids: Sequence[str]) -> dict[str, tuple[Progress, About]]:
        """Those that exist, in that order."""
        found: dict[str, tuple[Progress, About]] = {}
        for entry, event in self.events("executor", task_ids[0] if len(task_ids) == 1 else None):
            if isinstance(event, TaskAccepted):
                found[entry.stream] = Progress(event), entry.about
            elif entry.stream in found:
                found[entry.stream][0].apply(event)
        return {task_id: found[task_id] for task_id in task_ids if task_id in found}

    def entries(self, service: str, task_id: str | None = None) -> list[tuple[Entry, list[Any]]]:
        entries = self.records(topics.EVENTS[service], task_id)
        keys = self.reader.keys({entry.key_id for entry in entries} - self.reader.erased())
        return [(entry, events_of(entry, keys.get(entry.key_id))) for entry in entries]
