"""Submitting goals, and telling the same goal again from other content under its id.

The executor has the last word on that. What the gateway can already see it says at once; for the
rest, a receipt lets a later look at the task find out.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from remit.client.views import FINAL, Submission
from remit.clock import now
from remit.fingerprints import content_of
from remit.limits import RESERVED
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.kafka import Position
from remit_gateway.model.marks import digest, packed_scope
from remit_gateway.model.rows import EXECUTOR, unpack
from remit_gateway.operations import threads
from remit_gateway.problems import Refused, invalid, quoted
from remit_schemas.events.executor import TaskAccepted
from remit_schemas.public import Goal
from remit_schemas.topics import DAY, GOALS

REMEMBERED = 30 * DAY


class Receipt(NamedTuple):
    position: Position
    fingerprint: bytes

    def __str__(self) -> str:
        return f"{self.position.partition}.{self.position.offset}.{self.fingerprint.hex()}"

    @classmethod
    def parse(cls, text: str) -> "Receipt":
        try:
            partition, offset, fingerprint = text.split(".")
            position = Position(GOALS.name, int(partition), int(offset))
            return cls(position, bytes.fromhex(fingerprint))
        except ValueError:
            raise invalid("The receipt is not one of ours.", "Send the goal's own.") from None


class _Known(NamedTuple):
    fingerprint: bytes
    receipt: str = ""
    may_be_reused: bool = False


async def submit_one(gateway: Gateway, caller: Caller, goal: Goal) -> Submission:
    (submission,) = await submit(gateway, caller, [goal])
    if submission.outcome == "conflict":
        raise conflict(goal.goal_id)
    return submission


def require_unreserved(goal_id: str) -> None:
    if goal_id.startswith(RESERVED):
        detail = f"The id {quoted(goal_id)} begins with {RESERVED!r}, as only Remit's do."
        raise Refused(400, "id_reserved", detail, "Give the goal another id.")


def conflict(goal_id: str) -> Refused:
    return Refused(
        409,
        "goal_id_conflict",
        f"The id {quoted(goal_id)} belongs to a goal with other content or another requester, so "
        "nothing was started.",
        "Give this goal an id of its own.",
    )


async def submit(gateway: Gateway, caller: Caller, goals: Sequence[Goal]) -> list[Submission]:
    sight = caller.require(May.SUBMIT)
    if len(goals) > 1:  # The request has paid for one.
        gateway.door.limits.charge(caller, len(goals) - 1)
    for goal in goals:
        require_unreserved(goal.goal_id)
    goals = [replace(g, requested_by=caller.name, scope=caller.confine(g.scope)) for g in goals]
    prints = [gateway.vault.digest(content_of(goal)) for goal in goals]
    known = await _known(gateway, {goal.goal_id for goal in goals})
    fresh: dict[int, Goal] = {}
    for index, goal in enumerate(goals):
        old = known.get(goal.goal_id)
        if old is None or (old.may_be_reused and old.fingerprint != prints[index]):
            fresh[index], known[goal.goal_id] = goal, _Known(prints[index])
    await threads.require_own(gateway, list(fresh.values()), sight)
    positions = await gateway.publish(GOALS, [(goal.goal_id, goal) for goal in fresh.values()])
    for (index, goal), position in zip(fresh.items(), positions, strict=True):
        known[goal.goal_id] = _Known(prints[index], str(Receipt(position, prints[index])))
    if fresh:
        await gateway.queries.note_sent(
            [_sent(goal, known[goal.goal_id]) for goal in fresh.values()]
        )
    return [
        Submission(goal.goal_id, "accepted" if index in fresh else "repeated", old.receipt)
        if (old := known[goal.goal_id]).fingerprint == prints[index]
        else Submission(goal.goal_id, "conflict", "")
        for index, goal in enumerate(goals)
    ]


def _sent(goal: Goal, known: _Known) -> tuple[bytes, str, int, bytes, bytes, bytes]:
    whose = (goal.agent or "").encode(), (goal.requested_by or "").encode()
    return digest(goal.goal_id), known.receipt, now(), *whose, packed_scope(goal.scope)


async def _known(gateway: Gateway, task_ids: set[str]) -> dict[str, _Known]:
    found = await gateway.queries.look_up_goals(task_ids)
    sent, rows = ({name: each[name] for name in task_ids if name in each} for each in found)
    known = {
        task_id: _Known(Receipt.parse(row.receipt).fingerprint, row.receipt)
        for task_id, row in sent.items()
    }
    positions = (p for row in rows.values() for p in unpack(row.positions))
    left = sorted(p for p in positions if p.topic == EXECUTOR.name)
    while left:  # A page at a time, since the goals may be very large.
        records, is_whole = await gateway.history.first(left)
        for _, entry, events in await gateway.history.open(records):
            for event in (each for each in events if isinstance(each, TaskAccepted)):
                old = rows[entry.stream].status in FINAL and event.at < now() - REMEMBERED
                known[entry.stream] = _Known(event.fingerprint, may_be_reused=old)
        read = {record[:3] for record in records}
        left = [] if is_whole else [position for position in left if position not in read]
    return known
