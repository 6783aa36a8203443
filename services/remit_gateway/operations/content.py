"""Documents, and erasure. The admin process does the work, within the caller's scope."""

from msgspec.structs import replace

from remit.client import oversight
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.inquiries import Outcome, Waiting, inquire
from remit_gateway.model.rows import EXECUTOR
from remit_gateway.operations import tasks

Scoped = oversight.Ingestion | oversight.Shelf | oversight.Search | oversight.Forgetting


async def documents(gateway: Gateway, caller: Caller, asked: Scoped, waiting: Waiting) -> Outcome:
    caller.require(May.ADMINISTER)
    confined = replace(asked, scope=caller.confine(asked.scope))
    return await inquire(gateway, caller, "memory", confined, waiting)


async def reindex(
    gateway: Gateway, caller: Caller, asked: oversight.Reindexing, waiting: Waiting
) -> Outcome:
    caller.require_unbound(May.ADMINISTER)
    return await inquire(gateway, caller, "memory", asked, waiting)


async def erase(
    gateway: Gateway, caller: Caller, asked: oversight.Erasure, waiting: Waiting
) -> Outcome:
    sight = caller.require(May.ADMINISTER)
    if sight.scope and asked.task_id:
        await gateway.follower.catch_up(EXECUTOR)
        await tasks.find(gateway, asked.task_id, sight)
    return await inquire(gateway, caller, "erasure", asked, waiting)
