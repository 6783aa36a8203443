"""What a task takes from its thread, and what it leaves there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace as replace_field
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from remit.conversation import USER, message_of, opening_of, read_messages
from remit.limits import MAX_PAYLOAD_BYTES
from remit.redaction import redact, redact_json
from remit.runtime.service import Context
from remit.turn import Message, ToolCall
from remit.workflow.state import joined
from remit_executor import window
from remit_executor.definitions import Deployed
from remit_executor.task import Task
from remit_executor.thread import Shown, Thread
from remit_schemas.events.executor import TaskAccepted
from remit_schemas.events.threads import PastTurn
from remit_schemas.record import Post

_FULL, _AFTERWARDS = 0.8, 0.3
"""Shares of the room. So far apart that compaction is rare, and its cost linear."""
_MOST_BYTES = 2 * MAX_PAYLOAD_BYTES
"""A compacted thread is one record, whatever the window. Providers limit a request's bytes too."""
_ABRIDGED_TOKENS = 500_000
_SUMMARIZE = (
    "Sum up the conversation below for the assistant, which will see nothing else of it. Keep "
    "facts, names, numbers, decisions, what was done with tools, and what is still open. Use at "
    "most {words} words."
)


class Earlier(NamedTuple):
    """What came before a task, as one model call sees it. Effects run later, so it is a copy."""

    summary: str = ""
    turns: Sequence[Shown] = ()
    goals: Sequence[TaskAccepted] = ()
    """Of the tasks above whose chat it reads. It sees their messages and attachments."""
    chat: Sequence[Post] = ()
    redacted: Sequence[str] = ()
    """What was kept out of those two."""

    @classmethod
    def of(cls, task: Task, ctx: Context[Deployed]) -> "Earlier":
        if task.has_thread:
            thread: Thread = ctx.peek(task.about.home)
            return cls(thread.summary, thread.turns.copy())
        if not (parent := task.progress.parent) or parent.reads_chat < 0:
            return NOTHING
        above: Task = ctx.peek(parent.parent_task_id)
        earlier = cls.of(above, ctx)
        return earlier._replace(
            goals=[*earlier.goals, above.progress.accepted],
            chat=[*earlier.chat, *above.chat[: parent.reads_chat]],
            redacted=earlier.redacted if earlier.goals else above.about.redact,
        )

    def posts(self, kinds: Sequence[str]) -> list[Post]:
        lacking = [kind for kind in kinds if kind not in self.redacted]
        return [replace(p, text=redact(p.text, lacking)) if lacking else p for p in self.chat]

    def preface(self, kinds: Sequence[str]) -> list[Message]:
        words = f"A summary of the conversation so far: {redact(self.summary, kinds)}"
        return [Message("user", words)] if self.summary else []

    def messages(self, kinds: Sequence[str], reader: str = "") -> Iterator[Message]:
        for shown in self.turns:  # Another agent may have taken a turn, and redacted less.
            lacking = [kind for kind in kinds if kind not in shown.turn.redacted]
            yield from (
                (_redacted(m, lacking) for m in shown.messages) if lacking else shown.messages
            )
        lacking = [kind for kind in kinds if kind not in self.redacted]
        for goal in self.goals:
            brought = [Message(said.role, said.content) for said in read_messages(goal.messages)]
            if goal.attachments:
                brought.append(Message("user", "Attached:", attachments=goal.attachments))
            yield from (_redacted(m, lacking) for m in brought) if lacking else brought
        yield from (message_of(post, reader) for post in self.posts(kinds))


NOTHING = Earlier()


