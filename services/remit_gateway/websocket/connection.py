"""One client's sessions. Its messages are taken in order, and its answers run side by side."""

import asyncio
from contextlib import aclosing, suppress

from starlette.websockets import WebSocketDisconnect

from remit_gateway.access import Caller
from remit_gateway.gateway import Gateway
from remit_gateway.operations import answers, sessions
from remit_gateway.operations.answers import Error, Follower, Mark
from remit_gateway.operations.sessions import Session
from remit_gateway.problems import Refused, invalid
from remit_gateway.skins import refusal
from remit_gateway.websocket import messages
from remit_gateway.websocket.line import Line

_SERVICE_RESTART = 1012


class Connection:
    def __init__(self, gateway: Gateway, caller: Caller, line: Line) -> None:
        self._gateway, self._caller, self._line = gateway, caller, line
        self._sessions: set[str] = set()
        self._answers: dict[str, asyncio.Task[None]] = {}
        """By session, those that have not been sent to their end."""

    async def serve(self) -> None:
        lapsing = asyncio.create_task(self._close_on_lapse())
        try:
            while True:
                await self._take(await self._line.receive())
        except WebSocketDisconnect as gone:
            # When it is the replica that leaves, the client is expected back at once.
            abandoned = [] if gone.code == _SERVICE_RESTART else list(self._answers)
        finally:
            for task in lapsing, *self._answers.values():
                task.cancel()
        for session_id in abandoned:
            with suppress(Refused):  # Then the task runs on, and its answer can still be had.
                await sessions.pause(self._gateway, self._caller, session_id)

    async def _close_on_lapse(self) -> None:
        await self._line.close(await self._gateway.door.lapse(self._caller))

    async def _take(self, data: str | bytes) -> None:
        message = None
        try:
            message = messages.parse(data)
            self._gateway.door.charge(self._caller)
            await self._obey(message)
        except Exception as error:
            await self._complain(getattr(message, "session_id", None), error)

    async def _obey(self, message: messages.Received) -> None:
        gateway, caller, send = self._gateway, self._caller, self._line.send
        match message:
            case messages.Authenticate():
                raise invalid("The connection has a credential.", "Open another for a new one.")
            case messages.CreateSession(persona_id, audio):
                self._require_room()
                session = await sessions.create(gateway, caller, persona_id, audio)
                self._sessions.add(session.id)
                await send(session.id, {"type": "session_created"})
            case messages.CloseSession(session_id):
                await sessions.close(gateway, caller, session_id)
                self._release(session_id)
                await send(session_id, {"type": "session_closed"})
            case messages.ResumeSession(session_id, cursor):
                session = await self._resume(session_id)
                follower = self._follower(session, Mark.parse(cursor, session))
                self._stop_answering(session_id)
                standing = {"state": session.state, "turn": session.turn}
                await send(session_id, {"type": "session_resumed", **standing})
                self._answer(session_id, follower)
            case messages.Message():
                await self._say(message.session_id, message)
            case messages.HumanResponse():
                await self._respond(message.session_id, message)

    async def _say(self, session_id: str, said: sessions.Message) -> None:
        if self._is_answering(session_id):
            raise sessions.busy()
        session = await self._resume(session_id)
        if session.unfinished:  # The client is back, and is owed that answer first.
            self._answer(session_id, self._follower(session, Mark.parse("", session)))
        turn = await Follower.of_new_turn(self._gateway, self._caller, session, said, stays=True)
        self._answer(session_id, turn)

    async def _respond(self, session_id: str, said: sessions.Response) -> None:
        session = await self._resume(session_id)
        if session.unfinished and not self._is_answering(session_id):
            at = await answers.present(self._gateway, self._caller, session)
            self._answer(session_id, self._follower(session, at))
        await sessions.respond(self._gateway, self._caller, session.requests, said)

    async def _resume(self, session_id: str) -> Session:
        if session_id not in self._sessions:
            self._require_room()
        try:
            session = await sessions.resume(self._gateway, self._caller, session_id)
        except Refused as refused:
            if refused.code == "invalid_session":
                self._release(session_id)
            raise
        self._sessions.add(session_id)
        return session

    def _require_room(self) -> None:
        if len(self._sessions) >= (limit := self._gateway.settings.sessions_per_connection):
            detail = f"A connection may hold {limit} sessions."
            raise Refused(429, "session_limit_exceeded", detail, "Close one, or connect again.")

    def _release(self, session_id: str) -> None:
        self._stop_answering(session_id)
        self._sessions.discard(session_id)

    def _follower(self, session: Session, at: Mark) -> Follower:
        return Follower(self._gateway, self._caller, session, at, stays=True)

    def _is_answering(self, session_id: str) -> bool:
        return session_id in self._answers and not self._answers[session_id].done()

    def _stop_answering(self, session_id: str) -> None:
        if answer := self._answers.pop(session_id, None):
            answer.cancel()

    def _answer(self, session_id: str, follower: Follower) -> None:
        self._answers[session_id] = asyncio.create_task(self._relay(session_id, follower))

    async def _relay(self, session_id: str, follower: Follower) -> None:
        try:
            async with aclosing(follower.messages()) as everything:
                async for said in everything:
                    if not await self._line.send(session_id, said, cursor=str(follower.at)):
                        return
            del self._answers[session_id]
        except Exception as error:
            await self._complain(session_id, error)

    async def _complain(self, session_id: str | None, error: Exception) -> None:
        refused = refusal(error)
        if refused.status == 401:
            await self._line.close(refused)
        else:
            await self._line.send(session_id, Error.of(refused))
