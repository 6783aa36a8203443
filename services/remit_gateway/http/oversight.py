"""The routes of auditors and admins."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Response

from remit import findings
from remit.client import oversight
from remit.client.oversight import Move, Pending, Policies
from remit.client.views import Page
from remit_gateway.http.routes import Cursor, Id, Limit, Moment, Pairs, Wait, scope_of
from remit_gateway.http.wire import Authenticated, answer, described
from remit_gateway.inquiries import Outcome, Waiting
from remit_gateway.model.pages import END_OF_TIME, Paging
from remit_gateway.operations import audit, content, levels, policies

Number = Annotated[int, Path(ge=0, lt=2**31)]
Bound = Annotated[int | None, Query(ge=0, le=END_OF_TIME, description="Milliseconds since 1970.")]

router = APIRouter(prefix="/v1", generate_unique_id_function=lambda route: route.name)


async def _waiting(
    wait: Wait = 30,
    ticket: Annotated[str | None, Query(description="From a 202, to go on waiting.")] = None,
) -> Waiting:
    return Waiting(wait, ticket)


Patient = Annotated[Waiting, Depends(_waiting)]


def _inquiry(result: object, body: object = None) -> dict[str, Any]:
    return described(result, 200, body, later=Pending)


def _told(outcome: Outcome) -> Response:
    return answer(outcome, 202 if isinstance(outcome, Pending) else 200)


@router.get("/service-levels", **described(oversight.Levels))
async def get_service_levels(
    call: Authenticated,
    scope: Pairs,
    step: oversight.Step = "hour",
    since: Bound = None,
    until: Bound = None,
    agent: str | None = None,
) -> Response:
    """Outcomes, latency and cost. Without `since`, of the last 60 steps."""
    period = levels.Period(step, since, until)
    return answer(await levels.read(call.gateway, call.caller, period, agent, scope_of(scope)))


@router.get("/audit", **described(oversight.Findings))
async def search_audit(
    call: Authenticated,
    scope: Pairs,
    kind: oversight.Kind | None = None,
    task_id: str = "",
    agent: str = "",
    tool: str = "",
    person: str = "",
    since: Moment = 0,
    until: Moment = END_OF_TIME,
    order: Literal["newest", "oldest"] = "newest",
    wait: Wait = 0.05,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Reads the log until the page is full, or for about `wait` seconds."""
    query = findings.Query(scope_of(scope), agent, tool, person, since, until, kind, task_id)
    how = Paging(limit, cursor), order == "newest", wait
    return answer(await audit.search(call.gateway, call.caller, query, *how))


@router.get("/audit/seals", **described(Page[oversight.SealInfo]))
async def list_seals(call: Authenticated) -> Response:
    """Each partition's newest."""
    return answer(await audit.seals(call.gateway, call.caller))


@router.post("/audit/verify", **_inquiry(oversight.Verified))
async def verify_log(call: Authenticated, waiting: Patient) -> Response:
    """Checks the whole log against its seals. `remit audit verify` need not take our word."""
    return _told(await audit.verify(call.gateway, call.caller, waiting))


@router.get("/audit/log/{topic}/{partition}", **described(oversight.LogPart))
async def read_log(
    call: Authenticated,
    topic: Id,
    partition: Number,
    offset: Annotated[int, Query(ge=0, le=END_OF_TIME)] = 0,
) -> Response:
    """The seals, and the records under them, as they are stored."""
    return answer(await audit.log_part(call.gateway, call.caller, topic, partition, offset))


@router.get("/audit/schemas/{schema_id}", **described(str | None))
async def get_schema(call: Authenticated, schema_id: Number) -> Response:
    """As the registry has it, or null."""
    return answer(await audit.schema(call.gateway, call.caller, schema_id))


@router.get("/tasks/{task_id}/bundle", **_inquiry(dict[str, Any]))
async def export_task(
    call: Authenticated, waiting: Patient, task_id: Id, content: bool = True
) -> Response:
    """The task's records with their proofs, for `remit audit verify FILE`."""
    asked = oversight.Export(task_id, content)
    return _told(await audit.export(call.gateway, call.caller, asked, waiting))


@router.get("/policies", **described(Policies))
async def list_policies(call: Authenticated) -> Response:
    return answer(await policies.search(call.gateway, call.caller))


@router.post("/policies", **_inquiry(Policies, oversight.Proposal))
async def publish_policies(call: Authenticated, waiting: Patient) -> Response:
    """A published version never changes."""
    asked = await call.body(oversight.Proposal)
    return _told(await policies.change(call.gateway, call.caller, asked, waiting))


