"""`remit keys`."""

import sys
from typing import Annotated

import typer

from remit.cli.options import Json, Scopes, connect, pairs
from remit.cli.text import moment, one_line, print_json, print_table, scope_words

commands = typer.Typer(help="API keys for the gateway.", no_args_is_help=True)

_ROLE_HELP = "submitter, approver, auditor, admin, or one that a rule names. May be repeated."
_OPENING = {"submitter", "approver", "auditor", "admin"}


@commands.command()
def create(
    name: Annotated[str, typer.Argument(help="The person or program that will hold it.")],
    roles: Annotated[list[str], typer.Option("--role", metavar="ROLE", help=_ROLE_HELP)],
    scope: Scopes = None,
    as_json: Json = False,
) -> None:
    """Make a key, and print it once. With a scope, it sees and touches only that scope's work."""
    made = connect().create_key(name, roles, pairs("--scope", scope))
    if _OPENING.isdisjoint(roles):
        print(
            f"This key can do nothing without one of: {', '.join(sorted(_OPENING))}.",
            file=sys.stderr,
        )
    if as_json:
        print_json(made)
    else:
        print("Keep this key: it cannot be shown again. Set it as REMIT_API_KEY.", file=sys.stderr)
        print(made.key)


@commands.command("list")
def search(as_json: Json = False) -> None:
    """List the keys' names, roles and scopes."""
    found = connect().keys()
    if as_json:
        return print_json(found)
    rows = (
        (
            key.name,
            ", ".join(key.roles),
            scope_words(key.scope),
            moment(key.created_at),
            "revoked" if key.revoked else "active",
        )
        for key in found
    )
    return print_table(["NAME", "ROLES", "SCOPE", "CREATED", "STATUS"], rows, "No keys.")


@commands.command()
def revoke(name: str, as_json: Json = False) -> None:
    """Have the gateway refuse a key from now on."""
    revoked = connect().revoke_key(name)
    if as_json:
        print_json(revoked)
    else:
        print(f"Revoked {one_line(name)}.")
