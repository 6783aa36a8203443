"""Looks after the documents: it sends orders to the memory service, and follows its log."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cache

from msgspec import structs

from remit.admin import Visit
from remit.client.oversight import Ingested
from remit.documents import files, sending
from remit.entries import events_of
from remit.errors import RemitError
from remit.log.kafka import KafkaLog
from remit_memory import embedding, history
from remit_memory.index import Hit, Scope, Version
from remit_memory.library import Library
from remit_memory.service import open_library
from remit_schemas import topics
from remit_schemas.documents import DOCUMENT_STREAM, Document, Ingest
from remit_schemas.events import memory as events
from remit_schemas.record import About

_LOG = topics.EVENTS["memory"]
# Connections and models are kept from one inquiry to the next.
_libraries: dict[tuple[str, ...], Library] = {}
_opening, _embedder = threading.Lock(), cache(embedding.embedder)


class Curator:
    def __init__(self, visit: Visit, wait: float = 0) -> None:
        self._reader, self._by, self._wait = visit.reader, visit.by, wait
        self._model, self._bound = visit.settings.embedding_model, visit.scope
        names = self._model, visit.settings.rerank_model, visit.settings.memory_backend
        with _opening:
            if names not in _libraries:
                _libraries[names] = open_library(visit.settings, visit.reader)
        self._library = _libraries[names]

    def current(self) -> list[Version]:
        return list({each.home: each for each in self._library.index.versions()}.values())

    def search(self, scope: Scope, query: str, limit: int) -> list[Hit]:
        """The service's setting may be missing here, so the vectors name the model."""
        library = self._library
        if not self._model and len(stored := library.index.models(scope)) == 1:
            library = replace(library, embedder=_embedder(*stored))
        return library.search(scope, query, limit)

    def ingest(self, documents: Iterable[Document], scope: Scope, subject: str) -> list[Ingested]:
        reader, unsent = self._reader, []
        known = {version.home: version.fingerprint for version in self.current()}

        def orders() -> Iterator[tuple[About, Ingest]]:
            for document in documents:
                name, order = document.name, sending.order_of(reader, document, subject)
                about = sending.about_of(reader, name, scope, self._by)
                if known.get(about.home) == reader.vault.digest(sending.fingerprinted(order)).hex():
                    unsent.append(Ingested(name, "unchanged", len(order.document.passages)))
                else:
                    yield about, order

        return sorted(self._carry_out(orders()) + unsent)

    def reindex(self) -> list[Ingested]:
        versions = self.current()
        stale = {version.key_id for version in versions if version.model != self._model}
        orders = (
            (
                sending.about_of(self._reader, found.document.name, entry.about.scope, self._by),
                Ingest(found.document, found.subject, entry.key_id, found.at + 1),
            )
            for entry, found in history.documents(self._reader)
            if entry.key_id in stale and found.document
        )
        kept = [
            Ingested(v.name, "unchanged", v.passages) for v in versions if v.key_id not in stale
        ]
        return sorted(self._carry_out(orders) + kept)

    def forget(self, names: Iterable[str], scope: Scope) -> list[str]:
        bound = self._bound.items()  # Or the remedy would tell of another scope's names.
        versions = [v for v in self._library.index.versions() if bound <= v.scope.items()]
        chosen: dict[str, str] = {}
        for name in map(files.name_of, names):
            folder = name if name.endswith("/") else "\0"
            named = [v for v in versions if v.name == name or v.name.startswith(folder)]
            if not (found := {v.home: v.name for v in named if v.scope == scope}):
                remedy = "Give its --scope exactly" if named else "Check the name"
                raise RemitError(
                    f"No document of this scope is named {name!r}, so nothing was forgotten. "
                    f"{remedy}: see `remit memory list`."
                )
            chosen |= found
        ordered: set[str] = set()
        deadline = time.monotonic() + self._wait
        # Until none is left, since a reindex may add a version meanwhile.
        while left := {v.key_id: v.home for v in versions if v.home in chosen}:
            if new := {key_id: left[key_id] for key_id in left.keys() - ordered}:
                sending.erase(self._reader, new, self._by)
                ordered |= new.keys()
            if time.monotonic() > deadline:
                raise _behind(len(left))
            time.sleep(0.1)
            versions = self._library.index.versions()
        return sorted(chosen.values())

    def _carry_out(self, orders: Iterable[tuple[About, Ingest]]) -> list[Ingested]:
        log = self._reader.log
        assert isinstance(log, KafkaLog)
        starts = {(_LOG.name, partition): end for partition, end in enumerate(log.ends(_LOG.name))}
        sent: dict[str, Ingested] = {}
        for batch in sending.batches(orders, lambda order: order[1].document):
            for stream, (_, order) in zip(sending.send(self._reader, batch), batch, strict=True):
                status = "reindexed" if order.renews else "added"
                sent[stream] = Ingested(order.document.name, status, len(order.document.passages))
        return list(self._follow(starts, sent)) if sent else []

    def _follow(
        self, starts: Mapping[tuple[str, int], int], sent: dict[str, Ingested]
    ) -> Iterator[Ingested]:
        reader, woken = self._reader, threading.Event()
        deadline = time.monotonic() + self._wait
        with closing(reader.log.feed(starts, woken.set)) as feed:
            while sent:
                if time.monotonic() > deadline:
                    raise _behind(len(sent))
                woken.clear()
                if not (records := feed.take(100)):
                    woken.wait(0.2)
                for record in records:
                    if DOCUMENT_STREAM.encode() not in (record.value or b""):
                        continue
                    entry = reader.codec.decode(_LOG, record.value)
                    if entry.stream not in sent:
                        continue
                    deadline = time.monotonic() + self._wait
                    match events_of(entry, None)[-1]:
                        case events.DocumentIndexed(outdated):
                            yield _indexed(sent.pop(entry.stream), entry.key_id, outdated)
                        case events.DocumentRefused():
                            key = reader.keys([entry.key_id]).get(entry.key_id)
                            error = events_of(entry, key)[-1].error
                            yield Ingested(sent.pop(entry.stream).name, "failed", error=error)


def _indexed(outcome: Ingested, key_id: str, outdated: list[str]) -> Ingested:
    if key_id in outdated:
        return Ingested(outcome.name, "overtaken")
    replaced = outdated and outcome.status == "added"
    return structs.replace(outcome, status="replaced") if replaced else outcome


def _behind(count: int) -> RemitError:
    return RemitError(
        f"The memory service has yet to deal with {count:,} document(s): see `remit status`. "
        "The orders stand, and `remit memory list` shows how far it is."
    )
