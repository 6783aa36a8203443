"""The gateway's rows and lists on a real PostgreSQL, from entries that are made up here."""

import asyncio
import random
from types import SimpleNamespace

import pytest

from remit_gateway.model import pages
from remit_gateway.model.database import Database
from remit_gateway.model.level_rows import MINUTE
from remit_gateway.model.marks import Traits
from remit_gateway.model.queries import Paging, Queries, TaskFilter
from remit_gateway.model.rows import EXECUTOR, rows_of
from remit_schemas.events import executor as events
from remit_schemas.public import ApprovalRequest
from remit_schemas.record import About
from remit_schemas.topics import DAY, REQUESTS
from tests.unit.test_gateway_rows import CODEC, record

ANY = Traits({})


@pytest.fixture
def model(infrastructure):
    database = Database(infrastructure.database_url)

    async def begin():
        await database.pool.open()
        await database.query("drop schema if exists remit_gateway cascade")
        await database.prepare(lambda: asyncio.sleep(0, {}))

    with asyncio.Runner() as runner:
        runner.run(begin())
        yield Model(database, runner.run)
        runner.run(database.pool.close())


class Model:
    def __init__(self, database, run):
        self.database, self.run, self.queries, self.batches = database, run, Queries(database), 0

    def store(self, topic, records):
        self.batches += 1
        rows = rows_of({(topic.name, 0): records}, CODEC)
        self.run(self.database.advance({}, {(topic.name, 0): self.batches}, lambda _: rows))

    def listed(self, traits=ANY, limit=100, **wanted):
        found, cursor = [], None
        while cursor is not False:
            page = self.run(
                self.queries.tasks(Paging(limit, cursor), [traits], TaskFilter(**wanted))
            )
            found, cursor = found + page.items, page.cursor or False
        return found


def begun(about, at, *more):
    happened = [events.TaskAccepted("r", at), *more, events.TaskAdmitted()]
    return record(0, 0, at, happened, about.task_id, about)


def ended(about, at, status="completed", cost=0.25):
    finished = events.TaskFinished(status, at, 100, cost_usd=cost, total_cost_usd=cost)
    return record(1, 2, at, [finished], about.task_id, about)


def request(task_id, status):
    asked = ApprovalRequest(f"for-{task_id}", 1, task_id, "root", status=status, created_at=1)
    value = CODEC.encode(REQUESTS, asked) if status else None
    return SimpleNamespace(offset=0, key=asked.request_id.encode(), value=value)


def test_every_filter_pages_to_exactly_its_tasks_however_short_the_walks(model, monkeypatch):
    monkeypatch.setattr(pages, "LONGEST_WALK", 7)
    pick, tasks = random.Random(1).choice, []
    for number in range(120):
        scope = {"region": pick("eeeu"), "tenant": pick("abc")}
        about = About(f"t{number}", agent=pick("xxxy"), scope=scope, requested_by=pick("pq"))
        tasks.append((about, 10 + number // 3, pick(["completed", "completed", "failed"])))
    model.store(EXECUTOR, [begun(about, at) for about, at, _ in tasks])
    model.store(EXECUTOR, [ended(about, at + 1, status) for about, at, status in tasks])

    for _ in range(25):
        scope = pick([{}, {"region": "u"}, {"region": "e", "tenant": "a"}])
        traits = Traits(scope, pick([None, "p"]), pick([None, "x", "y"]))
        status, since = pick([None, "completed", "failed"]), pick([0, 20])
        found = model.listed(traits, pick([1, 5, 100]), status=status, since=since, until=45)

        assert [t.created_at for t in found] == sorted((t.created_at for t in found), reverse=True)
        assert sorted(t.task_id for t in found) == sorted(
            about.task_id
            for about, at, ending in tasks
            if scope.items() <= about.scope.items()
            and traits.requester in (None, about.requested_by)
            and traits.agent in (None, about.agent)
            and status in (None, ending)
            and since <= at < 45
        )


@pytest.mark.parametrize("last", ["approved", None])
def test_a_root_is_listed_alone_and_waits_while_a_descendant_does(model, last):
    root, child, grandchild = (About(name, "root") for name in ("root", "child", "grandchild"))
    model.store(REQUESTS, [request("grandchild", "pending")])  # As a rebuild may read it: first.
    model.store(
        EXECUTOR,
        [
            begun(root, 1),
            begun(child, 2, events.TaskDelegated("root", "c")),
            begun(grandchild, 3, events.TaskDelegated("child", "c")),
            begun(About("remit:fleet/f"), 4),
        ],
    )
    model.store(EXECUTOR, [ended(grandchild, 5)])
    below = model.run(model.queries.descendants(Paging(10), "root")).items

    assert [t.task_id for t in model.listed() + model.listed(status="awaiting_approval")] == [
        "root"
    ] * 2
    assert [(t.task_id, t.root_task_id) for t in model.listed(parent="root")] == [("child", "root")]
    assert [t.parent_task_id for t in below] == ["root", "child"]
    assert [len(model.run(model.queries.pending(n))) for n in ("root", "child", "grandchild")] == [
        1,
        0,
        1,
    ]
    model.store(REQUESTS, [request("grandchild", last)])
    assert [t.status for t in model.listed()] == ["running"]


@pytest.mark.parametrize("cut", [0, 1, 2, 3, 5])
def test_each_ending_counts_once_wherever_the_batch_ends(model, cut):
    reused = About("t", agent="x", scope={"region": "e", "tenant": "a"})
    other = About("u", agent="x", scope={"region": "e"})
    records = [begun(reused, 1), ended(reused, 2, "failed"), begun(reused, 40 * DAY)]
    records += [ended(reused, 40 * DAY), begun(other, 40 * DAY), ended(other, 40 * DAY)]
    model.store(EXECUTOR, records[:cut])
    model.store(EXECUTOR, records[cut:])

    def counts(scope, step):
        rows = model.run(model.queries.levels(scope, None, step, 0, 50 * DAY))
        return sorted(
            (row.at, row.completed, row.failed, row.cost, sum(row.latencies)) for row in rows
        )

    assert (
        counts({}, DAY)
        == counts({"region": "e"}, MINUTE)
        == [(0, 0, 1, 0.25, 1), (40 * DAY, 2, 0, 0.5, 2)]
    )
    assert counts(reused.scope, DAY) == [(0, 0, 1, 0.25, 1), (40 * DAY, 1, 0, 0.25, 1)]
    assert [t.created_at for t in model.listed(Traits({"tenant": "a"}))] == [40 * DAY]


def test_unpriced_tasks_count_beside_priced_ones_and_a_part_only_costs(model):
    free, paid = About("free", agent="a"), About("paid", agent="b")
    part = About("part", "paid", agent="b", chain=["b"])
    model.store(EXECUTOR, [begun(about, 1) for about in (free, paid, part)])
    model.store(EXECUTOR, [ended(free, 2, cost=None), ended(paid, 2), ended(part, MINUTE)])

    rows = model.run(model.queries.levels({}, None, DAY, 0, DAY))

    assert sorted((r.agent, r.completed, r.cost) for r in rows) == [(b"a", 1, 0), (b"b", 1, 0.5)]
