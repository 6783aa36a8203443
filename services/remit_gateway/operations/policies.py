"""Policies govern every scope, so a credential that is bound to one has no part in them."""

from remit.client import oversight
from remit.policy_ledger import label
from remit.policy_versions import versions_of, view_of
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.inquiries import Outcome, Waiting, inquire
from remit_gateway.problems import not_found
from remit_schemas.topics import POLICIES

Change = oversight.Proposal | oversight.Move
Question = oversight.Check | oversight.Supposition | oversight.Trial | oversight.Statement


async def search(gateway: Gateway, caller: Caller) -> oversight.Policies:
    caller.require_unbound(May.AUDIT)
    await gateway.follower.catch_up(POLICIES)
    return oversight.Policies(versions_of(gateway.policies.ledger))


async def get(gateway: Gateway, caller: Caller, name: str) -> oversight.PolicyVersion:
    """By code@version, or by its code alone for the active version."""
    caller.require_unbound(May.AUDIT)
    await gateway.follower.catch_up(POLICIES)
    ledger = gateway.policies.ledger
    active = ledger.having("active").get(name)
    if (version := ledger.versions.get(label(active) if active else name)) is None:
        raise not_found("policy", name, "policy list")
    return view_of(version)


async def change(gateway: Gateway, caller: Caller, asked: Change, waiting: Waiting) -> Outcome:
    caller.require_unbound(May.ADMINISTER)
    return await inquire(gateway, caller, "policy", asked, waiting)


async def ask(gateway: Gateway, caller: Caller, asked: Question, waiting: Waiting) -> Outcome:
    caller.require_unbound(May.AUDIT)
    return await inquire(gateway, caller, "policy", asked, waiting)
