"""A thread: the queue of its tasks, and what their model is shown of earlier turns.

Its tasks share its partition, so they read it in place and speak to it within one transaction. No
history travels or is recorded twice over, and a turn's cost does not grow with the thread.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from remit.conversation import messages_of
from remit.runtime.service import IDLE, Agenda, Context, Decisions, State, Tell
from remit.turn import Message
from remit_executor import window
from remit_executor.erasing import erase
from remit_schemas.events import threads as events
from remit_schemas.messages import Erase
from remit_schemas.public import TaskControl
from remit_schemas.record import About

_TITLE_LENGTH = 80


class Join(NamedTuple):
    about: About
    subject: str
    input: str
    queues: bool = True


class Leave(NamedTuple):
    task_id: str
    turn: events.PastTurn | None
    keep_content_ms: int
    states: dict[str, str]


class Compact(NamedTuple):
    turns: int
    summary: str


class YourTurn(NamedTuple):
    """To a task."""


@dataclass(frozen=True)
class Shown:
    turn: events.PastTurn

    @cached_property
    def messages(self) -> list[Message]:
        return messages_of(self.turn)

    @cached_property
    def tokens(self) -> int:
        return window.size(self.messages)

    @cached_property
    def size(self) -> int:
        """In bytes. An image has few tokens and many of these."""
        return len(msgspec.msgpack.encode(self.turn))


@dataclass(slots=True)
class Thread(State):
    opened_at: int = 0
    subject: str = ""
    queue: dict[str, None] = field(default_factory=dict)
    """The first has its turn."""
    summary: str = ""
    turns: list[Shown] = field(default_factory=list)
    states: dict[str, str] = field(default_factory=dict)
    """The last of each workflow."""
    erase_at: int = 0
    """When the first of its turns is due. One key covers them all."""
    erasing_by: str | None = None


def evolve(thread: Thread, event: events.Event) -> None:
    match event:
        case events.ThreadOpened():
            thread.opened_at, thread.subject = event.at, event.subject
        case events.TurnQueued():
            thread.queue[event.task_id] = None
        case events.TurnEnded():
            del thread.queue[event.task_id]
            thread.turns += [Shown(event.turn)] if event.turn else []
            thread.erase_at, thread.states = event.erase_at, thread.states | event.states
        case events.ThreadCompacted():
            thread.opened_at, thread.subject = event.opened_at, event.subject
            thread.queue, thread.erasing_by = dict.fromkeys(event.queue), event.erasing_by
            thread.summary, thread.turns = event.summary, list(map(Shown, event.turns))
            thread.erase_at, thread.states = event.erase_at, event.states
        case events.ThreadErasing():
            thread.erasing_by = event.requested_by
        case events.ThreadClosed():
            thread.done = True


def decide(thread: Thread, message: Any, ctx: Context[Any]) -> Decisions:
    match message:
        case Join(about):
            if not thread.opened_at:
                thread.about = replace(about, task_id=ctx.stream, root_task_id=ctx.stream)
                title = message.input[:_TITLE_LENGTH] or ctx.stream  # Content gives it a key.
                yield events.ThreadOpened(ctx.now, message.subject, title)
            if message.queues:
                yield events.TurnQueued(about.task_id)
        case Leave(task_id) if task_id in thread.queue:
            had_turn = task_id == next(iter(thread.queue))
            due = message.keep_content_ms and ctx.now + message.keep_content_ms
            erase_at = min(filter(None, (thread.erase_at, due)), default=0)
            yield events.TurnEnded(task_id, ctx.now, erase_at, message.turn, message.states)
            if had_turn and thread.queue:
                yield Tell(next(iter(thread.queue)), YourTurn())
        case Compact():
            yield _compacted(thread, message)
        case TaskControl() if thread.opened_at:
            yield events.ThreadStopped(by := (message.requested_by or "")[:1024])
            yield from _cancel_all(thread, by)
        case Erase() if message.key_id != ctx.key_id:
            yield erase(message)
        case Erase() if thread.erasing_by is None:
            yield events.ThreadErasing(message.requested_by)
            yield from _cancel_all(thread, message.requested_by)
    if not thread.queue and (thread.erasing_by is not None or 0 < thread.erase_at <= ctx.now):
        yield events.ThreadClosed()
        yield erase(Erase(ctx.key_id, thread.erasing_by or ""))


def agenda(thread: Thread, ctx: Context[Any]) -> Agenda:
    return Agenda(wake_at=thread.erase_at) if thread.erase_at and not thread.queue else IDLE


def _cancel_all(thread: Thread, by: str) -> Decisions:
    """The last first, so that none gets its turn meanwhile."""
    for task_id in reversed(list(thread.queue)):
        yield Tell(task_id, TaskControl(task_id, "cancel", by))


def _compacted(thread: Thread, order: Compact) -> events.ThreadCompacted:
    facts = thread.opened_at, thread.subject, list(thread.queue), thread.erase_at
    turns = [shown.turn for shown in thread.turns[order.turns :]]
    return events.ThreadCompacted(*facts, thread.erasing_by, order.summary, turns, thread.states)
