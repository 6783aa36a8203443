"""The verbs of auditors and admins. Run one with `client.perform(...)`."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import msgspec

from remit.client import oversight, verbs
from remit.client.exchange import Call, Steps, ask
from remit.client.views import Page

T = TypeVar("T")

_SEARCH_SECONDS = 5
_Schema: Any = str | None


def fork(task: verbs.TaskRef, event: int, *, confirm: bool = False) -> Steps[oversight.Forked]:
    """Starts a task from an event of another. If a tool might act twice, only with `confirm`."""
    body = oversight.NewFork(event, confirm=confirm)
    return ask(oversight.Forked, "POST", "tasks", verbs.task_id(task), "forks", body=body)


def service_levels(
    step: oversight.Step = "hour",
    *,
    since: int | None = None,
    until: int | None = None,
    agent: str | None = None,
    scope: Mapping[str, str] | None = None,
) -> Steps[oversight.Levels]:
    """Outcomes, latency and cost. Without `since`, of the last 60 steps."""
    period = {"step": step, "since": since, "until": until}
    return ask(
        oversight.Levels, "GET", "service-levels", agent=agent, scope=verbs.pairs(scope), **period
    )


def findings(
    cursor: str | None = None, *, scope: Mapping[str, str] | None = None, **filters: Any
) -> Steps[oversight.Findings]:
    """One page of an audit search. The filters are those of `GET /v1/audit`."""
    query = {"cursor": cursor, "scope": verbs.pairs(scope), "wait": _SEARCH_SECONDS} | filters
    return ask(oversight.Findings, "GET", "audit", **query)


def seals() -> Steps[list[oversight.SealInfo]]:
    return (yield from ask(Page[oversight.SealInfo], "GET", "audit", "seals")).items


def verify() -> Steps[oversight.Verified]:
    """Has the stack check its own log."""
    return _inquire(oversight.Verified, "POST", "audit", "verify")


def log_part(topic: str, partition: int, offset: int) -> Steps[oversight.LogPart]:
    return ask(oversight.LogPart, "GET", "audit", "log", topic, str(partition), offset=offset)


def schema(schema_id: int) -> Steps[str | None]:
    return ask(_Schema, "GET", "audit", "schemas", str(schema_id))


def bundle(task: verbs.TaskRef, *, content: bool = True) -> Steps[dict[str, Any]]:
    """The task's records with their proofs, as `remit audit verify` reads them."""
    return _inquire(dict[str, Any], "GET", "tasks", verbs.task_id(task), "bundle", content=content)


def policies() -> Steps[oversight.Policies]:
    return ask(oversight.Policies, "GET", "policies")


def policy(name: str) -> Steps[oversight.PolicyVersion]:
    """By code@version, or by its code alone for the active version."""
    return ask(oversight.PolicyVersion, "GET", "policies", name)


def publish(proposal: oversight.Proposal) -> Steps[oversight.Policies]:
    return _inquire(oversight.Policies, "POST", "policies", body=proposal)


def move(name: str, action: Literal["activate", "shadow", "retire"]) -> Steps[oversight.Policies]:
    """`name` is code@version, or to retire a policy its code."""
    return _inquire(oversight.Policies, "POST", "policies", name, action)


def check(files: list[oversight.PolicyText]) -> Steps[oversight.Checked]:
    return _inquire(oversight.Checked, "POST", "policies", "check", body=oversight.Check(files))


def explain(supposition: oversight.Supposition) -> Steps[oversight.Explanation]:
    return _inquire(oversight.Explanation, "POST", "policies", "explain", body=supposition)


def backtest(trial: oversight.Trial) -> Steps[oversight.Backtest]:
    return _inquire(oversight.Backtest, "POST", "policies", "backtest", body=trial)


def budgets() -> Steps[list[oversight.Spending]]:
    return _items(Page[oversight.Spending], "GET", "budgets")


def erase(erasure: oversight.Erasure) -> Steps[oversight.Erased]:
    return _inquire(oversight.Erased, "POST", "erasures", body=erasure)


def documents(scope: Mapping[str, str] | None = None) -> Steps[list[oversight.DocumentInfo]]:
    return _items(Page[oversight.DocumentInfo], "GET", "documents", scope=verbs.pairs(scope))


def ingest(ingestion: oversight.Ingestion) -> Steps[list[oversight.Ingested]]:
    return _items(Page[oversight.Ingested], "POST", "documents", body=ingestion)


def search_documents(search: oversight.Search) -> Steps[list[oversight.Cited]]:
    return _items(Page[oversight.Cited], "POST", "documents", "search", body=search)


def forget(forgetting: oversight.Forgetting) -> Steps[list[str]]:
    return _items(Page[str], "POST", "documents", "forget", body=forgetting)


def reindex(reindexing: oversight.Reindexing) -> Steps[list[oversight.Ingested]]:
    return _items(Page[oversight.Ingested], "POST", "documents", "reindex", body=reindexing)


def _items(kind: type[Page[T]], method: str, *path: str, **rest: object) -> Steps[list[T]]:
    return (yield from _inquire(kind, method, *path, **rest)).items


def _inquire(
    kind: type[T], method: str, *path: str, body: object = None, **query: object
) -> Steps[T]:
    """For work that may outlast a request."""
    call = Call(method, path, query, body, once=method != "GET")
    while (answer := (yield call)).status_code == 202:
        ticket = msgspec.json.decode(answer.content, type=oversight.Pending).ticket
        call = Call(method, path, query | {"ticket": ticket}, body)
    return msgspec.json.decode(answer.content, type=kind)
