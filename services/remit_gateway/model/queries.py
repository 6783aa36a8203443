"""What the operations ask of the read model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from remit.client.views import FINAL, Page, Status, TaskSummary
from remit.clock import now
from remit_gateway.access import Sight
from remit_gateway.kafka import Position
from remit_gateway.model.database import Database
from remit_gateway.model.level_rows import series_of
from remit_gateway.model.marks import Traits, array, digest, scope_of
from remit_gateway.model.pages import END_OF_TIME, Listing, Where
from remit_gateway.model.pages import Paging as Paging
from remit_gateway.model.rows import letter_key, origin_of, thread_key
from remit_gateway.model.together import Together
from remit_gateway.model.writes import columns
from remit_schemas import topics
from remit_schemas.public import Goal
from remit_schemas.topics import Topic

_SUMMARY = (
    "key, at, shown, stranded, error_code, task_id, agent, requested_by, scope, parent, root, "
    "cost, stated"
)
_THREAD = (
    "*, exists (select from remit_gateway.turns where thread = threads.key and not ended) as busy"
)
_LEVELS = """
    select at, agent, completed, failed, cancelled, escalations, cost, latencies
    from remit_gateway.levels
    where series = %s::text::uuid and step = %s and at >= %s and at < %s
        and marks @> %s::text::uuid[] and agent = coalesce(%b, agent)
"""
# In one statement, so that a task that ends meanwhile is in one part or the other.
_TURNS = """
    select * from (
        (select * from remit_gateway.turns
            where thread = %s and ended and seq > %s order by seq limit %s)
        union all
        (select * from remit_gateway.turns where thread = %s and not ended order by seq limit %s)
    ) as turns order by not ended, seq
"""
# A claim lapses once the executor has read its goal. If that opened the thread, the thread tells.
_CLAIM = """
    insert into remit_gateway.claims as old
    select * from unnest(%b::bytea[], %b::bytea[], %b::bytea[], %b::bigint[])
    on conflict (key) do update set
        requested_by = excluded.requested_by, goal = excluded.goal, at = excluded.at
    where old.requested_by = excluded.requested_by or exists (
        select from remit_gateway.tasks
        where key = old.goal and status is not null and at > old.at - 60000)
    returning key