def overflow(task: Task, ctx: Context[Deployed]) -> int:
    """How many of its thread's oldest turns must give way before the task's first model call."""
    if not (task.may_summarize and task.has_thread and task.progress.accepted.saves):
        return 0
    thread, pinned = ctx.peek(task.about.home), ctx.world.known[task.definition]
    room = ctx.world.room(pinned, task.fallbacks, task.overflows)
    room -= window.tokens(pinned.system) + window.size_of_tools(
        ctx.world.catalog.offered_to(pinned, [])
    )
    left = sum(shown.tokens for shown in thread.turns)
    own = Shown(opening_of("", task.progress.accepted)).tokens
    size = sum(shown.size for shown in thread.turns)
    if window.tokens(thread.summary) + left + own <= _FULL * room and size <= _FULL * _MOST_BYTES:
        return 0
    count = 0
    while count < len(thread.turns) and (
        left > _AFTERWARDS * room or size > _AFTERWARDS * _MOST_BYTES
    ):
        oldest, count = thread.turns[count], count + 1
        left, size = left - oldest.tokens, size - oldest.size
    return count


def summary_request(messages: Sequence[Message], room: int) -> list[Message]:
    """As one text, which any provider takes without the tools that were called."""
    lines = [_line(message) for message in messages]
    if sum(map(window.tokens, lines)) > (most := int(room * 0.9)):
        lines = [window.cut(line, most // len(lines)) for line in lines]
    instruction = _SUMMARIZE.format(words=min(800, summary_room(room) // 3))
    return [Message("system", instruction), Message("user", window.cut("\n".join(lines), most))]


def summary_room(room: int) -> int:
    return room // 6


def turn_of(task: Task) -> PastTurn | None:
    """A task that was cut short is kept too, since its tools may have acted."""
    progress = task.progress
    if not ((task.steps or task.flow) and _is_kept(task)):
        return None
    answer = (progress.answer.output or progress.answer.text) if progress.answer else ""
    if stopping := progress.stopping:
        answer = f"[This turn was cut short: {stopping.error_code or stopping.status}.]"
    turn = replace(
        opening_of(task.about.task_id, progress.accepted),
        rounds=[each.past for each in task.rounds if each.calls],
        answer=answer,
        redacted=task.about.redact,
        posts=[post for post in task.chat if post.sender != USER and post.text != answer],
    )
    return turn if len(msgspec.msgpack.encode(turn)) <= MAX_PAYLOAD_BYTES else _abridged(turn)


def states_of(task: Task, ctx: Context[Deployed]) -> dict[str, str]:
    """What a workflow that completed leaves for its next task in the thread."""
    pinned = ctx.world.known.get(task.definition)
    keeps = pinned and pinned.graph and pinned.graph.keeps_state and not task.progress.stopping
    is_kept = keeps and _is_kept(task)
    return {task.about.agent: joined(task.flow.branches[0].values)} if task.flow and is_kept else {}


def _is_kept(task: Task) -> bool:
    return task.progress.accepted.saves and not (task.erasure or task.discarded)


def _abridged(turn: PastTurn) -> PastTurn:
    """It would fit no window. The task's own events have all of it."""
    names = ", ".join(call.use.name[:64] for each in turn.rounds for call in each.calls)
    answer = f"[Tools that were called: {names}]\n{turn.answer}" if names else turn.answer
    prompt, answer = (window.cut(text, _ABRIDGED_TOKENS) for text in (turn.prompt, answer))
    return PastTurn(turn.task_id, prompt, answer=answer, redacted=turn.redacted)


def _line(message: Message) -> str:
    calls = "".join(f"\ncalls {call.name}({call.arguments})" for call in message.tool_calls)
    files = "".join(f"\nattaches {each.name or each.media_type}" for each in message.attachments)
    return f"{message.name or message.role}: {message.content}{calls}{files}"


def _redacted(message: Message, kinds: Sequence[str]) -> Message:
    def clean(call: ToolCall) -> ToolCall:
        text = redact_json(msgspec.json.encode(call.arguments).decode(), kinds)
        return ToolCall(call.name, msgspec.json.decode(text), call.id)

    calls, content = list(map(clean, message.tool_calls)), redact(message.content, kinds)
    return replace_field(message, content=content, tool_calls=calls, attachments=(), state="")
