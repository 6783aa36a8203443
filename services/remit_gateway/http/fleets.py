"""The routes of fleets and schedules."""

from fastapi import APIRouter, Response

from remit.client.fleet_bodies import RetryBody, RunControlBody, ScheduleControlBody, StartBody
from remit.client.fleet_views import FleetInfo, Results, Retried, Run, ScheduleInfo
from remit.client.views import Page
from remit_gateway.http.routes import Cursor, Id, Limit, Wait
from remit_gateway.http.wire import Authenticated, answer, described
from remit_gateway.model.queries import Paging
from remit_gateway.operations import fleets, schedules
from remit_schemas.record import FinalStatus

router = APIRouter(prefix="/v1", generate_unique_id_function=lambda route: route.name)

_RUN = "/fleets/{fleet}/runs/{run_id}"


@router.get("/fleets", **described(Page[FleetInfo]))
async def list_fleets(call: Authenticated) -> Response:
    """By name."""
    return answer(await fleets.search(call.gateway, call.caller))


@router.get("/fleets/{fleet}/runs", **described(Page[Run]))
async def list_runs(
    call: Authenticated, fleet: Id, limit: Limit = 100, cursor: Cursor = None
) -> Response:
    """Newest first. A page may be short, and still have a cursor."""
    return answer(await fleets.runs(call.gateway, call.caller, fleet, Paging(limit, cursor)))


@router.post("/fleets/{fleet}/runs", **described(Run, 202, StartBody))
async def start_run(call: Authenticated, fleet: Id) -> Response:
    """Answers once Kafka has the jobs. Send a larger run in parts, with `first` and `total`."""
    body = await call.body(StartBody)
    return answer(await fleets.start(call.gateway, call.caller, fleet, body), 202)


@router.get(_RUN, **described(Run))
async def get_run(call: Authenticated, fleet: Id, run_id: Id, wait: Wait = 0) -> Response:
    """With `wait`, answers once the run is done, or paused with nothing running."""
    return answer(await fleets.get(call.gateway, call.caller, fleet, run_id, wait))


@router.get(f"{_RUN}/results", **described(Results))
async def list_results(
    call: Authenticated,
    fleet: Id,
    run_id: Id,
    status: FinalStatus | None = None,
    wait: Wait = 0,
    limit: Limit = 200,
    cursor: Cursor = None,
) -> Response:
    """With `wait`, answers as soon as there is a result. Ask again until it says `done`."""
    asked = fleet, run_id, Paging(limit, cursor), status, wait
    return answer(await fleets.results(call.gateway, call.caller, *asked))


@router.post(f"{_RUN}/controls", **described(Run, 202, RunControlBody))
async def control_run(call: Authenticated, fleet: Id, run_id: Id, wait: Wait = 5) -> Response:
    """Gives the run once the control has taken effect, or as it stands after `wait`."""
    body = await call.body(RunControlBody)
    return answer(await fleets.control(call.gateway, call.caller, fleet, run_id, body, wait), 202)


@router.post(f"{_RUN}/retry", **described(Retried, 202, RetryBody))
async def retry_run(call: Authenticated, fleet: Id, run_id: Id) -> Response:
    """Takes up to 500 failed jobs at a time. Ask again while the answer has a cursor."""
    body = await call.body(RetryBody)
    return answer(await fleets.retry(call.gateway, call.caller, fleet, run_id, body), 202)


@router.get("/schedules", **described(Page[ScheduleInfo]))
async def list_schedules(call: Authenticated) -> Response:
    """By name."""
    return answer(await schedules.search(call.gateway, call.caller))


@router.get("/schedules/{name}", **described(ScheduleInfo))
async def get_schedule(call: Authenticated, name: Id) -> Response:
    return answer(await schedules.get(call.gateway, call.caller, name))


@router.post("/schedules/{name}/controls", **described(ScheduleInfo, 202, ScheduleControlBody))
async def control_schedule(call: Authenticated, name: Id, wait: Wait = 10) -> Response:
    """Gives the schedule once the control has taken effect, or as it stands after `wait`."""
    body = await call.body(ScheduleControlBody)
    return answer(await schedules.control(call.gateway, call.caller, name, body, wait), 202)
