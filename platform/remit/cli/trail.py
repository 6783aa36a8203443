"""A task's trail as lines for people."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from remit.cli.text import moment, one_line
from remit.client.views import TrailEvent
from remit_schemas.events.workflows import END, JOIN, START

_WIDTH = 200


class Narrator:
    """Tells a trail that comes in parts. Some lines depend on earlier events."""

    def __init__(self) -> None:
        self._teams: set[str] = set()
        self._children: dict[str, str] = {}
        """Each child task's agent, by the call that started it."""

    def lines(self, events: Iterable[TrailEvent]) -> Iterator[str]:
        """One line for each event that tells a person something. They are safe to print."""
        for event in events:
            if words := self._words(event):
                time = datetime.fromtimestamp(event.at / 1000).time().isoformat("milliseconds")
                yield f"{time}  {event.service:9}  {one_line(words, _WIDTH)}"

    def _words(self, event: TrailEvent) -> str:
        data, is_team = event.data, event.stream in self._teams
        child = self._children.get(data.get("call_id", ""))
        match event.type:
            case "WorkflowBegun" if data["kind"] == "team":
                self._teams.add(event.stream)
            case "ChildStarted":
                self._children[data["call_id"]] = data["agent"]
            case "ChildEnded" if data["status"] == "completed":
                return ""  # Its answer follows.
            case "ChildEnded":
                return _and(f"{child or 'child task'} {data['status']}", ": ", data["error_code"])
            case "CallEnded" if child and data["outcome"] == "ok" and not is_team:
                return _and(f"{child} answers", ": ", data["output"])
            case name if is_team and name in _TOLD_BY_THE_CHAT:
                return ""
        return _words(event)


def trail_lines(events: Iterable[TrailEvent]) -> Iterator[str]:
    return Narrator().lines(events)


def _words(event: TrailEvent) -> str:
    if event.type in _REPEATS_ANOTHER:
        return ""
    tell = _TELLERS.get(event.type, event.type)
    if callable(tell):
        return tell(event.data)
    if event.type in _TELLERS:
        return tell.format_map(event.data).removesuffix(": ")
    return " ".join([event.type, *(f"{k}={v}" for k, v in event.data.items() if v)])


def _and(words: str, joint: str, more: object) -> str:
    return f"{words}{joint}{more}" if more else words


def _reply(data: dict[str, Any]) -> str:
    calls = ", ".join(f"{call['name']}({call['arguments']})" for call in data["tool_calls"])
    who = "callback" if data["model"] == "callback" else "model"
    if calls:
        return f"{who} asks for {calls}"
    return _and(f"{who} answers", ": ", data["output"] or data["text"])


def _verdict(data: dict[str, Any]) -> str:
    verbs = {"allow": "allows", "deny": "denies", "require_approval": "wants approval for"}
    words = _and(
        f"{verbs[data['verdict']]} {data['capability'] or data['tool']}", ", rule ", data["rule"]
    )
    words = _and(words, ", approved by ", " and ".join(data["approvers"]))
    return _and(words, ": ", data["reason"] if data["verdict"] == "deny" else "")


def _ruling(data: dict[str, Any]) -> str:
    words = f"{data['decision']} by {data['approver']}"
    return (
        f"{words} counts" if data["accepted"] else _and(f"{words} refused", ": ", data["refusal"])
    )


def _attempt(data: dict[str, Any]) -> str:
    outcome = "returns" if data["outcome"] == "ok" else f"ends with {data['outcome']}:"
    return _and(f"{data['tool']} {outcome}", " ", data.get("error") or data["output"])


def _call(data: dict[str, Any]) -> str:
    if data["outcome"] in ("ok", "error", "rejected"):  # Another service has told it.
        return ""
    return _and(f"call ends as {data['outcome']}", ": ", data["error"] or data["output"])


def _request(data: dict[str, Any]) -> str:
    if data["kind"] == "question":
        return "asks a person a question"
    return f"asks a person about {data['tool'] or 'the start of the task'}"


