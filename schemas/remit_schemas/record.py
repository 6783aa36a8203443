"""What all records share. Names and fields are contracts: add fields with defaults, remove none.

A string in `Annotated` becomes the field's Avro `doc`. A field marked `CONTENT` is left out of its
event's Avro record and stored encrypted; it needs a default, which is what erased content reads as.
"""

from enum import Enum
from typing import Annotated, Literal

import msgspec


class Mark(Enum):
    CONTENT = "content"
    TIMESTAMP = "timestamp"


CONTENT = Mark.CONTENT
Timestamp = Annotated[int, Mark.TIMESTAMP]
Content = Annotated[str, CONTENT]
Json = Annotated[str, "JSON."]

FinalStatus = Literal["completed", "failed", "cancelled"]
LiveStatus = Literal["scheduled", "running", "awaiting_approval", "paused"]
RequestKind = Literal["task", "action", "unknown_outcome", "question"]
RequestStatus = Literal["pending", "approved", "rejected", "answered", "expired", "withdrawn"]
Verdict = Literal["allow", "require_approval", "deny"]
CallOutcome = Literal[
    "ok", "error", "denied", "answered", "rejected", "expired", "cancelled", "unknown"
]


class Record(msgspec.Struct, frozen=True, gc=False):
    """One Avro record, named `remit.<class name>`."""


class Snapshot(Record, frozen=True):
    """An event that restates its stream's whole state, so a checkpoint needs nothing before it."""


class About(Record, frozen=True):
    """The task that an event or message concerns."""

    task_id: str = ""
    root_task_id: str = ""
    home: Annotated[str, "The id that picks the task's partition."] = ""
    agent: str = ""
    scope: dict[str, str] = {}
    requested_by: str = ""
    redact: Annotated[list[str], "The kinds of personal data to keep out of its content."] = []
    thread_opened_at: Annotated[int, "Tells its thread from an erased one of the same id."] = 0
    chain: Annotated[list[str], "The agents of the tasks above it, the root's first."] = []

    @property
    def is_part(self) -> bool:
        """Its parent has the same agent."""
        return self.chain[-1:] == [self.agent]


class Post(Record, frozen=True):
    """A message from one agent to others that work on the same goal."""

    sender: str
    text: str
    audience: Annotated[list[str], "Whom it is meant for. Empty: everyone."] = []


class Vote(Record, frozen=True):
    """One person's approval, with the roles that they held."""

    approver: str
    roles: list[str] = []
    escalated: Annotated[list[str], "The rules that had escalated when it was cast."] = []


class Requirement(Record, frozen=True):
    """The approval that one rule or tool asks for."""

    rule: str
    quorum: int = 1
    roles: Annotated[list[str], "A voter needs one of these. Empty: anyone."] = []
    by_requester: Annotated[bool, "Whether the requester's own vote counts."] = False
    expires_ms: Annotated[int, "How long the request stays open. 0: for ever."] = 0
    escalate_ms: Annotated[int, "How long until `escalate_to` count as well. 0: never."] = 0
    escalate_to: Annotated[list[str], "Roles."] = []
