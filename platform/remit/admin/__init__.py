"""The admin process does, on the log, the work that needs a service's own code or reads history.

The gateway asks over one topic and is answered on another, so it imports no service, and a long
back-test slows neither it nor policy. Each module in the entry points `remit.desks` has `ANSWERS`:
by the type of a question, a function `(question, visit)` that gives what becomes the JSON.
"""

from typing import NamedTuple

import msgspec

from remit.entries import Reader
from remit.settings import Settings

BEAT_SECONDS = 2
SILENCE_MS = 15_000
"""After this long without a beat the gateway gives up, so an older inquiry is never begun."""


class Asked(msgspec.Struct, frozen=True):
    """An inquiry's content. The gateway has checked the roles of whoever asks."""

    desk: str
    kind: str
    question: bytes
    by: str
    scope: dict[str, str]


class Told(msgspec.Struct, frozen=True):
    """An answer's content: with 200 its JSON, and with any other status the error's text."""

    status: int
    content: bytes


class Visit(NamedTuple):
    settings: Settings
    reader: Reader
    by: str
    scope: dict[str, str]
    """That to which the credential is bound. Nothing outside it may be shown or touched."""
