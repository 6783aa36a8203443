"""What the gateway asks of the admin process, and what it is told. Both are encrypted."""

from typing import Annotated

from remit_schemas.record import Record, Timestamp


class Inquiry(Record, frozen=True):
    """Work for one of the desks."""

    inquiry_id: str
    expires_at: Annotated[Timestamp, "Nobody waits after this, so it is not begun later."]
    content: bytes


class Answer(Record, frozen=True):
    """The outcome of an inquiry, or a sign that work on it goes on."""

    inquiry_id: str
    content: Annotated[bytes, "Empty: there is no outcome yet."]
