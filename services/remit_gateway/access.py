"""Who is calling, and what their roles and scope let them do. Without a role, nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from remit.limits import scope_fault
from remit_gateway.problems import Refused, quoted


class May(Enum):
    """What to do, and the roles that allow it. An admin may do it all."""

    SUBMIT = "submit goals", "submitter"
    READ = "read tasks, threads, requests, agents or tools", "submitter", "approver", "auditor"
    CONTROL = "cancel, pause or resume tasks, or stop threads", "submitter"
    DECIDE = "decide requests", "submitter", "approver"
    AUDIT = "read the audit log, policies, service levels or dead letters", "auditor"
    ADMINISTER = ("manage keys, policies or documents, erase, migrate, or retry dead letters",)


class Sight(NamedTuple):
    """The work that a caller may do something to. Answer as if no other existed."""

    requester: str | None
    """None: anyone's."""
    scope: Mapping[str, str]

    @property
    def is_confined(self) -> bool:
        return self.requester is not None or bool(self.scope)

    def covers(self, requested_by: str | None, scope: Mapping[str, str]) -> bool:
        return self.requester in (None, requested_by) and self.scope.items() <= scope.items()


@dataclass(frozen=True)
class Caller:
    name: str
    roles: tuple[str, ...]
    local: bool = False
    """The local stack's credential may do anything. Its `roles` matter only to approval rules."""
    scope: Mapping[str, str] = field(default_factory=dict)
    """It sees and touches only work whose scope has all of this."""
    key: str = ""
    """The digest of the key on which it rests. A token rests on none."""
    expires_at: int = 0
    """0: never."""

    def holds(self, may: May) -> set[str]:
        """Those of its roles that allow that."""
        return {"admin"} if self.local else {"admin", *may.value[1:]}.intersection(self.roles)

    def sees(self, may: May, requested_by: str | None, scope: Mapping[str, str]) -> bool:
        """Whether it may do that to this work. Answer as if the work did not exist otherwise."""
        return self.require(may).covers(requested_by, scope)

    def require(self, may: May) -> Sight:
        if held := self.holds(may):
            return Sight(self.name if held == {"submitter"} else None, self.scope)
        doing, *roles = may.value
        raise Refused(
            403,
            "forbidden",
            f"{quoted(self.name)} may not {doing}.",
            f"Use a key with the role {' or '.join([*roles, 'admin'])}: see `remit keys create`.",
        )

    def require_unbound(self, may: May) -> None:
        """For what concerns every scope at once."""
        if self.require(may).scope:
            raise self._foreign("this concerns every scope", "Use a credential with no scope.")

    def confine(self, scope: Mapping[str, str]) -> dict[str, str]:
        """A scope that the caller gave, with all that its credential is bound to."""
        for name, value in self.scope.items():
            if scope.get(name, value) != value:
                other = quoted(f"{name}={scope[name]}")
                raise self._foreign(f"{other} lies outside", f"Leave {name} out of the scope.")
        if fault := scope_fault(confined := {**scope, **self.scope}):
            raise Refused(413, "too_large", fault, "Nothing was done.")
        return confined

    def _foreign(self, cause: str, remedy: str) -> Refused:
        bound = quoted(" ".join(f"{name}={value}" for name, value in self.scope.items()))
        detail = f"{quoted(self.name)} is bound to the scope {bound}, and {cause}."
        return Refused(403, "foreign_scope", detail, remedy)
