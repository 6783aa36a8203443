"""Events of a thread, in the executor's log. The stream is `THREAD_STREAM` and the thread's id."""

from typing import Annotated

from remit_schemas.messages import PastRound
from remit_schemas.public import Attachment
from remit_schemas.record import CONTENT, Content, Post, Record, Snapshot, Timestamp

THREAD_STREAM = "remit:thread/"


class PastTurn(Record, frozen=True):
    """What one task added to its thread."""

    task_id: str
    prompt: Annotated[str, "The input, with its evidence and success criteria."]
    attachments: list[Attachment] = []
    earlier: Annotated[str, "The goal's messages, as JSON."] = ""
    rounds: list[PastRound] = []
    answer: str = ""
    redacted: Annotated[list[str], "The kinds of personal data that were kept out of it."] = []
    posts: Annotated[list[Post], "What a team said on the way to its answer."] = []


class ThreadOpened(Record, frozen=True):
    """A goal named a new thread. It belongs to that goal's scope and subject."""

    at: Timestamp
    subject: Annotated[str, "A keyed hash."]
    title: Annotated[str, CONTENT, "The start of its first input."] = ""


class TurnQueued(Record, frozen=True):
    """A task joined the thread. Tasks take their turns one at a time, in order."""

    task_id: str


class TurnEnded(Record, frozen=True):
    """A task left the thread."""

    task_id: str
    at: Timestamp
    erase_at: Annotated[Timestamp, "When the thread is to be erased. 0: never."] = 0
    turn: Annotated[PastTurn | None, CONTENT] = None
    states: Annotated[dict[str, str], CONTENT, "The state that a workflow ended in."] = {}


class ThreadStopped(Record, frozen=True):
    """Its tasks were cancelled. A later goal takes it up again."""

    requested_by: str


class ThreadCompacted(Snapshot, frozen=True):
    """The oldest turns gave way to a summary. This is all that its model is shown from now on."""

    opened_at: Timestamp
    subject: str
    queue: list[str]
    erase_at: Timestamp
    erasing_by: str | None
    summary: Content = ""
    turns: Annotated[list[PastTurn], CONTENT] = []
    states: Annotated[dict[str, str], CONTENT] = {}


class ThreadErasing(Record, frozen=True):
    """It takes no other goal, and its content is erased once its tasks have ended."""

    requested_by: str


class ThreadClosed(Record, frozen=True):
    """Its key is being deleted, and its id is free again."""


Event = (
    ThreadOpened
    | TurnQueued
    | TurnEnded
    | ThreadStopped
    | ThreadCompacted
    | ThreadErasing
    | ThreadClosed
)
