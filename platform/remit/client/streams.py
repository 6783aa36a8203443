"""A task that is followed live. The two kinds differ only in how they read and how they pause."""

import asyncio
import time
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import aclosing, closing, suppress
from typing import TYPE_CHECKING

import httpx
import msgspec

from remit.client import verbs
from remit.client.exchange import Call, Steps
from remit.client.transcript import Transcript
from remit.client.views import StreamItem, Submission, Task
from remit.errors import RemitError
from remit_schemas.public import StreamEvent

if TYPE_CHECKING:
    from remit.client.clients import AsyncClient, Client

_decode = msgspec.json.Decoder(StreamItem).decode
_DATA = b"data: "
_LONGEST = 50.0
_PAUSE = 0.1


class _Following:
    def __init__(
        self, ref: verbs.TaskRef | Steps[Submission], cursor: str | None, timeout: verbs.Duration
    ) -> None:
        self._ref, self._timeout = ref, timeout
        self._task: Task | None = None
        self._buffer, self._at_rest, self._deadline = b"", False, 0.0
        self.cursor = cursor
        """Names the last event that was given. `follow` goes on from it."""
        self.transcript = Transcript()
        self._fresh = ""

    @property
    def text(self) -> str:
        """All the text so far, without that of failed attempts."""
        return self.transcript.text

    @property
    def task(self) -> Task:
        """The task as it stood when the stream ended."""
        if self._task is None:
            raise RemitError("The stream has not ended. Read it to its end, then ask for its task.")
        return self._task

    @property
    def task_id(self) -> str:
        if isinstance(self._ref, Generator):
            raise RemitError("The goal has not been sent. Await the stream, or begin to read it.")
        return verbs.task_id(self._ref)

    def _submit(self) -> Steps[verbs.TaskRef]:
        if isinstance(self._ref, Generator):
            self._ref = yield from self._ref
        return self._ref

    def _begin(self) -> None:
        self._task, self._deadline = None, time.monotonic() + verbs.seconds(self._timeout)

    def _open(self) -> Steps[httpx.Response]:
        ref = yield from self._submit()
        self._buffer, self._at_rest = b"", False
        query = {
            "wait": max(0, min(_LONGEST, self._deadline - time.monotonic())),
            "cursor": self.cursor,
            "receipt": ref.receipt if isinstance(ref, Submission) else None,
        }
        return (yield Call("GET", ("tasks", self.task_id, "stream"), query, None, streamed=True))

    def _take(self, chunk: bytes) -> Iterator[StreamItem]:
        # Server-sent events. Not httpx's lines, which also end at separators that JSON allows.
        *lines, self._buffer = (self._buffer + chunk).split(b"\n")
        for item in (_decode(line[len(_DATA) :]) for line in lines if line.startswith(_DATA)):
            self.cursor, self._at_rest = item.cursor, item.at_rest
            own = item.event if item.event and item.event.task_id == self.task_id else None
            self._fresh = self.transcript.add(own) if own else ""
            yield item

    def _conclude(self) -> Steps[bool]:
        """After an answer has ended or broken off: whether the stream has too."""
        is_late = time.monotonic() >= self._deadline
        if self._at_rest or is_late:
            found = yield from verbs.task((yield from self._submit()))
            if self._at_rest and found.at_rest:  # Or someone has decided meanwhile.
                self._task = found
            elif is_late and not found.at_rest:
                raise verbs.still_running(found, self._timeout)
        return self._task is not None


class Stream(_Following):
    """Iterate over it for events. Once a person has decided, iterate again for the rest."""

    def __init__(
        self,
        client: "Client",
        ref: verbs.TaskRef | Steps[Submission],
        cursor: str | None,
        timeout: verbs.Duration,
    ) -> None:
        super().__init__(ref, cursor, timeout)
        self.perform = client.perform
        self.perform(self._submit())

    def __iter__(self) -> Generator[StreamEvent, None, None]:
        return (item.event for item in self.items() if item.event)

    def tokens(self) -> Generator[str, None, None]:
        """Only the text, to print piece by piece. What a retry repeats is left out."""
        return (self._fresh for _ in self.items() if self._fresh)

    def items(self) -> Generator[StreamItem, None, None]:
        """Events with their cursors, and an item without one for each quiet second."""
        self._begin()
        while True:
            with closing(self.perform(self._open())) as answer, suppress(httpx.TransportError):
                for chunk in answer.iter_bytes():
                    yield from self._take(chunk)
            if self.perform(self._conclude()):
                return
            time.sleep(_PAUSE)


class AsyncStream(_Following):
    """A `Stream` for `async for`. Its goal is sent when it is first read, or awaited."""

    def __init__(
        self,
        client: "AsyncClient",
        ref: verbs.TaskRef | Steps[Submission],
        cursor: str | None,
        timeout: verbs.Duration,
    ) -> None:
        super().__init__(ref, cursor, timeout)
        self.perform = client.perform

    def __await__(self) -> Generator[object, None, "AsyncStream"]:
        yield from self.perform(self._submit()).__await__()
        return self

    async def __aiter__(self) -> AsyncGenerator[StreamEvent, None]:
        async with aclosing(self.items()) as items:
            async for item in items:
                if item.event:
                    yield item.event

    async def tokens(self) -> AsyncGenerator[str, None]:
        async with aclosing(self.items()) as items:
            async for _ in items:
                if self._fresh:
                    yield self._fresh

    async def items(self) -> AsyncGenerator[StreamItem, None]:
        self._begin()
        while True:
            async with aclosing(await self.perform(self._open())) as answer:
                with suppress(httpx.TransportError):
                    async for chunk in answer.aiter_bytes():
                        for item in self._take(chunk):
                            yield item
            if await self.perform(self._conclude()):
                return
            await asyncio.sleep(_PAUSE)
