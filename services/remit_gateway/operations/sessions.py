"""Sessions: the threads that WebSocket and gRPC clients talk in, one message at a time.

No replica remembers one. Its id is signed for its owner, its thread begins with its first message,
and its tasks are numbered, so whichever replica is asked finds where it stands in the log.
"""

import hmac
import secrets
import sys
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from remit.client.bodies import new_id
from remit.client.views import AgentInfo, Submission, Task
from remit.clock import now
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.model import sessions as model
from remit_gateway.model.queries import Paging
from remit_gateway.model.rows import EXECUTOR, unpack
from remit_gateway.operations import approvals, goals, registry, tasks, threads
from remit_gateway.problems import Refused, invalid, quoted
from remit_schemas.events.executor import TaskControlled
from remit_schemas.public import ApprovalDecision, ApprovalRequest, Goal, TaskControl
from remit_schemas.topics import CONTROLS

State = Literal["active", "paused", "escalated", "completed"]

_PREFIX = "session."
_DROPPED = " (disconnected)"
"""After a name in a control, it tells this pause from one that somebody meant."""
_PATIENCE = 5.0


class Session(NamedTuple):
    id: str
    persona_id: str
    audio: bool
    turn: int = 0
    """The number of its last message, from 1."""
    task: Task | None = None
    """That message's."""
    closed: bool = False

    def task_id(self, turn: int) -> str:
        return f"{self.id}.{turn}"

    @property
    def unfinished(self) -> Task | None:
        return None if self.task is None or self.task.done else self.task

    @property
    def requests(self) -> list[ApprovalRequest]:
        return self.task.requests if self.task else []

    @property
    def state(self) -> State:
        if self.closed:
            return "completed"
        if self.task is None or not self.task.needs_person:
            return "active"
        return "paused" if self.task.status == "paused" else "escalated"


async def personas(gateway: Gateway, caller: Caller) -> list[AgentInfo]:
    """All the agents, teams and workflows that a goal may name."""
    return (await registry.agents(gateway, caller, Paging(sys.maxsize), registry.Wanted())).items


async def create(gateway: Gateway, caller: Caller, persona_id: str, audio: bool) -> Session:
    caller.require(May.SUBMIT)
    await _require_persona(gateway, caller, persona_id)
    if audio and not gateway.settings.speech_url:
        raise invalid("This gateway cannot speak.", "Leave out `audio`, or set REMIT_SPEECH_URL.")
    name = f"{_PREFIX}{persona_id}.{'a' if audio else 't'}{secrets.token_hex(12)}"
    return Session(_signed(gateway, caller, name), persona_id, audio)


async def get(gateway: Gateway, caller: Caller, session_id: str) -> Session:
    caller.require(May.SUBMIT)
    name = session_id.rpartition(".")[0]
    if not hmac.compare_digest(session_id.encode(), _signed(gateway, caller, name).encode()):
        raise _invalid_session(f"You have no session {quoted(session_id)}.")
    _, persona_id, serial = name.split(".")
    session = Session(session_id, persona_id, serial.startswith("a"))
    await gateway.follower.catch_up(EXECUTOR)
    state, last = await model.thread(gateway.database, session_id, f"{session_id}.")
    number = last.rpartition(".")[2]
    turn = int(number) if number.isdecimal() else 0
    # A goal that the executor has yet to read, or that it refused, is not in the thread.
    while await _was_sent(gateway, session.task_id(turn + 1)):
        turn += 1
    task = await tasks.get(gateway, caller, session.task_id(turn)) if turn else None
    return session._replace(turn=turn, task=task, closed=state not in ("", "open"))


async def resume(gateway: Gateway, caller: Caller, session_id: str) -> Session:
    """The session, which must be open, with any pause that a dropped connection caused lifted."""
    session = await get(gateway, caller, session_id)
    if session.closed:
        raise _invalid_session("The session was closed, or was paused for too long.")
    return session._replace(task=session.task and await unpause(gateway, caller, session.task))


class Message(msgspec.Struct, kw_only=True):
    content: str
    persona_id: str = ""
    """For this message alone."""


async def send(gateway: Gateway, caller: Caller, session: Session, said: Message) -> Submission:
    """The next turn. Of two that are sent at once, to whichever replicas, its id lets one in."""
    if session.unfinished:
        raise busy()
    if (agent := said.persona_id or session.persona_id) != session.persona_id:
        await _require_persona(gateway, caller, agent)
    task_id = session.task_id(session.turn + 1)
    goal = Goal(task_id, said.content, agent, session.id, subject=caller.name, stream=True)
    return await goals.submit_one(gateway, caller, goal)


