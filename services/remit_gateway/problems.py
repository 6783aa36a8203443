"""How an operation says no. Each protocol shows the same code, cause and remedy."""

from remit.errors import RemitError


class Refused(RemitError):
    def __init__(self, status: int, code: str, detail: str, remedy: str) -> None:
        super().__init__(f"{detail} {remedy}")
        self.status, self.code, self.detail, self.remedy = status, code, detail, remedy


def invalid(detail: str, remedy: str = "Correct it as /openapi.json describes.") -> Refused:
    return Refused(400, "invalid_request", detail, remedy)


def refused(message: str, status: int = 400) -> Refused:
    """Of a `RemitError`, whose last sentence is its remedy."""
    cause, stop, remedy = message.rpartition(". ")
    parts = (f"{cause}.", remedy) if stop else (message, "Correct that, and ask again.")
    return Refused(status, "refused" if status == 400 else "internal", *parts)


def unauthenticated(detail: str, remedy: str) -> Refused:
    return Refused(401, "unauthenticated", detail, remedy)


def bad_cursor() -> Refused:
    return invalid("The cursor is not one of ours.", "Send the last answer's cursor.")


def not_found(kind: str, name: str, listing: str) -> Refused:
    return Refused(
        404,
        "not_found",
        f"There is no {kind} {quoted(name)} that you may see.",
        f"Look it up with `remit {listing}`.",
    )


def too_large(what: str, limit: int) -> Refused:
    return Refused(
        413,
        "too_large",
        f"{what} is larger than {limit} bytes.",
        "Send less at once, and let a tool fetch large evidence.",
    )


def unavailable(detail: str) -> Refused:
    return Refused(
        503,
        "unavailable",
        detail,
        "Send the same request again. If it lasts, see the gateway's log.",
    )


def quoted(text: str) -> str:
    return repr(text if len(text) <= 120 else f"{text[:120]}...")
