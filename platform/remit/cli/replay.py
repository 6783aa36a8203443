"""`remit replay`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.options import Json, Person, connect
from remit.cli.text import one_line, print_json
from remit.errors import RemitError

if TYPE_CHECKING:
    from remit.client import Client
    from remit.replay.recording import Recording

commands = typer.Typer()


@commands.command()
def replay(
    task_id: Annotated[str, typer.Argument(metavar="TASK")],
    at: Annotated[
        int | None, typer.Option(metavar="N", help="Show the state after this event.")
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(metavar="APP", help="Run this app on the record, with no side effects."),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a recording, for remit.testing.")
    ] = None,
    fork_at: Annotated[
        int | None, typer.Option(metavar="N", help="Start a new task from this event.")
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Fork even if a tool may then act a second time.")
    ] = False,
    person: Person = None,
    as_json: Json = False,
) -> None:
    """Show a task's history, run today's code on it, save it or fork it."""
    from remit.cli.replay_text import show_events, show_state
    from remit.replay.history import History
    from remit.replay.recording import Recording
    from remit.replay.state import state_at

    if (at is not None) + (fork_at is not None) + bool(against or save) > 1:
        raise RemitError("Give one of --at, --fork-at and --against. --save may join --against.")
    if fork_at is None and (yes or person):
        raise RemitError("--as and --yes apply only to a fork. Add --fork-at N, or leave them out.")
    client = connect(person)
    if fork_at is not None:
        return _fork(client, task_id, fork_at, yes, as_json)
    recording = Recording.of(client.task(task_id), client.trail(task_id))
    if save:
        History.of(recording)  # A file that could not be replayed is of no use.
        recording.save(save)
        if as_json and not against:
            return print_json({"task_id": task_id, "file": str(save)})
        told = f"Saved to {one_line(save)}. It holds the task's content, which no erasure reaches."
        print(told, file=sys.stderr)
    if against or save:
        return _against(recording, against, as_json) if against else None
    state = state_at(recording, at)
    events = [event for event in recording.events if event.service == "executor"]
    events = [event for event in events if at is None or event.seq <= at]
    if as_json:
        return print_json({"events": events, "state": state})
    show_events(events if at is None else events[-1:])
    return show_state(state, with_conversation=at is not None)


def _against(recording: "Recording", app: Path, as_json: bool) -> None:
    from remit.testing.rerun import rerun

    with redirect_stdout(sys.stderr):  # What the app prints is no part of the report.
        report = rerun(recording, app)
    if as_json:
        print_json(report)
    else:
        print(report)
    raise typer.Exit(int(report.departure is not None))


def _fork(client: "Client", origin: str, event: int, yes: bool, as_json: bool) -> None:
    from remit.cli.follow import at_terminal
    from remit.client.oversight_verbs import fork

    forked = client.perform(fork(origin, event, confirm=yes))
    for warning in forked.warnings:
        print(one_line(warning), file=sys.stderr)
    while forked.task_id is None:
        asks = at_terminal() and not as_json
        if not (asks and typer.confirm("Fork all the same?")):
            raise RemitError(
                "Nothing was started, since a tool might act a second time, even an idempotent "
                "one: the fork's calls have new keys. Fork at a later "
                "event, or add --yes."
            )
        forked = client.perform(fork(origin, event, confirm=True))
    _follow_fork(client, forked.task_id, as_json)


def _follow_fork(client: "Client", task_id: str, as_json: bool) -> None:
    from remit.cli.follow import follow
    from remit.cli.show import show_pending, show_task

    try:
        if not as_json:
            print(f"Task {task_id}", flush=True)
            follow(client, task_id)
        task = client.wait(task_id)
    except KeyboardInterrupt:
        print(f"\nThe fork goes on. To stop it: remit tasks cancel {task_id}", file=sys.stderr)
        raise typer.Exit(130) from None
    if as_json:
        print_json(task)
    else:
        print()
        show_task(task)
        show_pending(task, client.local)
    raise typer.Exit(int(task.status in ("failed", "cancelled")))
