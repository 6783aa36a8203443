"""Stands in for the mine's dispatch system. Each goal has a pit of its own, kept in SQLite."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pit import Evidence, Pit

from remit import ToolContext

CHANGES: dict[str, Callable[[Pit, Any], Pit]] = {
    "reinstate": Pit.repaired,
    "hire": Pit.with_hired,
    "move": Pit.moved,
}


def current(ctx: ToolContext) -> Pit:
    """The pit that the goal's evidence describes, after every order given for that goal."""
    pit = Pit.of(Evidence.model_validate(ctx.context))
    for kind, detail in orders(ctx):
        if kind in CHANGES:
            pit = CHANGES[kind](pit, detail)
    return pit


def orders(ctx: ToolContext) -> list[tuple[str, Any]]:
    """Those of every task in the goal's tree, oldest first."""
    with _database() as database:
        query = "select kind, detail from orders where goal_id = ? order by rowid"
        rows = database.execute(query, [ctx.root_task_id])
        return [(kind, json.loads(detail)) for kind, detail in rows]


def order(ctx: ToolContext, kind: str, detail: object) -> None:
    """A key counts once, which is what lets the tools that give orders be idempotent."""
    with _database() as database:
        row = ctx.root_task_id, ctx.idempotency_key, kind, json.dumps(detail)
        database.execute("insert or ignore into orders values (?, ?, ?, ?)", row)


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    folder = Path(os.environ.get("REMIT_DATA_DIR") or ".remit")
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(folder / "pit.sqlite", timeout=30)) as database, database:
        database.execute(
            "create table if not exists orders "
            "(goal_id, key, kind, detail, primary key (goal_id, key))"
        )
        yield database
