"""Fleets, delayed goals and schedules through each interface, on three partitions."""

import asyncio
import json
import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from remit.client import AsyncClient, Client, GatewayError, RunGoesOn
from tests.stack import eventually
from tests.unit.fleet_kit import counts


def refusal(verb, *arguments, **options):
    with pytest.raises(GatewayError) as caught:
        verb(*arguments, **options)
    return caught.value.code


def test_a_run_is_sent_in_parts_streamed_paged_and_started_only_once(client, monkeypatch):
    monkeypatch.setattr("remit.client.verbs.MAX_BATCH", 100)
    jobs = [f"job {number}" for number in range(230)]

    run = client.start_run("readers", jobs, run_id="parts", scope={"site": "a"})
    streamed = list(client.stream_results(run))

    assert sorted(task.output for task in streamed) == sorted(jobs)
    again = client.start_run("readers", jobs, run_id="parts", scope={"site": "a"})
    assert (again.total, counts(again)) == (230, ("finished", 0, 0, 230, 0, 0))
    assert client.results("readers/parts") == streamed
    assert again in client.runs("readers")
    assert refusal(client.start_run, "readers", ["other"], run_id="parts") == "goal_id_conflict"


def test_a_run_is_held_to_its_slots_paused_and_cancelled(stack, client, approver):
    jobs = [{"input": f"refund A-{n}", "thread_mode": "new"} for n in range(7)]
    run = client.start_run("pair", jobs, run_id="held")

    def pending():
        return [each for each in client.approvals() if each.task_id.startswith("pair.held.")]

    eventually(lambda: client.run_status(run).awaiting_approval == 2)
    assert "wait for a person: 2." in stack.cli("fleets", "status", "pair/held", "--wait").stdout
    eventually(lambda: client.fleets()[0].queued == 5)
    with pytest.raises(RunGoesOn, match="5 jobs queued and 2 running"):
        client.wait_for_run(run, timeout=0)
    assert refusal(client.start_run, "pair", ["more"] * 6) == "queue_full"
    assert client.pause_run(run).status == "paused"
    for request in pending():
        approver.approve(request)
    assert counts(client.wait_for_run(run)) == ("paused", 5, 0, 2, 0, 0)
    assert counts(client.resume_run(run)) == ("running", 3, 2, 2, 0, 0)
    eventually(lambda: counts(client.cancel_run(run)) == ("cancelling", 0, 2, 2, 0, 3))
    client.cancel_run(run, force=True)
    assert counts(client.wait_for_run(run)) == ("cancelled", 0, 0, 2, 0, 5)
    assert refusal(client.start_run, "pair", jobs, run_id="held") == "run_cancelled"
    assert refusal(client.start_run, "none", jobs) == "not_found"


def test_a_file_is_run_and_its_failures_retried_from_the_command_line(stack, tmp_path, monkeypatch):
    monkeypatch.setitem(stack.env, "TTY_COMPATIBLE", "1")  # Rich then draws as on a terminal.
    needed, file = tmp_path / "needed", tmp_path / "jobs.csv"
    rows = "".join(f"{needed},talk-{number}\n" for number in range(3))
    file.write_text(f"input,thread_id\nfine,\n{rows}")

    first = stack.cli("fleets", "start", "readers", file, "--id", "file", "--json", check=False)
    needed.write_text("found")
    second = stack.cli("fleets", "retry", "readers/file", "--wait")
    lines = stack.cli("fleets", "results", "readers/file", "--follow", "--json").stdout

    assert (first.returncode, json.loads(first.stdout)["failed"]) == (1, 3)
    assert "4/4" in first.stderr
    assert second.stdout.splitlines()[1].split()[:7] == ["readers/file", "finished", *"40040"]
    assert [json.loads(line)["output"] for line in lines.splitlines()] == ["fine", *["found"] * 3]


