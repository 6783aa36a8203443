"""What sessions ask of the read model. They have no table: each is a thread and its tasks."""

from remit_gateway.model.database import Database
from remit_gateway.model.rows import thread_key

_THREAD = """
    select state, (
        select task_id from remit_gateway.turns
        where thread = threads.key and position(%b in task_id) = 1 order by seq desc limit 1)
    from remit_gateway.threads where key = %b
"""
_PAUSED = """
    select task_id from remit_gateway.tasks
    where status = 'paused' and stated < %s and position(%b in task_id) = 1
"""


async def thread(database: Database, thread_id: str, prefix: str) -> tuple[str, str]:
    """Its state, and the last of its tasks whose id has this prefix. Either may be empty."""
    for row in await database.query(_THREAD, prefix.encode(), thread_key(thread_id)):
        return row.state, (row.task_id or b"").decode()
    return "", ""


async def paused_before(database: Database, moment: int, prefix: str) -> list[str]:
    return [row.task_id.decode() for row in await database.query(_PAUSED, moment, prefix.encode())]
