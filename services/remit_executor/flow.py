"""Where a workflow's task stands: its branches, their states and their splits, and the fold."""

import heapq
from dataclasses import dataclass, field

from remit.progress import Call
from remit.runtime.attempts import Attempts
from remit.workflow.context import SLEEP
from remit.workflow.state import Values, parted
from remit_schemas.events import workflows as events
from remit_schemas.events.workflows import END, JOIN, START
from remit_schemas.messages import Change, ToolUse

WORTH_RETRYING = {
    *("model_error", "invalid_output", "callback_failed", "step_failed"),
    *("limit_exceeded", "internal"),
}
"""Of a child task's errors. What policy or a person refused is not asked for again."""
_SLEPT = Call("", ToolUse(SLEEP, ""), outcome="ok")


@dataclass(slots=True, eq=False)
class Branch:
    id: int
    values: Values
    within: "Split | None" = field(default=None, repr=False)
    item: str = ""
    step: str = START
    depth: int = 0
    """How many steps lie on the way here."""
    visits: dict[str, int] = field(default_factory=dict)
    updates: list[str] = field(default_factory=list)
    """For its join."""
    opened: "Split | None" = None
    runs: int = 0
    # Of the present visit:
    calls: list[Call] = field(default_factory=list)
    failures: int = 0
    error: events.StepFailed | None = None
    """What led here."""
    wake_at: int = 0

    def ends_at(self, step: str) -> bool:
        return self.within is not None and step in (END, self.within.to)


@dataclass(slots=True, eq=False)
class Split:
    owner: Branch = field(repr=False)
    name: str
    origin: str
    to: str
    needs: int
    branches: list[Branch] = field(default_factory=list)
    arrived: list[Branch] = field(default_factory=list)
    failed: list[events.StepFailed] = field(default_factory=list)
    size: int = 0
    """Of the updates that have arrived."""

    @property
    def updates(self) -> list[list[str]]:
        """In the branches' order, whichever was quickest."""
        return [branch.updates for branch in sorted(self.arrived, key=lambda branch: branch.id)]


def changes_between(old: Values, new: Values) -> list[Change]:
    """A list, a dict or a text that has only grown is recorded by its new end."""
    changes = []
    for name, text in new.items():
        if text != (was := old.get(name, "")):
            kept = len(was) - 1 if was and text.startswith(was[:-1]) else 0
            changes.append(Change(name, kept, text[kept:]))
    return changes


