"""Tells the streams of fleets and schedules what a deployment has of them.

The table holds the last word on each, which shows what a deployment has dropped. The first
partition reads it as an input, and passes each record on to its stream.
"""

from typing import Any

from remit.app import App
from remit.errors import AppError
from remit.fleet import Fleet
from remit.runtime.service import NOBODY, Context, Publication
from remit.schedule import Schedule
from remit.yaml_file import suggest
from remit_schemas import topics
from remit_schemas.events.fleets import FLEET_STREAM
from remit_schemas.events.schedules import SCHEDULE_STREAM
from remit_schemas.fleets import FleetDeclared, Undeclared
from remit_schemas.messages import Envelope
from remit_schemas.record import About, Record


def declared(app: App) -> dict[str, Record]:
    """By stream. Raises on a mistake in the app."""
    found: dict[str, Fleet | Schedule] = {}
    for each in app.definitions:
        if not isinstance(each, Fleet | Schedule):
            continue
        kind = type(each).__name__
        stream = (FLEET_STREAM if isinstance(each, Fleet) else SCHEDULE_STREAM) + each.name
        if (first := found.setdefault(stream, each)) is not each:
            raise AppError(
                f"{each.place}: Two {kind.lower()}s are named {each.name!r}; the other is at "
                f"{first.place}. Rename one of them."
            )
        if each.target not in app.agents:
            raise AppError(
                f"{each.place}: {kind} {each.name!r} has the target {each.target!r}, which is not "
                f"at the top level of the app. {suggest(each.target, app.agents)}"
            )
    return {stream: _record(each) for stream, each in found.items()}


def publication(app: App) -> Publication:
    present = declared(app)

    def changes(table: list[Envelope]) -> list[tuple[str, Record]]:
        before = {envelope.stream: envelope.body for envelope in table}
        return [
            (stream, Envelope(stream, NOBODY, "", b"", "", body))
            for stream, body in (dict.fromkeys(before, Undeclared()) | present).items()
            if before.get(stream) != body
        ]

    return Publication(topics.DECLARATIONS, changes)


def about(ctx: Context[Any]) -> About:
    """Such a stream concerns no task, so its entries are keyed by its own id."""
    return About(ctx.stream, ctx.stream, ctx.stream)


def _record(each: Fleet | Schedule) -> Record:
    if isinstance(each, Schedule):
        return each.declared
    return FleetDeclared(each.target, each.max_running, each.max_queue)
