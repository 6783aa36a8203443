"""Crashes, restarts and lost caches, on real Kafka. `make chaos` runs the long storm."""

import json
import shutil
import signal
from random import Random

import psycopg
import pytest

import remit
from remit.log import Outgoing
from remit.log.admin import create_topics
from remit.registry.client import HttpRegistry
from remit.runtime.shard import Replica, Shard
from remit.runtime.slots import Slots
from remit_schemas import topics
from tests.chaos.cluster import PARTITIONS, running_cluster
from tests.chaos.storm import Storm, settled_promises, watch, weather
from tests.simulation.simulator import deployed
from tests.stack import eventually


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.wait_until_ready()
    return shared_cluster


@pytest.fixture
def client(cluster):
    with remit.connect(
        cluster.settings.gateway_url, cluster.given["local_key"], person="requester"
    ) as client:
        yield client


@pytest.fixture
def approver(cluster):
    with remit.connect(
        cluster.settings.gateway_url, cluster.given["local_key"], person="approver"
    ) as client:
        yield client


def plan(tool, **arguments):
    return json.dumps([[[tool, arguments]]])


def submit(client, agent, text):
    return client.submit(agent, text, scope={"site": "plain"})


def runs(cluster, call_id):
    return sum(key == call_id for _, key, _ in cluster.ledger.lines())


def start_holding(cluster, client):
    before = len(cluster.ledger.lines("hold"))
    task = submit(client, "extreme", plan("hold"))
    eventually(lambda: len(cluster.ledger.lines("hold")) > before)
    return task


def park(client, count):
    tasks = [submit(client, "worker", plan("wire", amount=7)) for _ in range(count)]
    return [client.wait(task, timeout=120) for task in tasks]


def assert_each_runs_once_when_approved(cluster, approver, parked):
    for task in parked:
        approver.approve(task.requests[0])
    for task in parked:
        (call,) = approver.wait(task, timeout=120).tool_invocations
        assert (call.outcome, runs(cluster, call.call_id)) == ("ok", 1)


@pytest.mark.xdist_group("storm")  # It has a cluster of its own.
def test_a_storm_of_faults_loses_nothing_and_repeats_nothing(tmp_path):
    assert weather(tmp_path, tasks=500, faults=10).startswith("500 tasks")


def test_a_rolling_restart_under_load_causes_no_unknown_outcome(cluster):
    before = settled_promises(cluster)
    with watch(cluster) as traffic:
        storm = Storm(cluster, traffic, seed=1)
        storm.goals |= before.results.keys()
        for service in "tools", "executor", "policy", "approvals", "tools":
            old, new = cluster.of(service)[0], cluster.add(service)
            while not new.is_ready():
                storm.submit(20)
                storm.attend(0.5)
            storm.submit(60)
            storm.attend(0.4)
            assert cluster.retire(old).wait(120) == 0
        storm.finish()

    after = settled_promises(cluster)
    assert after.results.keys() == storm.goals
    assert after.counts["AttemptHandedOver"] > before.counts["AttemptHandedOver"]
    assert after.counts["OutcomeDoubted"] == before.counts["OutcomeDoubted"]


def test_replicas_come_and_go_while_a_slow_call_runs(cluster, client):
    task = start_holding(cluster, client)
    (old,), new = cluster.of("tools"), cluster.add("tools")
    eventually(new.is_ready)
    leaving = cluster.retire(old)
    eventually(lambda: len(new.logged("Serving.")) == PARTITIONS)
    assert leaving.poll() is None, "it must wait for its running call"

    (cluster.folder / task.task_id).touch()

    (call,) = client.wait(task, timeout=120).tool_invocations
    assert (call.output, runs(cluster, call.call_id)) == ('"let go"', 1)
    assert leaving.wait(120) == 0
    assert len(new.logged("Restoring.")) == PARTITIONS
    assert client.approvals(status="all", task=task) == []


def test_a_call_cut_off_by_a_crash_runs_again_only_on_a_persons_order(cluster, client, approver):
    task = start_holding(cluster, client)
    cluster.kill(*cluster.of("tools"))

    waiting = client.wait(task, timeout=120)
    (request,), (call,) = waiting.requests, waiting.tool_invocations
    assert (request.kind, runs(cluster, call.call_id)) == ("unknown_outcome", 1)

    (cluster.folder / task.task_id).touch()
    approver.approve(request)
    assert client.wait(task, timeout=120).status == "completed"
    assert runs(cluster, call.call_id) == 2


def test_a_frozen_replicas_late_result_withdraws_the_question(cluster, client):
    task = start_holding(cluster, client)
    (frozen,) = cluster.of("tools")
    frozen.process.send_signal(signal.SIGSTOP)
    cluster.add("tools")
    (request,) = client.wait(task, timeout=120).requests

    (cluster.folder / task.task_id).touch()
    frozen.process.send_signal(signal.SIGCONT)

    eventually(lambda: client.task(task).done)
    (call,) = client.task(task).tool_invocations
    assert (call.outcome, runs(cluster, call.call_id)) == ("ok", 1)
    eventually(lambda: client.approval(request.request_id).status == "withdrawn")
    cluster.retire(frozen).wait(120)


def test_a_tool_that_kills_its_process_ends_in_a_clear_failure(cluster, client):
    task = client.wait(submit(client, "extreme", plan("die_repeatably")), timeout=200)

    (call,) = task.tool_invocations
    assert "its process stopped" in call.error
    assert (task.status, runs(cluster, call.call_id)) == ("completed", 3)


