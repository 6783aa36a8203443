"""A task on the screen as it runs: its trail, and between those lines the model's own words."""

import math
import time
from collections import deque

from msgspec.structs import replace

from remit.cli.text import safe
from remit.cli.trail import Narrator
from remit.client import Client, Task
from remit.client.transcript import Transcript
from remit.client.views import Submission, TrailEvent
from remit_schemas.public import StreamEvent

_MARGIN = "  | "
"""Before each of the model's lines, so that none can pose as a line of ours."""
_QUIET = 0.5


class Screen:
    def __init__(self, client: Client, submission: Submission) -> None:
        self._client, self._stream = client, client.follow(submission)
        self._cursor: str | None = None
        self._unprinted: deque[TrailEvent] = deque()
        self._narrator, self._replies = Narrator(), 0
        self._said, self._step = Transcript(), -1
        self._is_speaking = False

    def has_shown(self, text: str | None) -> bool:
        return text == self._said.text

    def follow(self) -> Task:
        """Until the task ends or needs a person. It may then be called again."""
        heard = time.monotonic()
        for item in self._stream.items():
            event = item.event
            if event and event.task_id != self._stream.task_id:  # The trail tells of a child.
                event = None
            if event and event.type in ("text", "retry"):
                self._say(event)
            elif event and event.type in ("tool_called", "tool_ended", "step", "message"):
                self._tell((event.step or 0) + 1)
            elif not (event or self._is_speaking) and time.monotonic() - heard > _QUIET:
                self._tell(math.inf)
            heard = time.monotonic()
        self._tell(math.inf)
        return self._stream.task

    def _say(self, event: StreamEvent) -> None:
        step = event.step or 0
        if step > self._step and event.text:
            self._tell(step)
            self._said, self._step = Transcript(), step
        if fresh := safe(self._said.add(event)):
            opening = "" if self._is_speaking else _MARGIN
            print(opening + fresh.replace("\n", f"\n{_MARGIN}"), end="", flush=True)
            self._is_speaking = True

    def _tell(self, replies: float) -> None:
        """Prints the trail, but no more than so many replies: their words are yet to come."""
        if self._is_speaking:
            print(flush=True)
            self._is_speaking = False
        more = True
        while more:
            trail = self._client.trail_after(self._stream.task_id, self._cursor)
            self._unprinted += trail.events
            self._cursor, more = trail.cursor or None, trail.more
        while self._unprinted:
            event = self._unprinted[0]
            if event.type == "ModelReplied":
                if self._replies >= replies:
                    return
                self._replies += 1
                event = replace(event, data=event.data | {"text": "", "output": ""})
            self._unprinted.popleft()
            for line in self._narrator.lines([event]):
                print(line, flush=True)
