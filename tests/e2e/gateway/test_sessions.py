"""Sessions over WebSocket and gRPC. `reciter` says its input word by word: see the app."""

import base64
import json
import os
import re
import socket as sockets
import subprocess
from pathlib import Path

import grpc
import httpx
import httpx2
import openai
import pytest
from websockets.exceptions import ConnectionClosed

from remit.local.cache import conda_packages
from remit.local.ports import HOST
from tests.e2e.gateway.replica import SPEECH_KEY, replica, speech_server
from tests.e2e.gateway.talkers import rpc, socket, text_of
from tests.stack import eventually

PROTOS = Path(__file__).parents[3] / "schemas" / "proto"


@pytest.fixture(scope="module")
def key(stack):
    made = httpx.post(
        f"{stack.settings.gateway_url}/v1/keys",
        json={"name": "talker", "roles": ["submitter"]},
        headers={"authorization": f"Bearer {stack.settings.require('local_key')}"},
        trust_env=False,
    )
    return made.json()["key"]


@pytest.fixture(scope="module")
def url(stack):
    return stack.settings.gateway_url


@pytest.fixture(scope="module")
def address(stack):
    return stack.status()["grpc_address"]


@pytest.fixture(scope="module")
def speech():
    with speech_server() as server:
        yield server


@pytest.fixture(scope="module")
def other(stack, speech):
    limits = {"max_sessions": 3, "sessions_per_connection": 2, "heartbeat": 2}
    with replica(stack, speech_url=speech.url, speech_api_key=SPEECH_KEY, **limits) as running:
        yield running


@pytest.fixture
def ws(url, key):
    with socket(url, key) as connected:
        yield connected


def kinds(heard):
    return [each["type"] for each in heard]


def close_code(ws):
    with pytest.raises(ConnectionClosed) as raised:
        ws.until("nothing")
    return raised.value.rcvd and raised.value.rcvd.code


def open_sockets(url):
    metrics = httpx.get(f"{url}/metrics", trust_env=False).text
    return float(re.search(r"^remit_gateway_websockets (.*)", metrics, re.MULTILINE)[1])


def test_node_holds_a_whole_conversation_as_a_page_would(stack, url, key, client):
    env = os.environ | {"ADDRESS": f"{url.replace('http', 'ws')}/ws", "KEY": key}
    command = ["node", "--experimental-websocket", Path(__file__).with_name("chat.mjs")]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    heard = [json.loads(line) for line in done.stdout.splitlines()]

    assert kinds(heard) == [
        *("authenticated", "session_created", "stream_start", "human_escalation"),
        *("stream_token", "stream_end", "session_closed", "error"),
    ], done.stderr
    assert (heard[3]["prompt"], text_of(heard)) == ("Where?", "<b>north</b>")
    assert heard[-1]["code"] == "invalid_session"
    thread = client.thread(heard[1]["session_id"])
    assert (thread.requested_by, thread.status) == ("talker", "stopped")
    assert key not in stack.logs("gateway")


def test_sessions_remember_and_answer_side_by_side(ws, tmp_path):
    slow, quick = ws.create("reciter"), ws.create("scribe")
    ws.say(slow, f"one {tmp_path / 'go'} !socket two", "stream_token")

    assert ws.ask("message", session_id=slow, content="more")["reason"] == "session_busy"
    assert [text_of(ws.say(quick, word)) for word in "ab"] == ["a", "a+b"]
    (tmp_path / "go").touch()
    rest = ws.until()
    assert (text_of(rest), rest[-1]["session_id"]) == ("two ", slow)


def test_a_drop_pauses_and_another_replica_goes_on_in_mid_burst(url, key, other, client, tmp_path):
    with socket(url, key) as first:
        session = first.create("reciter")
        words = f"500*ab {'x' * 150_000} 500*cd {tmp_path / 'go'} !resumed end"
        heard = first.say(session, words, "stream_token")
        while not heard[-1]["token"].startswith("x"):
            heard.append(first.receive())
        first.connection.socket.shutdown(sockets.SHUT_RDWR)
    task_id = heard[0]["task_id"]
    eventually(lambda: client.task(task_id).status == "paused")
    (tmp_path / "go").touch()

    with socket(other.url, key) as second:
        resumed = second.ask("resume_session", session_id=session, cursor=heard[-1]["cursor"])
        heard += second.until()
        again = second.ask("resume_session", session_id=session, cursor=heard[-1]["cursor"])
        after = second.ask("create_session", persona_id="reciter")

    assert (resumed["state"], again["turn"], after["type"]) == ("active", 1, "session_created")
    assert text_of(heard) == client.task(task_id).output
    assert kinds(heard).count("stream_start") == 1