def test_a_model_that_kills_its_process_fails_its_task_alone(cluster, client):
    deadly, other = submit(client, "deadly", ""), submit(client, "extreme", "[]")

    assert client.wait(deadly, timeout=200).error_code == "model_error"
    assert client.wait(other, timeout=200).status == "completed"


def test_a_large_result_works_and_a_huge_one_is_refused(client):
    large = client.wait(submit(client, "extreme", plan("produce", size=5_000_000)))
    huge = client.wait(submit(client, "extreme", plan("produce", size=50_000_000)))

    assert large.tool_invocations[0].outcome == "ok"
    assert huge.tool_invocations[0].error.startswith("payload_too_large")


def test_bad_input_is_a_dead_letter_and_a_registry_outage_is_not(cluster, client):
    fields = [{"name": name, "type": "string"} for name in ("goal_id", "input")]
    schema = json.dumps({"type": "record", "name": "Unseen", "fields": fields})
    schema_id = HttpRegistry(cluster.settings.schema_registry_url).register(
        topics.GOALS.subject, schema
    )
    prefix = b"\0" + schema_id.to_bytes(4)
    values = [prefix + b"\x0cunseen\x04[]", prefix + b"\xff", b"{}", b"\0\0\0\x7f\0", b"", None]
    cluster.retire(*cluster.of("registry"), signal.SIGKILL).wait()

    cluster.reader.log.send([Outgoing(topics.GOALS.name, 0, None, value) for value in values])
    eventually(lambda: cluster.of("executor")[0].logged("Waiting for the schema registry."))
    eventually(cluster.add("registry").is_ready)

    eventually(lambda: len(client.dead_letters()) == 5)
    reasons = [letter.reason for letter in sorted(client.dead_letters(), key=lambda d: d.offset)]
    assert reasons == ["broken_avro", "not_avro", "unknown_schema", "empty_value", "empty_value"]
    assert client.wait("unseen", timeout=120).error_code == "unknown_agent"


def test_the_broker_restarts_while_a_service_is_restoring(cluster, client, approver):
    parked = park(client, 10)
    cluster.retire(*cluster.of("executor")).wait(120)
    executor = cluster.add("executor")
    while not executor.logged("Restoring."):
        assert executor.process.poll() is None

    cluster.infrastructure.brokers[0].kill()
    cluster.infrastructure.heal()

    assert_each_runs_once_when_approved(cluster, approver, parked)


def test_a_call_that_runs_through_a_long_outage_of_kafka_is_never_in_doubt(cluster, client):
    task = start_holding(cluster, client)
    (tools,) = cluster.of("tools")
    stopped = "The partition stopped, and will be restored."
    failures, serving = len(tools.logged(stopped)), len(tools.logged("Serving."))

    cluster.infrastructure.brokers[0].kill()
    eventually(lambda: len(tools.logged(stopped)) > failures, timeout=120)  # Its hand-over failed.
    cluster.infrastructure.heal()
    eventually(lambda: len(tools.logged("Serving.")) >= serving + PARTITIONS, timeout=120)
    (cluster.folder / task.task_id).touch()

    assert client.wait(task, timeout=120).status == "completed"
    assert client.approvals(status="all", task=task) == []


def test_with_every_cache_deleted_the_log_gives_the_same_state(cluster, client, approver):
    parked = park(client, 10)
    tasks = client.tasks(limit=None)
    eventually(
        lambda: all(
            list(cluster.reader.log.read("remit.approvals.checkpoints", p))
            for p in range(PARTITIONS)
        )
    )
    settled_promises(cluster)  # A stopped audit service would never catch up.
    cluster.stop_services()
    before = settled_promises(cluster)
    assert_state_follows_from_the_log(cluster, before)

    delete_every_cache(cluster)

    assert_state_follows_from_the_log(cluster, before)
    cluster.start_services()
    eventually(lambda: client.tasks(limit=None) == tasks)
    assert [client.task(task) for task in parked] == parked
    assert_each_runs_once_when_approved(cluster, approver, parked)
    after = settled_promises(cluster)
    for line in cluster.ledger.lines():
        if line[0] in ("pay", "wire", "ship", "look"):
            after.act(*line)
    after.check_end(after.results.keys(), bad_inputs=len(client.dead_letters()))
    after.check_seals(cluster.reader)
    assert after.accepted == before.accepted
    assert after.counts["CallOrdered"] == before.counts["CallOrdered"] + len(parked)


def assert_state_follows_from_the_log(cluster, promises):
    for service in deployed()[1].values():
        replica = Replica(service, cluster.reader, None, Slots(0), lambda: 1, Random())
        for partition in range(PARTITIONS):
            shard = Shard(replica, partition, lambda: None)
            shard.open()
            promises.check_state(service, shard)
            shard.close()


def delete_every_cache(cluster):
    """Checkpoints, local stores, databases and consumer offsets."""
    admin = cluster.reader.log.admin
    names = [topic.name for topic in topics.CHECKPOINTS.values()]
    groups = [f"remit.{service}" for service in topics.SERVICES]
    for deleted in (
        *admin.delete_topics(names).values(),
        *admin.delete_consumer_groups(groups).values(),
    ):
        deleted.result()
    eventually(lambda: not set(names) & admin.list_topics().topics.keys())
    create_topics(admin, cluster.settings)
    for store in cluster.folder.glob("store-*"):
        shutil.rmtree(store)
    with psycopg.connect(cluster.given["database_url"]) as connection:
        connection.execute("drop schema if exists remit_gateway, remit_memory cascade")
