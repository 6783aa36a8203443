"""One page of a list, in a time that does not depend on how many rows are stored.

Each filter that has an index in order of time is a way through the table. The sparsest is walked,
for so many rows at most, and the other filters are tried on each. So a page may come back short.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from remit.client.views import Page
from remit_gateway.model.database import Database
from remit_gateway.model.marks import array
from remit_gateway.problems import bad_cursor

LONGEST_WALK = 3000
END_OF_TIME = 2**62


class Paging(NamedTuple):
    limit: int
    cursor: str | None = None


class Where(NamedTuple):
    text: str
    values: Sequence[object] = ()


@dataclass(frozen=True)
class Listing:
    table: str
    marks: Sequence[str] = ()
    indexed: Sequence[Where] = ()
    """Conditions that an index on the table serves, in order of `at` and `key`."""
    others: Sequence[Where] = ()
    is_listed: bool = True
    """Whether `listings` has the rows that are wanted."""
    columns: str = "*"
    since: int = 0
    until: int = END_OF_TIME
    newest_first: bool = True

    async def page(self, database: Database, paging: Paging) -> Page[Any]:
        walks = [self._walk(way, paging.cursor) for way in self._ways()]
        filters = [*self.indexed, *self.others]
        filters += [Where("marks @> %s::text::uuid[]", [array(self.marks)])] if self.marks else []
        walk, edge = walks[0], None
        if len(self.marks) + len(self.indexed) + len(self.others) > 1 or self.others:
            walk, edge = await self._sparsest(database, walks)
        tests = "".join(f" and {each.text}" for each in filters)
        rows = await database.query(
            # The offset keeps the planner from any join but a lookup for each step of the walk.
            f"""select found.* from ({walk.text} limit {LONGEST_WALK}) as step, lateral (
                select {self.columns} from remit_gateway.{self.table}
                where key = step.key and at = step.at{tests} offset 0) as found
            order by {self._order("step.")} limit %s""",
            *walk.values,
            *(value for each in filters for value in each.values),
            paging.limit + 1,
        )
        last = rows[paging.limit - 1] if len(rows) > paging.limit else edge
        return Page(rows[: paging.limit], last and f"{last.at:x}.{last.key.hex()}")

    def _ways(self) -> list[Where]:
        ways = [Where(f"{self.table} where {text}", values) for text, values in self.indexed]
        if self.is_listed:
            ways += (Where("listings where mark = %s::text::uuid", [each]) for each in self.marks)
        return ways or [Where(f"{self.table} where true")]

    def _walk(self, way: Where, cursor: str | None) -> Where:
        # One bound for each end, since PostgreSQL starts an index scan from only one of several.
        low, high = (self.since, b""), (self.until, b"")
        if cursor and self.newest_first:
            high = min(high, _parse(cursor))
        elif cursor:
            low = max(low, _parse(cursor))
        return Where(
            f"select at, key from remit_gateway.{way.text} and (at, key) > (%s::bigint, %s) "
            f"and (at, key) < (%s::bigint, %s) order by {self._order()}",
            [*way.values, *low, *high],
        )

    async def _sparsest(self, database: Database, walks: list[Where]) -> tuple[Where, Any]:
        """The walk that gets furthest, with its last row unless it gets to the end."""
        statement = " union all ".join(
            f"select {number} as number, * from ({walk.text} offset {LONGEST_WALK - 1} limit 1) e"
            for number, walk in enumerate(walks)
        )
        found = await database.query(statement, *(v for walk in walks for v in walk.values))
        if short := set(range(len(walks))) - {edge.number for edge in found}:
            return walks[min(short)], None
        edge = (min if self.newest_first else max)(found, key=lambda edge: (edge.at, edge.key))
        return walks[edge.number], edge

    def _order(self, prefix: str = "") -> str:
        way = "desc" if self.newest_first else "asc"
        return f"{prefix}at {way}, {prefix}key {way}"


def _parse(cursor: str) -> tuple[int, bytes]:
    at, _, key = cursor.partition(".")
    try:
        return min(max(0, int(at, 16)), END_OF_TIME), bytes.fromhex(key)
    except ValueError:
        raise bad_cursor() from None
