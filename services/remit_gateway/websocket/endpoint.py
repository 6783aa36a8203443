"""Lets a client in, or tells it why not."""

import asyncio
from contextlib import suppress

import prometheus_client as prometheus
from starlette.websockets import WebSocket, WebSocketDisconnect

from remit_gateway.access import Caller
from remit_gateway.door import Credential
from remit_gateway.gateway import Gateway
from remit_gateway.problems import Refused
from remit_gateway.skins import refusal
from remit_gateway.websocket import messages
from remit_gateway.websocket.connection import Connection
from remit_gateway.websocket.line import Line

_SIGN_IN_SECONDS = 5

OPEN = prometheus.Gauge("remit_gateway_websockets", "Open WebSockets.")


class Endpoint:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._count = gateway, 0
        OPEN.set_function(lambda: self._count)

    async def serve(self, socket: WebSocket) -> None:
        # Even one that will be refused is accepted, since a page cannot read a failed handshake.
        await socket.accept()
        line, limit = Line(socket), self._gateway.settings.max_sessions
        if self._count >= limit:
            detail, remedy = f"This gateway has {limit} connections.", "Connect again shortly."
            return await line.close(Refused(429, "session_limit_exceeded", detail, remedy))
        self._count += 1
        try:
            if "authorization" in socket.headers:
                caller = await self._gateway.door.admit(Credential.of(socket.headers))
            else:
                caller = await self._sign_in(line)
            await Connection(self._gateway, caller, line).serve()
        except WebSocketDisconnect:
            pass
        except Exception as error:
            await line.close(refusal(error))
        finally:
            self._count -= 1

    async def _sign_in(self, line: Line) -> Caller:
        """For a page, which cannot set headers. A key in the URL would end up in logs."""
        first = None
        with suppress(TimeoutError, Refused):
            first = messages.parse(await asyncio.wait_for(line.receive(), _SIGN_IN_SECONDS))
        if not isinstance(first, messages.Authenticate):
            raise Refused(
                401,
                "unauthenticated",
                "The connection has no credential.",
                'Begin with {"type": "authenticate", "token": KEY} within '
                f"{_SIGN_IN_SECONDS} seconds, or connect with `Authorization: Bearer KEY`.",
            )
        caller = await self._gateway.door.admit(Credential(first.token))
        await line.send(None, {"type": "authenticated", "user_id": caller.name})
        return caller
