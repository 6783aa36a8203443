"""Limits on what users and models send, and the few checks that enforce them."""

from collections.abc import Mapping
from typing import Any

import msgspec

MAX_PAYLOAD_BYTES = 8 << 20
"""One input, piece of evidence, model reply or tool result."""
MAX_ID_LENGTH = 1024
RESERVED = "remit:"
"""No goal's id may begin with it, since the ids of threads' streams do."""
MAX_JSON_DEPTH = 64
_MAX_ERROR_LENGTH = 4000


def too_large(text: str, limit: int = MAX_PAYLOAD_BYTES) -> bool:
    return len(text) * 4 > limit and len(text.encode(errors="replace")) > limit


def scope_fault(scope: Mapping[str, str]) -> str:
    """Every event repeats the scope, and lists and charts are indexed by each of its pairs."""
    if len(scope) <= 16 and not too_large(" ".join([*scope, *scope.values()]), 4096):
        return ""
    return "The scope is over the limit of 16 pairs and 4,096 bytes. Put the rest in metadata."


def parse_json(text: str) -> Any:
    """Raises ValueError, in words that can follow "is not valid JSON:"."""
    too_deep = ValueError(f"it is nested more than {MAX_JSON_DEPTH} levels deep")
    try:
        value = msgspec.json.decode(text)
    except RecursionError:
        raise too_deep from None
    level = [value] if text.count("[") + text.count("{") > MAX_JSON_DEPTH else []
    for _ in range(MAX_JSON_DEPTH):
        if not level:
            return value
        inner = (item.values() if isinstance(item, dict) else item for item in _nested(level))
        level = [child for children in inner for child in children]
    if _nested(level):
        raise too_deep
    return value


def _nested(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]


def storable(text: str) -> str:
    """Python strings may hold lone surrogates, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def describe(error: BaseException, plain: bool = False) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return storable((text if plain else f"{type(error).__name__}: {text}")[:_MAX_ERROR_LENGTH])
