"""From what callers give, such as lists of messages and paths, to the fields of a goal."""

import mimetypes
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from remit.client.bodies import MessageBody
from remit.errors import RemitError
from remit.limits import MAX_PAYLOAD_BYTES
from remit.turn import Message
from remit_schemas.public import Attachment

MessageLike = Message | Mapping[str, str] | tuple[str, str]
Input = str | Mapping[str, Any] | Sequence[MessageLike]
AttachmentLike = Attachment | str | os.PathLike[str]


def split(input: Input) -> tuple[list[MessageBody], str, Sequence[Attachment]]:
    """The earlier messages, the user's last words, and what came with those."""
    if isinstance(input, str):
        return [], input, ()
    if isinstance(input, Mapping):
        return [], as_json("input", dict(input)), ()
    if not isinstance(input, Sequence) or not input:
        raise RemitError("The input must be text, a mapping, or a list of messages.")
    given: list[Any] = list(input)
    last = given.pop()
    attached: Sequence[Attachment] = ()
    if isinstance(last, Message) and not last.tool_calls:
        attached, last = last.attachments, (last.role, last.content)
    *earlier, final = messages([*given, last])
    if final.role != "user":
        raise RemitError(f"The last message has the role {final.role}. End with the user's.")
    return earlier, final.content, attached


def messages(given: Iterable[MessageLike]) -> list[MessageBody]:
    try:
        return msgspec.convert([_fields(message) for message in given], list[MessageBody])
    except msgspec.ValidationError as error:
        raise RemitError(
            f"A message cannot be used: {error}. Write each as "
            '{"role": "system", "user" or "assistant", "content": TEXT}.'
        ) from None


def as_json(name: str, value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except TypeError as error:
        raise RemitError(f"`{name}` must be plain data that JSON can hold: {error}.") from None


def _fields(message: MessageLike) -> object:
    match message:
        case Message() if message.tool_calls or message.attachments:
            raise RemitError(
                "Earlier messages hold text only. To carry tool calls and attachments from one "
                "task to the next, use a thread."
            )
        case Message(role, content) | (role, content):
            return {"role": role, "content": content}
    return message


def attachments(given: Iterable[AttachmentLike]) -> list[Attachment]:
    items = [given] if isinstance(given, str | os.PathLike | Attachment) else given
    return [item if isinstance(item, Attachment) else _attach(os.fspath(item)) for item in items]


def _attach(place: str) -> Attachment:
    if place.startswith(("http://", "https://")):
        return Attachment(_media_type(urlsplit(place).path), url=place)
    try:
        with Path(place).open("rb") as file:
            data = file.read(MAX_PAYLOAD_BYTES + 1)
    except OSError as error:
        raise RemitError(f"Cannot attach {place}: {error.strerror}. Check its path.") from None
    if len(data) > MAX_PAYLOAD_BYTES:
        raise RemitError(f"Cannot attach {place}: it is larger than 8 MiB. Give a URL for it.")
    return Attachment(_media_type(place), data, name=Path(place).name)


def _media_type(name: str) -> str:
    known = mimetypes.guess_type(name)
    if known[0] and not known[1]:
        return known[0]
    # Python knows these only where the system has a table of types.
    if found := {".md": "text/markdown", ".webp": "image/webp"}.get(Path(name).suffix.lower()):
        return found
    raise RemitError(
        f"The name {name!r} does not tell the attachment's type. Give it an ending such as .png, "
        ".pdf or .txt, or pass an Attachment with its media_type."
    )
