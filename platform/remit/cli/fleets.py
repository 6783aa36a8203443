"""`remit fleets`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from remit.cli.goals import Pairs, gist
from remit.cli.options import Json, Limit, Person, connect, pairs
from remit.cli.text import moment, one_line, print_json, print_table

if TYPE_CHECKING:
    from remit.client import Client, Run
    from remit.client.fleet_views import JobResult

commands = typer.Typer(help="Run many jobs, a bounded number at a time.", no_args_is_help=True)

Ref = Annotated[str, typer.Argument(metavar="FLEET/RUN")]
Wait = Annotated[
    bool, typer.Option("--wait", help="Follow it until it is done, or waits for people.")
]
_COUNTS = "total", "queued", "running", "completed", "failed", "cancelled"


@commands.command("list")
def search(as_json: Json = False) -> None:
    """List the app's fleets."""
    found = connect().fleets()
    rows = (
        (
            f"{each.name} (removed)" if each.removed else each.name,
            each.target,
            f"{each.running} of {each.max_running}",
            f"{each.queued} of {each.max_queue}",
        )
        for each in found
    )
    heads, empty = ["FLEET", "TARGET", "RUNNING", "QUEUED"], "No fleets. Add a Fleet to app.py."
    return print_json(found) if as_json else print_table(heads, rows, empty)


@commands.command()
def start(
    fleet: str,
    file: Annotated[Path, typer.Argument(help="CSV or JSON Lines, one job to a row.")],
    run_id: Annotated[
        str | None, typer.Option("--id", help="The same id and rows again start nothing twice.")
    ] = None,
    scope: Pairs = None,
    wait: Annotated[
        bool, typer.Option(help="Follow it until it is done, or waits for people.")
    ] = True,
    person: Person = None,
    as_json: Json = False,
) -> None:
    """Start a run with the jobs of a file, and show its progress."""
    from remit.cli.goal_files import read_goals
    from remit.client.bodies import new_id

    is_named, run_id, client = bool(run_id), run_id or new_id()[:12], connect(person)
    jobs = [job for _, job in read_goals(file, None, f"{fleet}/{run_id}")]
    if not is_named:
        print(f"Run {fleet}/{run_id}. If sending breaks off, add --id {run_id}.", file=sys.stderr)
    with _bar() as show:
        run = client.start_run(
            fleet,
            jobs,
            run_id=run_id,
            scope=pairs("--scope", scope),
            on_sent=lambda count: show("Sending", count, len(jobs)),
        )
    _conclude(client, run, wait, as_json)


@commands.command()
def runs(fleet: str, limit: Limit = 50, as_json: Json = False) -> None:
    """List a fleet's runs, newest first."""
    found = connect().runs(fleet, limit=limit or None)
    return print_json(found) if as_json else _print(found)


@commands.command()
def status(run: Ref, wait: Wait = False, as_json: Json = False) -> None:
    """Count a run's jobs."""
    client = connect()
    _conclude(client, client.run_status(run), wait, as_json)


@commands.command()
def results(
    run: Ref,
    status: Annotated[Literal["completed", "failed", "cancelled"] | None, typer.Option()] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Print a line for each as it ends, to the last.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print the jobs that have ended, in the order that they did."""
    import json

    import msgspec

    if not follow:
        found, heads = connect().results(run, status=status), ["TASK", "INPUT", "STATUS", "RESULT"]
        return print_json(found) if as_json else print_table(heads, map(_cells, found), "None.")
    for task in connect().stream_results(run, status=status):
        cells = [json.dumps(msgspec.to_builtins(task))] if as_json else _cells(task)
        print(*cells, sep="  ", flush=True)
    return None


@commands.command()
def pause(run: Ref, person: Person = None, as_json: Json = False) -> None:
    """Begin no more of a run's jobs. Those that have begun go on."""
    _show(connect(person).pause_run(run), as_json)


@commands.command()
def resume(run: Ref, person: Person = None, as_json: Json = False) -> None:
    """Let a paused run go on."""
    _show(connect(person).resume_run(run), as_json)


@commands.command()
def cancel(
    run: Ref,
    force: Annotated[bool, typer.Option("--force", help="Cancel its running jobs too.")] = False,
    person: Person = None,
    as_json: Json = False,
) -> None:
    """Cancel a run's waiting jobs."""
    _show(connect(person).cancel_run(run, force=force), as_json)


@commands.command()
def retry(
    run: Ref,
    max_attempts: Annotated[int, typer.Option(min=1, help="Of one job, the first included.")] = 3,
    wait: Wait = False,
    person: Person = None,
    as_json: Json = False,
) -> None:
    """Give each failed job another attempt, from its very start."""
    client = connect(person)
    outcome = client.retry_failed(run, max_attempts=max_attempts)
    print(f"Jobs that got another attempt: {outcome.retried}.", file=sys.stderr)
    _conclude(client, outcome.run, wait, as_json)


def _cells(job: "JobResult") -> tuple[str, ...]:
    return one_line(job.task_id), one_line(job.input, 40), job.status, one_line(gist(job), 80)


def _conclude(client: "Client", run: "Run", wait: bool, as_json: bool) -> None:
    run = _follow(client, run) if wait else run
    _show(run, as_json)
    raise typer.Exit(int(wait and bool(run.failed or run.cancelled)))


def _follow(client: "Client", run: "Run") -> "Run":
    last = None
    try:
        with _bar() as show:
            while True:
                words = f"{run.running} running, {run.failed} failed"
                if run.awaiting_approval:
                    words += f", {run.awaiting_approval} waiting for a person"
                show(words, run.total - run.queued - run.running, run.total)
                if run.at_rest or _is_held_up(run, last):
                    return run
                last, run = run, client.run_status(run, wait=1)
    except KeyboardInterrupt:
        stop = f"remit fleets cancel {run.fleet}/{run.run_id}"
        print(f"\nThe run goes on. To stop it: {stop}", file=sys.stderr)
        raise typer.Exit(130) from None


def _is_held_up(run: "Run", last: "Run | None") -> bool:
    """Only people can move it on. At a single look, the next jobs may just be on their way."""
    return run == last and 0 < run.awaiting_approval == run.running


@contextmanager
def _bar() -> Iterator[Callable[[str, int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        line = bar.add_task("", total=None)
        yield lambda words, done, total: bar.update(
            line, description=words, completed=done, total=total
        )


def _show(run: "Run", as_json: bool) -> None:
    return print_json(run) if as_json else _print([run])


def _print(found: list["Run"]) -> None:
    rows = (
        (
            *(f"{run.fleet}/{run.run_id}", run.status),
            *(getattr(run, count) for count in _COUNTS),
            *(moment(run.created_at), run.requested_by),
        )
        for run in found
    )
    heads = ["RUN", "STATUS", *map(str.upper, _COUNTS), "STARTED", "REQUESTED BY"]
    print_table(heads, rows, "No runs. Start one with `remit fleets start`.")
    if asking := sum(run.awaiting_approval for run in found):
        print(f"Running jobs that wait for a person: {asking}. See `remit approvals list`.")
