"""What a streamed task tells its watchers as it goes. A child tells those of its root."""

from collections.abc import Callable, Sequence
from typing import Any

from remit import clock
from remit.limits import storable
from remit.redaction import StreamRedactor
from remit.runtime.service import Announce, Decisions
from remit_executor.task import Task
from remit_schemas import topics
from remit_schemas.events import executor as events
from remit_schemas.events import workflows
from remit_schemas.public import StreamEvent, StreamEventType

_UNNAMED = workflows.START, workflows.JOIN, workflows.END


def announcing(decisions: Decisions, task: Task, now: int) -> Decisions:
    """Passes the decisions on, each event followed by what watchers make of it."""
    for decision in decisions:
        yield decision
        if task.progress.accepted.streams and (told := _told(decision, task)):
            kind, fields = told
            event = StreamEvent(task.about.task_id, kind, now, max(0, task.steps - 1), **fields)
            yield Announce(topics.STREAM, task.about.root_task_id, event)


def _told(event: object, task: Task) -> tuple[StreamEventType, dict[str, Any]] | None:
    match event:
        case events.TaskAdmitted() if not task.steps:
            return "started", {}
        case events.ToolRequested() | workflows.StepCalled():
            return "tool_called", {"call_id": event.call_id, "tool": event.tool or None}
        case events.CallEnded() if event.call_id != task.start_call:
            tool = next(c.tool for c in reversed(task.progress.calls) if c.id == event.call_id)
            return "tool_ended", {
                "call_id": event.call_id,
                "tool": tool or None,
                "status": event.outcome,
            }
        case events.StatusChanged(status="awaiting_approval" | "paused"):
            return "waiting", {"status": event.status}
        case workflows.StepEnded() | workflows.StepFailed() if event.step not in _UNNAMED:
            status = "ok" if isinstance(event, workflows.StepEnded) else "error"
            return "step", {"name": event.step, "status": status}
        case events.MessagePosted():
            return "message", {"name": event.sender, "text": event.text}
        case workflows.WorkflowAnswered():
            return "text", {"text": event.output or event.text, "attempt": 1}
        case events.TaskFinished():
            return "finished", {"status": event.status}
    return None


class Text:
    """The text of one attempt. It is used by that attempt's effect alone."""

    def __init__(self, task: Task, announce: Callable[[Announce], None]) -> None:
        self._about, self._announce = task.about, announce
        self._place = task.steps, task.attempts.current
        self._kinds: Sequence[str] = task.about.redact
        self._redactor = StreamRedactor(self._kinds)
        self._is_retry = task.attempts.current > 1
        self.has_begun = False

    def begin(self) -> None:
        if self._is_retry:
            self._send("retry", None)

    def add(self, piece: str) -> None:
        self.has_begun = True
        if text := self._redactor.feed(storable(piece)):
            self._send("text", text)

    def end(self, whole: str) -> None:
        if not self.has_begun:
            self.add(whole)
        if text := self._redactor.flush():
            self._send("text", text)

    def _send(self, kind: StreamEventType, text: str | None) -> None:
        event = StreamEvent(self._about.task_id, kind, clock.now(), *self._place, text)
        self._announce(Announce(topics.STREAM, self._about.root_task_id, event))
