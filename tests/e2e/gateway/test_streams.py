"""Following tasks live. `reciter` says its input word by word: see the app."""

import asyncio
import subprocess

import psutil
import pytest

from remit.client import GatewayError, StillRunning
from remit.deploy import open_reader
from remit.log import Outgoing, partition_of
from remit_schemas.public import Goal
from remit_schemas.topics import GOALS
from tests.e2e.gateway.test_http import with_key
from tests.e2e.gateway.test_recovery import second_gateway


def test_tokens_come_while_the_model_is_still_speaking(client, tmp_path):
    stream = client.stream("reciter", f"one\u2028 {tmp_path / 'go'} two")
    kinds = []
    for event in stream:
        kinds.append(event.type)
        if event.text == "one\u2028 ":
            (tmp_path / "go").touch()

    assert kinds == ["started", "text", "text", "finished"]
    assert stream.text == stream.task.output == "one\u2028 two "


def test_a_retry_shows_nothing_twice_and_a_thread_streams_too(client):
    async def listen():
        async with client as twin:
            stream = twin.stream("reciter", "one two !first three", thread="spoken")
            return [token async for token in stream.tokens()], stream.task

    tokens, task = asyncio.run(listen())

    assert ("".join(tokens), task.thread_id) == ("one two three ", "spoken")
    assert "retry" in [event.type for event in client.follow(task)]


def test_a_stream_rests_for_a_person_and_goes_on_from_there(client, approver):
    stream = client.stream("support", "refund A-1")
    before = [event.type for event in stream]
    approver.approve(stream.task.requests[0])
    after = [event.type for event in stream]

    assert (before, after) == (
        ["started", "tool_called", "waiting"],
        ["tool_ended", "text", "finished"],
    )
    assert [event.type for event in client.follow(stream.task_id)] == before + after
    assert list(stream) == []


def test_any_replica_goes_on_from_a_cursor_in_mid_burst(stack, client):
    stream = client.stream("reciter", f"1500*ab {'x' * 150_000} 1500*cd")
    pieces = []
    for event in stream:
        pieces.append(event.text or "")
        if pieces[-1].startswith("x"):  # The first part of a long text.
            break
    with second_gateway(stack) as other:
        rest = other.follow(stream.task_id, stream.cursor)
        pieces += [event.text or "" for event in rest]

    assert "".join(pieces) == rest.task.output


def test_the_log_ends_a_stream_that_has_no_last_event(client):
    stream = client.follow(client.submit("support", "not streamed"))

    assert [(event.type, event.status) for event in stream] == [("finished", "completed")]
    assert stream.task.output == "not streamed"


def test_a_timeout_leaves_the_task_running(client, tmp_path):
    with pytest.raises(StillRunning) as raised:
        list(client.stream("reciter", f"{tmp_path / 'go'} late", timeout=0.1))
    (tmp_path / "go").touch()

    assert "".join(client.follow(raised.value.task).tokens()) == "late "


def test_only_those_who_may_read_a_task_may_follow_it(stack, client, http):
    task = client.run("reciter", "private", stream=True)

    with pytest.raises(GatewayError) as raised:
        list(with_key(stack, client, "listener", "submitter").follow(task))

    assert raised.value.code == "not_found"
    assert http.get(f"/v1/tasks/{task.task_id}/stream?cursor=w").status_code == 400


def test_a_goal_that_loses_its_id_is_not_shown_the_winners_events(stack, client):
    shop, reader = with_key(stack, client, "runner-up", "submitter"), open_reader(stack.settings)
    first = Goal("contested", "private", "reciter", requested_by="winner", stream=True)
    place = partition_of(b"contested", stack.settings.partitions)
    record = Outgoing(GOALS.name, place, b"contested", reader.codec.encode(GOALS, first))
    executor, seen = psutil.Process(stack.pids("executor")[0]), []
    executor.suspend()
    try:
        reader.log.send([record])
        items = shop.stream("reciter", "mine", goal_id="contested").items()
        next(items)
    finally:
        executor.resume()

    with pytest.raises(GatewayError, match="contested"):
        seen.extend(item.event for item in items)
    assert not any(seen)


def test_run_prints_tokens_as_they_come(stack, tmp_path):
    command = [*stack.remit, "run", "reciter", f"1*Hello !cli {tmp_path / 'go'} 1*there\nStatus"]
    with subprocess.Popen(command, env=stack.env, stdout=subprocess.PIPE) as process:
        screen = b""
        while b"| Hello" not in screen and process.poll() is None:
            screen += process.stdout.read1()
        (tmp_path / "go").touch()
        screen += process.stdout.read()

    assert b"\n  | Hello there\n  | Status \n" in screen
    assert b"Output" not in screen


def test_an_erased_tasks_words_are_streamed_no_more(stack, client):
    task = client.run("reciter", "private words", stream=True)
    stack.cli("erase", "--task", task.task_id, "--yes")

    assert [event.type for event in client.follow(task)] == ["finished"]
