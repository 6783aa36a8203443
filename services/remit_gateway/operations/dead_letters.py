"""Inputs that Remit could not use: listing them, and sending their bytes again."""

import re

from remit.client.views import Letter, Page
from remit.log import Outgoing
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.kafka import Position
from remit_gateway.model.marks import Traits
from remit_gateway.model.queries import Paging
from remit_gateway.problems import Refused, not_found
from remit_schemas import topics
from remit_schemas.public import DeadLetter
from remit_schemas.topics import DEAD_LETTERS, Kind

_INPUTS = {topic.name for topic in topics.ALL.values() if topic.kind is Kind.INPUT}


async def search(gateway: Gateway, caller: Caller, paging: Paging) -> Page[Letter]:
    sight = caller.require(May.AUDIT)
    await gateway.follower.catch_up(DEAD_LETTERS)
    page = await gateway.queries.letters(paging, Traits(sight.scope))
    times = dict(page.items)
    found = {
        position: _view(position, times[position], letter)
        async for position, letter in gateway.history.records(times)
    }
    return Page([found[position] for position in times if position in found], page.cursor)


async def retry(gateway: Gateway, caller: Caller, letter_id: str) -> None:
    """The letter stays on its topic. If the cause does too, the input comes back as a new one."""
    traits = Traits(caller.require(May.ADMINISTER).scope)
    await gateway.follower.catch_up(DEAD_LETTERS)
    match = re.fullmatch(r"([0-9]{1,4})-([0-9]{1,18})", letter_id)
    known = await gateway.queries.letter(int(match[1]), int(match[2]), traits) if match else []
    letters = await gateway.history.in_order(known)
    if not letters:
        raise not_found("dead letter", letter_id, "dead-letters list")
    (letter,) = letters
    if letter.topic not in _INPUTS:
        raise Refused(
            409,
            "not_an_input",
            f"Dead letter {letter_id} came from {letter.topic}, which only services may write.",
            "Submit the goal again under a new id.",
        )
    await gateway.kafka.send([Outgoing(letter.topic, letter.partition, letter.key, letter.value)])


def _view(position: Position, at: int, letter: DeadLetter) -> Letter:
    return Letter(
        f"{position.partition}-{position.offset}",
        at,
        letter.topic,
        letter.partition,
        letter.offset,
        letter.reason,
        letter.detail,
        letter.goal_id,
        len(letter.value or b""),
    )
