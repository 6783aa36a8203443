"""`remit erase`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.options import Json, Person, Wait, connect, instant
from remit.cli.text import one_line, print_json
from remit.errors import RemitError

if TYPE_CHECKING:
    from remit.client.oversight import Erased

commands = typer.Typer()

_LISTED = 10


@commands.command()
def erase(
    subject: Annotated[str, typer.Argument(help="As the goals gave it, letter for letter.")] = "",
    task: Annotated[str, typer.Option(metavar="ID", help="One task, in place of a subject.")] = "",
    before: Annotated[
        str, typer.Option(metavar="TIME", help="All tasks begun before a date, or an age like 90d.")
    ] = "",
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask. It cannot be undone.")] = False,
    wait: Wait = 120,
    person: Person = None,
    as_json: Json = False,
) -> None:
    """Cancel what is live, and make the content unreadable for ever. Facts and seals stay."""
    from remit.client import oversight_verbs as verbs
    from remit.client.oversight import Erasure

    if sum(map(bool, (subject, task, before))) != 1:
        raise RemitError("Say what to erase: a SUBJECT, or --task ID, or --before TIME.")
    wanted = subject, task, max(1, instant("--before", before)) if before else 0
    client = connect(person)
    found = client.perform(verbs.erase(Erasure(*wanted, yes, wait)))
    if not yes and (found.erased or found.queued or found.threads or found.documents):
        _confirm(found)
        found = client.perform(verbs.erase(Erasure(*wanted, True, wait)))
    if as_json:
        names = "erased", "erased_before", "threads", "documents"
        return print_json({name: getattr(found, name) for name in names})
    earlier = f" {found.erased_before:,} had been erased before." if found.erased_before else ""
    return print(f"Erased {_counts(found)}.{earlier}")


def _counts(found: "Erased") -> str:
    others = {"thread": len(found.threads), "document": found.documents}
    more = "".join(f", {count:,} {kind}(s)" for kind, count in others.items() if count)
    return f"{len(found.erased) + len(found.queued):,} task(s){more}"


def _confirm(found: "Erased") -> None:
    names = [*found.erased, *found.queued, *found.threads]
    listed = [one_line(name, 60) for name in names[:_LISTED]] + ["..."] * (len(names) > _LISTED)
    words = f"This erases {_counts(found)} for ever: {', '.join(listed)}".removesuffix(": ")
    if not sys.stdin.isatty():
        raise RemitError(f"{words}\nNothing was erased yet. Give --yes to go on.")
    typer.confirm(f"{words}\nGo on?", abort=True, err=True)
