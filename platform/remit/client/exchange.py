"""How a verb talks to the gateway, with no I/O, so that one text serves sync and async.

A verb is a generator: it yields each `Call` and is sent the answer. `Exchange` turns that
into HTTP requests and pauses, which is all that a client has to carry out.
"""

import time
from collections.abc import Generator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from remit.client.views import Problem
from remit.errors import RemitError
from remit.settings import Settings

T = TypeVar("T")

_ANSWER_SECONDS = 45
_FIRST_CONTACT_SECONDS = 1.5
_PASSING = (429, 502, 503, 504)


class GatewayError(RemitError):
    """The gateway said no, or could not be reached. `code` is for programs."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.status, self.code, str(self))


class Call(NamedTuple):
    method: str
    path: Sequence[str]
    query: Mapping[str, Any]
    body: object
    streamed: bool = False
    """The answer comes with its body unread, and the caller closes it."""
    once: bool = False
    """It has no id, so it is sent again only if it cannot have begun."""


Steps = Generator[Call, httpx.Response, T]
Outcome = httpx.Response | httpx.TransportError | None
Moves = Generator[httpx.Request | float, Outcome, T]


def ask(
    kind: type[T], method: str, /, *path: str, body: object = None, **query: object
) -> Steps[T]:
    answer = yield Call(method, path, query, body)
    return msgspec.json.decode(answer.content or b"null", type=kind)


class Exchange:
    def __init__(
        self, settings: Settings, person: str | None, roles: Sequence[str], patience: float
    ) -> None:
        self.url = settings.require("gateway_url").rstrip("/")
        key = settings.require("api_key").strip()
        if not self.url.startswith(("http://", "https://")):
            raise RemitError(f"The gateway's address {self.url!r} must begin with http(s)://.")
        if not (key.isascii() and key.isprintable()):
            raise RemitError("That is not an API key. Use one from `remit keys create`.")
        self.local = key == settings.local_key.get_secret_value()
        self._headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
        if person:
            self._headers["remit-as"] = _escape(person)
        if roles:
            named = [roles] if isinstance(roles, str) else roles
            self._headers["remit-roles"] = ",".join(map(_escape, named))
        self._patience, self._has_answered = patience, False

    def moves(self, steps: Steps[T]) -> Moves[T]:
        try:
            call = next(steps)
            while True:
                call = steps.send((yield from self._carry_out(call)))
        except StopIteration as finished:
            result: T = finished.value
            return result

    def _carry_out(self, call: Call) -> Moves[httpx.Response]:
        """Repeats the same bytes, whose ids make that safe, while the trouble may pass."""
        request, pause, failing_since = self._request(call), 0.05, 0.0
        while True:
            outcome = yield request
            self._has_answered |= not isinstance(outcome, httpx.ConnectError)
            if isinstance(outcome, httpx.Response):
                if outcome.is_success:
                    return outcome
                if outcome.status_code not in _PASSING:
                    raise self._error(outcome)
            if call.once and not _was_turned_away(outcome):
                raise self._error(outcome)
            # A gateway that was never there is a mistake to report, not an outage to sit out.
            patience = self._patience if self._has_answered else _FIRST_CONTACT_SECONDS
            failing_since = failing_since or time.monotonic()
            if time.monotonic() - failing_since >= min(patience, self._patience):
                raise self._error(outcome)
            yield pause
            pause = min(2 * pause, 1)

    def _request(self, call: Call) -> httpx.Request:
        timeout = httpx.Timeout(_ANSWER_SECONDS + call.query.get("wait", 0), connect=5, pool=None)
        return httpx.Request(
            call.method,
            f"{self.url}/v1/{'/'.join(map(_escape, call.path))}",
            params={name: value for name, value in call.query.items() if value is not None},
            headers=self._headers,
            content=None if call.body is None else msgspec.json.encode(call.body),
            extensions={"timeout": timeout.as_dict(), "streamed": call.streamed},
        )

    def _error(self, outcome: Outcome) -> GatewayError:
        remedy = "Is `remit up` running?" if self.local else "Check REMIT_GATEWAY_URL."
        if not isinstance(outcome, httpx.Response):
            message = f"The gateway at {self.url} does not answer ({outcome!r}). {remedy}"
            return GatewayError(0, "unreachable", message)
        status = outcome.status_code
        try:
            problem = msgspec.json.decode(outcome.content, type=Problem)
        except msgspec.DecodeError:
            message = f"{self.url} gave status {status}, and not in a gateway's words. {remedy}"
            return GatewayError(status, "unexpected_answer", message)
        return GatewayError(status, problem.code, f"{problem.detail} {problem.remedy}")


def _was_turned_away(outcome: Outcome) -> bool:
    if isinstance(outcome, httpx.Response):
        return outcome.status_code == 429
    return isinstance(outcome, httpx.ConnectError)


def _escape(text: str) -> str:
    return quote(text, safe="").replace(".", "%2E")  # Or an id of ".." would be a step back.
