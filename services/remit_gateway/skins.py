"""What the protocols beside HTTP have in common."""

import structlog

from remit.registry.client import RegistryUnavailable
from remit.settings import Settings
from remit_gateway.problems import Refused, unavailable

logger = structlog.get_logger()


def max_message_bytes(settings: Settings) -> int:
    """Small, since a message is read before its sender is known."""
    return min(1 << 20, settings.max_request_bytes)


def refusal(error: Exception) -> Refused:
    """What to tell a caller of any failure. One that nobody foresaw is logged."""
    if isinstance(error, Refused):
        return error
    if isinstance(error, RegistryUnavailable):
        return unavailable(str(error))
    logger.error("a call failed", exc_info=error)
    return Refused(500, "internal", "The gateway failed.", "See the gateway's log.")
