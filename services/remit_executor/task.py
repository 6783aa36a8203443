"""A task's state, and the fold that makes it."""

from dataclasses import dataclass, field

from remit.budgets import Allowance
from remit.conversation import Round
from remit.progress import Progress
from remit.runtime.attempts import Attempts
from remit.runtime.service import State
from remit.turn import ToolResult
from remit_executor.flow import Flow
from remit_executor.place import Place
from remit_schemas.events import (
    AttemptHandedOver,
    AttemptStarted,
    DrawAnswered,
    DrawBegun,
    DrawEnded,
    workflows,
)
from remit_schemas.events import executor as events
from remit_schemas.events.threads import THREAD_STREAM
from remit_schemas.record import Post

_POST_OVERHEAD = 100
_NOT_YET = events.TaskAccepted("", 0)


@dataclass(slots=True)
class Stopwatch:
    total_ms: int = 0
    since: int = 0
    """0: it stands still."""

    def read(self, now: int) -> int:
        return self.total_ms + (max(0, now - self.since) if self.since else 0)

    def set(self, runs: bool, now: int) -> None:
        self.total_ms, self.since = self.read(now), now if runs else 0


@dataclass(slots=True)
class Task(State):
    progress: Progress = field(default_factory=lambda: Progress(_NOT_YET))
    kept: list[events.ControlKept] = field(default_factory=list)
    forwarded_to: str = ""
    """Its home. This stream then only points there."""
    definition: str = ""
    former_definitions: tuple[str, ...] = ()
    """Of the agents that handed it over."""
    agent_version: str = ""
    start_call: str = ""
    """The id of the question whether the task may start."""
    awaits_turn: bool = False
    place: Place = field(default_factory=Place)
    admitted: bool = False
    paused: bool = False
    erasure: events.ErasureAwaited | None = None
    steps: int = 0
    first_step: int = 0
    """Of its present agent, as are the next three."""
    fallbacks: int = 0
    overflows: int = 0
    """How often a provider found the conversation too long."""
    repairs: int = 0
    may_summarize: bool = True
    discarded: bool = False
    attempts: Attempts = field(default_factory=Attempts)
    allowance: Allowance = field(default_factory=Allowance)
    flow: Flow | None = None
    """If its agent is a workflow or a team, once it has begun."""
    descendants: int = 0
    keep_content_ms: int = 0
    """The shortest that a descendant asks for."""
    chat: list[Post] = field(default_factory=list)
    chat_size: int = 0
    read: tuple[int, int] = (0, 0)
    """How far it has read its own chat, and its parent's."""
    heard: list[tuple[int, Post]] = field(default_factory=list)
    """The messages for its agent, each with the number of rounds that came before it."""
    inherited: list[Round] = field(default_factory=list)
    """From the task that this one was forked from."""
    rounds: list[Round] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)
    working: Stopwatch = field(default_factory=Stopwatch)
    awaiting_people: Stopwatch = field(default_factory=Stopwatch)

    @property
    def accepted(self) -> bool:
        return self.progress.accepted is not _NOT_YET

    @property
    def has_thread(self) -> bool:
        """A child shares its root's home, but takes no turn of its own there."""
        return self.about.home.startswith(THREAD_STREAM) and not self.about.chain

    @property
    def only_waits(self) -> bool:
        """For children, which count as work themselves, or for a time."""
        calls = self.progress.open_calls.values()
        is_waiting = not self.flow.retrying if self.flow else bool(calls)
        return is_waiting and all(call.child for call in calls)

    @property
    def models_turn(self) -> bool:
        is_due = self.admitted and len(self.rounds) == self.steps
        return is_due and not (self.progress.stopping or self.flow)


def size_of(post: Post) -> int:
    return len(post.text.encode()) + _POST_OVERHEAD


def evolve(task: Task, event: object) -> None:
    task.progress.apply(event)
    match event:
        case events.ModelReplied():
            task.steps, task.attempts, task.may_summarize = task.steps + 1, Attempts(), False
            if event.is_sent_back:
                task.rounds.append(Round(event.text, [], event.state, event.objection))
                task.repairs += 1
        case events.CallEnded():
            if task.flow:
                task.flow.call_ended(event.call_id)
            else:
                _close_round(task)
        case events.TaskAccepted():
            task.progress, task.memo = Progress(event), event.fingerprint
            task.definition, task.agent_version = event.definition, event.agent_version
            task.start_call, task.working.since = f"{event.run}-0", event.at
        case events.TaskAdmitted():
            task.admitted = True
        case events.TaskFinished() | events.ControlDropped():
            task.done = True
        case AttemptStarted() | AttemptHandedOver():
            (task.flow or task).attempts.apply(event)
        case DrawBegun() | DrawAnswered() | DrawEnded():
            task.allowance.apply(event)
        case events.ModelFailed():
            task.attempts.ended(event.attempt, event.outcome, event.retry_at)
            task.overflows += event.kind == "context_too_long"
            task.may_summarize = False
            if event.falls_back:
                task.fallbacks, task.attempts.failures, task.overflows = task.fallbacks + 1, 0, 0
        case events.HistorySummarized():
            task.attempts, task.may_summarize = Attempts(event.attempt), False
        case events.StatusChanged():
            task.awaiting_people.set(event.status == "awaiting_approval", event.at)
            works = event.status in ("scheduled", "running") and not task.awaits_turn
            task.working.set(works, event.at)
        case events.TurnAwaited():
            task.awaits_turn = event.waits
            task.place.apply(event)
            task.working.set(not event.waits and task.progress.status == "scheduled", event.at)
        case events.TaskControlled():
            task.paused, task.discarded = event.action == "pause", event.action == "discard"
            if task.flow:  # What runs now is given up, so nobody waits for its outcome.
                task.flow.forget_attempt()
        case events.TaskMigrated():
            task.definition, task.agent_version = event.definition, event.agent_version
            task.fallbacks = 0
        case events.TaskHandedOver():
            task.former_definitions += (task.definition,)
            task.definition, task.agent_version = event.definition, event.agent_version
            task.start_call, task.admitted = event.call_id, False
            task.first_step, task.fallbacks, task.overflows, task.repairs = task.steps, 0, 0, 0
        case events.ErasureAwaited():
            task.erasure = event
        case events.TaskForked():
            task.inherited = list(map(Round.of, event.rounds))
        case workflows.WorkflowBegun():
            task.flow = Flow.of(event)
        case _ if task.flow and isinstance(event, workflows.Event):
            task.flow.apply(event, task.progress.calls)
        case events.DescendantsCounted():
            task.descendants += event.tasks
            kept = filter(None, (task.keep_content_ms, event.keep_content_ms))
            task.keep_content_ms = min(kept, default=0)
        case events.MessagePosted():
            task.chat.append(Post(event.sender, event.text, event.audience))
            task.chat_size += size_of(task.chat[-1])
        case events.MessagesRead():
            task.read = event.own, event.parents
            task.heard += [(len(task.rounds), post) for post in event.posts]
        case events.ControlKept():
            task.kept.append(event)
        case events.GoalForwarded():
            task.forwarded_to = event.home
        case events.ForwardingEnded():
            task.done, task.memo = True, event.fingerprint
        case _:
            task.place.apply(event)


def _close_round(task: Task) -> None:
    progress, reply = task.progress, task.progress.reply
    is_open = len(task.rounds) < task.steps
    if reply and is_open and not progress.open_calls and progress.taken >= len(reply.tool_calls):
        calls = progress.calls[len(task.results) :]
        task.rounds.append(Round(reply.text, calls, reply.state))
        task.results += map(ToolResult, calls)
