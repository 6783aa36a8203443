"""Asks the admin process, and waits for its answer. A ticket lets any replica go on waiting."""

import asyncio
import secrets
import time
from typing import NamedTuple

import msgspec

from remit.admin import SILENCE_MS, Asked, Told
from remit.client.oversight import Pending
from remit.clock import now
from remit_gateway.access import Caller
from remit_gateway.gateway import Gateway
from remit_gateway.kafka import Position
from remit_gateway.model.marks import mark
from remit_gateway.problems import Refused, invalid, refused, unavailable
from remit_schemas.inquiries import Inquiry
from remit_schemas.topics import ANSWERS, INQUIRIES

Outcome = msgspec.Raw | Pending
"""The answer's JSON, or how to go on waiting for it."""


class Waiting(NamedTuple):
    seconds: float
    ticket: str | None = None


class _Ticket(NamedTuple):
    nonce: int
    offset: int
    heard: int

    def __str__(self) -> str:
        return ".".join(f"{number:x}" for number in self)

    @classmethod
    def parse(cls, text: str) -> "_Ticket":
        try:
            return cls(*(int(part, 16) % 2**63 for part in text.split(".")))
        except (TypeError, ValueError):
            raise invalid("The ticket is not one of ours.", "Send the last answer's.") from None


async def inquire(
    gateway: Gateway, caller: Caller, desk: str, question: msgspec.Struct, waiting: Waiting
) -> Outcome:
    kind, scope = type(question).__name__, dict(caller.scope)
    if waiting.ticket:
        ticket = _Ticket.parse(waiting.ticket)
    else:
        end = (await gateway.kafka.ends([ANSWERS]))[ANSWERS.name, 0]
        ticket = _Ticket(secrets.randbits(63), end, now())
    # So a ticket is of no use to another caller, nor for another operation.
    inquiry_id = mark(str(ticket.nonce), kind, caller.name, repr(sorted(scope.items())))
    if not waiting.ticket:
        asked = Asked(desk, kind, msgspec.json.encode(question), caller.name, scope)
        body = gateway.vault.passing.encrypt(msgspec.msgpack.encode(asked), f"inquiry {inquiry_id}")
        inquiry = Inquiry(inquiry_id, ticket.heard + SILENCE_MS, body)
        await gateway.publish(INQUIRIES, [(inquiry_id, inquiry)])
    return await _await(gateway, inquiry_id, ticket, time.monotonic() + waiting.seconds)


async def _await(gateway: Gateway, inquiry_id: str, ticket: _Ticket, deadline: float) -> Outcome:
    key, pause = inquiry_id.encode(), 0.003
    while True:
        records, after = await gateway.kafka.window(Position(ANSWERS.name, 0, ticket.offset))
        for record in (record for record in records if record.key == key):
            if body := gateway.codec.decode(ANSWERS, record.value).content:
                plain = gateway.vault.passing.decrypt(body, f"answer {inquiry_id}")
                return _outcome(msgspec.msgpack.decode(plain, type=Told))
            ticket = ticket._replace(heard=now())
        if after > ticket.offset:
            ticket = ticket._replace(offset=after)
        elif now() > ticket.heard + SILENCE_MS:
            raise Refused(
                503,
                "admin_away",
                "The admin process does not answer. If it had begun, its work may be half done.",
                "Check that `remit serve admin` runs, and ask again without a ticket.",
            )
        elif time.monotonic() >= deadline or gateway.follower.watches.closing:
            return Pending(str(ticket))
        else:
            await asyncio.sleep(pause := min(0.2, 1.3 * pause))


def _outcome(told: Told) -> Outcome:
    if told.status == 200:
        return msgspec.Raw(told.content)
    text = told.content.decode()
    raise unavailable(text) if told.status == 503 else refused(text, told.status)
