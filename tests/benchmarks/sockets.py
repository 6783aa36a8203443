"""The time to the first token on each protocol, and what idle and stuck clients cost."""

import asyncio
import json
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
from websockets.asyncio.client import connect

from remit.client import Client
from remit.open_files import allow_connections
from tests.benchmarks.measure import percentiles_ms
from tests.e2e.gateway.talkers import assistant, rpc, socket
from tests.stack import Stack

APP = Path(__file__).parents[1] / "e2e" / "gateway" / "app"
LONG = f"120*{'x' * 60_000}"


def timed(start):
    """From the call until the first thing that it gives. The rest is read too."""
    began = time.perf_counter()
    return [time.perf_counter() - began for _ in start()][0]  # noqa: RUF015


def over_http(url, key, count):
    with Client(url, key) as client:
        return [timed(lambda: client.stream("reciter", "hi").tokens()) for _ in range(count)]


def over_websocket(url, key, count):
    def tokens():
        yield ws.say(session, "hi", "stream_token")
        ws.until()

    with socket(url, key) as ws:
        session = ws.create("reciter")
        return [timed(tokens) for _ in range(count)]


def over_grpc(address, key, count):
    with rpc(address, key) as call:
        said = {"session_id": call("CreateSession", persona_id="reciter").session_id}
        return [timed(lambda: call("SendMessage", content="hi", **said)) for _ in range(count)]


async def over_mcp(url, key, count):
    times = []

    async def note(*_):
        times.append(time.perf_counter() - began)

    async with assistant(url, key) as client:
        for _ in range(count):
            began = time.perf_counter()
            await client.call_tool("reciter", {"input": "hi"}, progress_callback=note)
    return times


async def hold_open(url, keys, count, report):
    """Each has a session."""

    async def open_one(number):
        headers = {"authorization": f"Bearer {keys[number % len(keys)]}"}
        async with turns:
            ws = await connect(address, additional_headers=headers, proxy=None, ping_interval=None)
            await ws.send(json.dumps({"type": "create_session", "persona_id": "reciter"}))
            assert json.loads(await ws.recv())["type"] == "session_created"
        return ws

    address, turns = f"{url.replace('http', 'ws', 1)}/ws", asyncio.Semaphore(50)
    began = time.perf_counter()
    held = await asyncio.gather(*map(open_one, range(count)))
    report(f"{count} WebSockets, opened in {time.perf_counter() - began:.1f} s")
    await asyncio.gather(*(ws.close() for ws in held))


def stop_reading(url, address, key, count, report):
    """Each client asks for the same answer of 7 MB, and takes none of it."""
    with socket(url, key) as ws:
        session = ws.create("reciter")
        task_id = ws.say(session, LONG)[0]["task_id"]
    report("One long answer read")
    with ExitStack() as clients:
        for _ in range(count):
            ws = clients.enter_context(socket(url, key, max_queue=1, close_timeout=0))
            ws.send("resume_session", session_id=session)
        time.sleep(5)
        report(f"{count} stuck WebSockets")
    with rpc(address, key, **{"grpc.http2.bdp_probe": 0}) as call:
        calls = [call("ResumeSession", session_id=session) for _ in range(count)]
        time.sleep(5)
        report(f"{len(calls)} stuck gRPC streams")
    params = {"name": "remit_get_task", "arguments": {"task_id": task_id}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"authorization": f"Bearer {key}", "accept": "application/json, text/event-stream"}
    with httpx.Client(headers=headers, trust_env=False, timeout=60) as http, ExitStack() as unread:
        for _ in range(count):
            unread.enter_context(http.stream("POST", f"{url}/mcp", json=body))
            time.sleep(0.1)
        report(f"{count} unread MCP results")


def main(sockets=5000, turns=50, stuck=20):
    allow_connections()
    with TemporaryDirectory() as folder, Stack(APP, folder) as stack:
        url, address = stack.settings.gateway_url, stack.status()["grpc_address"]
        gateway, admin = psutil.Process(stack.pids("gateway")[0]), Client(settings=stack.settings)
        keys = [admin.create_key(f"user-{n}", ["submitter"]).key for n in range(50)]

        def report(label):
            print(f"{label}: gateway {gateway.memory_info().rss >> 20} MiB")

        report("Idle")
        over_http(url, keys[0], turns)  # Warms the broker up.
        for label, times in [
            ("HTTP", over_http(url, keys[0], turns)),
            ("WebSocket", over_websocket(url, keys[0], turns)),
            ("gRPC", over_grpc(address, keys[0], turns)),
            ("MCP", asyncio.run(over_mcp(url, keys[0], turns))),
        ]:
            print(
                "First token over {}: p50 {:.0f} ms, p99 {:.0f} ms".format(
                    label, *percentiles_ms(times)
                )
            )
        report("Every protocol used")
        asyncio.run(hold_open(url, keys, sockets, report))
        stop_reading(url, address, keys[0], stuck, report)