def test_a_stock_producer_starts_a_run_with_a_delayed_job(stack):
    fields = [{"name": name, "type": "string"} for name in ("goal_id", "input", "fleet", "run_id")]
    schema = {"type": "record", "name": "Job", "fields": fields}
    fields.append({"name": "not_before", "type": "long"})
    registry = SchemaRegistryClient({"url": stack.settings.schema_registry_url})
    serialize = AvroSerializer(registry, json.dumps(schema))
    producer = Producer({"bootstrap.servers": stack.settings.bootstrap_servers})
    soon = round(time.time() * 1000) + 700
    for number, not_before in enumerate([soon, 0, 0]):
        job = {"goal_id": f"stock-{number}", "input": "x", "fleet": "readers", "run_id": "stock"}
        context = SerializationContext("remit.goals", MessageField.VALUE)
        producer.produce("remit.goals", serialize(job | {"not_before": not_before}, context))
    assert producer.flush(30) == 0

    async def follow():
        async with AsyncClient(settings=stack.settings) as client:
            while 3 not in (r.total for r in await client.runs("readers") if r.run_id == "stock"):
                await asyncio.sleep(0.05)
            return {task.task_id: task async for task in client.stream_results("readers/stock")}

    tasks = asyncio.run(follow())

    assert [task.status for task in tasks.values()] == ["completed"] * 3
    assert tasks["stock-0"].finished_at >= soon


def test_a_run_over_plain_http_and_what_it_refuses(http):
    path, body = "/v1/fleets/readers/runs", {"run_id": "plain", "jobs": [{"input": "a"}]}

    assert http.post(path, json=body).status_code == 202
    assert http.get(f"{path}/plain", params={"wait": 30}).json()["status"] == "finished"
    page = http.get(f"{path}/plain/results").json()
    assert ([task["task_id"] for task in page["items"]], page["done"]) == (
        ["readers.plain.1"],
        True,
    )
    twins = [{"input": "a", "goal_id": "twin"}] * 2
    for wrong in {"run_id": "a/b"}, {"jobs": []}, {"jobs": twins}, {"fleet": "pair"}:
        assert http.post(path, json=body | wrong).json()["code"] == "invalid_request"
    for asked in path, f"{path}/plain/results":
        assert http.get(asked, params={"cursor": "x"}).json()["code"] == "invalid_request"
    assert http.get(f"{path}/%00").json()["code"] == "not_found"


def test_jobs_cannot_be_added_to_anothers_run(stack, client):
    client.start_run("readers", ["a"], run_id="mine")
    key = client.create_key("job-sender", ["submitter"]).key

    with Client(stack.settings.gateway_url, key) as other:
        assert refusal(other.start_run, "readers", ["a", "b"], run_id="mine") == "foreign_run"
        assert refusal(other.cancel_run, "readers/mine") == "not_found"
        assert other.runs("readers") == []
    assert client.wait_for_run("readers/mine").total == 1


def test_a_delayed_goal_from_the_command_line_waits_and_can_be_cancelled(stack, client):
    task = json.loads(stack.cli("run", "support", "Hi", "--not-before", "2h", "--json").stdout)

    assert task["status"] == "scheduled"
    assert client.cancel(task["task_id"]).status == "cancelled"
    assert "TaskDelayed" in {event.type for event in client.trail(task["task_id"])}


def test_a_schedule_is_listed_paused_fired_and_resumed(stack, client):
    before = client.schedule("yearly")

    paused = client.pause_schedule("yearly")
    task = client.wait(client.fire_schedule("yearly").last_task_id)
    listed = stack.cli("schedules", "list").stdout
    resumed = client.resume_schedule("yearly")

    assert (paused.paused, paused.next_at) == (True, None)
    assert (task.output, task.requested_by) == ("Hello", "requester-1")
    assert {"yearly", "Asia/Tokyo", "paused", "completed"} <= set(listed.split())
    assert before.next_at == resumed.next_at > task.finished_at
    assert client.schedules() == [resumed]
    assert refusal(client.fire_schedule, "never") == "not_found"
