"""A task's trail as a value, and as a file.

The file holds the log's own events, whose names and fields are contracts, so an old file is read as
an old log is. `VERSION` changes only with the layout around them.
"""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Self

import msgspec

from remit.client.views import Task, TrailEvent
from remit.errors import RemitError
from remit.private_files import write_private

FORMAT, VERSION = "remit-recording", 1


class _Heading(msgspec.Struct, frozen=True, kw_only=True):
    format: str
    version: int


class Recording(_Heading, frozen=True, kw_only=True):
    task_id: str
    agent: str
    scope: dict[str, str]
    requested_by: str
    events: list[TrailEvent]

    @classmethod
    def of(cls, task: Task, trail: Iterable[TrailEvent]) -> Self:
        return cls(
            format=FORMAT,
            version=VERSION,
            task_id=task.task_id,
            agent=task.agent or "",
            scope=task.scope,
            requested_by=task.requested_by or "",
            events=list(trail),
        )

    @property
    def erased(self) -> bool:
        """Also while an erasure is under way, since a copy made now would escape it."""
        return any(map(_shows_erasure, self.events))

    def require_content(self, doing: str) -> None:
        if self.erased:
            raise RemitError(
                f"Task {self.task_id!r} was erased, so it cannot be {doing}: its input, replies "
                "and results are gone for good. `remit replay TASK` still lists its events."
            )

    def save(self, file: str | PathLike[str]) -> None:
        self.require_content("saved")
        write_private(Path(file), msgspec.json.format(msgspec.json.encode(self), indent=2) + b"\n")

    @classmethod
    def load(cls, file: str | PathLike[str]) -> Self:
        remedy = "Make one with `remit replay TASK --save FILE`."
        try:
            text = Path(file).read_bytes()
            heading = msgspec.json.decode(text, type=_Heading)
            if heading.format != FORMAT:
                raise ValueError(f"its format is {heading.format!r}")
            if heading.version > VERSION:
                raise RemitError(
                    f"{file} is a version {heading.version} recording, and this release of Remit "
                    f"reads up to version {VERSION}. Upgrade Remit."
                )
            return msgspec.json.decode(text, type=cls)
        except OSError as error:
            raise RemitError(f"Cannot read {file}: {error.strerror}. {remedy}") from None
        except (ValueError, msgspec.DecodeError) as error:
            raise RemitError(f"{file} is not a recording: {error}. {remedy}") from None


def _shows_erasure(event: TrailEvent) -> bool:
    match event.type:
        case "TaskAccepted":  # Every goal has a fingerprint, unless its key is gone.
            return not event.data.get("fingerprint")
        case "ErasureOrdered":  # Without a person, it only sets a date.
            return bool(event.data.get("requested_by"))
    return event.type in ("ErasureAwaited", "ContentErased")
