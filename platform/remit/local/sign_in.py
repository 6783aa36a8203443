"""Links into the local stack's console. One shows that its maker held the local key, and lapses."""

import hmac

from remit.clock import now
from remit_schemas.topics import HOUR

PREFIX = "link_"


def link(gateway_url: str, local_key: str) -> str:
    """The token is in the fragment, which a browser sends to no server and no proxy."""
    return f"{gateway_url}/#sign-in={token(local_key, now() + HOUR)}"


def token(local_key: str, until: int) -> str:
    signature = hmac.digest(local_key.encode(), f"sign in until {until}".encode(), "sha256")
    return f"{PREFIX}{until:x}_{signature[:16].hex()}"


def is_valid(given: str, local_key: str) -> bool:
    try:
        until = int(given.removeprefix(PREFIX)[:16].partition("_")[0], 16)
    except ValueError:
        return False
    is_ours = hmac.compare_digest(given.encode(), token(local_key, until).encode())
    return bool(local_key) and is_ours and now() < until
