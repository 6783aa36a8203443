"""Sessions, tokens and limits, on a second replica that has an issuer and small limits."""

import json
import re
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from remit.client import Client, GatewayError
from tests.e2e.gateway.replica import replica as running_replica
from tests.issuer import AUDIENCE, running_issuer
from tests.stack import eventually

MIB = 1 << 20
GUEST = "https://shop.example"


@pytest.fixture(scope="module")
def issuer():
    with running_issuer() as running:
        yield running


@pytest.fixture(scope="module")
def replica(stack, issuer):
    settings = {
        "oidc_issuer": issuer.url,
        "oidc_audience": AUDIENCE,
        "oidc_scope_claims": '{"tenant": "org"}',
        "allowed_origins": GUEST,
        "rate_limit": "100",
        "max_request_bytes": str(MIB),
    }
    with running_replica(stack, **settings) as running:
        yield running


@pytest.fixture
def browser(replica):
    with httpx.Client(base_url=replica.url, trust_env=False, timeout=60) as connected:
        yield connected


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def connect(replica, request, headers):
    """A connection that has sent its request, and takes next to nothing of the answer."""
    address = urlsplit(replica.url)
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(60)
    connection.connect((address.hostname, address.port))
    lines = "".join(f"{k}: {v}\r\n" for k, v in ({"host": address.netloc} | headers).items())
    connection.sendall(f"{request} HTTP/1.1\r\n{lines}\r\n".encode())
    return connection


def status_of(connection):
    return int(connection.recv(12)[-3:])


def test_the_printed_link_opens_a_session_that_any_replica_serves(stack, browser):
    token = re.search(r"Console +\S+/#sign-in=(\S+)", stack.output)[1]

    opened = browser.post(f"{stack.settings.gateway_url}/v1/session", json={"key": token})
    acting = browser.get("/v1/session", headers={"remit-as": "approver-1"}).json()

    assert {"httponly", "samesite=strict"} <= set(opened.headers["set-cookie"].lower().split("; "))
    assert (acting["name"], acting["local"], "administer" in acting["may"]) == (
        "approver-1",
        True,
        True,
    )
    assert browser.get("/v1/tasks", headers=bearer(token)).status_code == 401
    browser.delete("/v1/session")
    assert browser.get("/v1/session").status_code == 401


def test_a_cookie_acts_only_from_our_own_pages_and_ends_with_its_key(client, replica, browser):
    key = client.create_key("in-a-browser", ["submitter"])
    browser.post("/v1/session", json={"key": key.key})

    def submit(**headers):
        return browser.post("/v1/goals", json={"input": "hi"}, headers=headers)

    assert submit(origin=replica.url).status_code == 202
    assert [submit(**h).status_code for h in ({}, {"origin": GUEST})] == [401, 401]
    assert submit(origin="http://127.0.0.1:1").status_code == 403
    assert browser.get("/v1/tasks", headers={"sec-fetch-site": "same-site"}).status_code == 401
    as_guest = submit(origin=GUEST, **bearer(key.key))
    assert (as_guest.status_code, as_guest.headers["access-control-allow-origin"]) == (202, GUEST)
    ((name, value),) = browser.cookies.items()
    assert key.key not in value
    forged = {"cookie": f"{name}={value[::-1]}"}
    assert browser.get("/v1/tasks", headers=forged).status_code == 401
    client.revoke_key(key.name)
    eventually(lambda: browser.get("/v1/tasks").status_code == 401)


def test_a_token_names_the_requester_the_approver_and_their_scope(replica, issuer, browser):
    def person(name, role, org):
        return Client(replica.url, issuer.token(sub=name, roles=[role], org=org))

    task = person("buyer", "submitter", "north").run("support", "refund A-1")
    with pytest.raises(GatewayError, match="that you may see"):
        person("stranger", "approver", "south").approve(task.requests[0])
    ruling = person("chief", "approver", "north").approve(task.requests[0])
    session = browser.post("/v1/session", json={"key": issuer.token(org="north")})

    assert (task.requested_by, task.scope) == ("buyer", {"tenant": "north"})
    assert ruling.request.approvers == ["chief"]
    assert int(re.search(r"Max-Age=(\d+)", session.headers["set-cookie"])[1]) < 700


