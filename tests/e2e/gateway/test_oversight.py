"""Auditors' and admins' work with a URL and a key alone: no folder, no Kafka and no master key."""

import json
import subprocess

import pytest
from confluent_kafka import Producer

from remit.client import GatewayError, oversight
from remit.client import oversight_verbs as verbs
from remit.deploy import open_reader
from remit.vault import key_bytes
from remit_audit.relayed import reader_through
from remit_audit.verify import verify
from remit_schemas import topics
from tests.stack import clean_environment

STRICTER = """
code: stricter
version: "1"
grants: [{agent: retired-agent, capabilities: [total]}]
rules:
  - {name: not-that-one, capability: total, when: args.order_id == "REMOTE", outcome: deny}
"""


@pytest.fixture
def remote(stack, world, tmp_path):
    env = clean_environment() | {
        "REMIT_GATEWAY_URL": stack.settings.gateway_url,
        "REMIT_API_KEY": world.unbound["admin"],
    }

    def run(*words):
        command = [*stack.remit, *map(str, words), "--json"]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def all_findings(client, **filters):
    found, cursor = [], None
    while cursor is not False:
        page = client.perform(verbs.findings(cursor, **filters))
        found, cursor = found + page.items, page.cursor or False
    return found


def test_commands_that_once_needed_kafka_work_from_anywhere(stack, client, remote, tmp_path):
    task = client.run("support", "total REMOTE")
    (tmp_path / "stricter.yaml").write_text(STRICTER, encoding="utf-16")
    trusting = "--public-key", stack.settings.seal_public_keys

    report = remote("policy", "backtest", "stricter.yaml")
    fork = remote("replay", task.task_id, "--fork-at", 1, "--yes")
    verified = remote("audit", "verify", *trusting)
    erased = remote("erase", "--task", task.task_id, "--yes")

    assert [example["task_id"] for example in report["examples"]] == [task.task_id]
    assert (fork["output"], fork["requested_by"][:6]) == ("40.0", "admin-")
    assert verified["ok"] and verified["records"]
    assert sorted(erased["erased"]) == sorted([task.task_id, fork["task_id"]])


def test_a_gateway_that_changes_a_record_is_found_out(stack, client):
    class Lying:
        def perform(self, steps):
            found = client.perform(steps)
            if isinstance(found, oversight.LogPart):
                for index, each in enumerate(found.records):
                    value = each.value.replace(b"requester-1", b"requester-2")
                    found.records[index] = type(each)(each.offset, each.key, value, each.headers)
            return found

    client.run("support", "total A-1")
    trusted = {key_bytes(stack.settings.seal_public_keys, "", "")}

    assert verify(reader_through(Lying()), trusted).faults
    assert client.perform(verbs.verify()).ok


def test_a_policy_comes_back_as_text_with_its_warnings_and_mistakes(client):
    def publish(text):
        return client.perform(verbs.publish(oversight.Proposal([oversight.PolicyText("p", text)])))

    (warning,) = publish(STRICTER).warnings
    shown = client.perform(verbs.policy("stricter@1"))

    assert warning.startswith("p:4: ") and "retired-agent" in warning
    assert (shown.status, shown.changed_by) == ("proposed", "requester-1")
    assert shown in publish(shown.text).items
    with pytest.raises(GatewayError, match=r"p:6: .* 'order'") as raised:
        publish(STRICTER.replace("order_id", "order"))
    assert raised.value.status == 400


def test_a_ticket_goes_on_waiting_for_its_own_caller_alone(http):
    asked = {"agent": "clerk", "action": "refund", "arguments": {"order_id": "A", "amount": 9001}}

    def explain(person, **query):
        headers = {"remit-as": person}
        return http.post("/v1/policies/explain", json=asked, params=query, headers=headers)

    ticket = explain("one", wait=0).json()["ticket"]

    assert explain("one", ticket=ticket).json()["rule"] == "huge-refunds"
    assert explain("other", ticket=ticket, wait=0).status_code == 202
    unheard = explain("other", ticket=ticket.rpartition(".")[0] + ".0")
    assert (unheard.status_code, unheard.json()["code"]) == (503, "admin_away")


def test_a_search_pages_both_ways_and_skips_what_was_aborted(stack, client, approver):
    scope = {"search": "paged"}
    tasks = [client.run("support", "refund A-1", scope=scope) for _ in range(3)]
    reader, log = open_reader(stack.settings), topics.EVENTS["policy"]
    copied = next(r for r in reader.everywhere(log) if r.key == tasks[0].task_id.encode())
    config = {"bootstrap.servers": stack.settings.bootstrap_servers, "transactional.id": "search"}
    producer = Producer(config)
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(log.name, copied.value, copied.key, copied.partition)
    producer.flush()
    producer.abort_transaction()
    for task in tasks:
        approver.approve(task.requests[0])
        client.wait(task)

    by_task = [f for task in tasks for f in all_findings(client, task_id=task.task_id, limit=3)]
    decisions = all_findings(client, scope=scope, kind="decision", person="approver-1")
    (level,) = client.perform(verbs.service_levels("minute", scope=scope)).agents

    for order in "newest", "oldest":
        found = all_findings(client, scope=scope, order=order, limit=2, wait=0)
        assert sorted(f.event_id for f in found) == sorted(f.event_id for f in by_task)
    assert [f.task_id for f in decisions] == [task.task_id for task in reversed(tasks)]
    assert (level.completed, level.escalations, level.error_budget_remaining) == (3, 3, 1)
    assert {seal.signer for seal in client.perform(verbs.seals())} == {
        stack.settings.seal_public_keys
    }