class Response(msgspec.Struct, kw_only=True):
    """What a person says to an escalation."""

    content: str = ""
    decision: Literal["respond", "approve", "reject"] = "respond"
    request_id: str = ""
    revision: int = 0


async def respond(
    gateway: Gateway, caller: Caller, requests: Sequence[ApprovalRequest], said: Response
) -> None:
    """Decides one of these: the one that is named, or else the first."""
    if said.decision == "approve" and not said.request_id:
        raise invalid("An approval must say what it is for.", "Add the escalation's `request_id`.")
    pending = [request.request_id or "" for request in requests]
    named = next((each for each in pending if said.request_id in ("", each)), None)
    if named is None:
        raise Refused(409, "not_pending", "No such request is pending.", "Wait for one.")
    revision = said.revision if 0 < said.revision < 1 << 31 else None
    decision = ApprovalDecision(
        named, said.decision, "", [], revision, new_id(), message=said.content
    )
    await approvals.decide(gateway, caller, decision, _PATIENCE)


async def close(gateway: Gateway, caller: Caller, session_id: str) -> Session:
    session = await get(gateway, caller, session_id)
    if task := session.unfinished:  # It may not have reached the thread yet.
        await tasks.control(gateway, caller, task.task_id, "cancel", _PATIENCE)
    if await gateway.queries.threads_by_id([session_id]):
        await threads.stop(gateway, caller, session_id, _PATIENCE)
    return session._replace(closed=True)


async def pause(gateway: Gateway, caller: Caller, session_id: str) -> None:
    """For a client that has gone. A task that waits for people is left for them to decide."""
    task = (await get(gateway, caller, session_id)).task
    if task and not task.at_rest:
        await _control(gateway, TaskControl(task.task_id, "pause", caller.name + _DROPPED))


async def unpause(gateway: Gateway, caller: Caller, task: Task) -> Task:
    if task.status == "paused" and await _is_dropped(gateway, task.task_id):
        return await tasks.control(gateway, caller, task.task_id, "resume", _PATIENCE)
    return task


async def close_abandoned(gateway: Gateway) -> None:
    """Every replica does this, which is harmless: a thread may be stopped twice."""
    await gateway.follower.catch_up(EXECUTOR)
    moment = now() - int(gateway.settings.resume_within * 1000)
    for task_id in await model.paused_before(gateway.database, moment, _PREFIX):
        if await _is_dropped(gateway, task_id):
            session_id = task_id.rpartition(".")[0]
            await _control(gateway, TaskControl(session_id, "stop_thread", "session expiry"))


def busy() -> Refused:
    detail = "The session is still answering its last message, so this one was not taken."
    return Refused(429, "session_busy", detail, "Send it after that answer has ended.")


def _signed(gateway: Gateway, caller: Caller, name: str) -> str:
    owned = msgspec.json.encode(["session", name, caller.name, sorted(caller.scope.items())])
    return f"{name}.{gateway.vault.digest(owned).hex()[:24]}"


def _invalid_session(detail: str) -> Refused:
    return Refused(404, "invalid_session", detail, "Create a new one.")


async def _require_persona(gateway: Gateway, caller: Caller, name: str) -> None:
    if not any(each.name == name for each in await personas(gateway, caller)):
        detail = f"There is no agent, team or workflow {quoted(name)}."
        raise Refused(404, "invalid_persona", detail, "Look it up with `remit agents list`.")


async def _was_sent(gateway: Gateway, task_id: str) -> bool:
    # In this order, since a goal leaves the first table only once it is in the second.
    queries = gateway.queries
    return bool(await queries.sent_by_id([task_id]) or await queries.tasks_by_id([task_id]))


async def _is_dropped(gateway: Gateway, task_id: str) -> bool:
    rows = (await gateway.queries.tasks_by_id([task_id])).values()
    positions = (p for row in rows for p in unpack(row.positions) if p.topic == EXECUTOR.name)
    controls = [
        event
        for opened in await gateway.history.entries(positions)
        for event in opened.events
        if isinstance(event, TaskControlled)
    ]
    return any(last.requested_by.endswith(_DROPPED) for last in controls[-1:])


async def _control(gateway: Gateway, control: TaskControl) -> None:
    await gateway.publish(CONTROLS, [(control.task_id, control)])
