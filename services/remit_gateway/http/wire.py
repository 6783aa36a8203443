"""Between HTTP and values. msgspec reads, writes and describes the JSON; FastAPI routes.

Whatever waits for a caller's network counts against its limit, and has a deadline.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import Depends, Request, Response
from starlette.responses import StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from remit.client.views import Problem, StreamItem
from remit_gateway.access import Caller
from remit_gateway.door import Credential
from remit_gateway.gateway import Gateway
from remit_gateway.problems import Refused, invalid, too_large

T = TypeVar("T")

PROBLEM = "application/problem+json"
EVENTS = "text/event-stream"
_LONGEST_STREAM, _LONGEST_TRANSFER = 90, 300
_CHUNK = 64 << 10
_REFERENCE = "#/components/schemas/{name}"
SCHEMAS: dict[str, Any] = {}
"""The named schemas that the routes refer to."""


@dataclass(frozen=True)
class Call:
    request: Request
    gateway: Gateway
    caller: Caller

    async def body(self, kind: type[T]) -> T:
        """Read only after the caller is known."""
        with self.gateway.door.limits.holding(self.caller) as hold:
            return await read(self.request, kind, self.gateway.settings.max_request_bytes, hold)


async def read(
    request: Request, kind: type[T], limit: int, hold: Callable[[int], None] = lambda size: None
) -> T:
    data = bytearray()
    try:
        async with asyncio.timeout(_LONGEST_TRANSFER):
            async for chunk in request.stream():
                if len(data) + len(chunk) > limit:
                    raise too_large("The request", limit)
                hold(len(chunk))
                data += chunk
        return msgspec.json.decode(data, type=kind)
    except TimeoutError:
        raise invalid(f"The body took over {_LONGEST_TRANSFER} s.", "Send less at once.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise invalid(f"The body cannot be used: {error}.") from None


async def _call(request: Request) -> Call:
    gateway: Gateway = request.app.state.gateway
    credential = Credential.of(request.headers, reads_only=request.method == "GET")
    call = request.scope["call"] = Call(request, gateway, await gateway.door.admit(credential))
    return call


Authenticated = Annotated[Call, Depends(_call)]


def direct(path: str, endpoint: Callable[[Call], Awaitable[Response]]) -> Route:
    """A POST with no parameters, served without FastAPI's machinery (a third of the cost)."""

    async def serve(request: Request) -> Response:
        request.scope["route"] = route  # Metrics go by its name.
        return await endpoint(await _call(request))

    route = Route(path, serve, methods=["POST"], name=endpoint.__name__, include_in_schema=False)
    return route


class _Answer(Response):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call: Call | None = scope.get("call")
        if call and scope["method"] == "GET":  # A long poll may have outlasted its credential.
            call.gateway.door.check(call.caller)
        if call is None or len(self.body) <= _CHUNK:
            return await super().__call__(scope, receive, send)
        with call.gateway.door.limits.holding(call.caller) as hold, suppress(TimeoutError):
            hold(len(self.body))
            async with asyncio.timeout(_LONGEST_TRANSFER):
                await self._in_chunks(send)
        return None

    async def _in_chunks(self, send: Send) -> None:
        """Given all at once, the server would keep it for as long as the caller does not read."""
        head = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **head})
        for start in range(0, len(self.body), _CHUNK):
            chunk, more = self.body[start : start + _CHUNK], start + _CHUNK < len(self.body)
            await send({"type": "http.response.body", "body": chunk, "more_body": more})


def answer(value: object, status: int = 200) -> Response:
    return _Answer(msgspec.json.encode(value), status, media_type="application/json")


async def events(call: Call, batches: AsyncGenerator[Sequence[StreamItem], None]) -> Response:
    """Server-sent events. Until the first batch has come, a refusal is an ordinary one."""
    first = await anext(batches)

    async def content() -> AsyncGenerator[bytes, None]:
        yield b"retry: 500\n" + _as_events(first)
        with suppress(Refused):  # The caller comes again with its last id, and is told then.
            async for batch in batches:
                call.gateway.door.check(call.caller)
                yield _as_events(batch)

    class Events(StreamingResponse):
        async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
            with suppress(TimeoutError):  # A caller who has ceased to read must not keep a place.
                async with aclosing(batches), asyncio.timeout(_LONGEST_STREAM):
                    await super().__call__(scope, receive, send)

    return Events(content(), headers={"x-accel-buffering": "no"}, media_type=EVENTS)


def _as_events(items: Sequence[StreamItem]) -> bytes:
    parts = ((item.cursor.encode(), msgspec.json.encode(item)) for item in items)
    return b"".join(b"id: %b\ndata: %b\n\n" % part for part in parts)


def problem(refused: Refused) -> Response:
    status = refused.status
    body = Problem(HTTPStatus(status).phrase, status, refused.code, refused.detail, refused.remedy)
    later = {"Retry-After": "1"}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: later, 503: later}.get(status)
    return Response(msgspec.json.encode(body), status, headers, PROBLEM)


def described(
    result: object,
    status: int = 200,
    body: object = None,
    media_type: str = "application/json",
    *,
    later: object = None,
    is_open: bool = False,
) -> dict[str, Any]:
    """A route's arguments that put its JSON into /openapi.json. `later` is that of a 202."""
    extra: dict[str, Any] = {"security": [] if is_open else [{"key": []}]}
    if body:
        extra["requestBody"] = {"required": True, "content": _content(body)}
    responses: dict[int | str, Any] = {
        status: {"content": _content(result, media_type)} if result else {},
        "default": {
            "description": "The cause and the remedy.",
            "content": _content(Problem, PROBLEM),
        },
    }
    if later:
        responses[202] = {"content": _content(later)}
    return {
        "status_code": status,
        "response_class": Response,
        "responses": responses,
        "openapi_extra": extra,
    }


def _content(kind: object, media_type: str = "application/json") -> dict[str, Any]:
    (schema,), named = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    SCHEMAS.update(named)
    if media_type == EVENTS:
        data = {"type": "string", "contentMediaType": "application/json", "contentSchema": schema}
        schema = {"type": "object", "properties": {"id": {"type": "string"}, "data": data}}
    return {media_type: {"schema": schema}}
