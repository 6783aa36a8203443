"""How a goal becomes a task. Every goal is accepted, so that even a faulty one gets a result."""

import re
from typing import NamedTuple

import msgspec

from remit.conversation import read_messages
from remit.fleet import fleets_of, job_of, why_no_job
from remit.limits import MAX_ID_LENGTH, MAX_PAYLOAD_BYTES, parse_json, scope_fault, too_large
from remit.redaction import redact, redact_json
from remit.runtime.service import Context
from remit_executor.definitions import Deployed
from remit_executor.family import new_run
from remit_executor.thread import Thread
from remit_schemas.events.executor import TaskAccepted
from remit_schemas.events.threads import THREAD_STREAM
from remit_schemas.public import Attachment, Goal
from remit_schemas.record import About

MAX_ATTACHMENTS, MAX_QUEUED = 100, 10_000
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,64}/[\w.+-]{1,128}(;.{0,200})?", re.ASCII)
_FLEET = re.compile(r"[\w-]{1,64}", re.ASCII)
_TEXTUAL = ("text/", "application/json", "application/xml", "application/yaml")
_LIMITS = {
    "input": MAX_PAYLOAD_BYTES,
    "context": MAX_PAYLOAD_BYTES,
    "success_criteria": MAX_PAYLOAD_BYTES,
    "messages": MAX_PAYLOAD_BYTES,
    "metadata": 1 << 20,
    "agent": MAX_ID_LENGTH,
    "thread_id": MAX_ID_LENGTH - len(THREAD_STREAM),
    "requested_by": MAX_ID_LENGTH,
}


class Fault(NamedTuple):
    code: str
    message: str


def home_of(goal: Goal) -> str:
    thread_id = goal.thread
    fits = thread_id and not too_large(thread_id, _LIMITS["thread_id"])
    return THREAD_STREAM + thread_id if fits else goal.goal_id


def is_job(goal: Goal) -> bool:
    """Whether a run can count it. During a release, this replica may lack its fleet."""
    return bool(goal.fleet) and not _uncountable(goal)


def _agent_of(goal: Goal, deployed: Deployed) -> str:
    fleet = fleets_of(deployed.app).get(goal.fleet) if goal.fleet else None
    return goal.agent or (fleet.target if fleet else deployed.app.default_agent) or ""


def accept(
    goal: Goal, mark: bytes, ctx: Context[Deployed], subject: str = ""
) -> tuple[About, TaskAccepted, Fault | None]:
    """`subject` is the keyed hash that a goal with no subject of its own takes over."""
    oversized, home = _oversized(goal), home_of(goal)
    fault = next(iter(oversized.values()), None) or _invalid(goal, ctx.world)
    for name in oversized:
        goal = msgspec.structs.replace(goal, **{name: type(getattr(goal, name))()})
    agent = _agent_of(goal, ctx.world)
    definition = ctx.world.current.get(agent)
    task_id = goal.goal_id
    # A goal that misspells its agent is recorded too.
    meant = [definition] if definition else ctx.world.current.values()
    kinds = sorted({kind for each in meant for kind in each.redact})
    goal = _redacted(goal, kinds) if kinds else goal
    opened_at = 0 if home == task_id else ctx.peek(home).opened_at or ctx.now
    who = agent, goal.scope, goal.requested_by or ""
    about = About(task_id, task_id, home, *who, kinds, opened_at)
    accepted = TaskAccepted(
        run=new_run(ctx),
        at=ctx.now,
        definition=definition.digest if definition else "",
        agent_version=definition.version if definition else "",
        thread_id=home.removeprefix(THREAD_STREAM) if home != task_id else "",
        subject=ctx.digest(goal.subject.encode()).hex() if goal.subject else subject,
        deadline=max(1, goal.deadline) if goal.deadline else 0,
        input=goal.input,
        context=(goal.context or "").strip(),
        success_criteria=(goal.success_criteria or "").strip(),
        metadata=goal.metadata,
        fingerprint=mark,
        messages=(goal.messages or "").strip(),
        attachments=goal.attachments,
        saves=goal.save is not False,
        streams=bool(goal.stream),
    )
    if not fault and home != task_id:
        fault = _not_its_thread(goal, about, accepted, ctx.peek(home))
    return about, accepted, fault


def _not_its_thread(
    goal: Goal, about: About, accepted: TaskAccepted, thread: Thread
) -> Fault | None:
    name = repr(accepted.thread_id)
    if not thread.opened_at:
        if goal.thread_mode == "existing" or not accepted.saves:
            return Fault("thread_not_found", f"There is no thread {name}. Begin it first.")
    elif goal.thread_mode == "new":
        return Fault(
            "thread_already_exists", f"Thread {name} exists. Go on with it, or use another id."
        )
    elif (thread.about.scope, thread.subject) != (goal.scope, accepted.subject):
        words = "A thread goes on only under the scope and the subject that it began with."
        return Fault("thread_not_found", f"This scope and subject have no thread {name}. {words}")
    else:
        return closed_to(about, thread)
    return None


