"""The inbox, and decisions. The approvals service rules on each; the gateway brings its answer."""

from typing import Any

import msgspec

from remit.client.views import Page, Ruling
from remit_gateway.access import Caller, May, Sight
from remit_gateway.gateway import Gateway
from remit_gateway.model.marks import Traits
from remit_gateway.model.queries import Paging
from remit_gateway.model.rows import EXECUTOR, unpack
from remit_gateway.problems import Refused, not_found
from remit_schemas.events.approvals import DecisionReceived, DecisionRuled
from remit_schemas.public import ApprovalDecision, ApprovalRequest
from remit_schemas.record import RequestStatus
from remit_schemas.topics import DECISIONS, EVENTS, REQUESTS

_APPROVALS = EVENTS["approvals"]


async def search(
    gateway: Gateway,
    caller: Caller,
    paging: Paging,
    status: RequestStatus | None = None,
    task_id: str | None = None,
    newest_first: bool = False,
) -> Page[ApprovalRequest]:
    """A root's requests include those of its descendants."""
    sight = caller.require(May.READ)
    await gateway.follower.catch_up(REQUESTS)
    traits = Traits(sight.scope, sight.requester, tasks=() if task_id is None else (task_id,))
    while True:
        page = await gateway.queries.requests(paging, traits, status, newest_first)
        records, is_whole = await gateway.history.first(page.items)
        if is_whole:
            return Page(gateway.history.ordered(records, page.items), page.cursor)
        paging = paging._replace(limit=len(records))


async def get(gateway: Gateway, caller: Caller, request_id: str) -> ApprovalRequest:
    sight = caller.require(May.READ)
    await gateway.follower.catch_up(REQUESTS)
    return _visible(await _find(gateway, request_id), request_id, sight)


async def decide(
    gateway: Gateway, caller: Caller, decision: ApprovalDecision, wait: float
) -> Ruling:
    """Waits up to `wait` seconds for the ruling. The decision needs a `decision_id`."""
    sight, request_id = caller.require(May.DECIDE), decision.request_id
    decision = msgspec.structs.replace(decision, approver=caller.name, roles=list(caller.roles))
    await gateway.follower.catch_up(REQUESTS)
    found = await _find(gateway, request_id)
    # It is refused all the same, but auditors get to see the attempt. Not from one who is
    # confined, since the id might be that of another's request by the time it arrives.
    if found is None and not sight.is_confined:
        await gateway.publish(DECISIONS, [(request_id, decision)])
    request = _visible(found, request_id, sight)
    task_id = request.task_id or ""
    with gateway.follower.watches.watch() as watch:
        watch.add(_APPROVALS, task_id)
        await gateway.publish(DECISIONS, [(request_id, decision)])
        await gateway.follower.catch_up(_APPROVALS, EXECUTOR)
        ruled = await gateway.follower.until(
            watch, lambda: _ruled(gateway, task_id, decision), wait
        )
    # The request changed in the ruling's transaction, whose marker may not have landed there yet.
    await gateway.follower.catch_up(REQUESTS, committed=ruled is None)
    request = await _find(gateway, request_id) or request
    if ruled and not ruled.accepted:
        raise Refused(
            409, ruled.refusal_code, ruled.refusal, _remedy(ruled.refusal_code, caller, request)
        )
    return Ruling(decision.decision_id or "", "accepted" if ruled else "queued", request)


async def _find(gateway: Gateway, request_id: str) -> ApprovalRequest | None:
    positions = await gateway.queries.request(request_id)
    return next(iter(await gateway.history.in_order(positions)), None)


def _visible(request: ApprovalRequest | None, name: str, sight: Sight) -> ApprovalRequest:
    if request is None or not sight.covers(request.requested_by, request.scope):
        raise not_found("request", name, "approvals list")
    return request


async def _ruled(
    gateway: Gateway, task_id: str, decision: ApprovalDecision
) -> tuple[DecisionRuled | None, bool]:
    """The ruling, and whether there is any point in waiting longer."""
    if (row := (await gateway.queries.tasks_by_id([task_id])).get(task_id)) is None:
        return None, False
    positions = [p for p in unpack(row.positions) if p.topic == _APPROVALS.name]
    own: dict[type, Any] = {
        type(event): event
        for _, entry, events in await gateway.history.entries(positions)
        for event in events
        if entry.stream == decision.request_id
        and isinstance(event, DecisionReceived | DecisionRuled)
        and (event.decision_id, event.approver) == (decision.decision_id, decision.approver)
    }
    ruled = own.get(DecisionRuled)
    return ruled, ruled is not None or (DecisionReceived in own and row.status == "paused")


def _remedy(code: str, caller: Caller, request: ApprovalRequest) -> str:
    """What to do next, in terms of this caller's credential."""
    show = f"`remit approvals show {request.request_id}`"
    if code == "stale_revision":
        return f"Use {show}, then add `--revision {request.revision}`."
    if code not in ("own_request", "missing_role", "already_voted"):
        return f"See where it stands with {show}."
    if not caller.local:
        return "Have another approver decide, with a key of their own."
    role = f" --role {request.required_roles[0]}" if request.required_roles else ""
    return (
        f"On the local stack, say who decides: add `--as NAME{role}`, "
        "or in Python connect with person= and roles=."
    )
