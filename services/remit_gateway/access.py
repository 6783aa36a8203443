"""Who is calling, and what their roles let them do. Without a role, nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from remit_gateway.problems import Refused


class May(Enum):
    """What to do, and the roles that allow it. An admin may do it all."""

    SUBMIT = "submit goals", "submitter"
    READ = "read tasks, threads, requests, agents or tools", "submitter", "approver", "auditor"
    CONTROL = "cancel, pause or resume tasks, or stop threads", "submitter"
    DECIDE = "decide requests", "submitter", "approver"
    AUDIT = "read dead letters", "auditor"
    ADMINISTER = ("manage keys, migrate tasks or retry dead letters",)


@dataclass(frozen=True)
class Caller:
    name: str
    roles: tuple[str, ...]
    local: bool = False
    """The local stack's credential may do anything. Its `roles` matter only to approval rules."""
    scope: Mapping[str, str] = field(default_factory=dict)
    """It sees and touches only work whose scope has all of this."""

    def sees(self, may: May, requested_by: str | None, scope: Mapping[str, str]) -> bool:
        """Whether it may do that to this work. Answer as if the work did not exist otherwise."""
        return self.require(may) in (None, requested_by) and self.scope.items() <= scope.items()

    def require(self, may: May) -> str | None:
        """The one requester whose work the caller is confined to, or None for anyone's."""
        doing, *roles = may.value
        held = {"admin", *roles}.intersection(self.roles)
        if self.local or held - {"submitter"}:
            return None
        if held:
            return self.name
        raise Refused(
            403,
            "forbidden",
            f"The key {self.name!r} may not {doing}.",
            f"Use a key with the role {' or '.join([*roles, 'admin'])}: see `remit keys create`.",
        )
