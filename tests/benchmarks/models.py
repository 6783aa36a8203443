"""Many tasks at once against a slow model server: how near the ideal time do they finish?"""

import asyncio
import json
import multiprocessing
import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import web

from remit.open_files import allow_connections
from remit_schemas import topics
from tests.benchmarks.measure import cpu_seconds
from tests.stack import Stack
from tests.traffic import Traffic

APP = 'from remit import Agent\n\nwriter = Agent("writer", "openai:gpt-5", system="Be brief.")\n'
POLICY = "code: bench\nversion: 1.0.0\ngrants: [{agent: writer, capabilities: [task:run]}]\n"
WORDS = ["word "] * 60
USAGE = {"prompt_tokens": 20, "completion_tokens": len(WORDS)}


def serve(listener, delay, most):
    open_now = 0

    async def complete(request):
        nonlocal open_now
        body = await request.json()
        open_now += 1
        most.value = max(most.value, open_now)
        await asyncio.sleep(delay)
        open_now -= 1
        if not body.get("stream"):
            choice = {"message": {"content": "".join(WORDS)}, "finish_reason": "stop"}
            return web.json_response({"choices": [choice], "usage": USAGE})
        events = [{"choices": [{"delta": {"content": word}}]} for word in WORDS]
        events += [{"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": USAGE}]
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=text, content_type="text/event-stream")

    allow_connections()
    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, sock=listener, backlog=4096, print=None, access_log=None)


@contextmanager
def slow_server(delay):
    """Gives its address, and the most calls that it has had open at once."""
    most = multiprocessing.Value("i", lock=False)
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        process = multiprocessing.Process(target=serve, args=(listener, delay, most))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1", most
        finally:
            process.kill()
            process.join()


def main(tasks=2_000, delay=10, env=None):
    with TemporaryDirectory() as name, slow_server(delay) as (url, most):
        folder = Path(name)
        (folder / "policies").mkdir()
        (folder / "app.py").write_text(APP)
        (folder / "policies" / "bench.yaml").write_text(POLICY)
        env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "stand-in"} | (env or {})
        with (
            Stack(folder, folder, env=env) as stack,
            Traffic(stack.settings, [topics.RESULTS], keep=[topics.RESULTS]) as traffic,
        ):
            [executor] = stack.pids("executor")
            for run, label in enumerate(["just after the start", "again"], 1):
                cpu, began = cpu_seconds(executor), time.perf_counter()
                traffic.submit("writer", tasks)
                traffic.wait_for({topics.RESULTS: run * tasks})
                seconds, cpu = time.perf_counter() - began, cpu_seconds(executor) - cpu
                assert {result.status for result in traffic.take(topics.RESULTS)} == {"completed"}
                print(
                    f"{tasks:,} tasks with a {delay} s model, {label}: {seconds:.1f} s, "
                    f"{seconds / delay:.2f} times the ideal; {most.value:,} calls at once; "
                    f"{cpu / tasks * 1000:.2f} ms of the executor's CPU a task"
                )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
