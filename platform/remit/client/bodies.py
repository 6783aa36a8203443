"""The JSON that the gateway takes. It becomes a record here; who sent it is filled in later."""

import uuid
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from remit.client.views import Action, Choice
from remit.limits import MAX_ID_LENGTH, parse_json
from remit_schemas.public import ApprovalDecision, Attachment, Goal

MAX_BATCH = 1000
TIMES = "deadline", "not_before"

Name = Annotated[str, Meta(max_length=200, pattern=r"^\S(.*\S)?(?!\n)$")]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Long = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Time = Long | Annotated[datetime, Meta(tz=True)] | None
Json = Annotated[Any, Meta(description="A JSON value, or a string that holds JSON.")]
Ignored = Annotated[Any, Meta(description="Ignored: it comes from the credential.")]


def new_id() -> str:
    return uuid.uuid4().hex


def milliseconds(time: datetime | int | None) -> int | None:
    return int(time.timestamp() * 1000) if isinstance(time, datetime) else time


def _json_text(name: str, value: object) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        return msgspec.json.encode(value).decode()
    try:
        parse_json(value)
    except ValueError as error:
        raise ValueError(
            f'`{name}` must hold JSON, such as {{"order": "A-100"}}, and does not ({error})'
        ) from None
    return value


class MessageBody(Struct, forbid_unknown_fields=True):
    """Something that was said before a goal's input."""

    role: Literal["system", "user", "assistant"]
    content: str


class GoalBody(Struct, forbid_unknown_fields=True):
    """A goal. Choose its `goal_id` yourself, and sending it again is safe."""

    input: str
    goal_id: Id = msgspec.field(default_factory=new_id)
    agent: str | None = None
    thread_id: str | None = None
    thread_mode: str | None = None
    scope: dict[str, str] | None = None
    metadata: dict[str, str] | None = None
    context: Json = None
    success_criteria: Json = None
    requested_by: Ignored = None
    subject: str | None = None
    deadline: Time = None
    not_before: Time = None
    messages: Annotated[
        list[MessageBody] | str | None,
        Meta(description="What came before `input`: a list, or a string that holds it as JSON."),
    ] = None
    attachments: list[Attachment] | None = None
    save: Annotated[bool | None, Meta(description="False: it adds nothing to its thread.")] = None
    stream: Annotated[bool | None, Meta(description="True: it can be followed live.")] = None

    def __post_init__(self) -> None:
        if isinstance(self.messages, str):
            try:
                self.messages = msgspec.json.decode(self.messages, type=list[MessageBody])
            except msgspec.DecodeError as error:
                raise ValueError(
                    f"`messages` must hold a JSON list of role and content, and does not ({error})"
                ) from None
        if any((each.data is None) == (each.url is None) for each in self.attachments or ()):
            raise ValueError("An attachment must have either `data` or `url`")
        self.context = _json_text("context", self.context)
        self.success_criteria = _json_text("success_criteria", self.success_criteria)

    def record(self) -> Goal:
        return Goal(
            self.goal_id,
            self.input,
            self.agent,
            self.thread_id,
            self.thread_mode,
            self.scope or {},
            self.metadata or {},
            self.context,
            self.success_criteria,
            subject=self.subject,
            deadline=milliseconds(self.deadline),
            not_before=milliseconds(self.not_before),
            messages=msgspec.json.encode(self.messages).decode() if self.messages else None,
            attachments=self.attachments or [],
            save=self.save,
            stream=self.stream,
        )


class BatchBody(Struct, forbid_unknown_fields=True):
    """Goals that are checked together and acknowledged together."""

    goals: Annotated[list[GoalBody], Meta(max_length=MAX_BATCH)]


class ControlBody(Struct, forbid_unknown_fields=True):
    """A change to a task's course."""

    action: Action


class DecisionBody(Struct, forbid_unknown_fields=True):
    """An answer to a request. Choose its `decision_id` yourself, and sending it again is safe."""

    decision: Choice
    revision: Long | None = None
    decision_id: Name = msgspec.field(default_factory=new_id)
    arguments: Json = None
    message: str | None = None
    approver: Ignored = None
    roles: Ignored = None

    def __post_init__(self) -> None:
        self.arguments = _json_text("arguments", self.arguments)

    def record(self, request_id: str) -> ApprovalDecision:
        return ApprovalDecision(
            request_id,
            self.decision,
            "",
            [],
            self.revision,
            self.decision_id,
            self.arguments,
            self.message,
        )
