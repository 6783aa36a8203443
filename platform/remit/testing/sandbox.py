"""An app in memory, with the client's verbs. Each verb returns once nothing more can happen."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from os import PathLike
from pathlib import Path
from random import Random
from typing import Any, Unpack

from msgspec import structs

from remit.agent import Agent, ModelFunction
from remit.app import App
from remit.client import verbs
from remit.client.bodies import new_id
from remit.client.inputs import Input, as_json
from remit.client.views import Task, TrailEvent
from remit.clock import now
from remit.documents import sending
from remit.errors import RemitError
from remit.fleet import Fleet
from remit.log.memory import MemoryLog
from remit.replay import fork
from remit.replay.recording import Recording
from remit.runtime.pool import ThreadPool
from remit.runtime.service import Service
from remit.runtime.shard import Replica, Shard
from remit.runtime.slots import Slots
from remit.runtime.tuning import Tuning
from remit.schedule import Schedule
from remit.settings import Settings
from remit.testing.fleets import FleetVerbs
from remit.testing.stack import MemoryStack
from remit_schemas import topics
from remit_schemas.events.approvals import DecisionRuled
from remit_schemas.public import ApprovalDecision, ApprovalRequest, StreamEvent, TaskControl
from remit_schemas.record import Record
from remit_schemas.topics import Topic

_POOL = ThreadPool()

Source = str | PathLike[str] | Agent | Sequence[Agent | Fleet | Schedule]
Policies = Sequence[str | PathLike[str]] | None


class Sandbox(FleetVerbs):
    def __init__(
        self,
        app: Source,
        *,
        models: Mapping[str, ModelFunction] | None = None,
        policies: Policies = None,
        settings: Settings | None = None,
    ) -> None:
        """
        An app's folder runs under its policies; bare agents are granted their own tools.
        `models` gives agents, by name, a function in place of their model.
        `policies` names the policy files to run under instead.
        """
        self._skipped_ms = 0
        self._woken = threading.Event()
        self._shards: dict[str, Shard] = {}
        self._retired: list[Shard] = []
        self._running: dict[str, Service[Any, Any]] = {}
        self.stack = MemoryStack(MemoryLog(clock=self._now), settings or Settings.load())
        self.deploy(app, models=models, policies=policies)

    def deploy(
        self,
        app: Source,
        *,
        models: Mapping[str, ModelFunction] | None = None,
        policies: Policies = None,
    ) -> None:
        """Replaces the running app, as a new release would. Waiting tasks carry over."""
        loaded = _load(app, models or {}, policies)
        self.close()
        self._running = self._services(loaded)
        for name, service in self._running.items():
            if old := self._shards.get(name):
                if name == "memory":  # Its index stands in for the database, which stays.
                    continue
                old.hand_over()
                self._retired += [old] if old.jobs.abandoned else []
            slots = Slots(service.concurrency)
            replica = Replica(
                service,
                self.stack.reader,
                _POOL,
                slots,
                self._now,
                Random(),
                tuning=Tuning(patience_ms=0),
            )
            self._shards[name] = Shard(replica, 0, self._woken.set)
            self._shards[name].open()
        self.settle()

    def close(self) -> None:
        """Ends the app's MCP servers now, and not when the sandbox is collected."""
        for service in self._running.values():
            service.close()

    def run(
        self,
        agent: verbs.AgentRef,
        input: Input,
        *,
        requested_by: str | None = None,
        **options: Unpack[verbs.GoalOptions],
    ) -> Task:
        goal = structs.replace(
            verbs.goal(agent, input, **options).record(), requested_by=requested_by
        )
        self._send(topics.GOALS, goal.goal_id, goal)
        return self.task(goal.goal_id)

    def prompt(
        self,
        agent: verbs.AgentRef,
        text: str,
        thread: str | None = None,
        *,
        mode: str | None = None,
        **options: Any,
    ) -> Task:
        """Like `run`, as a turn of that thread. With none it begins one: see `thread_id`."""
        return self.run(agent, text, thread_id=thread or new_id(), thread_mode=mode, **options)

    def ingest(
        self, source: sending.Source, scope: Mapping[str, str] | None = None, subject: str = ""
    ) -> None:
        """Adds documents: a file, a folder, or texts by their names."""
        sending.ingest(self.stack.reader, source, scope, subject)
        self.settle()

    def stop_thread(self, thread: str) -> None:
        self._send(topics.CONTROLS, thread, TaskControl(thread, "stop_thread"))

    def streamed(self, task: verbs.TaskRef) -> list[StreamEvent]:
        """What the watchers of a task that ran with `stream=True` were told."""
        return self.stack.records(topics.STREAM, verbs.task_id(task))

    def task(self, task: verbs.TaskRef) -> Task:
        task_id = verbs.task_id(task)
        if (found := self.stack.tasks([task_id]).get(task_id)) is None:
            raise RemitError(f"There is no task {task_id!r}. Start one with `run`.")
        pending = [r for r in self.approvals() if task_id in (r.task_id, r.root_task_id)]
        return Task.of(*found, pending)

    wait = task

    def approvals(self) -> list[ApprovalRequest]:
        """The pending requests, oldest first."""
        latest = {request.request_id: request for request in self.stack.records(topics.REQUESTS)}
        return [request for request in latest.values() if request.status == "pending"]

    def approve(
        self, request: verbs.RequestRef, *, approver: str = "approver", roles: Sequence[str] = ()
    ) -> Task:
        """Like every decision, gives the goal's task as it then stands. A refusal raises."""
        return self._decide(request, "approve", approver, roles)

    def reject(
        self,
        request: verbs.RequestRef,
        message: str | None = None,
        *,
        approver: str = "approver",
        roles: Sequence[str] = (),
    ) -> Task:
        return self._decide(request, "reject", approver, roles, message=message)

    def respond(
        self,
        request: verbs.RequestRef,
        message: str,
        *,
        approver: str = "approver",
        roles: Sequence[str] = (),
    ) -> Task:
        return self._decide(request, "respond", approver, roles, message=message)

    def edit(
        self,
        request: verbs.RequestRef,
        arguments: Mapping[str, object],
        *,
        approver: str = "approver",
        roles: Sequence[str] = (),
    ) -> Task:
        text = as_json("arguments", dict(arguments))
        return self._decide(request, "edit", approver, roles, arguments=text)

    def cancel(self, task: verbs.TaskRef) -> Task:
        return self._control(task, "cancel")

    def pause(self, task: verbs.TaskRef) -> Task:
        return self._control(task, "pause")

    def resume(self, task: verbs.TaskRef) -> Task:
        return self._control(task, "resume")

    def migrate(self, task: verbs.TaskRef) -> Task:
        return self._control(task, "migrate")

    def recording(self, task: verbs.TaskRef) -> Recording:
        """The task's events so far, to `save` or to give to `remit.testing.replay`."""
        found, trail = self.task(task), []
        for service, topic in topics.EVENTS.items():
            for entry, events in self.stack.entries(service, found.task_id):
                trail += TrailEvent.all_of(topic.name, entry, events)
        return Recording.of(found, sorted(trail, key=lambda event: event.at))

    def fork(self, task: verbs.TaskRef, at: int, *, requested_by: str = "forker") -> Task:
        """Starts a new task from the event with that number, as `remit replay --fork-at` does."""
        message = fork.plan(self.recording(task), at, requested_by).fork
        fork.send(message, self.stack.reader)
        self.settle()
        return self.task(message.goal.goal_id)

    def advance(self, by: float | timedelta) -> None:
        """Moves the clock on, in one leap, so that requests expire, and times come and pass."""
        self._skipped_ms += round(1000 * (by.total_seconds() if isinstance(by, timedelta) else by))
        self.settle()

    def settle(self) -> None:
        """Runs until every task has ended or waits. The delay before a retry is skipped."""
        shards = self._shards.values()
        while True:
            self._woken.clear()
            for shard in self._retired:
                shard.forward_outcomes()
            if any([shard.decide() | shard.commit() for shard in shards]):  # noqa: C419
                continue
            timers = [time for shard in shards if (time := shard.streams.next_timer())]
            if any(shard.jobs.running for shard in shards):
                due = min(shard.next_due() for shard in shards)
                self._woken.wait((due - self._now()) / 1000)
            elif timers and (self._will_retry() or min(timers) <= self._now()):
                self._skipped_ms += max(0, min(timers) - self._now())
            else:
                return

    def _services(self, app: App) -> dict[str, Service[Any, Any]]:
        return self.stack.deploy(app)

    def _will_retry(self) -> bool:
        """A task that waits for a person is not busy, but another of its calls may be retrying."""
        executor, tools = self._shards["executor"].streams, self._shards["tools"].streams
        return bool(executor.busy or tools.next_timer())

    def _send(self, topic: Topic, key: str, *records: Record) -> None:
        letters = len(self.stack.records(topics.DEAD_LETTERS))
        for record in records:
            self.stack.put(topic, key, record)
        self.settle()
        for letter in self.stack.records(topics.DEAD_LETTERS)[letters:]:
            raise RemitError(f"{letter.reason}: {letter.detail}")

    def _now(self) -> int:
        return now() + self._skipped_ms

    def _control(self, task: verbs.TaskRef, action: str) -> Task:
        task_id = verbs.task_id(task)
        self._send(topics.CONTROLS, task_id, TaskControl(task_id, action))
        return self.task(task_id)

    def _decide(
        self, request: verbs.RequestRef, verb: str, approver: str, roles: Sequence[str], **more: Any
    ) -> Task:
        request_id = request if isinstance(request, str) else request.request_id or ""
        revision = None if isinstance(request, str) else request.revision
        known = self.stack.records(topics.REQUESTS, request_id)
        if not known:
            raise RemitError(f"There is no request {request_id!r}. See `approvals()`.")
        decision = ApprovalDecision(
            request_id, verb, approver, list(roles), revision, new_id(), **more
        )
        self._send(topics.DECISIONS, request_id, decision)
        for _, event in self.stack.events("approvals", known[-1].task_id):
            ruled = isinstance(event, DecisionRuled) and event.decision_id == decision.decision_id
            if ruled and not event.accepted:
                raise RemitError(f"The decision was refused. {event.refusal}")
        return self.task(known[-1].root_task_id)


def _load(source: Source, models: Mapping[str, ModelFunction], policies: Policies) -> App:
    if isinstance(source, str | PathLike):
        app = App.load(Path(source))
    else:
        app = App.of([source] if isinstance(source, Agent) else source, None)
    if policies is not None:
        app = replace(app, policy_files=[Path(path) for path in policies])
    return app.with_models(models)
