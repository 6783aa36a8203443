"""A session's answers, as the messages that WebSocket and gRPC clients get.

Each message has a mark. To go on from one, a replica reads that turn from its beginning and leaves
out all up to the mark. It then knows what the client has seen, should the model have to try again.
"""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from remit.client.views import Task
from remit_gateway import speech
from remit_gateway.access import Caller
from remit_gateway.gateway import Gateway
from remit_gateway.model.marks import digest
from remit_gateway.model.rows import EXECUTOR
from remit_gateway.operations import sessions, streams, tasks
from remit_gateway.operations.sessions import Session
from remit_gateway.problems import Refused, bad_cursor, unavailable
from remit_gateway.shown import Shown
from remit_schemas.public import ApprovalRequest
from remit_schemas.topics import REQUESTS

_WAIT, _PATIENCE = 45.0, 15.0
_MARK = re.compile(r"(\d{1,9})\.(\d)\.(\d{1,18})\.(\d{1,9})((?:-[0-9a-f]{8})*)", re.ASCII)
_CODES: dict[str | int, str] = {
    "invalid_session": "invalid_session",
    "invalid_persona": "invalid_persona",
    "session_limit_exceeded": "session_limit_exceeded",
    "own_request": "auth_failed",
    "missing_role": "auth_failed",
    "too_many_streams": "rate_limited",
    "goal_id_conflict": "rate_limited",
    401: "auth_failed",
    403: "auth_failed",
    429: "rate_limited",
}
"""The protocol's code for a refusal's own, or else for its status."""


class Start(Struct, tag="stream_start"):
    task_id: str


class Token(Struct, tag="stream_token"):
    token: str


class Escalation(Struct, tag="human_escalation"):
    prompt: str
    request_id: str
    revision: int
    kind: str
    allowed_decisions: list[str]
    tool: str | None
    arguments: str | None

    @classmethod
    def of(cls, request: ApprovalRequest) -> "Escalation":
        call = f"{request.tool} with {request.arguments}"
        lead = {
            "task": "This task needs approval to start.",
            "action": f"Running {call} needs approval.",
            "unknown_outcome": f"It is not known whether {call} ran.",
        }.get(request.kind or "")
        prompt = " ".join(filter(None, (lead, request.reason)))
        named = request.request_id or "", request.revision or 1, request.kind or ""
        return cls(prompt, *named, request.allowed_decisions, request.tool, request.arguments)


class Audio(Struct, tag="audio"):
    data: bytes
    media_type: str = speech.MEDIA_TYPE


class Error(Struct, tag="error"):
    code: str
    message: str
    reason: str
    """The code that the HTTP API or a task's result would give."""

    @classmethod
    def of(cls, refused: Refused) -> "Error":
        rest = "invalid_message" if refused.status < 500 else "internal_error"
        code = _CODES.get(refused.code) or _CODES.get(refused.status, rest)
        return cls(code, str(refused), refused.code)


class End(Struct, tag="stream_end", omit_defaults=True):
    task_id: str
    status: str
    content: str | None = None
    """The answer, if the tokens did not end with it."""


Said = Start | Token | Escalation | Audio | Error | End


class Part(IntEnum):
    START = 0
    STREAMED = 1
    REST = 2
    SPOKEN = 3
    FAULT = 4
    END = 5


class Mark(NamedTuple):
    turn: int
    part: int = Part.START
    offset: int = 0
    given: int = 0
    asked: tuple[str, ...] = ()
    """Pending requests that were told. They are state, and have no place in the stream."""

    def __str__(self) -> str:
        return "-".join([".".join(map(str, self[:4])), *self.asked])

    @classmethod
    def parse(cls, text: str, session: Session) -> "Mark":
        """No text stands for the beginning of the last answer."""
        if not text:
            return cls(session.turn, Part.START if session.turn else Part.END)
        if not (found := _MARK.fullmatch(text)) or int(found[1]) > session.turn:
            raise bad_cursor()
        turn, part, offset, given = map(int, found.groups()[:4])
        return cls(turn, part, offset, given, tuple(found[5].split("-")[1:]))


Messages = AsyncGenerator[tuple[Mark, Said], None]


