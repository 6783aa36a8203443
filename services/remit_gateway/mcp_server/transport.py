"""The SDK's streamable HTTP, with no state, and what a cancelled call means for its task.

Since 2026 a client cancels by hanging up. Before, it sent a notification, which may reach any
replica. So those clients get a session id that nobody stores, and a call's task is named after that
and the request's id: whichever replica hears the notification can name it too.
"""

import asyncio
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import anyio
import mcp_types as types
import msgspec
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from remit.client.bodies import new_id
from remit_gateway.access import Caller
from remit_gateway.gateway import Gateway
from remit_gateway.mcp_server import tools
from remit_gateway.operations import tasks
from remit_gateway.problems import Refused
from remit_gateway.skins import refusal

Context = ServerRequestContext[Any, Any]

_SESSION, _VERSION = "mcp-session-id", "mcp-protocol-version"
_NOTIFICATION_BYTES = 4096


class _Cancelled(msgspec.Struct, rename="camel"):
    request_id: int | str


class _Notification(msgspec.Struct):
    method: str
    params: _Cancelled


class Transport:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        server: Server[Any] = Server(
            "remit",
            version=version("remit"),
            instructions=tools.INSTRUCTIONS,
            get_tool_input_schema=lambda name: None,  # No argument travels in a header.
            on_list_tools=self._list,
            on_call_tool=self._call,
        )
        self._manager = StreamableHTTPSessionManager(
            server, stateless=True, max_request_body_size=gateway.settings.max_request_bytes
        )

    async def start(self) -> None:
        started = asyncio.Event()
        self._running = asyncio.create_task(self._run(started))
        await started.wait()

    async def _run(self, started: asyncio.Event) -> None:
        async with self._manager.run():
            started.set()
            await anyio.sleep_forever()

    async def serve(self, caller: Caller, scope: Scope, receive: Receive, send: Send) -> None:
        headers, start = Headers(scope=scope), bytearray()

        async def receiving() -> Message:
            message = await receive()
            start.extend(message.get("body", b"")[: _NOTIFICATION_BYTES - len(start)])
            return message

        async def sending(message: Message) -> None:
            is_first = _SESSION not in headers and not _is_modern(headers)
            if message["type"] == "http.response.start" and is_first:
                message["headers"] = [*message["headers"], (_SESSION.encode(), new_id().encode())]
            await send(message)

        await self._manager.handle_request({**scope, "user": caller}, receiving, sending)
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            heard = msgspec.json.decode(start, type=_Notification)
            if heard.method == "notifications/cancelled":
                await self._cancel(caller, self._task_id(caller, headers, heard.params.request_id))

    async def _list(self, ctx: Context, params: object) -> types.ListToolsResult:
        caller, _ = _origin(ctx)
        try:
            return types.ListToolsResult(tools=await tools.offered(self._gateway, caller))
        except Exception as error:
            why = refusal(error)
            code = types.INVALID_REQUEST if why.status < 500 else types.INTERNAL_ERROR
            raise MCPError(code, str(why), {"code": why.code}) from None

    async def _call(
        self, ctx: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        caller, headers = _origin(ctx)
        task_id = self._task_id(caller, headers, ctx.request_id)
        report = ctx.session.report_progress if "progress_token" in (ctx.meta or {}) else None
        call = tools.Call(self._gateway, caller, task_id, report)
        try:
            return await call.make(params.name, params.arguments or {})
        except asyncio.CancelledError:
            if _is_modern(headers) and not self._gateway.follower.watches.closing:
                with anyio.CancelScope(shield=True):
                    await self._cancel(caller, task_id)
            raise
        except Exception as error:
            return tools.refused(refusal(error))

    async def _cancel(self, caller: Caller, task_id: str) -> None:
        with suppress(Refused):  # The call may have started no task.
            await tasks.control(self._gateway, caller, task_id, "cancel", 0)

    def _task_id(self, caller: Caller, headers: Headers, request_id: object) -> str:
        if _SESSION not in headers or _is_modern(headers):
            return f"mcp-{new_id()}"
        named = msgspec.json.encode(["mcp", caller.name, headers[_SESSION], request_id])
        return f"mcp-{self._gateway.vault.digest(named).hex()[:32]}"


def _origin(ctx: Context) -> tuple[Caller, Headers]:
    request: Any = ctx.request
    return request.user, request.headers


def _is_modern(headers: Headers) -> bool:
    return headers.get(_VERSION) in MODERN_PROTOCOL_VERSIONS
