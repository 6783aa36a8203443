"""Goals a second over HTTP, and the time of each list with a million tasks stored."""

import asyncio
import json
import statistics
import time
from urllib.parse import urlsplit

import httpx
import psycopg
import uvloop

from remit.client import Client
from remit.client.bodies import GoalBody
from remit.clock import now
from remit_gateway.model.level_rows import series_of
from remit_gateway.model.marks import Traits
from remit_schemas.topics import DAY, HOUR
from tests.benchmarks.gateway import cpu_used, report_cpu
from tests.benchmarks.measure import fresh_stack

AGENTS, REQUESTERS, TENANTS = 20, 1009, 199
# The first agent was retired long ago. Each other has twice the tasks of the next.
TASKS = """
    with made as (
        select n, decode(md5(n::text), 'hex') as key, %(now)s - n * 2500::bigint as at,
            case when n > %(count)s * 0.7 then 1
                else least(%(agents)s, floor(2 - ln(1 - random()) / ln(2)))::int end as a,
            1 + n * 7 %% %(requesters)s as r, 1 + n * 13 %% %(tenants)s as t,
            case when n %% 50 = 0 then 'failed' when n %% 97 = 0 then 'awaiting_approval'
                else 'completed' end as status
        from generate_series(1, %(count)s) as n
    ), written as (
        insert into remit_gateway.tasks (key, positions, at, status, stranded, error_code, task_id,
            agent, requested_by, scope, marks, stated)
        select key, '', at, status, '', '', ('made-' || n)::bytea, ('agent-' || a)::bytea,
            ('user-' || r)::bytea, ('{"tenant":"' || t || '"}')::bytea,
            array[(%(a)s::uuid[])[a], (%(r)s::uuid[])[r], (%(t)s::uuid[])[t]], at
        from made order by at returning key, at, marks
    ) insert into remit_gateway.listings select unnest(marks), at, key from written
"""
LEVELS = """
    insert into remit_gateway.levels
    select %(series)s::uuid, step, %(now)s / step * step - n::bigint * step, a::text::bytea,
        ('agent-' || a)::bytea, '{}', 50, 1, 0, 2, 0.5, array_fill(1, array[51])
    from unnest(%(steps)s::int[]) as step, generate_series(1, 400) as n,
        generate_series(1, %(agents)s) as a
"""


def goals(count=20_000, connections=128):
    """Every service is at work on them meanwhile."""
    with fresh_stack() as stack:
        client = Client(settings=stack.settings)
        key = client.create_key("shop", ["submitter"], {"site": "main"}).key
        goal = {"agent": "standard", "input": "A-100"}
        for path, body, each in ("", goal, 1), ("/batch", {"goals": [goal] * 100}, 100):
            before, began = cpu_used(stack), time.perf_counter()
            uvloop.run(post(stack, key, f"/v1/goals{path}", body, count // each, connections))
            print(
                f"{each} to a request: {count / (time.perf_counter() - began):,.0f} goals a second"
            )
            report_cpu("Taking and following", stack, before, count)


async def post(stack, key, path, body, count, connections):
    """As cheap a client as can be, since it shares the machine."""
    address, content = urlsplit(stack.settings.gateway_url), json.dumps(body)
    head = (
        f"host: {address.netloc}\r\nauthorization: Bearer {key}\r\ncontent-length: {len(content)}"
    )
    request, left = f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n{content}".encode(), iter(range(count))

    async def work():
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        for _ in left:
            writer.write(request)
            answer = await reader.readuntil(b"\r\n\r\n")
            size = int(answer.partition(b"content-length: ")[2].partition(b"\r")[0])
            assert answer.startswith(b"HTTP/1.1 202"), await reader.readexactly(size)
            await reader.readexactly(size)
        writer.close()

    await asyncio.gather(*(work() for _ in range(min(connections, count // 20))))


def lists(count=1_000_000, real=20_000):
    """Some tasks are real, with threads and requests far apart among them. The other rows are
    made up, with uneven shares."""
    with fresh_stack() as stack:
        client, scope = Client(settings=stack.settings), {"site": "main"}
        for number in range(100):
            client.submit_all(
                GoalBody("A-100", agent="standard", scope=scope) for _ in range(real // 100)
            )
            client.submit("gated", "A-100", scope=scope)
            last = client.submit("standard", "A-100", scope=scope, thread_id=f"thread-{number}")
        client.wait(last)
        make_up(stack, count)
        time_lists(stack)


def make_up(stack, count):
    def marks(size, traits):
        return [traits(number).marks("tasks")[0] for number in range(1, size + 1)]

    given = {"now": now() - HOUR, "count": count, "steps": [60_000, HOUR, DAY]}
    given |= {"agents": AGENTS, "requesters": REQUESTERS, "tenants": TENANTS}
    given["a"] = marks(AGENTS, lambda n: Traits({}, agent=f"agent-{n}"))
    given["r"] = marks(REQUESTERS, lambda n: Traits({}, f"user-{n}"))
    given["t"] = marks(TENANTS, lambda n: Traits({"tenant": str(n)}))
    with psycopg.connect(stack.settings.require("database_url"), autocommit=True) as database:
        database.execute(TASKS, given)
        database.execute(LEVELS, given | {"series": series_of({})[0]})


def time_lists(stack, times=20):
    """On any stack. Each line gives the p95, and how many items came."""
    client, long_ago = Client(settings=stack.settings), now() - 20 * DAY
    task_id = client.tasks(status="completed", agent="standard", limit=1)[0].task_id
    filters = ["", "status=completed", "status=failed", "status=awaiting_approval", "stranded=true"]
    filters += ["agent=agent-1", "agent=agent-2", "agent=agent-15", "agent=nobody"]
    filters += ["requested_by=user-8", "search=tenant=14+agent-9", f"search={task_id}"]
    filters += ["agent=agent-1&status=paused", "agent=agent-2&status=failed", f"until={long_ago}"]
    filters += ["agent=agent-3&scope=tenant=2&status=failed", f"parent={task_id}"]
    lists = [f"tasks?{each}" for each in filters] + ["threads", "threads?limit=12"]
    lists += ["dead-letters", "agents", "tools"]
    lists += ["approvals", "approvals?status=all&order=newest", "keys", "policies", "audit/seals"]
    lists += [f"tasks/{task_id}{part}" for part in ("", "/tree", "/trail")]
    lists += [f"service-levels?step={step}" for step in ("minute", "hour", "day")]
    lists += [f"service-levels?since={now() - 7 * DAY}", f"audit?task_id={task_id}"]
    lists += [f"audit?{each}" for each in ("", "kind=decision", "tool=book", "person=nobody")]
    callers = {
        "admin": (None, lists),
        "admin of a tenant": ({"tenant": "14"}, ["tasks", "tasks?status=failed", "approvals"]),
    }
    for name, (scope, paths) in callers.items():
        key = client.create_key(f"{name} {time.time()}", ["admin"], scope).key
        headers, url = {"authorization": f"Bearer {key}"}, f"{stack.settings.gateway_url}/v1/"
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as http:
            for path in paths:
                answers = [http.get(path).raise_for_status() for _ in range(times)]
                seconds = [answer.elapsed.total_seconds() for answer in answers]
                p95 = 1000 * statistics.quantiles(seconds, n=20, method="inclusive")[-1]
                items = len(answers[-1].json().get("items", [None]))
                print(f"{p95:6.1f} ms {items:4}  {name}: {path}")
