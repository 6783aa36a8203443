"""What a step knows of its task, and how it acts.

A step that acts is stopped there. Once the outcome is on the log it runs again from its start, and
is given the outcomes so far in order. So it holds no memory while it waits, and survives a crash.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, overload

import msgspec
import pydantic_core
from msgspec.structs import replace
from pydantic import TypeAdapter, ValidationError

from remit import options
from remit.agent import Agent
from remit.limits import storable
from remit.output import problems
from remit.own_tools import DELEGATE, PART
from remit.progress import Call
from remit.redaction import redact_json
from remit.tooling import Tool, ask_person
from remit.turn import ToolResult
from remit.workflow.state import State, as_json
from remit_schemas.events.executor import TaskAccepted
from remit_schemas.messages import StepCalls, StepSleeps, ToolUse
from remit_schemas.record import About, Post

T = TypeVar("T")

SLEEP = "(sleep)"
_HINTS = {
    "string": "",
    "boolean": " (yes or no)",
    "integer": " (a whole number)",
    "number": " (a number)",
}
_CODES = {"denied": "policy_denied", "cancelled": "cancelled"}


class CallFailed(Exception):
    """A tool or a child task gave no result. Uncaught, it fails the step with this `code`."""

    def __init__(self, code: str, message: str, is_childs: bool = False) -> None:
        super().__init__(message)
        self.code, self.is_childs = code, is_childs


class Suspended(BaseException):
    """Leaves a step that must wait. `except Exception` lets it pass."""


class Strayed(BaseException):
    """A step did not repeat its earlier calls."""


class StepError(NamedTuple):
    step: str
    code: str
    message: str


def to_json(value: object) -> str:
    if isinstance(value, State):
        return as_json(value)
    return pydantic_core.to_json(value, inf_nan_mode="null").decode()


def _hint(schema: dict[str, Any]) -> str:
    """How a person is to answer."""
    if "enum" in schema:
        return f" ({' or '.join(map(str, schema['enum']))})"
    if schema.keys() == {"type"} and schema["type"] in _HINTS:
        return _HINTS[schema["type"]]
    return f"\n\nAnswer with JSON that fits {to_json(schema)}"


@dataclass
class StepContext:
    step: str
    visit: int = 1
    """How often this step has been entered on the way here, this time included."""
    attempt: int = 1
    error: StepError | None = None
    """In a step that an error route leads to: what failed."""
    chat: list[Post] = field(default_factory=list)
    _about: About = field(default_factory=About, repr=False)
    _goal: TaskAccepted = field(default_factory=lambda: TaskAccepted("", 0), repr=False)
    _item: str = field(default="", repr=False)
    _recorded: Sequence[Call] = field(default=(), repr=False)
    _parts: Sequence[str] = field(default=(), repr=False)
    results: list[ToolResult] = field(default_factory=list, init=False)
    """Of the calls that this step has made so far."""
    reason: str = field(default="", init=False)
    """Set it to tell approvers and auditors why the step makes its next calls."""
    _is_only_call: bool = field(default=False, init=False, repr=False)
    """The call at hand cannot be taken for another, so its arguments may differ from run to run."""
    _wanted: StepCalls | StepSleeps | None = field(default=None, init=False, repr=False)

    @property
    def task_id(self) -> str:
        return self._about.task_id

    @property
    def root_task_id(self) -> str:
        return self._about.root_task_id

    @property
    def input(self) -> str:
        return self._goal.input

    @property
    def scope(self) -> dict[str, str]:
        return dict(self._about.scope)

    @property
    def requested_by(self) -> str | None:
        return self._about.requested_by or None

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._goal.metadata)

    @cached_property
    def context(self) -> Any:
        """The goal's evidence. An empty dict if it has none."""
        return msgspec.json.decode(self._goal.context or "{}")

    @cached_property
    def success_criteria(self) -> Any:
        return msgspec.json.decode(self._goal.success_criteria or "{}")

    @cached_property
    def item(self) -> Any:
        """In a branch of `each`: its item, as plain JSON values."""
        return msgspec.json.decode(self._item or "null")

    def call(self, tool: Tool[..., Any] | str, /, **arguments: Any) -> Any:
        """Runs one of the workflow's tools under policy, and gives its output as JSON values."""
        name = tool if isinstance(tool, str) else tool.name
        if name.startswith(PART):
            raise ValueError(f"{name[:80]!r} is no tool. Start a part with ctx.run.")
        return self._outcome(StepCalls(name, to_json(arguments), self.reason)).output

    def run(
        self, agent: Agent | str, input: object, *, reason: str = "", chat: bool = False
    ) -> Any:
        """Runs a delegate or a part as a child task, and gives its answer.

        An input that is no string is sent as JSON. With `chat`, the child is shown this task's
        conversation: the earlier turns of its thread, and what has been posted.
        """
        name = agent if isinstance(agent, str) else agent.name
        tool = (PART if name in self._parts else DELEGATE) + name
        text = storable(input) if isinstance(input, str) else to_json(input)
        result = self._outcome(
            StepCalls(tool, to_json({"input": text}), reason or self.reason, chat)
        )
        is_typed = isinstance(agent, Agent) and result.outcome == "ok"
        output = agent.output if is_typed and isinstance(agent, Agent) else None
        return output.value(to_json(result.output)) if output else result.output

    @overload
    def ask(self, question: str) -> str: ...
    @overload
    def ask(self, question: str, answer: type[T]) -> T: ...
    @overload
    def ask(self, question: str, answer: Any) -> Any: ...
    def ask(self, question: str, answer: Any = str) -> Any:
        """Waits for a person. An answer that does not fit the type has them asked again."""
        adapter = TypeAdapter(answer)
        words = question = question + _hint(adapter.json_schema())
        while True:
            text = str(self.call(ask_person, question=words)).strip()
            with suppress(ValidationError):
                return adapter.validate_python(text)
            try:
                return adapter.validate_json(text)
            except ValidationError as error:
                words = (
                    f"{question}\n\nThe last answer did not fit. {problems(error, 'It')[:1000]}."
                )

    def sleep(self, duration: options.Duration | datetime) -> None:
        """Waits that long, or until then, through restarts and at no cost."""
        if not isinstance(duration, datetime):
            seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
            wait = options.milliseconds("The wait", "duration", max(seconds, 0.001), years=100)
            self._outcome(StepSleeps(for_ms=wait))
        elif duration.tzinfo is None:
            raise ValueError("The time to wait for has no time zone. Give it one.")
        else:
            self._outcome(StepSleeps(until=int(duration.timestamp() * 1000)))

    def post(self, sender: str, text: str, audience: Sequence[str] = ()) -> None:
        """Adds to the chat, once the step has ended."""
        names = [audience] if isinstance(audience, str) else audience
        to = [options.name("an agent", name) for name in names]
        self.chat.append(Post(options.name("a sender", sender), storable(text), to))

    def _outcome(self, wanted: StepCalls | StepSleeps) -> ToolResult:
        if isinstance(wanted, StepCalls):
            wanted = replace(wanted, arguments=redact_json(wanted.arguments, self._about.redact))
        if self._wanted or len(self.results) == len(self._recorded):
            self._wanted = self._wanted or wanted
            raise Suspended
        call = self._recorded[len(self.results)]
        use = (
            ToolUse(SLEEP, "")
            if isinstance(wanted, StepSleeps)
            else ToolUse(wanted.tool, wanted.arguments)
        )
        if call.use.name != use.name or (call.use != use and not self._is_only_call):
            new, old = (f"{each.name}({each.arguments[:200]})" for each in (use, call.use))
            raise Strayed(
                f"It ran again and asked for {new} where it had asked for {old}. Let a step's "
                "calls depend only on its state and on their outcomes: make a time or a new id in "
                "an earlier step."
            )
        self.results.append(ToolResult(call))
        if call.outcome not in ("ok", "answered"):
            code = call.error_code or _CODES.get(call.outcome or "", "step_failed")
            raise CallFailed(code, call.error, bool(call.child))
        return self.results[-1]