@dataclass(slots=True)
class Flow:
    branches: dict[int, Branch]
    """Those that have not ended, and the main line."""
    ready: dict[int, Branch]
    """Whose function is to run, in order."""
    callers: dict[str, Branch] = field(default_factory=dict)
    """By the id of the call that each waits for."""
    retrying: set[int] = field(default_factory=set)
    attempts: Attempts = field(default_factory=Attempts)
    _timers: list[tuple[int, int]] = field(default_factory=list, repr=False)
    _count: int = 1

    @classmethod
    def of(cls, begun: events.WorkflowBegun) -> "Flow":
        main = Branch(0, parted(begun.state))
        return cls({0: main}, {0: main})

    def next_to_wake(self) -> Branch | None:
        while self._timers:
            wake_at, number = self._timers[0]
            if (branch := self.branches.get(number)) and branch.wake_at == wake_at:
                return branch
            heapq.heappop(self._timers)
        return None

    def forget_attempt(self) -> None:
        """One attempt stands for all the functions that run. It only has to find a deadly one."""
        self.attempts = Attempts(self.attempts.number)

    def call_ended(self, call_id: str) -> None:
        if branch := self.callers.pop(call_id, None):
            self.ready[branch.id] = branch

    def apply(self, event: events.Event, calls: list[Call]) -> None:
        match event:
            case events.StepEnded():
                self._end_step(self._ran(event.branch), event)
            case events.StepCalled():
                branch = self.callers[event.call_id] = self._ran(event.branch)
                branch.calls.append(calls[-1])
            case events.StepSlept():
                branch = self._ran(event.branch)
                branch.calls.append(_SLEPT)
                self._set_timer(branch, event.until)
            case events.StepWoke():
                branch = self.ready[event.branch] = self.branches[event.branch]
                branch.wake_at = 0
                self.retrying.discard(branch.id)
            case events.StepFailed():
                self._fail_step(self._ran(event.branch), event)
            case events.SplitOpened():
                self._open(self.branches[event.branch], event)
            case events.SplitClosed():
                owner = self.ready[event.branch] = self.branches[event.branch]
                for branch in self.within(owner):
                    self._remove(branch)
            case events.StepsLost():
                self.attempts.ended(self.attempts.number, "lost", 0)
            case events.WorkflowAnswered():
                self._ran(0)

    def within(self, owner: Branch) -> list[Branch]:
        """The live branches of its split, and theirs."""
        found = [owner]
        for branch in found:
            inner = branch.opened.branches if branch.opened else ()
            found += [each for each in inner if each.id in self.branches]
        return found[1:]

    def _ran(self, number: int) -> Branch:
        branch = self.ready.pop(number)
        branch.runs += 1
        self.forget_attempt()
        return branch

    def _end_step(self, branch: Branch, event: events.StepEnded) -> None:
        changed = {
            c.field: branch.values.get(c.field, "")[: c.kept] + c.text for c in event.changes
        }
        if changed:  # Branches share their origin's values until they change them.
            branch.values = branch.values | changed
        if branch.opened and branch.within:
            branch.updates += [update for each in branch.opened.updates for update in each]
        branch.updates += [event.update] if event.update else []
        self._enter(branch, event.to)

    def _fail_step(self, branch: Branch, event: events.StepFailed) -> None:
        if event.retry_at:
            branch.failures += 1
            if event.repeats_call:
                branch.calls.pop()
            self.retrying.add(branch.id)
            self._set_timer(branch, event.retry_at)
        elif event.to:
            self._enter(branch, event.to)
            branch.error = event
        elif branch.within:
            branch.within.failed.append(event)
            self._remove(branch)

    def _enter(self, branch: Branch, step: str) -> None:
        for inner in branch.opened.branches if branch.opened else ():
            branch.depth = max(branch.depth, inner.depth)
            branch.visits |= {n: c for n, c in inner.visits.items() if c > branch.visits.get(n, 0)}
        branch.opened, branch.calls, branch.failures, branch.error = None, [], 0, None
        if branch.within and branch.ends_at(step):
            branch.within.arrived.append(branch)
            branch.within.size += sum(map(len, branch.updates))
            self._remove(branch)
        elif step != JOIN:  # Else its split opens next.
            branch.step, self.ready[branch.id] = step, branch
            if step != END:
                branch.depth += 1
                branch.visits[step] = branch.visits.get(step, 0) + 1

    def _open(self, owner: Branch, event: events.SplitOpened) -> None:
        split = owner.opened = Split(owner, event.split, owner.step, event.to, event.needs)
        owner.step = JOIN
        for index, step in enumerate(event.steps):
            item = event.items[index] if event.items else owner.item
            branch = Branch(self._count, owner.values, split, item, step, owner.depth)
            branch.visits = dict(owner.visits)
            self.branches[branch.id], self._count = branch, self._count + 1
            split.branches.append(branch)
            self._enter(branch, step)

    def _set_timer(self, branch: Branch, wake_at: int) -> None:
        branch.wake_at = wake_at
        heapq.heappush(self._timers, (wake_at, branch.id))

    def _remove(self, branch: Branch) -> None:
        del self.branches[branch.id]
        self.ready.pop(branch.id, None)
        self.retrying.discard(branch.id)
        if branch.calls:
            self.callers.pop(branch.calls[-1].id, None)
        branch.values, branch.calls = {}, []
