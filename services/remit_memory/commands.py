"""`remit memory`. Files are read here, and their passages go to the gateway."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.options import Json, Person, Scopes, Wait, connect, pairs
from remit.cli.text import moment, one_line, print_json, print_table, safe, scope_words
from remit.errors import RemitError

if TYPE_CHECKING:
    from remit.client.oversight import Ingested
    from remit_schemas.documents import Document

commands = typer.Typer(help="Ingest, search and forget documents.", no_args_is_help=True)


@commands.command()
def ingest(
    paths: Annotated[list[Path], typer.Argument(help="Text, Markdown, HTML, PDF, or folders.")],
    scope: Scopes = None,
    subject: Annotated[str, typer.Option(help="Whose personal data they hold.")] = "",
    name: Annotated[str, typer.Option(help="For one file, in place of its path.")] = "",
    encoding: Annotated[str, typer.Option(help="Of text that is not Unicode, as cp1252.")] = "",
    media: Annotated[
        bool, typer.Option("--media", help="Take a folder's pictures, sounds and films too.")
    ] = False,
    wait: Wait = 600,
    person: Person = None,
    as_json: Json = False,
) -> None:
    """Make documents searchable for goals with this scope. One of the same name is replaced."""
    from remit.client import oversight_verbs as verbs
    from remit.client.oversight import Ingested, Ingestion, NewDocument
    from remit.documents import files, sending

    if name and (len(paths) > 1 or paths[0].is_dir()):
        raise RemitError("--name names one file. Give one, or leave it out.")
    kinds = (*files.TEXT, *(files.MEDIA if media else ()))
    chosen: dict[str, Path] = {}
    skipped = []
    for given in paths:
        for found, path in files.find(given):
            if path != given and path.suffix.lower() not in kinds:
                skipped.append(Ingested(found, "skipped", error="Not a kind of file that is read."))
            elif (first := chosen.setdefault(files.name_of(name) or found, path)) != path:
                raise RemitError(f"{first} and {path} would both be {found!r}. Use --name.")
    if not chosen:
        raise RemitError(f"There is no document there. Folders are read for {', '.join(kinds)}.")
    client, wanted = connect(person), pairs("--scope", scope)
    outcomes: list[Ingested] = []
    for batch in sending.batches(_read(chosen, encoding, outcomes), lambda document: document):
        sent = [NewDocument(d.name, None, d.passages, d.media_type, d.media) for d in batch]
        outcomes += client.perform(verbs.ingest(Ingestion(sent, wanted, subject, wait)))
    _report(sorted(outcomes) + skipped, as_json)


def _read(
    paths: Mapping[str, Path], encoding: str, failed: "list[Ingested]"
) -> "Iterator[Document]":
    from remit.client.oversight import Ingested
    from remit.documents import files

    for name, path in paths.items():
        try:
            yield files.read(name, path, encoding)
        except RemitError as error:
            failed.append(Ingested(name, "failed", error=str(error)))


@commands.command()
def forget(
    names: Annotated[list[str], typer.Argument(help="As `remit memory list` shows them.")],
    scope: Scopes = None,
    wait: Wait = 120,
    person: Person = None,
    as_json: Json = False,
) -> None:
    """Erase documents of exactly this scope, with their keys. A name that ends in / is a folder."""
    from remit.client import oversight_verbs as verbs
    from remit.client.oversight import Forgetting

    asked = Forgetting(names, pairs("--scope", scope), wait)
    forgotten = connect(person).perform(verbs.forget(asked))
    print_json({"forgotten": forgotten}) if as_json else print(f"Forgot {len(forgotten):,}.")


@commands.command("list")
def list_documents(scope: Scopes = None, as_json: Json = False) -> None:
    """The documents, or those whose scope has these pairs."""
    from remit.client import oversight_verbs as verbs

    found = connect().perform(verbs.documents(pairs("--scope", scope)))
    if as_json:
        return print_json(found)
    return print_table(
        ("NAME", "SCOPE", "PASSAGES", "MODEL", "INGESTED"),
        ((v.name, scope_words(v.scope), v.passages, v.model, moment(v.ingested_at)) for v in found),
        "There are no documents. Add some with `remit memory ingest`.",
    )


@commands.command()
def search(
    query: str,
    scope: Scopes = None,
    limit: Annotated[int, typer.Option(min=1, max=100)] = 5,
    as_json: Json = False,
) -> None:
    """What `search_documents` gives a goal with this scope."""
    from remit.client import oversight_verbs as verbs
    from remit.client.oversight import Search
    from remit.limits import storable

    if not query.strip():
        raise RemitError("The query is empty. Give words to search for.")
    asked = Search(storable(query), pairs("--scope", scope), limit)
    hits = connect().perform(verbs.search_documents(asked))
    if as_json:
        return print_json(hits)
    for hit in hits:
        print(one_line(hit.citation), *safe(hit.text).split("\n"), sep="\n    ")
    return None if hits else print("This scope has no documents. See `remit memory list`.")


@commands.command()
def reindex(wait: Wait = 600, person: Person = None, as_json: Json = False) -> None:
    """Embed the documents again, from the log, with the memory service's present model."""
    from remit.client import oversight_verbs as verbs
    from remit.client.oversight import Reindexing

    _report(connect(person).perform(verbs.reindex(Reindexing(wait))), as_json)


def _report(outcomes: "list[Ingested]", as_json: bool) -> None:
    if as_json:
        print_json(outcomes)
    else:
        rows = ((each.name, each.status, each.passages or None) for each in outcomes)
        print_table(("NAME", "STATUS", "PASSAGES"), rows, "There are no documents.")
    if failed := [each for each in outcomes if each.status == "failed"]:
        print(*(one_line(f"{e.name}: {e.error}") for e in failed), sep="\n", file=sys.stderr)
        raise typer.Exit(1)
