"""From what a model call returned or raised to the message that the rules get."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pydantic_core
from msgspec.structs import replace

from remit import criteria
from remit.hooks import Halt
from remit.limits import MAX_PAYLOAD_BYTES, describe, storable, too_large
from remit.models import ModelError
from remit.output import OutputType, unfenced
from remit.redaction import redact, redact_json
from remit.turn import Reply
from remit_schemas.messages import ModelAnswered, ToolUse

MAX_CALLS_A_REPLY = 1000


class Stop(ModelError):
    """No other attempt or model would mend it."""

    code = "model_error"

    @classmethod
    def of(cls, code: str, message: str, billed: Reply | None = None) -> "Stop":
        stop = cls(message, billed=billed)
        stop.code = code
        return stop


class ByCallback(NamedTuple):
    reply: Reply


class Reading(NamedTuple):
    """How to read the outcome of one attempt."""

    step: int
    attempt: int
    redact: Sequence[str]
    output: OutputType | None = None
    is_summary: bool = False
    reads_criteria: bool = False

    def outcome(self, value: Any, error: BaseException | None, ms: int) -> ModelAnswered:
        by_callback = isinstance(value, ByCallback)
        facts = ModelAnswered(
            self.step, self.attempt, ms, by_callback=by_callback, is_summary=self.is_summary
        )
        try:
            if error is None:
                reply = as_reply(value.reply if by_callback else value)
                facts = _with_usage(facts, reply)
                answer = self._typed(self._redacted(_checked(_with_content(facts, reply))))
                return _with_report(answer) if self.reads_criteria else answer
            if isinstance(error, Halt):
                error = Stop.of("halted", str(error) or "Its model halted it.")
            if isinstance(error, ModelError) and error.billed:
                facts = _with_usage(facts, error.billed)
        except ModelError as fault:
            error = fault
        except Exception as fault:
            words = f"Its reply is malformed ({describe(fault)}). See `remit.Reply`."
            error = Stop.of("model_error", words)
        failure = (
            error if isinstance(error, ModelError) else ModelError(describe(error), "unavailable")
        )
        return replace(
            facts,
            error_code=failure.code if isinstance(failure, Stop) else "model_error",
            error=redact(describe(failure, plain=True), self.redact),
            error_kind="" if isinstance(failure, Stop) else failure.kind,
            retryable=failure.is_retryable,
            retry_after_ms=int(failure.retry_after * 1000),
        )

    def _redacted(self, answer: ModelAnswered) -> ModelAnswered:
        if not (kinds := self.redact):
            return answer
        is_typed = self.output and not answer.tool_calls  # JSON's escapes would hide a match.
        return replace(
            answer,
            text=redact_json(unfenced(answer.text), kinds)
            if is_typed
            else redact(answer.text, kinds),
            output=redact_json(answer.output, kinds),
            explanation=redact(answer.explanation, kinds),
            warnings=[redact(warning, kinds) for warning in answer.warnings],
            tool_calls=[
                replace(c, arguments=redact_json(c.arguments, kinds)) for c in answer.tool_calls
            ],
        )

    def _typed(self, answer: ModelAnswered) -> ModelAnswered:
        if self.output is None or answer.tool_calls:
            return answer
        given = answer.output or answer.text
        try:
            return replace(answer, output=self.output.read(given))
        except ValueError as error:
            return replace(answer, text=given, output="", objection=describe(error, plain=True))


def as_reply(value: object) -> Reply:
    if isinstance(value, str):
        return Reply(value)
    if not isinstance(value, Reply):
        words = f"It returned {type(value).__name__}. Return a Reply or a string."
        raise Stop.of("model_error", words)
    return value


def _with_usage(facts: ModelAnswered, reply: Reply) -> ModelAnswered:
    amounts = reply.input_tokens, reply.output_tokens, reply.cost_usd or 0
    if not any(amounts) and reply.cost_usd is None:
        return facts
    if not all(0 <= amount < 2**53 for amount in amounts):
        raise Stop.of("model_error", f"It reported the usage {amounts}. Give amounts of 0 or more.")
    return replace(
        facts,
        input_tokens=int(reply.input_tokens),
        output_tokens=int(reply.output_tokens),
        cost_usd=None if reply.cost_usd is None else float(reply.cost_usd),
        estimated=bool(reply.estimated),
    )


def _with_content(facts: ModelAnswered, reply: Reply) -> ModelAnswered:
    warnings = [reply.warnings] if isinstance(reply.warnings, str) else reply.warnings
    return replace(
        facts,
        text=storable(reply.text or ""),
        output="" if reply.output is None else _json(reply.output),
        explanation=storable(reply.explanation or ""),
        warnings=[storable(warning) for warning in warnings if warning],
        tool_calls=[
            ToolUse(storable(call.name), _arguments(call.arguments), storable(call.id))
            for call in reply.tool_calls
        ],
        state=storable(reply.state),
        criteria={storable(name): bool(met) for name, met in reply.criteria.items()},
    )


def _with_report(answer: ModelAnswered) -> ModelAnswered:
    if answer.criteria or answer.tool_calls:
        return answer
    text, report = criteria.read_report(answer.text, answer.output)
    return replace(answer, text=text, criteria=report)


def _arguments(given: Any) -> str:
    return storable(given) if isinstance(given, str) else _json(given)


def _json(value: Any) -> str:
    return pydantic_core.to_json(value, inf_nan_mode="null").decode()


def _checked(answer: ModelAnswered) -> ModelAnswered:
    texts = [answer.text, answer.output, answer.explanation, answer.state, *answer.warnings]
    texts += answer.criteria
    for call in answer.tool_calls:
        texts += call.name, call.arguments, call.provider_id
    if too_large("".join(texts)):  # Joining also refuses whatever is no string.
        message = f"Its reply is over the limit of {MAX_PAYLOAD_BYTES:,} bytes."
        raise Stop.of("payload_too_large", message)
    if len(answer.tool_calls) > MAX_CALLS_A_REPLY:
        message = f"It asked for more than {MAX_CALLS_A_REPLY:,} tool calls at once."
        raise Stop.of("limit_exceeded", message)
    return answer