def test_a_late_pause_is_lifted_and_a_deliberate_one_is_not(url, key, other, client, tmp_path):
    with socket(other.url, key) as back:
        with socket(url, key) as lost:
            session = lost.create("support")
            (start,) = lost.say(session, f"await {tmp_path / 'go'}", "stream_start")
            back.ask("resume_session", session_id=session, cursor=start["cursor"])
        task_id = start["task_id"]
        eventually(lambda: "resume" in [e.data.get("action") for e in client.trail(task_id)])

        client.pause(task_id)
        assert back.ask("resume_session", session_id=session, cursor=start["cursor"]) == {
            "type": "session_resumed",
            "session_id": session,
            "state": "paused",
            "turn": 1,
        }
        (tmp_path / "go").touch()
        client.resume(task_id)
        assert text_of(back.until()) == "there"


def test_an_escalation_outlasts_a_drop_and_is_for_an_approver_to_decide(url, key, approver):
    with socket(url, key) as first:
        session = first.create("support")
        asked = first.say(session, "refund A-7")[-1]
        own = {"decision": "approve", "request_id": asked["request_id"]}
        refused = first.ask("human_response", session_id=session, **own)
    with socket(url, key) as second:
        resumed = second.ask("resume_session", session_id=session, cursor=asked["cursor"])
        approver.approve(asked["request_id"])
        rest = second.until()

    assert (asked["kind"], asked["tool"], resumed["state"]) == ("action", "refund", "escalated")
    assert (refused["code"], refused["reason"]) == ("auth_failed", "own_request")
    assert (kinds(rest), text_of(rest)) == (["stream_token", "stream_end"], "paid 40 for A-7")


def test_a_childs_question_reaches_the_client_and_its_text_does_not(ws):
    session = ws.create("manager")
    asked = ws.say(session, "ask Where?")[-1]
    ws.send("human_response", session_id=session, content="north")

    assert (asked["prompt"], text_of(ws.until())) == ("Where?", "They say: north")
    assert text_of(ws.say(ws.create("adder"), '{"terms": [1, 2]}')) == "3"


def test_bad_messages_get_their_codes_and_leave_the_connection_open(stack, url, ws):
    session = ws.create("support")
    with socket(url, stack.settings.require("local_key")) as somebody:
        foreign = somebody.create("support")
    cases = [
        ("create_session", {"persona_id": "nobody"}, "invalid_persona"),
        ("create_session", {"persona_id": "support", "audio": True}, "invalid_message"),
        ("message", {"session_id": session, "content": "", "persona_id": "x"}, "invalid_persona"),
        ("message", {"session_id": foreign, "content": "hi"}, "invalid_session"),
        ("message", {"session_id": "\0é", "content": "hi"}, "invalid_session"),
        ("message", {"session_id": session, "content": "\ud800"}, "invalid_message"),
        ("message", {"session_id": session}, "invalid_message"),
        ("resume_session", {"session_id": session, "cursor": "9.0.0.0"}, "invalid_message"),
        ("human_response", {"session_id": session, "content": "yes"}, "invalid_message"),
        ("close_session", {"session_id": foreign}, "invalid_session"),
        ("dance", {}, "invalid_message"),
    ]

    assert [ws.ask(kind, **fields)["code"] for kind, fields, _ in cases] == [c[2] for c in cases]
    assert text_of(ws.say(session, "still here")) == "still here"
    ws.send("message", session_id=session, content="x" * (1 << 20))
    assert close_code(ws) in (1009, None)


def test_no_credential_or_a_revoked_one_closes_the_connection(url, client):
    for first in {"type": "authenticate", "token": "wrong"}, {"type": "close_session"}:
        with socket(url) as ws:
            assert (ws.ask(**first)["code"], close_code(ws)) == ("auth_failed", 1008)
    with socket(url, client.create_key("short-lived", ["submitter"]).key) as ws:
        ws.create("support")
        client.revoke_key("short-lived")
        assert (ws.receive()["code"], close_code(ws)) == ("auth_failed", 1008)


def test_sessions_and_connections_have_limits(other, key):
    eventually(lambda: not open_sockets(other.url))
    with socket(other.url, key) as ws, socket(other.url, key), socket(other.url, key):
        sessions = [ws.create("support"), ws.create("clerk")]
        assert ws.ask("create_session", persona_id="clerk")["code"] == "session_limit_exceeded"
        ws.ask("close_session", session_id=sessions[0])
        assert ws.create("support")
        with socket(other.url, key) as late:
            assert (late.receive()["code"], close_code(late)) == ("session_limit_exceeded", 1013)


def test_a_client_that_stops_reading_is_dropped_and_loses_nothing(other, key, client):
    eventually(lambda: not open_sockets(other.url))
    narrow = sockets.socket()
    narrow.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 4096)
    narrow.connect((HOST, httpx.URL(other.url).port))
    with socket(other.url, key, sock=narrow, max_queue=1, close_timeout=0.1) as stuck:
        session = stuck.create("reciter")
        heard = stuck.say(session, f"120*{'y' * 60_000}", "stream_token")
        eventually(lambda: not open_sockets(other.url))
    with socket(other.url, key) as back:
        back.ask("resume_session", session_id=session, cursor=heard[-1]["cursor"])
        heard += back.until()

    assert text_of(heard) == f"{'y' * 60_000} " * 120