"""


class TaskFilter(NamedTuple):
    status: Status | None = None
    stranded: bool = False
    """Children are listed too, since each is migrated on its own."""
    parent: str | None = None
    task_id: str | None = None
    since: int = 0
    until: int = END_OF_TIME


class Queries:
    def __init__(self, database: Database) -> None:
        self._database, self._query = database, database.query
        self.look_up_goals = Together(self._look_up_goals)
        """The rows of sent goals, and of tasks, by id. Other callers' are among them."""
        self.note_sent = Together(self._note_sent)

    async def tasks_by_id(self, task_ids: Iterable[str]) -> dict[str, Any]:
        return await self._by_id(
            "* from remit_gateway.tasks where status is not null and", task_ids
        )

    async def sent_by_id(self, task_ids: Iterable[str]) -> dict[str, Any]:
        return await self._by_id("* from remit_gateway.sent where", task_ids)

    async def _look_up_goals(self, task_ids: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
        # In this order, since a goal leaves the first table only once it is in the second.
        return await self.sent_by_id(task_ids), await self.tasks_by_id(task_ids)

    async def _note_sent(self, rows: list[tuple[bytes, str, int, bytes, bytes, bytes]]) -> None:
        await self._query(
            "insert into remit_gateway.sent select * from unnest("
            "%b::bytea[], %b::text[], %b::bigint[], %b::bytea[], %b::bytea[], %b::bytea[]) "
            "on conflict do nothing",
            *columns(sorted(rows)),  # In one order, so that two replicas cannot deadlock.
        )

    async def tasks(
        self, paging: Paging, traits: Iterable[Traits], wanted: TaskFilter
    ) -> Page[TaskSummary]:
        """Those that have all of these traits."""
        marks, indexed = sorted({mark for each in traits for mark in each.marks("tasks")}), []
        if wanted.stranded:
            indexed.append(Where("stranded <> ''"))
        for column, task_id in ("parent_key", wanted.parent), ("key", wanted.task_id):
            if task_id is not None:
                indexed.append(Where(f"{column} = %s", [digest(task_id)]))
        of_roots, others = not indexed, []
        if of_roots and wanted.status not in (None, "completed"):
            # Spelled out, so that the partial index serves a prepared statement too.
            text = "shown = %s and shown <> 'completed' and root_key is null"
            indexed.append(Where(text, [wanted.status]))
        elif wanted.status:
            others.append(Where("shown = %s", [wanted.status]))
        if not (indexed or marks):
            indexed.append(Where("root_key is null"))
        period = wanted.since, wanted.until
        listing = Listing("tasks", marks, indexed, others, of_roots, _SUMMARY, *period)
        return await self._summaries(listing, paging)

    async def descendants(self, paging: Paging, root_id: str) -> Page[TaskSummary]:
        below = [Where("root_key = %s", [digest(root_id)])]
        listing = Listing("tasks", indexed=below, columns=_SUMMARY, newest_first=False)
        return await self._summaries(listing, paging)

    async def levels(
        self, scope: Mapping[str, str], agent: str | None, step: int, since: int, until: int
    ) -> list[Any]:
        (series, marks), name = series_of(scope), None if agent is None else agent.encode()
        return await self._query(_LEVELS, series, step, since, until, array(marks), name)

    async def threads(self, paging: Paging, traits: Traits) -> Page[Any]:
        listing = Listing("threads", traits.marks("threads"), columns=_THREAD)
        return await listing.page(self._database, paging)

    async def threads_by_id(self, thread_ids: Iterable[str]) -> dict[str, Any]:
        source = f"{_THREAD} from remit_gateway.threads where"
        return await self._by_id(source, thread_ids, thread_key)

    async def turns(self, thread: bytes, after: int, ended: int, queued: int) -> list[Any]:
        """At most so many that have ended, then so many that have not."""
        return await self._query(_TURNS, thread, after, ended, thread, queued)

    async def claim(self, goals: Sequence[Goal]) -> dict[str, str | None]:
        """For each goal's thread, that goal's requester, or None if another came first."""
        if not goals:
            return {}
        keyed = {thread_key(goal.thread): goal for goal in goals}
        rows = [
            (key, (goal.requested_by or "").encode(), digest(goal.goal_id), now())
            for key, goal in keyed.items()
        ]
        won = {row.key for row in await self._query(_CLAIM, *columns(sorted(rows)))}
        return {g.thread: g.requested_by if k in won else None for k, g in keyed.items()}

    async def requests(
        self, paging: Paging, traits: Traits, status: str | None, newest_first: bool
    ) -> Page[Position]:
        indexed = [Where("status = %s", [status])] if status else []
        listing = Listing("requests", traits.marks("requests"), indexed, newest_first=newest_first)
        page = await listing.page(self._database, paging)
        return Page([_position(topics.REQUESTS, row) for row in page.items], page.cursor)

    async def request(self, request_id: str) -> list[Position]:
        rows = await self._by_id("* from remit_gateway.requests where", [request_id])
        return [_position(topics.REQUESTS, row) for row in rows.values()]

    async def pending(self, task_id: str) -> list[Position]:
        """Oldest first, and for a root with those of its descendants."""
        whose = "select * from remit_gateway.requests where status = 'pending' and "
        key = digest(task_id)
        rows = await self._query(f"{whose} task = %s union all {whose} root = %s", key, key)
        rows.sort(key=lambda row: (row.at, row.key))
        return [_position(topics.REQUESTS, row) for row in rows]

    async def letters(self, paging: Paging, traits: Traits) -> Page[tuple[Position, int]]:
        page = await Listing("letters", traits.marks("letters")).page(self._database, paging)
        found = [(_position(topics.DEAD_LETTERS, row), row.at) for row in page.items]
        return Page(found, page.cursor)

    async def letters_about(self, origin: Position, traits: Traits) -> list[Position]:
        return await self._letters("origin", origin_of(origin), traits)

    async def letter(self, partition: int, offset: int, traits: Traits) -> list[Position]:
        return await self._letters("key", letter_key(partition, offset), traits)

    async def erased(self, key_ids: Iterable[str]) -> set[str]:
        test, keys = _one_or_any(list(key_ids))
        statement = f"select key_id from remit_gateway.erased where key_id = {test}"
        return {row.key_id for row in await self._query(statement, keys)} if keys else set()

    async def _by_id(
        self, source: str, names: Iterable[str], key_of: Callable[[str], bytes] = digest
    ) -> dict[str, Any]:
        ids = {key_of(name): name for name in names}
        test, keys = _one_or_any(list(ids))
        rows = await self._query(f"select {source} key = {test}", keys)
        return {ids[row.key]: row for row in rows}

    async def _letters(self, column: str, value: bytes, traits: Traits) -> list[Position]:
        where = f"{column} = %s and marks @> %s::text::uuid[]"
        marks = array(traits.marks("letters"))
        rows = await self._query(f"select * from remit_gateway.letters where {where}", value, marks)
        return [_position(topics.DEAD_LETTERS, row) for row in rows]

    async def _summaries(self, listing: Listing, paging: Paging) -> Page[TaskSummary]:
        page = await listing.page(self._database, paging)
        return Page([summary_of(row) for row in page.items], page.cursor)


def _one_or_any(values: list[Any]) -> tuple[str, Any]:
    """Sending an array costs psycopg more than the query costs PostgreSQL."""
    return ("%b", values[0]) if len(values) == 1 else ("any(%b)", values)


def _position(topic: Topic, row: Any) -> Position:
    return Position(topic.name, row.part, row.place)


def sees(sight: Sight, row: Any) -> bool:
    """For the row of a task, a sent goal or a thread."""
    return sight.covers(row.requested_by.decode(), scope_of(row.scope))


def summary_of(row: Any) -> TaskSummary:
    return TaskSummary(
        task_id=row.task_id.decode(),
        status=row.shown,
        agent=row.agent.decode() or None,
        requested_by=row.requested_by.decode() or None,
        created_at=row.at,
        error_code=row.error_code.decode() or None,
        stranded=row.stranded.decode() or None,
        scope=scope_of(row.scope),
        parent_task_id=row.parent and row.parent.decode(),
        root_task_id=(row.root or row.task_id).decode(),
        finished_at=row.stated if row.shown in FINAL else None,
        total_cost_usd=row.cost,
    )