@router.post("/policies/check", **_inquiry(oversight.Checked, oversight.Check))
async def check_policies(call: Authenticated, waiting: Patient) -> Response:
    """Gives the unguarded keys. A mistake is a 400 that names its line."""
    asked = await call.body(oversight.Check)
    return _told(await policies.ask(call.gateway, call.caller, asked, waiting))


@router.post("/policies/explain", **_inquiry(oversight.Explanation, oversight.Supposition))
async def explain_action(call: Authenticated, waiting: Patient) -> Response:
    """Whether an action would be allowed, and why. Nothing runs."""
    asked = await call.body(oversight.Supposition)
    return _told(await policies.ask(call.gateway, call.caller, asked, waiting))


@router.post("/policies/backtest", **_inquiry(oversight.Backtest, oversight.Trial))
async def backtest_policies(call: Authenticated, waiting: Patient) -> Response:
    """Judges the whole history again, as if these had been active beside today's others."""
    asked = await call.body(oversight.Trial)
    return _told(await policies.ask(call.gateway, call.caller, asked, waiting))


@router.get("/policies/{name}", **described(oversight.PolicyVersion))
async def get_policy(call: Authenticated, name: Id) -> Response:
    """By code@version, or by its code alone for the active version."""
    return answer(await policies.get(call.gateway, call.caller, name))


@router.post("/policies/{name}/activate", **_inquiry(Policies))
async def activate_policy(call: Authenticated, waiting: Patient, name: Id) -> Response:
    """Puts code@version in force, in place of its code's active version."""
    return _told(await policies.change(call.gateway, call.caller, Move(name, "active"), waiting))


@router.post("/policies/{name}/shadow", **_inquiry(Policies))
async def shadow_policy(call: Authenticated, waiting: Patient, name: Id) -> Response:
    """Records what code@version would say, beside the active policies."""
    return _told(await policies.change(call.gateway, call.caller, Move(name, "shadow"), waiting))


@router.post("/policies/{name}/retire", **_inquiry(Policies))
async def retire_policy(call: Authenticated, waiting: Patient, name: Id) -> Response:
    """Takes the policy of that code out of force."""
    return _told(await policies.change(call.gateway, call.caller, Move(name, "retired"), waiting))


@router.get("/budgets", **_inquiry(Page[oversight.Spending]))
async def list_budgets(call: Authenticated, waiting: Patient) -> Response:
    """What each active budget has spent in its present period."""
    return _told(await policies.ask(call.gateway, call.caller, oversight.Statement(), waiting))


@router.post("/erasures", **_inquiry(oversight.Erased, oversight.Erasure))
async def erase(call: Authenticated, waiting: Patient) -> Response:
    """With `confirm`, answers once the keys are deleted. That cannot be undone."""
    asked = await call.body(oversight.Erasure)
    return _told(await content.erase(call.gateway, call.caller, asked, waiting))


@router.get("/documents", **_inquiry(Page[oversight.DocumentInfo]))
async def list_documents(call: Authenticated, waiting: Patient, scope: Pairs) -> Response:
    """By name, those whose scope has these pairs."""
    asked = oversight.Shelf(scope_of(scope))
    return _told(await content.documents(call.gateway, call.caller, asked, waiting))


@router.post("/documents", **_inquiry(Page[oversight.Ingested], oversight.Ingestion))
async def ingest_documents(call: Authenticated, waiting: Patient) -> Response:
    """Gives each one's outcome, once it can be searched."""
    asked = await call.body(oversight.Ingestion)
    return _told(await content.documents(call.gateway, call.caller, asked, waiting))


@router.post("/documents/search", **_inquiry(Page[oversight.Cited], oversight.Search))
async def search_documents(call: Authenticated, waiting: Patient) -> Response:
    asked = await call.body(oversight.Search)
    return _told(await content.documents(call.gateway, call.caller, asked, waiting))


@router.post("/documents/forget", **_inquiry(Page[str], oversight.Forgetting))
async def forget_documents(call: Authenticated, waiting: Patient) -> Response:
    """Erases them with their keys, and gives their names."""
    asked = await call.body(oversight.Forgetting)
    return _told(await content.documents(call.gateway, call.caller, asked, waiting))


@router.post("/documents/reindex", **_inquiry(Page[oversight.Ingested], oversight.Reindexing))
async def reindex_documents(call: Authenticated, waiting: Patient) -> Response:
    asked = await call.body(oversight.Reindexing)
    return _told(await content.reindex(call.gateway, call.caller, asked, waiting))