def test_answers_are_spoken_with_the_request_that_openais_sdk_makes(other, key, speech):
    sentence = "word " * 60 + "end."
    with socket(other.url, key) as ws:
        session = ws.create("reciter", audio=True)
        clips = [each for each in ws.say(session, f"{sentence} {sentence}") if "data" in each]
        ws.ask("resume_session", session_id=session, cursor=clips[0]["cursor"])
        again = ws.until()
        *_, fault, end = ws.say(session, "mute", "stream_end")
    direct = httpx2.Client(trust_env=False)
    with openai.OpenAI(base_url=speech.url, api_key=SPEECH_KEY, http_client=direct) as sdk:
        asked = {"model": "tts-1", "voice": "alloy", "response_format": "mp3"}
        clip = sdk.audio.speech.create(input=sentence, **asked).content

    assert [base64.b64decode(each["data"]) for each in clips] == [clip, clip]
    assert speech.requests[0] == speech.requests[-1]
    assert again[:-1] == clips[1:]
    assert (fault["reason"], end["status"]) == ("speech_failed", "completed")
    assert SPEECH_KEY not in fault["message"]


def test_an_abandoned_session_ends_and_a_replica_that_stops_says_so(stack, key, client, tmp_path):
    with replica(stack, resume_within=0.5) as brief:
        with socket(brief.url, key) as lost:
            session = lost.create("reciter")
            start, _ = lost.say(session, f"one {tmp_path / 'never'}", "stream_token")
        eventually(lambda: client.task(start["task_id"]).status == "cancelled")
        with socket(brief.url, key) as back:
            assert back.ask("resume_session", session_id=session)["code"] == "invalid_session"
            brief.process.terminate()
            assert close_code(back) == 1012


def test_grpcurl_finds_and_calls_the_service(address, key):
    program = conda_packages("grpcurl", ["grpcurl"]) / "bin" / "grpcurl"

    def grpcurl(method, *options, **fields):
        command = [program, "-plaintext", *options, "-d", json.dumps(fields), address, method]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        return json.loads("[" + done.stdout.replace("}\n{", "},{") + "]") or done.stderr

    signed, service = ("-H", f"authorization: Bearer {key}"), "remit.v1.AgentService/"
    published = "-import-path", PROTOS, "-proto", "remit/v1/agent.proto"
    (session,) = grpcurl(service + "CreateSession", *signed, persona_id="reciter", user_id="x")
    said = {"session_id": session["sessionId"], "content": "one two"}
    *tokens, end = grpcurl(service + "SendMessage", *signed, *published, **said)
    (listed,) = grpcurl(service + "ListPersonas", *signed)

    assert (session["userId"], session["state"]) == ("talker", "active")
    assert [each["token"]["token"] for each in tokens] == ["one ", "two "]
    assert end["end"]["status"] == "completed"
    assert {"personaId": "reciter", "kind": "agent"} in listed["personas"]
    assert grpcurl("grpc.health.v1.Health/Check") == [{"status": "SERVING"}]
    assert grpcurl(service + "HealthCheck") == [{"healthy": True}]
    assert "Unauthenticated" in grpcurl(service + "ListPersonas")


def test_a_grpc_stream_rests_for_a_person_and_goes_on_anywhere(address, other, key):
    with rpc(address, key) as here, rpc(other.grpc_address, key) as there:
        session = {
            "session_id": there("CreateSession", persona_id="support", audio=True).session_id
        }
        (asked,) = here("SendMessage", content="ask Where?", **session)
        state = there("GetSession", **session).state
        token, audio, end = there("ResumeHITL", content="north", **session)
        again = list(there("ResumeSession", cursor=token.cursor, **session))
        (second,) = here("SendMessage", content="refund A-8", **session)
        fault, failed = here("ResumeHITL", decision="reject", **session)
        closed = here("CloseSession", **session)
        with pytest.raises(grpc.RpcError) as raised:
            list(there("SendMessage", content="hello?", **session))

    assert (asked.escalation.prompt, state) == ("Where?", "escalated")
    assert (token.token.token, audio.audio.data, again) == ("north", b"<north>", [audio, end])
    assert second.escalation.tool == "refund"
    assert (fault.error.reason, failed.end.status) == ("approval_rejected", "failed")
    assert (closed.state, closed.turn) == ("completed", 2)
    assert raised.value.code() == grpc.StatusCode.NOT_FOUND
    assert ("remit-code", "invalid_session") in raised.value.trailing_metadata()


def test_a_grpc_client_that_stops_reading_gives_up_its_place(other, key):
    def streams():
        return (
            "remit_gateway_streams 1.0" in httpx.get(f"{other.url}/metrics", trust_env=False).text
        )

    with rpc(other.grpc_address, key, **{"grpc.http2.bdp_probe": 0}) as call:
        session = {"session_id": call("CreateSession", persona_id="reciter").session_id}
        stuck = call("SendMessage", content=f"30*{'z' * 60_000}", **session)
        first = next(stuck)
        eventually(lambda: not streams())
        with pytest.raises(grpc.RpcError):
            list(stuck)
        rest = call("ResumeSession", cursor=first.cursor, **session)

        assert "".join(each.token.token for each in [first, *rest]) == f"{'z' * 60_000} " * 30
