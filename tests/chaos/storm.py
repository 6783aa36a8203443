"""Tasks that write to an outside ledger, under faults on real Kafka; then the promises."""

import argparse
import signal
import time
from collections import Counter
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from msgspec import structs

import remit
from remit.entries import events_of
from remit_schemas import topics
from remit_schemas.events import AttemptStarted
from remit_schemas.events.tools import OutcomeDoubted
from remit_schemas.public import ApprovalDecision, Goal
from tests.chaos.cluster import FLEET_LIMITS, PARTITIONS, TOOL_CONCURRENCY, running_cluster
from tests.simulation.people import AGENTS, make_plan
from tests.simulation.promises import ROWS, Promises
from tests.stack import eventually
from tests.traffic import Traffic

SERVICES = ["executor"] * 3 + ["tools"] * 4 + ["policy"] * 2 + ["approvals", "memory", "audit"]


class Storm:
    def __init__(self, cluster, traffic, seed):
        self.cluster, self.traffic, self.random = cluster, traffic, Random(seed)
        self.goals, self.faults, self.kills = set(), Counter(), []

    def run(self, tasks, faults):
        """Every kind of fault strikes in turn, each amid a burst of tasks."""
        kinds = [self.kill, self.kill_tools, self.freeze, self.scale, self.restart_broker]
        kinds += [self.kill, self.scale, self.restart_registry, self.restart_postgres, self.freeze]
        for number in range(faults):
            self.submit(tasks * (number + 1) // faults - len(self.goals))
            self.attend(self.random.uniform(0.2, 1.2))
            fault = kinds[number % len(kinds)]
            self.faults[fault.__name__] += 1
            fault()
            self.attend(self.random.uniform(0, 4))
        self.finish()

    def submit(self, count):
        for _ in range(count):
            goal_id = f"goal-{self.random.getrandbits(64):x}"
            site = self.random.choice(["plain"] * 19 + ["metered"])
            thread = self.random.choice([None] * 4 + [f"{site}-{len(self.goals) // 20}"])
            plan, agent = make_plan(self.random), self.random.choice(AGENTS)
            self.goals.add(goal_id)
            goal = Goal(goal_id, plan, agent, thread, scope={"site": site})
            if agent == "worker" and self.random.random() < 0.15:
                goal = structs.replace(goal, fleet="crew", run_id=site)
            for _ in range(self.random.choice([1] * 9 + [2])):
                self.traffic.put(topics.GOALS, self.random.choice([goal_id, None]), goal)
        self.traffic.flush()

    def attend(self, seconds):
        """Approves actions. An unknown outcome is answered, so that no line may be doubled."""
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self.traffic.poll(0.1)
            for request in self.traffic.take(topics.REQUESTS):
                if request.status == "pending" and not request.refusal:
                    verb = "respond" if request.kind == "unknown_outcome" else "approve"
                    approver = f"approver-{len(request.approvers)}"
                    decision = ApprovalDecision(
                        request.request_id, verb, approver, message="Checked."
                    )
                    self.traffic.put(topics.DECISIONS, None, decision)

    def finish(self):
        counts, seen, deadline = self.traffic.counts, None, 0
        while min(counts[topics.RESULTS.name], counts[topics.TASK_ROWS.name]) < len(self.goals):
            if seen != counts.total():
                seen, deadline = counts.total(), time.monotonic() + 90
            assert time.monotonic() < deadline, f"Work stopped at {dict(counts)}"
            self.attend(0.2)

    # Faults.

    def kill(self, service=None):
        service = service or self.random.choice([*SERVICES, "gateway"])
        replica = self.random.choice(self.cluster.of(service))
        workers = {entry["worker"] for entry in replica.logged("Restoring.")}
        self.cluster.kill(replica)
        self.kills.append((workers, time.time() * 1000))

    def kill_tools(self):
        self.kill("tools")

    def freeze(self):
        """Past the session timeout, with another replica there to take over."""
        service = self.random.choice(SERVICES)
        frozen = self.random.choice(self.cluster.of(service)).process
        frozen.send_signal(signal.SIGSTOP)
        if len(self.cluster.of(service)) == 1:
            self.cluster.add(service)
        self.attend(self.random.uniform(5, 7))
        frozen.send_signal(signal.SIGCONT)

    def scale(self):
        service = self.random.choice(SERVICES)
        replicas = self.cluster.of(service)
        if len(replicas) == 1:
            self.cluster.add(service)
        else:
            self.cluster.retire(self.random.choice(replicas))

    def restart_broker(self):
        """Of several brokers, it picks one that leads the tools service's log."""
        brokers, name = self.cluster.infrastructure.brokers, topics.EVENTS["tools"].name
        found = self.cluster.reader.log.admin.list_topics(name, timeout=60)
        leader = found.topics[name].partitions[self.random.randrange(PARTITIONS)].leader
        self._restart(
            brokers[sorted(found.brokers).index(leader) if leader in found.brokers else 0]
        )

    def restart_postgres(self):
        self._restart(self.cluster.infrastructure.postgres)

    def restart_registry(self):
        self.kill("registry")

    def _restart(self, server):
        server.kill()
        self.attend(self.random.uniform(0, 5))
        self.cluster.infrastructure.heal()

    # Afterwards.

    def check(self):
        """Gives what happened, in a line."""
        promises = settled_promises(self.cluster)
        for line in (lines := self.cluster.ledger.lines()):
            promises.act(*line)
        promises.check_end(self.goals, bad_inputs=0)
        promises.check_seals(self.cluster.reader)
        once = Counter(key.partition("-k")[0] for tool, key, _ in lines if tool != "look")
        assert set(once.values()) == {1}, "a ledger line is doubled"
        most = max(self._unknown_by_kill(promises.stack), default=0)
        assert most <= TOOL_CONCURRENCY, f"one crash left {most} outcomes unknown"
        assert 0 < promises.fleets.most_at_once() <= FLEET_LIMITS[0], "the fleet ran too many jobs"
        self._check_gateway(promises.results)
        statuses = Counter(r.error_code or r.status for r in promises.results.values())
        return (
            f"{len(self.goals):,} tasks {dict(statuses)} and {len(lines):,} ledger lines under "
            f"{dict(self.faults)}. {promises.counts['OutcomeDoubted']} outcomes were in doubt, at "
            f"most {most} from one crash; {promises.counts['PersonAsked']} went to a person."
        )

    def _unknown_by_kill(self, stack):
        starts, lost = {}, []
        for partition in range(PARTITIONS):
            for window in stack.reader.entries(topics.EVENTS["tools"], partition):
                for entry, event in ((e, x) for _, e in window for x in events_of(e, None)):
                    if isinstance(event, AttemptStarted):
                        starts[entry.stream] = event.worker
                    elif isinstance(event, OutcomeDoubted):
                        lost.append((starts[entry.stream], entry.at))
        return [sum(w in workers and at >= t for w, at in lost) for workers, t in self.kills]

    def _check_gateway(self, results):
        settings, expected = self.cluster.settings, {i: r.status for i, r in results.items()}
        with remit.connect(settings.gateway_url, self.cluster.given["local_key"]) as client:
            eventually(lambda: {t.task_id: t.status for t in client.tasks(limit=None)} == expected)


def settled_promises(cluster):
    """Once audit has caught up with the other services."""

    def caught_up():
        promises = Promises(cluster.snapshot(), *FLEET_LIMITS)
        promises.catch_up()
        rows = sum(len(promises.stack.records(topic)) for topic in ROWS)
        return (
            rows >= sum(promises.counts[n] for names in ROWS.values() for n in names) and promises
        )

    return eventually(caught_up, timeout=120)


def watch(cluster):
    watched = [topics.RESULTS, topics.TASK_ROWS, topics.REQUESTS]
    return Traffic(cluster.settings, watched, keep=[topics.RESULTS, topics.REQUESTS])


def weather(folder, tasks, faults, brokers=1, seed=0):
    with running_cluster(folder, brokers) as cluster, watch(cluster) as traffic:
        storm = Storm(cluster, traffic, seed)
        storm.run(tasks, faults)
        return storm.check()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"tasks": 10_000, "faults": 100, "brokers": 1, "seed": 0}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--folder", type=Path, help="Keeps the logs here.")
    options = vars(parser.parse_args())
    with TemporaryDirectory() as scratch:
        folder = options.pop("folder") or Path(scratch)
        folder.mkdir(exist_ok=True)
        print(weather(folder, **options))
