"""A sandbox that cannot act, on which a recorded task is played again.

Only the executor, policy and approvals exist here. Nothing reads the orders that policy writes, so
no tool, reconcile function or database can be reached, and no agent keeps a provider's model.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import structs

from remit.agent import ModelFunction
from remit.app import App
from remit.entries import events_of
from remit.mcp_replay import stand_ins
from remit.own_tools import HAND_OVER
from remit.progress import Call
from remit.publishing import publications
from remit.replay import fork
from remit.replay.history import History
from remit.replay.recording import Recording
from remit.runtime.service import Context, Effect, Service, Work
from remit.schedule import Schedule
from remit.settings import Settings
from remit.testing.sandbox import Policies, Sandbox, Source
from remit.turn import Turn
from remit.vault import Key
from remit_schemas import topics
from remit_schemas.events.approvals import DecisionReceived
from remit_schemas.messages import CallSettled, Fork
from remit_schemas.public import ApprovalDecision
from remit_schemas.record import About, Record
from remit_schemas.tables import AgentDefinition, PolicyChange

_SERVICES = ("executor", "policy", "approvals")
# Not the environment's, which may name a webhook or a database. No provider is ever called.
_SETTINGS = Settings.model_construct(default_model="local:default")
_REPLY = ("text", "output", "explanation", "warnings", "tool_calls", "objection")


class Stage(Sandbox):
    def __init__(
        self,
        app: Source,
        recording: Recording,
        recorded: History,
        models: Mapping[str, ModelFunction] | None,
        policies: Policies,
    ) -> None:
        self.present = History()
        self.definition: AgentDefinition | None = None
        """Of the task's agent in today's app."""
        self.prompted = False
        """Whether its model is a provider's, which is given the recorded replies."""
        self._recording, self._recorded = recording, recorded
        self._offsets = dict.fromkeys(_SERVICES, 0)
        self._keys: dict[str, Key] = {}
        super().__init__(app, models=models, policies=policies, settings=_SETTINGS)

    def begin(self) -> None:
        goal, forked = self._recorded.goal(self._recording), self._recorded.forked
        if forked:
            origin = forked.origin_task_id, forked.origin_event
            fork.send(Fork(goal, "", *origin, forked.rounds), self.stack.reader)
        else:
            self.stack.put(topics.GOALS, goal.goal_id, goal)
        self.settle()

    def give_outcome(self, call: Call, recorded: Call) -> None:
        assert recorded.outcome
        task_id = self._recording.task_id
        settled = CallSettled(call.id, recorded.outcome, recorded.output, recorded.error)
        self.stack.reader.tell(topics.EXECUTOR_INBOX, [(About(task_id, task_id, task_id), settled)])
        self.settle()

    def give_decision(self, call: Call, given: DecisionReceived) -> None:
        decision = ApprovalDecision(
            call.id,
            given.decision,
            given.approver,
            given.roles,
            given.revision,
            arguments=given.arguments,
            message=given.message,
        )
        self.stack.put(topics.DECISIONS, call.id, decision)
        self.settle()

    def age(self, call: Call, milliseconds: int) -> None:
        """Lets the call's request grow as old as the recorded one was, to escalate or expire."""
        if asked_at := self.present.passages[call.id].asked_at:
            self.advance(max(0, asked_at + milliseconds - self._now()) / 1000)

    def settle(self) -> None:
        super().settle()
        reader = self.stack.reader
        for service, start in self._offsets.items():
            topic = topics.EVENTS[service]
            for record in reader.log.read(topic.name, 0, start):
                self._offsets[service] = record.offset + 1
                if record.key is None:
                    continue
                entry = reader.codec.decode(topic, record.value)
                if entry.key_id not in self._keys:
                    self._keys |= reader.keys([entry.key_id])
                for seq, event in enumerate(
                    events_of(entry, self._keys.get(entry.key_id)), entry.seq
                ):
                    self.present.add(service, entry.stream, seq, entry.at, event)

    def _services(self, app: App) -> dict[str, Service[Any, Any]]:
        (definitions,) = publications(app, "executor", _SETTINGS)
        agents = {name: copy.copy(agent) for name, agent in app.agents.items()}
        for _, definition in definitions.changes([]):
            if isinstance(definition, AgentDefinition) and definition.name == self._recording.agent:
                self.definition = definition
                self.prompted = not callable(agents[definition.name].model)
        for agent in agents.values():
            agent.fallback = []
            if not callable(agent.model):
                # What was recorded has been through these already.
                agent.model, agent.after_model, agent.after_run = _recorded_replies, (), ()
        quiet = tuple(each for each in app.definitions if not isinstance(each, Schedule))
        services = self.stack.deploy(replace(app, agents=agents, definitions=quiet), _SERVICES)
        # A child task has a recorded outcome, as a tool has, so its order must go unread too.
        own = (t.spec for t in app.tools.values() if t.spec.service == "executor")
        unread = [
            structs.replace(s, service="tools") for s in own if not s.name.startswith(HAND_OVER)
        ]
        for spec in (*stand_ins(app, self._recorded), *unread):
            self.stack.put(topics.CATALOG, spec.name, spec)
        if self.prompted:
            executor, answers = services["executor"], self._answers()
            effect = partial(_prompt, executor.effect, answers)
            services["executor"] = replace(executor, effect=effect)
        return {name: _without_budgets(service) for name, service in services.items()}

    def _answers(self) -> list[dict[str, Any]]:
        """Fields of a `ModelAnswered` for each step, and for the one that the record lacks."""
        recorded, stopping = self._recorded, self._recorded.progress.stopping
        answers = [{name: getattr(s.reply, name) for name in _REPLY} for s in recorded.steps]
        code = stopping.error_code if stopping else ""
        return [*answers, {"error_code": code or "model_error", "error": "No reply is recorded."}]

    def _will_retry(self) -> bool:
        """A task that is busy here awaits a recorded outcome, which no time will bring."""
        return bool(self._shards["executor"].streams.next_timer())


def _without_budgets(service: Service[Any, Any]) -> Service[Any, Any]:
    """What a budget has left depends on other tasks and on time, which one record cannot tell."""
    if (apply := service.tables.get(topics.POLICIES)) is None:
        return service

    def change(world: Any, made: PolicyChange) -> None:
        policies = [structs.replace(policy, budgets=[]) for policy in made.activated]
        apply(world, structs.replace(made, activated=policies))

    return replace(service, tables={**service.tables, topics.POLICIES: change})


def _recorded_replies(turn: Turn) -> str:
    """Stands in for a provider. `_prompt` fills in its empty reply."""
    return ""


def _prompt(
    real: Callable[[Any, Work, Context[Any]], Effect],
    answers: list[dict[str, Any]],
    task: Any,
    work: Work,
    ctx: Context[Any],
) -> Effect:
    """A `Reply` could not carry all that providers write, such as arguments that are not JSON."""
    effect = real(task, work, ctx)

    def outcome(value: Any, error: BaseException | None, ms: int) -> Record:
        empty: Any = effect.outcome(value, error, ms)
        answer: Record = structs.replace(empty, **answers[empty.step])
        return answer

    return effect._replace(outcome=outcome)
