"""The read model holds no truth: it comes back from the log, whatever was lost."""

import os
import signal
from contextlib import contextmanager

import psycopg
import pytest
from confluent_kafka import Producer

from remit.client import Client, GatewayError
from remit.client.bodies import GoalBody
from remit.deploy import open_reader
from remit.log import Outgoing, partition_of
from remit_gateway.model.rows import unpack
from remit_schemas import topics
from tests.e2e.gateway.replica import replica
from tests.stack import eventually


def sql(stack, statement):
    with psycopg.connect(stack.settings.require("database_url"), autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def answers(client):
    tasks = client.tasks(limit=None)
    details = [(client.task(task), client.trail(task)) for task in tasks[:10]]
    requests = client.approvals(status="all", limit=None)
    threads = [client.thread(thread) for thread in client.threads(limit=5)]
    return tasks, details, threads, requests, client.dead_letters(), client.keys()


@contextmanager
def second_gateway(stack):
    with replica(stack) as other:
        yield Client(other.url, stack.settings.require("local_key"))


@pytest.mark.parametrize(
    "loss",
    [
        "drop schema remit_gateway cascade",
        "drop table remit_gateway.tasks",
        "truncate remit_gateway.progress, remit_gateway.tasks, remit_gateway.levels, "
        "remit_gateway.requests, remit_gateway.letters, remit_gateway.threads, remit_gateway.turns",
    ],
)
def test_the_same_answers_come_back_from_the_log(stack, client, approver, loss):
    done, _ = client.run("support", "refund A-1"), client.run("support", "refund A-2")
    approver.approve(done.requests[0])
    client.wait(done)
    client.prompt("scribe", "two", client.prompt("scribe", "one"))
    before = answers(client)

    sql(stack, loss)

    assert answers(client) == before


def test_the_database_holds_no_content(stack, client):
    client.run("support", "refund private-order", context={"note": "private-order"})
    client.prompt("scribe", "private-order")

    for table in "tasks", "requests", "letters", "sent", "threads", "turns", "claims":
        dump = str(sql(stack, f"select * from remit_gateway.{table}"))
        assert "private-order" not in dump
        assert table != "tasks" or "requester-1" in dump


def test_a_tombstone_removes_a_request_and_an_aborted_one_does_not(stack, client):
    kept, removed = (client.run("support", "refund A-1").requests[0].request_id for _ in range(2))
    log = open_reader(stack.settings).log
    kept_at, removed_at = (partition_of(name.encode(), 3) for name in (kept, removed))
    config = {"bootstrap.servers": stack.settings.bootstrap_servers, "transactional.id": "aborts"}
    producer = Producer(config)
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topics.REQUESTS.name, None, kept, kept_at)
    producer.flush()
    producer.abort_transaction()

    log.send([Outgoing(topics.REQUESTS.name, removed_at, removed.encode(), None)])

    assert client.approval(kept).status == "pending"
    with pytest.raises(GatewayError, match="no request"):
        client.approval(removed)


def test_replicas_share_the_database_and_store_each_entry_once(stack, client):
    with second_gateway(stack) as other:
        sent = client.submit_all(GoalBody(f"total A-{n}") for n in range(40))
        tasks = [(other, client)[n % 2].wait(each.task_id) for n, each in enumerate(sent)]
        key = client.create_key("on-both", ["auditor"])

        assert {task.status for task in tasks} == {"completed"}
        assert other.revoke_key(key.name).revoked
        assert answers(other) == answers(client)
    for (packed,) in sql(stack, "select positions from remit_gateway.tasks"):
        assert len(set(unpack(packed))) == len(list(unpack(packed)))


@pytest.mark.parametrize("name", ["postgres", "registry", "gateway", "kafka"])
def test_a_client_sits_out_a_crash(stack, client, approver, name):
    task = client.run("support", "refund A-1")
    approver.task(task)

    os.kill(stack.pids(name)[0], signal.SIGKILL)

    approver.approve(task.requests[0])
    assert eventually(lambda: client.wait(task).output) == "paid 40 for A-1"
    assert client.run("support", "total A-1").output == "40.0"
    stack.wait_until_ready()


def test_stranded_tasks_are_listed_and_migrated_after_a_new_deployment(stack, client, approver):
    task = client.run("clerk", "refund A-1")
    stack.stop()
    stack.env["CLERK_VERSION"] = "2"
    stack.start()
    eventually(lambda: client.task(task).stranded)

    assert task.task_id in stack.cli("tasks", "list", "--stranded").stdout
    stack.cli("tasks", "migrate", "--stranded")

    eventually(lambda: client.tasks(stranded=True) == [])
    approver.approve(task.requests[0])
    assert client.wait(task).output == "paid 40 for A-1"
