"""What a model is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import msgspec

from remit.limits import parse_json
from remit.progress import Call
from remit_schemas.events.executor import TaskAccepted
from remit_schemas.public import Attachment
from remit_schemas.record import CallOutcome, Post


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    """A provider gives the model's own text, which may be no JSON. In a `Message` it is a dict."""
    id: str = ""


@dataclass(frozen=True, slots=True)
class Reply:
    """A reply with tool calls goes on to another turn. One without ends the task."""

    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    output: Any = None
    """A structured result, which takes the place of `text`."""
    explanation: str = ""
    """Why. Approvers see it with the calls, and producers with the result."""
    warnings: Sequence[str] = ()
    input_tokens: int = 0
    """What it used, if the function itself calls a model. Budgets and results count these."""
    output_tokens: int = 0
    cost_usd: float | None = None
    estimated: bool = False
    """The provider left out the token counts."""
    state: str = ""
    """What a provider needs back with this reply in later turns, such as signed reasoning."""
    criteria: Mapping[str, bool] = field(default_factory=dict)
    """With the answer: which of the goal's success criteria were met."""


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str = ""
    name: str = ""
    """Of the tool whose result it is."""
    is_error: bool = False
    attachments: Sequence[Attachment] = ()
    state: str = ""
    """The reply's. It may be another provider's."""


class ToolResult:
    """A finished call. Values are read afresh each time, so changing one changes no history."""

    __slots__ = ("_call",)

    def __init__(self, call: Call) -> None:
        self._call = call

    @property
    def name(self) -> str:
        return self._call.use.name

    @property
    def arguments(self) -> dict[str, Any]:
        """As the model gave them, or as a person edited them."""
        try:
            arguments = parse_json(self._call.arguments)
        except ValueError:
            return {}
        return arguments if isinstance(arguments, dict) else {}

    @property
    def output(self) -> Any:
        """What the tool returned, as plain JSON values, or what a person answered in its place."""
        return msgspec.json.decode(self._call.output) if self._call.output else None

    @property
    def outcome(self) -> CallOutcome | None:
        """`answered` tells a person's words from a tool's output."""
        return self._call.outcome

    @property
    def error(self) -> str | None:
        """Why there is no output: the call was denied, or the tool failed."""
        return self._call.error or None

    @property
    def explanation(self) -> str:
        """That of a child task's answer."""
        return self._call.explanation

    @property
    def criteria(self) -> dict[str, bool]:
        """What a child task reported with its answer."""
        return dict(self._call.criteria or {})

    def __repr__(self) -> str:
        return f"ToolResult(name={self.name!r}, output={self.output!r}, error={self.error!r})"


@dataclass(frozen=True)
class Turn:
    input: str
    scope: Mapping[str, str]
    tool_results: Sequence[ToolResult]
    """Of this task, oldest first."""
    _goal: TaskAccepted = field(repr=False)
    _conversation: Callable[[], list[Message]] = field(repr=False)
    elapsed: float = 0
    """Seconds since its thread began or, with no thread, its task."""
    chat: Sequence[Post] = ()
    """Its team's chat, and the messages that other agents have sent to it."""

    @cached_property
    def context(self) -> Any:
        """The goal's evidence. An empty dict if it has none."""
        return msgspec.json.decode(self._goal.context or "{}")

    @cached_property
    def success_criteria(self) -> Any:
        return msgspec.json.decode(self._goal.success_criteria or "{}")

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._goal.metadata)

    @property
    def attachments(self) -> list[Attachment]:
        return list(self._goal.attachments)

    @cached_property
    def messages(self) -> list[Message]:
        """The conversation as a language model gets it, the thread's earlier turns included."""
        return self._conversation()
