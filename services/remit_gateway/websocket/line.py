"""Messages as frames."""

from contextlib import suppress

import msgspec
from starlette.websockets import WebSocket, WebSocketDisconnect

from remit_gateway.operations.answers import Error
from remit_gateway.problems import Refused

_POLICY_VIOLATION, _TRY_LATER = 1008, 1013


class Line:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket

    async def receive(self) -> str | bytes:
        frame = await self._socket.receive()
        if frame["type"] == "websocket.disconnect":
            raise WebSocketDisconnect(frame["code"])
        return frame.get("text") or frame.get("bytes") or ""

    async def send(self, session_id: str | None, said: object, **more: str) -> bool:
        """Waits while the client is behind. False if it has gone, as `receive` is about to say."""
        fields = msgspec.to_builtins(said) | {"session_id": session_id} | more
        try:
            await self._socket.send_text(msgspec.json.encode(fields).decode())
        except (WebSocketDisconnect, RuntimeError):
            return False
        return True

    async def close(self, why: Refused) -> None:
        await self.send(None, Error.of(why))
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.close(_POLICY_VIOLATION if why.status < 429 else _TRY_LATER)