def closed_to(about: About, thread: Thread) -> Fault | None:
    """Why a task cannot queue in the thread that it was accepted for, if it cannot."""
    name = repr(about.home.removeprefix(THREAD_STREAM))
    if thread.erasing_by is not None or thread.opened_at != about.thread_opened_at:
        return Fault("thread_not_found", f"Thread {name} is being erased, or was. Begin another.")
    if len(thread.queue) >= MAX_QUEUED:
        return Fault(
            "limit_exceeded", f"Thread {name} has {MAX_QUEUED:,} tasks waiting. Send it later."
        )
    return None


def _redacted(goal: Goal, kinds: list[str]) -> Goal:
    def clean(attachment: Attachment) -> Attachment:
        if not (attachment.data and attachment.media_type.startswith(_TEXTUAL)):
            return attachment
        text = redact(attachment.data.decode(errors="replace"), kinds)
        return msgspec.structs.replace(attachment, data=text.encode())

    as_json = "context", "success_criteria", "messages"
    return msgspec.structs.replace(
        goal,
        input=redact_json(goal.input, kinds),
        metadata={name: redact(value, kinds) for name, value in goal.metadata.items()},
        attachments=list(map(clean, goal.attachments)),
        **{name: redact_json(getattr(goal, name) or "", kinds) for name in as_json},
    )


def _oversized(goal: Goal) -> dict[str, Fault]:
    faults = {}
    if fault := scope_fault(goal.scope):
        faults["scope"] = Fault("payload_too_large", fault)
    for name, limit in _LIMITS.items():
        if value := getattr(goal, name):
            text = value if isinstance(value, str) else " ".join([*value, *value.values()])
            if too_large(text, limit):
                faults[name] = Fault(
                    "payload_too_large",
                    f"The goal's {name} is over the limit of {limit:,} bytes. Send less, or send "
                    "a reference that a tool can fetch, under a new goal id.",
                )
    sizes = [len(msgspec.msgpack.encode(each)) for each in goal.attachments]
    if len(sizes) > MAX_ATTACHMENTS or sum(sizes) > MAX_PAYLOAD_BYTES + 1024:
        faults["attachments"] = Fault(
            "payload_too_large",
            f"A goal may have {MAX_ATTACHMENTS} attachments, of {MAX_PAYLOAD_BYTES:,} bytes in "
            "all. Send fewer, or send addresses, under a new goal id.",
        )
    return faults


def _invalid(goal: Goal, deployed: Deployed) -> Fault | None:
    if not goal.goal_id.strip():
        return Fault("invalid_goal", "The goal_id is blank. Give each goal an id of its own.")
    for name, text in (("context", goal.context), ("success_criteria", goal.success_criteria)):
        try:
            if text and not text.isspace():
                parse_json(text)
        except ValueError as error:
            return Fault("invalid_goal", f"The goal's {name} is not valid JSON: {error}.")
    if goal.thread_mode not in (None, "", "auto", "new", "existing"):
        return Fault("invalid_goal", "The goal's thread_mode must be auto, new or existing.")
    if goal.thread_mode == "existing" and not goal.thread_id:
        return Fault("invalid_goal", "The goal's thread_mode is existing. Give its thread_id.")
    try:
        read_messages((goal.messages or "").strip())
    except (ValueError, RecursionError) as error:
        return Fault(
            "invalid_goal", f"The goal's messages are no list of role and content: {error}."
        )
    for each in goal.attachments:
        is_address = (each.url or "").startswith(("https://", "http://"))
        if not _MEDIA_TYPE.fullmatch(each.media_type) or bool(each.data) == is_address:
            words = "a media_type such as image/png, and either data or an http(s) url"
            return Fault("invalid_goal", f"Give each of the goal's attachments {words}.")
    if goal.deadline and goal.not_before and goal.deadline <= goal.not_before:
        return Fault("invalid_goal", "The goal's deadline is not after its not_before. Move one.")
    if (goal.fleet or goal.run_id) and (fault := _faulty_job(goal, deployed)):
        return fault
    if _agent_of(goal, deployed) not in deployed.current:
        found = f"no agent {goal.agent!r}" if goal.agent else "no agent with default=True"
        names = ", ".join(deployed.current)
        return Fault("unknown_agent", f"The app has {found}. Name one of: {names}.")
    return None


def _faulty_job(goal: Goal, deployed: Deployed) -> Fault | None:
    if why := _uncountable(goal):
        return Fault("invalid_goal", why)
    fleets = fleets_of(deployed.app)
    if (fleet := fleets.get(goal.fleet or "")) is None:
        names = ", ".join(fleets) or "none"
        return Fault("unknown_agent", f"The app has no fleet {goal.fleet!r}. Its fleets: {names}.")
    if goal.agent and goal.agent != fleet.target:
        why = f"The jobs of fleet {fleet.name!r} go to {fleet.target!r}. Leave the agent out."
        return Fault("invalid_goal", why)
    return None


def _uncountable(goal: Goal) -> str:
    if not _FLEET.fullmatch(goal.fleet or ""):
        return "A goal with a run_id or a fleet is a job. Give it the name of a fleet."
    return why_no_job(goal.run_id or "", job_of(goal.goal_id)[0])
