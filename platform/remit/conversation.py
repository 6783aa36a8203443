"""From what the log holds to the messages that a model is shown."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import msgspec

from remit.progress import Call
from remit.turn import Message, ToolCall, ToolResult
from remit_schemas.events.executor import TaskAccepted
from remit_schemas.events.threads import PastTurn
from remit_schemas.messages import PastCall, PastRound
from remit_schemas.record import Post

USER = "user"
"""The sender of a goal's input."""


class Said(msgspec.Struct, forbid_unknown_fields=True):
    """One of a goal's `messages`."""

    role: Literal["system", "user", "assistant"]
    content: str


def read_messages(text: str) -> list[Said]:
    return msgspec.json.decode(text or "[]", type=list[Said])


@dataclass(frozen=True)
class Round:
    """One reply that did not end its task: it asked for tools, or was sent back."""

    text: str
    calls: Sequence[Call]
    state: str = ""
    objection: str = ""

    @classmethod
    def of(cls, past: PastRound) -> Self:
        return cls(past.text, list(map(Call.of, past.calls)), past.state, past.objection)

    @property
    def past(self) -> PastRound:
        calls = [
            PastCall(call.id, call.use, call.outcome, call.edited, call.output, call.error)
            for call in self.calls
            if call.outcome
        ]
        return PastRound(self.text, calls, self.state, self.objection)

    @cached_property
    def messages(self) -> list[Message]:
        pairs = [(call.use.provider_id or call.id, call) for call in self.calls]
        asked = [ToolCall(call.use.name, ToolResult(call).arguments, id) for id, call in pairs]
        answers = [
            Message("tool", _report(call), (), id, call.use.name, is_error=bool(call.error))
            for id, call in pairs
        ]
        if self.objection:
            words = (
                f"That answer does not fit its schema. {self.objection}. Give it again, as JSON."
            )
            answers.append(Message("user", words))
        return [Message("assistant", self.text, asked, state=self.state), *answers]


def opening_of(task_id: str, goal: TaskAccepted) -> PastTurn:
    """A task's turn before its model has replied."""
    extras = ("Evidence", goal.context), ("Success criteria", goal.success_criteria)
    prompt = "\n\n".join([goal.input, *(f"{title}: {text}" for title, text in extras if text)])
    return PastTurn(task_id, prompt, goal.attachments, goal.messages)


def messages_of(turn: PastTurn) -> list[Message]:
    messages = [Message(said.role, said.content) for said in read_messages(turn.earlier)]
    messages.append(Message("user", turn.prompt, attachments=turn.attachments))
    messages += (message for past in turn.rounds for message in Round.of(past).messages)
    messages += map(message_of, turn.posts)
    return [*messages, Message("assistant", turn.answer)] if turn.answer else messages


def message_of(post: Post, reader: str = "") -> Message:
    if post.sender in (reader, USER):
        return Message("assistant" if post.sender == reader else "user", post.text)
    to = f" to {', '.join(post.audience)}" if post.audience else ""
    return Message("user", f"{post.sender} wrote{to}:\n{post.text}")


def _report(call: Call) -> str:
    text = json.loads(call.output) if call.output.startswith('"') else call.output
    if call.outcome == "answered":
        return f"A person answered in place of the tool: {text}"
    text = f"Error: {call.error}" if call.error else text
    if call.edited:
        return f"A person changed the arguments to {call.edited} before it ran.\n{text}"
    return str(text)
