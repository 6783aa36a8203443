"""Messages between streams that need not share a partition."""

from typing import Any

from remit.runtime.service import Context, Send, Tell
from remit_schemas import topics
from remit_schemas.record import Record


def tell(stream: str, body: Record, ctx: Context[Any]) -> Tell | Send:
    """To the partition of the stream's id. Two streams always use one way, so order is kept."""
    if ctx.is_here(stream):
        return Tell(stream, body)
    return Send(topics.EXECUTOR_INBOX, stream, body, home=stream)
