"""The root of the `remit` command.

To add commands, write a module beside this one with a `commands = typer.Typer()`, and add it
below; a service names its own in the entry points `remit.commands`.
Import heavy libraries inside a command, not at the top, so that `remit --help` stays fast.
"""

import sys
from importlib.metadata import entry_points

import typer

from remit.cli import (
    approvals,
    dead_letters,
    erase,
    fleets,
    goals,
    graph,
    init,
    keys,
    registry,
    replay,
    schedules,
    stack,
    tasks,
    threads,
)
from remit.cli.text import safe
from remit.errors import RemitError

app = typer.Typer(
    help="Run AI agents inside limits that people set, and prove afterwards what happened.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# Without a name a module's commands are top-level; with `name="tasks"` they form a group.
app.add_typer(init.commands)
app.add_typer(stack.commands)
app.add_typer(goals.commands)
app.add_typer(graph.commands)
app.add_typer(replay.commands)
app.add_typer(erase.commands)
app.add_typer(tasks.commands, name="tasks")
app.add_typer(threads.commands, name="threads")
app.add_typer(fleets.commands, name="fleets")
app.add_typer(schedules.commands, name="schedules")
app.add_typer(registry.agents, name="agents")
app.add_typer(registry.tools, name="tools")
app.add_typer(approvals.commands, name="approvals")
app.add_typer(dead_letters.commands, name="dead-letters")
app.add_typer(keys.commands, name="keys")


def main() -> None:
    for point in entry_points(group="remit.commands"):
        app.add_typer(point.load(), name=point.name)
    try:
        app(prog_name="remit")
    except RemitError as error:
        print(safe(error), file=sys.stderr)
        sys.exit(1)


if __name__ == "__main__":
    main()
