"""What a client may send. Other fields, such as `user_id`, are ignored."""

import msgspec
from msgspec import Struct

from remit_gateway.operations import sessions
from remit_gateway.problems import invalid


class Authenticate(Struct, tag="authenticate"):
    token: str


class CreateSession(Struct, tag="create_session"):
    persona_id: str
    audio: bool = False


class ResumeSession(Struct, tag="resume_session"):
    session_id: str
    cursor: str = ""


class CloseSession(Struct, tag="close_session"):
    session_id: str


class Message(sessions.Message, tag="message"):
    session_id: str


class HumanResponse(sessions.Response, tag="human_response"):
    session_id: str


Order = CreateSession | ResumeSession | CloseSession | Message | HumanResponse
Received = Authenticate | Order
_decoder: msgspec.json.Decoder[Received] = msgspec.json.Decoder(Received)


def parse(data: str | bytes) -> Received:
    try:
        return _decoder.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        remedy = "Send one JSON object, with a `type` of the protocol and that type's fields."
        raise invalid(f"The message cannot be used: {str(error)[:200]}.", remedy) from None
