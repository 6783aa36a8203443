"""What auditors and admins send to the gateway, and what they get. Times are in milliseconds."""

from typing import Annotated

from msgspec import Meta, Struct

from remit.client.bodies import Name

Scope = Annotated[dict[str, str], Meta(max_length=16)]


class NewKey(Struct, forbid_unknown_fields=True):
    """A key to make. Its name is the requester or approver of all that it does."""

    name: Name
    roles: Annotated[list[Name], Meta(min_length=1, max_length=50)]
    scope: Scope = {}
