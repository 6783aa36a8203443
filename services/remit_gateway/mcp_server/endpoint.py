"""Lets callers in. The SDK takes a second to import, so that waits for the first of them."""

import asyncio
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from remit_gateway.door import Credential
from remit_gateway.gateway import Gateway
from remit_gateway.problems import unavailable

if TYPE_CHECKING:
    from remit_gateway.mcp_server.transport import Transport

_MAX_CALLS = 1000
_LONGEST_CALL = 90


class Endpoint:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._transport: Transport | None = None
        self._loading = asyncio.Lock()
        self._room = asyncio.Semaphore(_MAX_CALLS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        door, headers = self._gateway.door, Headers(scope=scope)
        caller = await door.admit(Credential.of(headers))
        if self._room.locked():
            raise unavailable(f"This gateway already serves {_MAX_CALLS} MCP calls.")
        most = self._gateway.settings.max_request_bytes
        # A caller who has ceased to write or to read must not keep a place.
        with door.limits.holding(caller) as hold, suppress(TimeoutError):
            hold(most if "transfer-encoding" in headers else int(headers.get("content-length", 0)))
            async with self._room, asyncio.timeout(_LONGEST_CALL):
                await (await self._load()).serve(caller, scope, receive, send)

    async def _load(self) -> "Transport":
        async with self._loading:
            if self._transport is None:
                module = await asyncio.to_thread(import_module, f"{__package__}.transport")
                transport: Transport = module.Transport(self._gateway)
                await transport.start()
                self._transport = transport
            return self._transport
