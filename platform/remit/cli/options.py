"""Options that several commands share, and the client that they lead to."""

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from remit import clock, durations
from remit.errors import RemitError

if TYPE_CHECKING:
    from remit.client import Client

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Person = Annotated[
    str | None,
    typer.Option("--as", metavar="NAME", help="Who is acting, on the local stack. Default: you."),
]
Roles = Annotated[
    list[str] | None,
    typer.Option("--role", metavar="ROLE", help="A role of that person. May be repeated."),
]
Scopes = Annotated[
    list[str] | None, typer.Option("--scope", metavar="NAME=VALUE", help="May be repeated.")
]
Wait = Annotated[float, typer.Option(min=0, max=3600, help="Seconds to wait without progress.")]
Limit = Annotated[int, typer.Option(min=0, help="The most rows to print; 0 prints all.")]


def connect(person: str | None = None, roles: Sequence[str] | None = None) -> "Client":
    from remit.client import Client

    return Client(person=person, roles=roles or ())


def pairs(option: str, given: Sequence[str] | None) -> dict[str, str]:
    found = {}
    for item in given or ():
        name, equals, value = item.partition("=")
        if not (name and equals):
            raise RemitError(f"Cannot read {item!r} in {option}. Write NAME=VALUE, one at a time.")
        found[name] = value
    return found


def instant(option: str, text: str) -> int:
    """Milliseconds since 1970, of a time in ISO 8601 or of an age."""
    if age := durations.milliseconds(text):
        return clock.now() - age
    try:
        return int(datetime.fromisoformat(text).timestamp() * 1000)
    except ValueError:
        raise RemitError(
            f"Cannot read {text!r} in {option}. Write a date (2027-01-31), a time "
            f"(2027-01-31T14:00, local unless it has an offset) or an age ({durations.EXAMPLES})."
        ) from None


def json_value(option: str, text: str | None) -> Any:
    """JSON, or @ and the name of a file that holds it."""
    if text is None:
        return None
    try:
        return json.loads(Path(text[1:]).read_bytes() if text.startswith("@") else text)
    except (OSError, ValueError, RecursionError) as error:
        raise RemitError(
            f"""Cannot read {option}: {error}. Give JSON, as in '{{"amount": 20}}', or @FILE."""
        ) from None


def json_object(text: str) -> dict[str, Any]:
    value = json_value("the arguments", text)
    if not isinstance(value, dict):
        raise RemitError("""The arguments must be a JSON object, as in '{"amount": 20}'.""")
    return value
