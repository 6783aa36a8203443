"""`remit tasks`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from remit.cli.options import Json, Limit, Person, Scopes, connect, pairs
from remit.cli.text import moment, print_json, print_table
from remit.errors import RemitError
from remit_schemas.record import FinalStatus, LiveStatus

if TYPE_CHECKING:
    from collections.abc import Sequence

    from remit.client.views import Action, TaskSummary

commands = typer.Typer(help="Look at tasks, and change their course.", no_args_is_help=True)

Ids = Annotated[list[str], typer.Argument(metavar="TASK...")]


@commands.command("list")
def search(
    words: Annotated[
        list[str] | None, typer.Argument(help="Whole ids, agents, requesters or NAME=VALUE.")
    ] = None,
    status: Annotated[Literal[LiveStatus, FinalStatus] | None, typer.Option()] = None,
    agent: str | None = None,
    scope: Scopes = None,
    parent: Annotated[str | None, typer.Option(metavar="TASK", help="List its children.")] = None,
    stranded: Annotated[
        bool, typer.Option("--stranded", help="Only tasks whose code is gone.")
    ] = False,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List root tasks, newest first."""
    found = connect().tasks(
        search=" ".join(words or ()),
        status=status,
        agent=agent,
        scope=pairs("--scope", scope),
        parent=parent,
        stranded=stranded,
        limit=limit or None,
    )
    _print(found, as_json)


@commands.command()
def tree(task_id: Annotated[str, typer.Argument(metavar="TASK")], as_json: Json = False) -> None:
    """List a task's root and all its descendants, each below its parent."""
    found = connect().tree(task_id)
    if as_json:
        return print_json(found)
    children: dict[str | None, list[TaskSummary]] = {}
    for task in found:
        children.setdefault(task.parent_task_id, []).append(task)
    rows, left = [], [(0, found[0])]
    while left:
        depth, task = left.pop()
        rows.append(("- " * depth + (task.agent or ""), task.task_id, task.status, _note(task)))
        left += ((depth + 1, child) for child in reversed(children.get(task.task_id, ())))
    return print_table(["AGENT", "TASK", "STATUS", "NOTE"], rows, "")


@commands.command()
def show(task_id: Annotated[str, typer.Argument(metavar="TASK")], as_json: Json = False) -> None:
    """Show a task and its trail."""
    import msgspec

    from remit.cli.show import show_pending, show_task
    from remit.cli.trail import trail_lines

    client = connect()
    task, trail = client.task(task_id), client.trail(task_id)
    if as_json:
        return print_json(msgspec.structs.asdict(task) | {"trail": trail})
    print(*trail_lines(trail), "", sep="\n")
    show_task(task)
    return show_pending(task, client.local)


@commands.command()
def cancel(task_ids: Ids, person: Person = None, as_json: Json = False) -> None:
    """End tasks, once their running calls have ended."""
    _control("cancel", task_ids, person, as_json)


@commands.command()
def pause(task_ids: Ids, person: Person = None, as_json: Json = False) -> None:
    """Have tasks start nothing more until they are resumed."""
    _control("pause", task_ids, person, as_json)


@commands.command()
def resume(task_ids: Ids, person: Person = None, as_json: Json = False) -> None:
    """Let paused tasks go on."""
    _control("resume", task_ids, person, as_json)


@commands.command()
def migrate(
    task_ids: Annotated[list[str] | None, typer.Argument(metavar="[TASK]...")] = None,
    stranded: Annotated[
        bool, typer.Option("--stranded", "--all", help="Every stranded task.")
    ] = False,
    person: Person = None,
    as_json: Json = False,
) -> None:
    """Pin tasks to their agent's present definition."""
    if bool(task_ids) == stranded:
        raise RemitError("Name the tasks to migrate, or give --stranded for all that are stranded.")
    named = task_ids or [task.task_id for task in connect().tasks(stranded=True, limit=None)]
    _control("migrate", named, person, as_json)


def _control(action: "Action", task_ids: list[str], person: str | None, as_json: bool) -> None:
    import time

    client = connect(person)
    for task_id in task_ids[1:]:
        client.task(task_id)  # A mistyped id stops the command before it has changed anything.
    # One wait for all, or tasks on which the action has no effect would each take it whole.
    deadline = time.monotonic() + 5
    tasks = [
        client.control(task_id, action, wait=max(0, deadline - time.monotonic()))
        for task_id in task_ids
    ]
    _print(tasks, as_json)


def _print(tasks: "Sequence[TaskSummary]", as_json: bool) -> None:
    if as_json:
        return print_json(tasks)
    rows = (
        (t.task_id, t.agent, t.status, moment(t.created_at), t.requested_by, _note(t))
        for t in tasks
    )
    heads = ["TASK", "AGENT", "STATUS", "CREATED", "REQUESTED BY", "NOTE"]
    return print_table(heads, rows, "No such tasks.")


def _note(task: "TaskSummary") -> str | None:
    return f"stranded: {task.stranded}" if task.stranded else task.error_code
