"""Orders to the memory service about documents."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

import msgspec

from remit.documents import files
from remit.entries import ERASURE_STREAM, Reader
from remit.errors import RemitError
from remit_schemas import topics
from remit_schemas.documents import DOCUMENT_STREAM, Document, Ingest
from remit_schemas.messages import Erase
from remit_schemas.record import About

T = TypeVar("T")
Source = str | PathLike[str] | Mapping[str, str]

_BATCH_BYTES = 4 * topics.MIB


def about_of(reader: Reader, name: str, scope: Mapping[str, str], by: str) -> About:
    """All versions of a document have one home. Its name is content, so that is a keyed hash."""
    home = reader.vault.digest(msgspec.json.encode([name, sorted(scope.items())])).hex()
    return About(home=home, scope=dict(scope), requested_by=by)


def order_of(reader: Reader, document: Document, subject: str) -> Ingest:
    return Ingest(document, reader.vault.digest(subject.encode()).hex() if subject else "")


def fingerprinted(order: Ingest) -> bytes:
    """What must be equal for a document to count as unchanged."""
    return msgspec.msgpack.encode([order.document, order.subject])


def batches(items: Iterable[T], document_of: Callable[[T], Document]) -> Iterator[list[T]]:
    """So that no more than a few documents are held at once."""
    batch: list[T] = []
    size = 0
    for item in items:
        document = document_of(item)
        own = len(document.media or b"") + sum(len(p.text.encode()) for p in document.passages)
        if batch and size + own > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += own
    if batch:
        yield batch


def send(reader: Reader, orders: Iterable[tuple[About, Ingest]]) -> list[str]:
    """Gives the stream of each."""
    messages = [(DOCUMENT_STREAM + uuid4().hex, about, order) for about, order in orders]
    reader.tell_streams(topics.MEMORY_DOCUMENTS, messages)
    return [stream for stream, _, _ in messages]


def erase(reader: Reader, homes: Mapping[str, str], by: str) -> None:
    """`homes` has the home of each version, by its key's id."""
    orders = ((ERASURE_STREAM + k, About(home=home), Erase(k, by)) for k, home in homes.items())
    reader.tell_streams(topics.MEMORY_ERASURES, orders)


def ingest(
    reader: Reader, source: Source, scope: Mapping[str, str] | None = None, subject: str = ""
) -> None:
    """For `remit.testing`: a file, a folder, or texts by their names. It does not wait."""
    documents, name = [], ""
    try:
        if isinstance(source, Mapping):
            for name, text in source.items():
                documents.append(files.of_text(files.name_of(name), text))
        else:
            for name, path in files.find(Path(source)):
                if path == Path(source) or path.suffix.lower() in files.TEXT:
                    documents.append(files.read(name, path))
    except RemitError as error:
        raise RemitError(f"{name}: {error}" if name else str(error)) from None
    abouts = (about_of(reader, document.name, scope or {}, "") for document in documents)
    send(reader, zip(abouts, (order_of(reader, d, subject) for d in documents), strict=True))
