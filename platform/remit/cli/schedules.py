"""`remit schedules`."""

from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.options import Json, Person, connect
from remit.cli.text import moment, print_fields, print_json, print_table

if TYPE_CHECKING:
    from remit.client.fleet_views import ScheduleInfo

commands = typer.Typer(help="Look at goals that recur, and steer them.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="SCHEDULE")]


@commands.command("list")
def search(as_json: Json = False) -> None:
    """List the app's schedules. Next and last times are in this machine's time zone."""
    found = connect().schedules()
    rows = (
        (s.name, s.target, s.cron, s.timezone, _next(s), moment(s.last_at), s.last_status)
        for s in found
    )
    heads = ["SCHEDULE", "TARGET", "CRON", "TIME ZONE", "NEXT", "LAST", "STATUS"]
    empty = "No schedules. Add a Schedule to app.py."
    return print_json(found) if as_json else print_table(heads, rows, empty)


@commands.command()
def show(name: Name, as_json: Json = False) -> None:
    """Show a schedule, with its last task and the last time that it skipped."""
    _show(connect().schedule(name), as_json)


@commands.command()
def pause(name: Name, person: Person = None, as_json: Json = False) -> None:
    """Skip every time from now on. Its tasks go on."""
    _show(connect(person).pause_schedule(name), as_json)


@commands.command()
def resume(name: Name, person: Person = None, as_json: Json = False) -> None:
    """Fire again from the next time on."""
    _show(connect(person).resume_schedule(name), as_json)


@commands.command()
def fire(name: Name, person: Person = None, as_json: Json = False) -> None:
    """Send the schedule's goal now, even if it is paused or its last task goes on."""
    _show(connect(person).fire_schedule(name), as_json)


def _next(schedule: "ScheduleInfo") -> str | None:
    return "paused" if schedule.paused else moment(schedule.next_at)


def _show(found: "ScheduleInfo", as_json: bool) -> None:
    if as_json:
        return print_json(found)
    return print_fields(
        [
            ("Schedule", found.name),
            ("Target", found.target),
            ("Cron", f"{found.cron} ({found.timezone})"),
            ("Next", _next(found)),
            ("Last", moment(found.last_at)),
            ("Task", found.last_task_id),
            ("Status", found.last_status),
            ("Skipped", found.skipped_at and f"{moment(found.skipped_at)} ({found.skipped_why})"),
        ]
    )
