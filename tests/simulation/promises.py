"""The promises, checked against the committed log and the outside ledger. It uses no rule."""

import json
from collections import Counter, defaultdict

from remit.entries import events_of
from remit_audit.verify import verify
from remit_schemas import topics
from remit_schemas.events import AttemptStarted, approvals, executor, policy, threads, tools
from remit_schemas.events.audit import Sealed
from tests.simulation.fleet_checks import FleetPromises
from tests.simulation.many_agents import EXPECTED

ROWS = {
    topics.TASK_ROWS: ("TaskFinished",),
    topics.MODEL_CALL_ROWS: ("ModelReplied", "ModelFailed", "HistorySummarized"),
    topics.POLICY_DECISION_ROWS: ("VerdictGiven",),
    topics.TOOL_CALL_ROWS: ("AttemptEnded", "OperationEnded"),
    topics.APPROVAL_ROWS: ("DecisionRuled", "RequestSettled"),
}
LIMITS = {"pay": 3, "*": 12, "tokens": 80}
"""Of the budgets in policy.yaml. Every model call costs the same, so all three are exact."""


class Promises:
    def __init__(self, stack, *fleet_limits):
        self.stack, self.ledger = stack, Counter()
        self._used_keys, self._voided = set(), set()
        self._next, self._keys, self._seq = Counter(), {}, {}
        self.history = defaultdict(list)
        self.results, self.requests = {}, {}
        self.allowed = defaultdict(list)
        self.admitted, self.accepted, self.finished = set(), set(), set()
        self.delegations, self.inputs = set(), {}
        self.starts, self.reruns, self.counts = Counter(), Counter(), Counter()
        self.metered, self.lent, self.signers = Counter(), set(), set()
        self.turns, self.forwarded = defaultdict(list), set()
        self.children = {}
        """The parent of each live child task."""
        self.fleets = FleetPromises(*fleet_limits)
        self.running = {}
        """The worker of each tool call that the log says is under way."""

    def catch_up(self):
        for _, stored in self._new(topics.KEYS):
            self._keys[stored.key_id] = self.stack.reader.vault.unwrap(stored.key_id, stored.key)
        for service in topics.SERVICES:
            for partition, entry in self._new(topics.EVENTS[service]):
                events = events_of(entry, self._keys.get(entry.key_id))
                if events:
                    self._follow(service, partition, entry, events)
        assert not self.finished.intersection(self.children.values()), "a child outlived its parent"
        self.fleets.check_now()
        for _, result in self._new(topics.RESULTS):
            assert result.task_id not in self.results, f"{result.task_id} has two results"
            self.results[result.task_id] = result
        for _, request in self._new(topics.REQUESTS):
            self.requests[request.request_id] = request

    def think(self, task_id):
        self.catch_up()
        assert self.fleets.attempts(task_id) & self.admitted, (
            f"the model of {task_id} ran without a verdict"
        )

    def void(self, key):
        if key not in self._used_keys:
            self._voided.add(key)
        return key in self._voided

    def act(self, tool, key, arguments):
        if key in self._voided:
            raise PermissionError("This key was voided.")
        self.catch_up()
        call_id = key.partition("-k")[0]
        verdicts = [v for v in self.allowed[call_id] if json.loads(v.arguments) == arguments]
        assert verdicts, f"{tool} ran in {call_id} with no verdict for {arguments}"
        quorum = {"wire": 1, "pay": 2 * (arguments["amount"] > 80)}.get(tool, 0)
        assert len(set(verdicts[0].approvers)) >= quorum, f"{call_id} ran without its approvals"
        self._used_keys.add(key)
        runs = self.ledger[call_id] = self.ledger[call_id] + 1
        assert runs <= self.starts[call_id], f"{call_id} ran before its start was committed"
        if tool == "look":
            assert key == call_id, f"the idempotency key of {call_id} changed"
        else:
            assert runs <= 1 + self.reruns[call_id], f"{tool} ran twice for {call_id}"

    def check_state(self, service, shard):
        """What the shard has, from memory and checkpoints, is what the log alone gives."""
        self.catch_up()
        folded = {}
        for (name, partition, stream), history in self.history.items():
            if (name, partition) == (service.name, shard.partition):
                state = service.initial(stream)
                for about, event in history:
                    state.about = about
                    service.evolve(state, event)
                if not state.done:
                    folded[stream] = repr(state)
        streams = map(shard.streams.get, {*shard.streams.loaded, *shard.store.live()})
        held = {stream.id: repr(stream.state) for stream in streams if stream.seq}
        assert held == folded, f"{service.name} differs from its log"

    def check_end(self, goals, bad_inputs):
        self.catch_up()
        assert self.results.keys() == goals, f"{goals - self.results.keys()} have no result"
        assert self.accepted == self.finished, f"{self.accepted - self.finished} never ended"
        assert all(map(self.allowed.get, self.delegations)), "a child began without a verdict"
        self.fleets.check_end(self.results)
        letters = Counter((d.topic, d.partition, d.offset) for d in self._all(topics.DEAD_LETTERS))
        assert set(letters.values()) <= {1}, "an input has two dead letters"
        assert len(letters) == bad_inputs, f"{len(letters)} dead letters for {bad_inputs} faults"
        for topic, names in ROWS.items():
            ids = [row.event_id for row in self._all(topic)]
            expected = sum(self.counts[name] for name in names)
            assert len(ids) == len(set(ids)) == expected, f"{topic.name} is not exact"
        assert not self.running, f"{self.running} never ended"
        assert not any(self.turns.values()), f"{self.turns} never left their threads"
        assert not self.forwarded, f"{self.forwarded} are still forwarded"
        assert not self.lent, f"{self.lent} were never given back"
        assert "pending" not in {request.status for request in self.requests.values()}
        for result in self.results.values():
            assert result.error_code != "internal", f"{result.task_id} lost its content"
            if result.output and (expected := EXPECTED.get(result.agent)):
                assert result.output == expected(self.inputs[result.task_id]), f"{result} is wrong"
            for call in result.tool_invocations:
                assert call.outcome, f"{call.call_id} has no outcome"
                if call.tool in ("pay", "wire", "ship"):
                    self._check_truth(call, call.call_id in self.ledger)

    def check_seals(self, reader):
        """Gives the unsealed tails."""
        report = verify(reader, self.signers)
        assert report.records and not report.faults, report.faults
        return report.unsealed

    def _check_truth(self, call, acted):
        if call.outcome == "ok":
            assert acted, f"{call.call_id} is reported done, and never ran"
        elif not self.starts[call.call_id]:
            assert not acted, f"{call.call_id} ran, and is reported {call.outcome}"
        else:
            assert "did not run" not in (call.error or ""), f"{call.call_id} may have run"

    def _follow(self, service, partition, entry, events):
        place = service, partition, entry.stream
        assert entry.seq in (0, self._seq.get(place)), f"{place} has a gap or a repeat"
        self._seq[place] = entry.seq + len(events)
        if service == "executor":
            self.fleets.follow(entry, events)
        if entry.seq == 0:
            self.history[place] = []
        for event in events:
            self.history[place].append((entry.about, event))
            self._note(service, entry, event)

    def _note(self, service, entry, event):
        stream = entry.stream
        if entry.about.scope.get("site") == "metered":
            self._meter(event)
        match event:
            case threads.TurnQueued():
                self.turns[stream].append(event.task_id)
            case threads.TurnEnded():
                self.turns[stream].remove(event.task_id)
            case executor.TaskDelegated():
                assert event.call_id not in self.delegations, f"{event.call_id} has two children"
                self.delegations.add(event.call_id)
                self.children[stream] = event.parent_task_id
            case executor.TaskFinished():
                self.finished.add(stream)
                self.children.pop(stream, None)
            case executor.TaskAdmitted() if entry.about.home != stream:
                assert stream not in self.turns[entry.about.home][1:], f"{stream} jumped its queue"
            case executor.GoalForwarded():
                self.forwarded.add(stream)
            case executor.ForwardingEnded():
                self.forwarded.remove(stream)
            case Sealed():
                self.signers.add(event.signer)
            case policy.AllowanceLent():
                self.lent.add((stream, event.draw_id))
            case policy.AllowanceSettled():
                self.lent.discard((stream, event.draw_id))
            case executor.TaskAccepted():
                assert stream not in self.accepted, f"{stream} started twice"
                self.accepted.add(stream)
                self.inputs[stream] = event.input
            case policy.VerdictGiven(verdict="allow", capability="task:run"):
                self.admitted.add(entry.about.task_id)
            case policy.VerdictGiven(verdict="allow"):
                self.allowed[event.call_id].append(event)
                self.reruns[event.call_id] += bool(event.approvers) and stream != event.call_id
            case AttemptStarted() if service == "tools":
                assert stream not in self.running, f"{stream} was started while it ran"
                self.starts[stream] += 1
                self.running[stream] = event.worker
            case tools.OutcomeDoubted():
                assert self.running.pop(stream), f"{stream} is in doubt and had no start"
            case tools.AttemptEnded() | tools.ReconcileFailed() | tools.CallClosed():
                self.running.pop(stream, None)
        has_no_row = isinstance(event, approvals.RequestSettled) and event.status != "expired"
        if not has_no_row and getattr(event, "outcome", "") != "cancelled":
            self.counts[type(event).__name__] += 1

    def _meter(self, event):
        if isinstance(event, executor.ModelReplied):
            self.metered["tokens"] += event.input_tokens
        elif isinstance(event, policy.VerdictGiven) and event.verdict == "allow":
            self.metered.update([event.capability, "*"])
        for name, limit in LIMITS.items():
            assert self.metered[name] <= limit, f"{name} went over its budget"

    def _new(self, topic):
        for partition in range(self.stack.log.partitions):
            place = topic.name, partition
            if self.stack.log.places[place].end > self._next[place]:
                records = list(self.stack.log.read(*place, self._next[place]))
                self._next[place] = self.stack.log.places[place].end
                decode = self.stack.reader.codec.decode
                yield from ((partition, decode(topic, r.value)) for r in records if r.value)

    def _all(self, topic):
        return self.stack.records(topic)