class Follower:
    """Gives what follows a mark, up to the end of the session's last answer.

    Nothing is read ahead, so a slow taker only falls behind.
    """

    def __init__(
        self, gateway: Gateway, caller: Caller, session: Session, at: Mark, stays: bool
    ) -> None:
        """Unless it `stays`, it also ends where a person is needed, with every pending request."""
        self._gateway, self._caller, self._stays = gateway, caller, stays
        self._session = session._replace(task=None)  # Its output may be long, and the taker slow.
        self.at = at if stays else at._replace(asked=())
        self._receipt: str | None = None

    @classmethod
    async def of_new_turn(
        cls, gateway: Gateway, caller: Caller, session: Session, said: sessions.Message, stays: bool
    ) -> "Follower":
        sent = await sessions.send(gateway, caller, session, said)
        turn = session.turn + 1
        follower = cls(gateway, caller, session._replace(turn=turn), Mark(turn), stays)
        follower._receipt = sent.receipt
        return follower

    async def messages(self) -> AsyncGenerator[Said, None]:
        """`at` is the mark of the last that was given. Close the generator after use."""
        for turn in range(self.at.turn + (self.at.part >= Part.END), self._session.turn + 1):
            async with aclosing(self._turn(turn)) as everything:
                async for mark, said in everything:
                    if isinstance(said, Escalation) or mark[:4] > self.at[:4]:
                        self._gateway.door.check(self._caller)
                        self.at = mark
                        yield said

    async def _turn(self, turn: int) -> Messages:
        gateway, caller, task_id = self._gateway, self._caller, self._session.task_id(turn)
        yield Mark(turn, Part.STREAMED), Start(task_id)
        shown, at = Shown(task_id), None
        was_shown = self.at[:4] > (turn, Part.STREAMED, 0, 0)
        while True:
            self._check()
            is_at_rest = False
            batches = streams.follow(gateway, caller, task_id, at, self._receipt, _WAIT)
            async with aclosing(batches):
                async for batch in batches:
                    for item in batch:
                        at, is_at_rest = item.cursor, item.at_rest
                        if text := shown.add(item.event):
                            offset, given, _ = streams.Cursor.parse(at)
                            yield Mark(turn, Part.STREAMED, offset, given), Token(text)
            if not (is_at_rest and at):
                continue
            task = await tasks.get(gateway, caller, task_id)
            if task.done and streams.Cursor.parse(at).told == "f":
                break
            while task.needs_person:
                for each in self._escalations(task):
                    yield each
                if task.requests and not self._stays:
                    return
                task = await self._changed(task)
        # If the stream's records have expired, there is no telling what the client has seen.
        reached = None if was_shown and not shown.has_begun else shown.reached(task.output or "")
        async for last in self._ending(turn, task, reached):
            yield last

    def _escalations(self, task: Task) -> list[tuple[Mark, Escalation]]:
        pending = {digest(f"{r.request_id} {r.revision}")[:4].hex(): r for r in task.requests}
        asked = tuple(name for name in self.at.asked if name in pending)
        new = [name for name in pending if name not in asked]
        return [
            (self.at._replace(asked=(*asked, *new[:count])), Escalation.of(pending[name]))
            for count, name in enumerate(new, 1)
        ]

    async def _changed(self, task: Task) -> Task:
        """Waits a while for a task that needs a person, with no place among the live streams."""
        self._check()
        gateway, caller = self._gateway, self._caller

        async def look() -> tuple[Task, bool]:
            found = await tasks.get(gateway, caller, task.task_id)
            # The replica that lost this client may notice only after it has come back here.
            found = await sessions.unpause(gateway, caller, found)
            return found, (found.status, found.requests) != (task.status, task.requests)

        with gateway.follower.watches.watch() as watch:
            watch.add(EXECUTOR, task.task_id)
            watch.add(REQUESTS, task.task_id)
            return await gateway.follower.until(watch, look, _WAIT)

    async def _ending(self, turn: int, task: Task, reached: int | None) -> Messages:
        """The log has the whole answer, of which a crash may have kept some from the stream."""
        output, size = task.output or "", streams.BATCH_CHARACTERS
        for start in () if reached is None else range(reached, len(output), size):
            yield Mark(turn, Part.REST, start), Token(output[start : start + size])
        passages = speech.passages(output) if self._session.audio else []
        try:
            for number, passage in enumerate(passages):
                if (mark := Mark(turn, Part.SPOKEN, number)) > self.at:
                    yield mark, Audio(await speech.speak(self._gateway.settings, passage))
        except Refused as refused:
            yield Mark(turn, Part.FAULT), Error.of(refused)
        if task.status == "failed":
            fault = Error("task_failed", task.error or "", task.error_code or "")
            yield Mark(turn, Part.FAULT), fault
        content = task.output if reached is None else None
        yield Mark(turn, Part.END), End(task.task_id, task.status, content)

    def _check(self) -> None:
        if self._gateway.follower.watches.closing:
            raise unavailable("The gateway is stopping.")
        self._gateway.door.check(self._caller)


async def present(gateway: Gateway, caller: Caller, session: Session) -> Mark:
    """The mark of a client that has had everything up to the session's pending requests."""
    silent = session._replace(audio=False)
    follower = Follower(gateway, caller, silent, Mark.parse("", session), stays=False)
    if session.requests:
        with suppress(TimeoutError):  # Somebody else has just decided, and the task goes on.
            async with asyncio.timeout(_PATIENCE):
                async for _ in follower.messages():
                    pass
    return follower.at
