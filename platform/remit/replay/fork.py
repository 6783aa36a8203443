"""A new task that goes on from an event of another."""

from typing import NamedTuple

import msgspec

from remit import memory_tools, quorum
from remit.client.bodies import new_id
from remit.conversation import Round
from remit.entries import Reader
from remit.errors import RemitError
from remit.progress import Call
from remit.replay.history import History
from remit.replay.recording import Recording
from remit_schemas import topics
from remit_schemas.messages import Fork, PastRound
from remit_schemas.record import About

# The executor records the goal and the rounds as one entry, which must fit a record.
_MAX_BYTES = topics.MAX_RECORD_BYTES - 2 * topics.MIB
_SHOWN = 200
_READING = [tool.name for tool in memory_tools.ALL if tool.spec.capability.endswith(":read")]
_HARMLESS = ("remember", "relate", "ask_person", *_READING)
"""Remit's own tools, which act on nothing outside the task."""


class Plan(NamedTuple):
    fork: Fork
    warnings: list[str]
    may_act_twice: bool
    """The origin ran a tool after the fork's point. Even an idempotent one would get a new key."""


def plan(recording: Recording, event: int, person: str) -> Plan:
    """Whoever forks is the requester. Under the origin's, they could approve what they began."""
    recording.require_content("forked")
    if not person.strip():
        raise RemitError("A fork needs a requester, who then cannot approve it. Name the person.")
    then, now = History.of(recording, event), History.of(recording)
    now.require_agents(recording.task_id, "forked")
    if not now.passages[now.start.id].verdict and now.start.outcome:
        raise RemitError(
            f"Task {recording.task_id!r} ended before policy saw its goal, so there is nothing to "
            "go on from. Submit the goal again under a new id."
        )
    whole = [step for step in then.steps if step.is_whole_round]
    later_hand_overs = now.progress.hand_overs[len(then.progress.hand_overs) :]
    goal = msgspec.structs.replace(
        now.goal(recording),
        goal_id=new_id(),
        agent=next((each.former_agent for each in later_hand_overs), recording.agent),
        requested_by=person.strip(),
        metadata={"forked_from": recording.task_id},
    )
    rounds = [*now.inherited, *(Round(s.reply.text, s.calls, s.reply.state).past for s in whole)]
    fork = Fork(goal, now.progress.accepted.subject, recording.task_id, event, rounds)
    if (size := len(msgspec.msgpack.encode(fork))) > _MAX_BYTES:
        raise RemitError(
            f"At event {event} the conversation has {size:,} bytes, and a fork can take over "
            f"{_MAX_BYTES:,}. Fork at an earlier event."
        )
    later = [call for step in now.steps[len(whole) :] for call in step.calls]
    later = [call for call in later if call.tool not in _HARMLESS]
    made = [call for call in later if now.passages[call.id].allowed]
    warnings = [_repeat(now, call) for call in made]
    warnings += _cautions(now, rounds)
    if quorum.person(recording.requested_by) not in ("", quorum.person(person)):
        warnings.append(
            f"{goal.requested_by} is the fork's requester, and cannot approve its actions. "
            f"{recording.requested_by}, who requested the origin, counts as anyone else."
        )
    return Plan(fork, warnings, bool(made))


def send(fork: Fork, reader: Reader) -> None:
    task_id = fork.goal.goal_id
    reader.tell(topics.EXECUTOR_ADMIN, [(About(task_id, task_id, task_id), fork)])


def _repeat(origin: History, call: Call) -> str:
    return (
        f"The fork may repeat {call.tool}({call.arguments[:_SHOWN]}), which the origin "
        f"called at event {origin.passages[call.id].event} ({call.outcome or 'still running'})."
    )


def _cautions(origin: History, rounds: list[PastRound]) -> list[str]:
    cautions = []
    if origin.progress.accepted.thread_id:
        cautions.append(
            "The fork is outside the origin's thread, and has none of its earlier turns."
        )
    if not origin.progress.finished:
        cautions.append(
            f"The origin is still {origin.progress.status}, so both tasks may make the same calls. "
            "Cancel it if the fork is to take its place."
        )
    if origin.forked:
        cautions.append(
            f"The origin is itself a fork of {origin.forked.origin_task_id}, whose later calls "
            "may be repeated too."
        )
    if any(call.use.name == "remember" for past in rounds for call in past.calls):
        cautions.append("Facts belong to one task: the fork cannot recall the origin's.")
    return cautions