def test_a_stream_ends_when_its_key_is_revoked(client, browser, tmp_path):
    key = client.create_key("listening", ["auditor"])
    task = client.submit("reciter", f"one {tmp_path / 'go'} secret", stream=True)
    path = f"/v1/tasks/{task.task_id}/stream"

    with browser.stream("GET", path, headers=bearer(key.key)) as answer:
        lines = answer.iter_lines()
        next(line for line in lines if "one " in line)
        client.revoke_key(key.name)
        eventually(lambda: browser.get("/v1/tasks", headers=bearer(key.key)).status_code == 401)
        (tmp_path / "go").touch()

        assert "secret" not in "".join(lines)


def test_last_event_id_goes_on_in_mid_burst_with_no_gap_and_no_repeat(client, http, browser):
    words = [f"w{number}" for number in range(3000)]
    task = client.submit("reciter", " ".join(words), stream=True)
    heard, headers, is_over, connections = [], dict(http.headers), False, 0

    while not is_over:
        connections += 1
        path = f"/v1/tasks/{task.task_id}/stream"
        with (http, browser)[connections % 2].stream("GET", path, headers=headers) as answer:
            assert answer.headers["content-type"].startswith("text/event-stream")
            for line in answer.iter_lines():
                field, _, value = line.partition(": ")
                if field == "id":
                    headers["last-event-id"] = value
                elif field == "data":
                    item = json.loads(value)
                    text, is_over = (item["event"] or {}).get("text") or "", item["at_rest"]
                    heard += text.split()
                    if text and len(heard) > 400 * connections:
                        break

    assert heard == words


def test_a_foreign_page_cannot_open_a_websocket(replica):
    handshake = {"upgrade": "websocket", "connection": "upgrade", "sec-websocket-version": "13"}
    handshake["sec-websocket-key"] = "AAAAAAAAAAAAAAAAAAAAAA=="

    for headers, status in [
        ({"origin": replica.url}, 101),
        ({"origin": "https://pages.example"}, 403),
        ({"host": "pages.example"}, 403),
    ]:
        with connect(replica, "GET /ws", handshake | headers) as connection:
            assert status_of(connection) == status


def test_rate_and_size_limits_hold_for_one_credential(world, browser):
    busy, calm = (bearer(world.key("submitter")) for _ in range(2))
    batch = {"goals": [{"input": "hi", "goal_id": "rate-limited"}] * 1000}

    assert browser.post("/v1/goals/batch", json=batch, headers=busy).status_code == 202
    refused = browser.get("/v1/agents", headers=busy)

    assert (refused.json()["code"], refused.headers["retry-after"]) == ("rate_limited", "1")
    assert browser.post("/v1/goals", json={"input": "x" * MIB}, headers=calm).status_code == 413


def test_clients_that_do_not_read_cannot_grow_memory(client, world, replica):
    headers = bearer(world.key("auditor"))
    task = client.run("reciter", "110*" + "x" * 64_000, stream=True)
    process = psutil.Process(replica.process.pid)

    with ExitStack() as held:

        def stall(path, count):
            request = f"GET /v1/tasks/{task.task_id}{path}"
            connections = (connect(replica, request, headers) for _ in range(count))
            return [status_of(held.enter_context(each)) for each in connections]

        first = stall("", 3) + stall("/stream", 3)
        before = process.memory_info().rss
        later = stall("", 6) + stall("/stream", 6)
        growth = process.memory_info().rss - before

    assert (first, later) == ([200, 429, 429, 200, 200, 200], [429] * 6 + [200] * 6)
    assert growth < 40 * MIB  # Holding what they asked for would take 80.
