"""The log. Each service appends entries to its own topic, and they are kept for ever."""

from typing import Annotated, Any

from remit_schemas.record import About, Record, Timestamp


class Entry(Record, frozen=True):
    """Consecutive events of one stream, keyed by task id.

    The last entry of a transaction says how far the service has read. If there was nothing else
    to record, it has no key and no events.
    """

    stream: str
    seq: Annotated[int, "The first event's number in its stream: gapless, from 0."]
    at: Timestamp
    cause: Annotated[
        str,
        "The message, as topic:offset, or as topic@offset if its topic is not taken in order. Else "
        "the kind of signal. A topic remit.SERVICE.NAME of the entry's own service is just NAME.",
    ]
    traceparent: str
    about: About
    events: list[Any]
    key_id: str
    content: Annotated[
        bytes,
        "A 12-byte nonce, then AES-256-GCM over a MessagePack list with one map of content for "
        "each event. A long list is first compressed as one Zstandard frame. The associated data "
        "is stream:seq.",
    ]
    read: Annotated[
        dict[str, int],
        "For each input topic that has moved, named as in `cause`, the offset before which every "
        "record is taken, unless that is the offset after a cause of topic:offset. A key of "
        "topic@start gives the end of a later run of records that were taken out of turn.",
    ]


class AttemptStarted(Record, frozen=True):
    """A worker is about to act. It does so only once this is committed."""

    attempt: int
    worker: str
    at: Timestamp


class AttemptHandedOver(Record, frozen=True):
    """The worker gave up the partition, and will send its outcome by this time."""

    until: Timestamp


class DrawBegun(Record, frozen=True):
    """Budgets cover the next action. Their accounts are asked one after another."""

    draw_id: str
    accounts: list[str]
    model: Annotated[str, "Empty unless the action is a model call."] = ""


class DrawAnswered(Record, frozen=True):
    """The next account set an allowance aside, or said why it would not."""

    refusal: str = ""


class DrawEnded(Record, frozen=True):
    """The accounts were told what was spent."""
