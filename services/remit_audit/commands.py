"""`remit audit`. Seals are checked here, so that a proof rests on no other process of Remit's."""

import csv
import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from remit.cli.options import Json, Scopes, connect, instant, pairs
from remit.cli.text import cell, moment, one_line, print_json, print_table
from remit.errors import RemitError

if TYPE_CHECKING:
    from remit.client.oversight import Finding, Verified
    from remit.entries import Reader

T = TypeVar("T")

commands = typer.Typer(help="Verify, export and search the log.", no_args_is_help=True)

_TABLE_ROWS, _PAGE = 100, 1000


@commands.command()
def verify(
    bundle: Annotated[
        Path | None,
        typer.Argument(exists=True, dir_okay=False, help="From `export`. It needs no stack."),
    ] = None,
    public_keys: Annotated[
        list[str] | None,
        typer.Option("--public-key", metavar="KEY", help="Default: REMIT_SEAL_PUBLIC_KEYS."),
    ] = None,
    kept: Annotated[
        list[Path] | None,
        typer.Option("--seals", exists=True, dir_okay=False, help="From `seals`, kept elsewhere."),
    ] = None,
    on_trust: Annotated[
        bool, typer.Option("--on-trust", help="Have the stack check itself, and take its word.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check the log against its seals, or a bundle. Exits with 1, naming the place, on a fault."""
    from remit.client import oversight_verbs as verbs
    from remit.settings import Settings
    from remit_audit.verify import trusted_keys, verify
    from remit_schemas.events.audit import Sealed

    if on_trust:
        if bundle or kept or public_keys:
            raise RemitError("--on-trust uses the stack's own keys and seals. Give no others.")
        report = connect().perform(verbs.verify())
    else:
        trusted = trusted_keys(",".join(public_keys or ()) or Settings.load().seal_public_keys)
        if bundle:
            if kept:
                raise RemitError("--seals applies to the log. Leave it out to verify a bundle.")
            return _verify_bundle(bundle, trusted, as_json)
        seals = [seal for path in kept or () for seal in _read(path, list[Sealed], "seals")]
        report = verify(_open_log(), trusted, seals).view()
    print_json(report) if as_json else _print_report(report)
    raise typer.Exit(1 if report.faults else 0)


def _open_log() -> "Reader":
    """Kafka itself where its address is known, or else as the gateway hands it on."""
    from remit.deploy import open_reader
    from remit.log.admin import check_topics
    from remit.log.kafka import KafkaLog
    from remit.settings import Settings
    from remit_audit.relayed import reader_through

    if not (settings := Settings.load()).bootstrap_servers:
        return reader_through(connect())
    check_topics(KafkaLog(settings).admin, settings, "audit")
    return open_reader(settings)


def _print_report(report: "Verified") -> None:
    from msgspec.structs import astuple

    from remit_audit.seals import SEALS

    for topic, partition, number, offset, problem in map(astuple, report.faults):
        what = f"{'seal' if topic == SEALS.name else 'record'} {number}"
        at = "" if offset is None else f" (offset {offset})"
        print(one_line(f"FAULT in {topic}, partition {partition}, {what}{at}: {problem}"))
    if report.faults:
        print("The log and its seals disagree. Nothing after a fault in its partition is proved.")
    else:
        last = f" The last was made at {moment(report.sealed_at)}." if report.seals else ""
        print(f"Verified {report.records:,} records under {report.seals:,} seals.{last}")
    for topic, partition, count in map(astuple, report.unsealed):
        print(f"Not sealed yet: the last {count:,} of {topic}, partition {partition}.")


def _verify_bundle(path: Path, trusted: set[bytes], as_json: bool) -> None:
    from remit.cli.trail import trail_lines
    from remit_audit.bundle import Bundle, open_bundle

    bundle = _read(path, Bundle, "export")
    events = open_bundle(bundle, trusted)
    ended = any(event.type == "TaskFinished" for event in events)
    if as_json:
        return print_json({"ok": True, "task_id": bundle.task_id, "ended": ended, "events": events})
    print(*trail_lines(events), sep="\n")
    rest = "to its end" if ended else "up to a point before its end"
    return print(f"Verified {len(events):,} events of task {one_line(bundle.task_id)}, {rest}.")


def _read(path: Path, kind: type[T], command: str) -> T:
    import msgspec

    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (ValueError, RecursionError) as error:
        raise RemitError(f"{path} is not what `remit audit {command}` writes: {error}.") from None


@commands.command()
def seals(as_json: Json = True) -> None:
    """Print each partition's newest seal as JSON, to keep where Kafka's operators cannot reach."""
    from remit_audit.seals import read_seals

    reader = _open_log()
    chains = (read_seals(reader, partition) for partition in range(reader.log.partitions))
    print_json([seal for chain in chains for seal in deque(chain, maxlen=1)])


@commands.command()
def export(
    task: str,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", dir_okay=False, help="Default: TASK.bundle.json"),
    ] = None,
    content: Annotated[bool, typer.Option(help="Include the key to its content.")] = True,
    as_json: Json = False,
) -> None:
    """Write a task's records with their proofs, to be verified offline."""
    from urllib.parse import quote

    import msgspec

    from remit.client import oversight_verbs as verbs
    from remit.private_files import write_private

    bundle = connect().perform(verbs.bundle(task, content=content))
    path = output or Path(f"{quote(task, safe='')[:200]}.bundle.json")
    write_private(path, msgspec.json.encode(bundle))
    if as_json:
        return print_json({"path": str(path), "records": len(bundle["records"])})
    note = "It holds the task's content." if bundle["keys"] else "It holds facts, and no content."
    return print(f"Wrote {len(bundle['records']):,} records to {path}. {note}")


@commands.command()
def key(as_json: Json = False) -> None:
    """Print the public key of REMIT_SEAL_KEY, for those who verify."""
    from remit.settings import Settings
    from remit.signing import Signer

    public = Signer(Settings.load().require("seal_key")).public_text
    print_json({"public_key": public}) if as_json else print(public)


@commands.command()
def rotate_key(as_json: Json = False) -> None:
    """Have the local stack sign with a new key, and forget the old one."""
    from remit.local.rotation import rotate_seal_key
    from remit.settings import Settings

    public = rotate_seal_key(Settings.load())
    print_json({"public_key": public}) if as_json else print(f"The new public key is {public}")


@commands.command()
def query(
    scope: Scopes = None,
    task: str = "",
    agent: str = "",
    tool: str = "",
    person: Annotated[str, typer.Option(help="Who asked for the task, or acted on it.")] = "",
    since: Annotated[str, typer.Option(help="A date, a time, or an age such as 7d.")] = "",
    until: Annotated[str, typer.Option(help="Up to this, and not including it.")] = "",
    limit: Annotated[
        int | None, typer.Option(min=0, help="The newest so many; 0 is all. A table has 100.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: Json = False,
) -> None:
    """Find verdicts, decisions, calls and outcomes."""
    if as_csv and as_json:
        raise RemitError("Give one of --csv and --json.")
    given = {"since": since, "until": until}
    times = {name: instant(f"--{name}", text) for name, text in given.items() if text}
    wanted = {"task_id": task, "agent": agent, "tool": tool, "person": person, **times}
    limit = _TABLE_ROWS if limit is None and not (as_csv or as_json) else limit
    found: Iterable[Finding] = _search(limit or 0, scope=pairs("--scope", scope), **wanted)
    if limit:
        found = reversed(list(islice(found, limit)))
    (_print_csv if as_csv else _print_array if as_json else _print_table)(found)


def _search(limit: int, **filters: Any) -> Iterator["Finding"]:
    """Newest first with a limit. Without one, oldest first, so that nothing need be kept."""
    from remit.client import oversight_verbs as verbs

    client, cursor = connect(), None
    filters |= {"order": "newest" if limit else "oldest", "limit": min(limit or _PAGE, _PAGE)}
    while True:
        page = client.perform(verbs.findings(cursor, **filters))
        yield from page.items
        if (cursor := page.cursor) is None:
            return


def _print_array(found: Iterable["Finding"]) -> None:
    from msgspec.structs import asdict

    print("[", end="")
    for index, each in enumerate(found):
        print("," if index else "", json.dumps(asdict(each)), sep="\n", end="")
    print("\n]")


def _print_csv(found: Iterable["Finding"]) -> None:
    from msgspec.structs import asdict

    from remit.client.oversight import Finding

    writer = csv.writer(sys.stdout)
    writer.writerow(Finding.__struct_fields__)
    for each in found:
        at = datetime.fromtimestamp(each.at / 1000, UTC).isoformat(timespec="milliseconds")
        lists = {"people": ", ".join(each.people), "scope": json.dumps(each.scope)}
        writer.writerow(map(cell, (asdict(each) | lists | {"at": at}).values()))


def _print_table(found: Iterable["Finding"]) -> None:
    from msgspec.structs import astuple

    rows = [(moment(each.at), *astuple(each)[1:7], ", ".join(each.people)) for each in found]
    heads = ["WHEN", "KIND", "TASK", "AGENT", "TOOL", "OUTCOME", "DETAIL", "BY"]
    print_table(heads, rows, "Nothing matches.")
    if len(rows) == _TABLE_ROWS:
        print(f"These are the newest {_TABLE_ROWS}. Give --limit 0 for all.", file=sys.stderr)
