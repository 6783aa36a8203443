"""Lets a rule-based model read from top to bottom, as a generator.

Remit calls a model afresh at each turn, perhaps in another process. So the generator is run from
its start each time and fed the recorded results, and must depend on nothing but the turn.
"""

from collections.abc import Callable, Generator, Sequence
from functools import wraps
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from remit import Halt, Reply, Tool, ToolCall, ToolResult, Turn

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)
Steps = Generator[Reply, list[ToolResult], T]


def playbook(steps: Callable[[Turn], Steps[Reply]]) -> Callable[[Turn], Reply]:
    @wraps(steps)
    def model(turn: Turn) -> Reply:
        running, recorded = steps(turn), iter(turn.tool_results)
        try:
            reply = next(running)
            while results := list(islice(recorded, len(reply.tool_calls))):
                reply = running.send(results)
        except StopIteration as finished:
            reply = finished.value
        return reply

    return model


def call(tool: Tool[..., Any], **arguments: object) -> ToolCall:
    return ToolCall(tool.name, arguments)


def delegate(agent: str, input: str) -> ToolCall:
    return ToolCall(f"delegate_to_{agent}", {"input": input})


def together(calls: Sequence[ToolCall], why: str = "") -> Steps[list[ToolResult]]:
    """Runs the calls in parallel. `why` is what an approver sees, and a delegation's reason."""
    return (yield Reply(tool_calls=calls, explanation=why)) if calls else []


def outputs(*calls: ToolCall, why: str = "") -> Steps[list[Any]]:
    """For calls that the plan cannot do without."""
    results = yield from together(calls, why)
    for result in results:
        if result.error:
            raise Halt(f"Stopped, because {result.name} failed. {result.error}")
    return [result.output for result in results]


def read(model: type[Model], value: object, field: str = "context") -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, (field, *e['loc'])))}: {e['msg']}" for e in error.errors())
        raise Halt(f"Nothing was done. Correct the goal's {'; '.join(faults)}.") from None
