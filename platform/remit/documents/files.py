"""Finds documents among files and folders, and reads them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from remit.documents import formats
from remit.documents.passages import cut, tidy
from remit.errors import RemitError
from remit.limits import MAX_ID_LENGTH, MAX_PAYLOAD_BYTES, storable
from remit_schemas.documents import Document, Passage
from remit_schemas.topics import MIB

MAX_PASSAGES = 8000
"""Their vectors must fit one record of the log."""
_MAX_FILE_BYTES = 100 * MIB
_HTML = (".html", ".htm", ".xhtml")
_MARKDOWN = (".md", ".markdown", ".mdx")
TEXT = (".txt", ".text", ".rst", *_MARKDOWN, *_HTML, ".pdf")
MEDIA = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".mp3": "audio/mpeg",
    ".wav": "audio/wav",
    ".mp4": "video/mp4",
    ".mov": "video/quicktime",
}


def name_of(text: str) -> str:
    return " ".join(tidy(text).splitlines())


def find(path: Path) -> Iterator[tuple[str, Path]]:
    """Files with their names: a path below here as it was typed, any other from its last part."""
    if not path.exists():
        raise RemitError(f"{path} does not exist. Name a file or a folder.")
    outside = path.is_absolute() or ".." in path.parts
    start = Path(Path(os.path.normpath(path.absolute())).name) if outside else path
    if not path.is_dir():
        yield name_of(start.as_posix()), path
        return
    for folder, folders, names in os.walk(path, onerror=_unreadable):
        pages = {f"{Path(name).stem}_files" for name in names if name.lower().endswith(_HTML)}
        folders[:] = sorted(name for name in folders if not (_is_litter(name) or name in pages))
        for file in (Path(folder, name) for name in sorted(names) if not _is_litter(name)):
            yield name_of((start / file.relative_to(path)).as_posix()), file


def read(name: str, path: Path, encoding: str = "") -> Document:
    """`encoding` is for text that is not Unicode and does not say what it is."""
    if not path.is_file():
        raise RemitError("It is no ordinary file. Save it as one.")
    try:
        if (size := path.stat().st_size) > _MAX_FILE_BYTES:
            raise RemitError(f"It has {size:,} bytes. Split it: {_MAX_FILE_BYTES:,} is the most.")
        data, suffix = path.read_bytes(), path.suffix.lower()
    except OSError as error:
        raise RemitError(f"It cannot be read: {error.strerror}.") from None
    if kind := MEDIA.get(suffix):
        return of_passages(name, (), kind, data)
    if suffix == ".pdf" or data.startswith(b"%PDF-"):
        return _checked(Document(name, formats.pdf(data)))
    return of_text(name, _decode(data, suffix in _HTML, encoding), suffix)


def of_text(name: str, text: str, suffix: str = "") -> Document:
    suffix = suffix or PurePosixPath(name).suffix.lower()
    if suffix in _HTML:
        return _checked(Document(name, formats.html(text)))
    _require_fit(len(text))
    return _checked(Document(name, formats.markdown(text) if suffix in _MARKDOWN else cut(text)))


def of_passages(
    name: str, passages: Iterable[Passage], media_type: str, media: bytes | None
) -> Document:
    """What somebody else has read, held to what `read` could have given."""
    if media_type not in (MEDIA.values() if media else ("",)):
        raise RemitError(f"Give its media with one of these types: {', '.join(MEDIA.values())}.")
    if media:
        return _checked(Document(name, [Passage(f"[{media_type}] {name}")], media_type, media))
    kept = [Passage(storable(each.text), storable(each.heading), each.page) for each in passages]
    if not all(each.text.strip() and 0 <= each.page < 2**31 for each in kept):
        raise RemitError("A passage has no text, or a page that cannot be. Correct it.")
    return _checked(Document(name, kept))


def _decode(data: bytes, is_html: bool, encoding: str) -> str:
    from bs4.dammit import EncodingDetector

    data, marked = EncodingDetector.strip_byte_order_mark(data)
    is_wide = marked or "16" in encoding or "32" in encoding
    if data.startswith(b"{\\rtf") or (b"\0" in data and not is_wide):
        raise RemitError("It is not plain text. Save it as UTF-8 text, Markdown, HTML or PDF.")
    declared = EncodingDetector.find_declared_encoding(data, is_html=True) if is_html else None
    if declared in ("iso-8859-1", "latin1", "us-ascii"):  # As browsers read these.
        declared = "cp1252"
    unicode = None if b"\0" in data else "utf-8"
    for name in filter(None, [marked] if marked else [unicode, declared, encoding]):
        try:
            return data.decode(name)
        except (UnicodeError, LookupError):
            continue
    raise RemitError(
        f"It is not {encoding or marked or 'UTF-8'}. Save it as UTF-8, or name its encoding, "
        "as in --encoding cp1252 for Western Windows."
    )


def _checked(document: Document) -> Document:
    if not 0 < len(document.name) <= MAX_ID_LENGTH:
        raise RemitError(f"Give it a name of 1 to {MAX_ID_LENGTH:,} characters.")
    if not document.passages:
        raise RemitError("It holds no text.")
    if (count := len(document.passages)) > MAX_PASSAGES:
        raise RemitError(f"It makes {count:,} passages. Split it: {MAX_PASSAGES:,} is the most.")
    _require_fit(len(document.media or b"") or sum(len(p.text.encode()) for p in document.passages))
    return document


def _require_fit(size: int) -> None:
    if size > MAX_PAYLOAD_BYTES:
        raise RemitError(f"Its content is over {MAX_PAYLOAD_BYTES:,} bytes. Split it.")


def _is_litter(name: str) -> bool:
    """What editors, archives and tools leave beside documents."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "node_modules", "__pycache__")


def _unreadable(error: OSError) -> None:
    raise RemitError(f"Cannot read the folder {error.filename}: {error.strerror}.")