def _message(data: dict[str, Any]) -> str:
    verb = f"tells {', '.join(data['audience'])}" if data["audience"] else "says"
    return _and(f"{data['sender']} {verb}", ": ", data["text"])


def _step(data: dict[str, Any]) -> str:
    to = "" if data["to"] in (END, JOIN) else data["to"]
    words = _and(f"step {data['step']} ends", ", and leads to ", to)
    return "" if data["step"] in (START, JOIN) else words


_TELLERS: dict[str, str | Callable[[dict[str, Any]], str]] = {
    "TaskAccepted": "accepts the goal: {input}",
    "ModelReplied": _reply,
    "ModelFailed": "model attempt {attempt} ends with {outcome}: {error}",
    "CallEnded": _call,
    "StatusChanged": lambda data: _and(
        f"task is {data['status']}", ", stranded: ", data["stranded"]
    ),
    "TaskControlled": "{action} by {requested_by}",
    "TaskMigrated": "migrated by {requested_by}",
    "TaskStopping": lambda data: _and("task stops", ": ", data["error_code"] or data["warning"]),
    "TaskFinished": lambda data: _and(f"task {data['status']}", ": ", data["error_code"]),
    "VerdictGiven": _verdict,
    "RequestOpened": _request,
    "DecisionReceived": lambda data: data["message"] and f"{data['approver']}: {data['message']}",
    "RequestRevised": "revision {revision}: {arguments}",
    "DecisionRuled": _ruling,
    "RequestSettled": "request {status}",
    "AttemptEnded": _attempt,
    "OutcomeDoubted": "attempt {attempt} may or may not have acted ({cause})",
    "FactRemembered": "remembers: {fact}",
    "RecallRequested": "searches for: {query}",
    "OperationEnded": _attempt,
    "TaskForked": "goes on from event {origin_event} of task {origin_task_id}",
    "ErasureOrdered": lambda data: (
        _and("erasure ordered", " by ", data["requested_by"]) + f", due {moment(data['due'])}"
    ),
    "ContentErased": "the task's content is erased",
    "DrawAnswered": "{refusal}",
    "TurnAwaited": lambda data: "waits for its turn" if data["waits"] else "",
    "TaskDelayed": lambda data: f"may not start before {moment(data['until'])}",
    "DelayEnded": "its time has come",
    "JobAccepted": "is a job of the run {fleet}/{run_id}",
    "JobLetGo": "has a slot of its fleet",
    "TaskHandedOver": "hands over to {agent}",
    "HistorySummarized": "{model} sums up the thread's oldest turns",
    "TaskDelegated": "on behalf of task {parent_task_id}: {reason}",
    "ChildStarted": "{agent} begins task {task_id}",
    "MessagePosted": _message,
    "MessagesRead": lambda data: (
        f"reads what came from {', '.join(p['sender'] for p in data['posts'])}"
    ),
    "StepCalled": "step {step} asks for {tool}({arguments})",
    "StepSlept": lambda data: f"step {data['step']} waits until {moment(data['until'])}",
    "StepEnded": _step,
    "StepFailed": lambda data: _and(data["error"], " Goes on at ", data["to"]),
    "SplitOpened": lambda data: f"{data['split']} splits into {len(data['steps'])}",
    "SplitClosed": "{split} joins",
    "WorkflowAnswered": lambda data: _and("answers", ": ", data["output"] or data["text"]),
}
_TOLD_BY_THE_CHAT = {"StepCalled", "StepEnded", "SplitOpened", "SplitClosed", "WorkflowAnswered"}
_REPEATS_ANOTHER = {
    *("TaskAdmitted", "ToolRequested", "AttemptStarted", "CallDelayed", "CallReleased"),
    *("AskHeld", "AskSuspended", "AskClosed", "ReviewRequested", "RequestRemoved"),
    *("CallOrdered", "CallClosed", "PersonAsked", "DrawBegun", "DrawEnded"),
    *("ErasureAwaited", "IndexPurged", "OperationWithdrawn"),
    *("GoalForwarded", "ForwardingEnded", "DescendantsCounted", "WorkflowBegun", "StepWoke"),
}
