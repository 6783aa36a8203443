"""Looking at schedules, and changing their course. They are the app's, and no requester's."""

from remit.client.fleet_bodies import ScheduleControlBody
from remit.client.fleet_views import ScheduleInfo
from remit.client.views import Page
from remit.fleet_ledger import Facts, schedule_view
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.model import fleets as model
from remit_gateway.model.rows import EXECUTOR
from remit_gateway.operations.fleets import until
from remit_gateway.problems import not_found
from remit_schemas.events.schedules import SCHEDULE_STREAM
from remit_schemas.public import ScheduleControl
from remit_schemas.topics import SCHEDULE_CONTROLS


async def search(gateway: Gateway, caller: Caller) -> Page[ScheduleInfo]:
    caller.require(May.READ)
    await gateway.follower.catch_up(EXECUTOR)
    return Page(await _views(gateway, await _seen(gateway, caller, May.READ)))


async def get(gateway: Gateway, caller: Caller, name: str) -> ScheduleInfo:
    caller.require(May.READ)
    await gateway.follower.catch_up(EXECUTOR)
    return (await _views(gateway, {name: await _find(gateway, caller, May.READ, name)}))[0]


async def control(
    gateway: Gateway, caller: Caller, name: str, body: ScheduleControlBody, wait: float
) -> ScheduleInfo:
    """Waits up to `wait` seconds for the effect, and as long for a fired task to be known."""
    caller.require(May.ADMINISTER)
    stream, mark = SCHEDULE_STREAM + name, body.control_id.encode().hex()

    async def look() -> tuple[Facts, bool]:
        facts = await _find(gateway, caller, May.ADMINISTER, name)
        return facts, facts.get("control_id") == mark

    async def look_at_task() -> tuple[ScheduleInfo, bool]:
        (view,) = await _views(gateway, {name: facts})
        return view, body.action != "fire" or view.last_status is not None

    await until(gateway, stream, look, 0)
    order = ScheduleControl(name, body.action, caller.name, body.control_id)
    await gateway.publish(SCHEDULE_CONTROLS, [(stream, order)])
    facts = await until(gateway, stream, look, wait)
    return await until(gateway, facts.get("last_task_id", stream), look_at_task, wait)


async def _seen(gateway: Gateway, caller: Caller, may: May) -> dict[str, Facts]:
    return {
        name: facts
        for name, facts in (await model.declared(gateway.database.query, SCHEDULE_STREAM)).items()
        if not facts["removed"] and caller.sees(may, caller.name, facts["scope"])
    }


async def _find(gateway: Gateway, caller: Caller, may: May, name: str) -> Facts:
    if (facts := (await _seen(gateway, caller, may)).get(name)) is None:
        raise not_found("schedule", name, "schedules list")
    return facts


async def _views(gateway: Gateway, schedules: dict[str, Facts]) -> list[ScheduleInfo]:
    last = {name: facts.get("last_task_id", "") for name, facts in schedules.items()}
    tasks = await gateway.queries.tasks_by_id(last.values())
    return [
        schedule_view(name, facts, row.status if (row := tasks.get(last[name])) else None)
        for name, facts in schedules.items()
    ]
