"""Schedules: goals that recur."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from cronsim import CronSim, CronSimError

from remit import clock, options
from remit.errors import AppError
from remit.fleet import target_name
from remit.limits import RESERVED
from remit_schemas.fleets import Overlap, ScheduleDeclared, Timing

if TYPE_CHECKING:
    from remit.agent import Agent

FIRING = f"{RESERVED}firing/"
"""A task that a schedule began has this id, then the schedule's name, a slash and the time."""
_MAX_BYTES, _MAX_SCOPE_BYTES = 1 << 20, 4096


class Schedule:
    def __init__(
        self,
        name: str,
        target: "Agent | str",
        *,
        cron: str,
        input: str | Mapping[str, object],
        timezone: str = "UTC",
        scope: Mapping[str, str] | None = None,
        metadata: Mapping[str, str] | None = None,
        context: object = None,
        overlap: Overlap = "skip",
        max_delay: options.Duration | None = None,
    ) -> None:
        """
        `overlap` says what becomes of a time at which an earlier task has yet to end. Of the times
        that pass in an outage the last one fires afterwards, unless it is older than `max_delay`.
        """
        self.name, self.place = options.name("a schedule", name), options.place()
        owner = f"Schedule {name!r}"
        self.target = target_name(owner, target)
        if overlap not in get_args(Overlap):
            raise AppError(f'{owner} has overlap={overlap!r}. Give "skip" or "allow".')
        delay = 0 if max_delay is None else options.milliseconds(owner, "max_delay", max_delay)
        cron = " ".join(options.text(owner, "cron", cron).split())
        timing = Timing(cron, options.text(owner, "timezone", timezone), overlap, delay)
        _check_timing(owner, timing)
        as_json = _json(owner, "input", input, _MAX_BYTES)
        self.declared = ScheduleDeclared(
            self.target,
            timing,
            _strings(owner, "scope", scope, _MAX_SCOPE_BYTES),
            as_json if isinstance(input, Mapping) else options.text(owner, "input", input),
            "" if context is None else _json(owner, "context", context, _MAX_BYTES),
            _strings(owner, "metadata", metadata, _MAX_BYTES),
        )


def firing_id(name: str, at: int) -> str:
    return f"{FIRING}{name}/{datetime.fromtimestamp(at // 1000, UTC):%Y-%m-%dT%H:%MZ}"


def first_after(timing: Timing, at: int) -> int:
    """0: there is none."""
    start = datetime.fromtimestamp(at // 1000, ZoneInfo(timing.timezone))
    # In an hour that the clocks repeat, cronsim may begin with a time of its first pass.
    times = (round(time.timestamp() * 1000) for time in CronSim(timing.cron, start))
    return next((time for time in times if time > at), 0)


def last_until(timing: Timing, known: int, at: int) -> int:
    """The last time up to `at`, given one that is no later. It halves, since outages are long."""
    while 0 < first_after(timing, known) <= at:
        middle = (known + at) // 2
        if 0 < (found := first_after(timing, middle)) <= at:
            known = found
        else:
            at = middle
    return known


def _check_timing(owner: str, timing: Timing) -> None:
    try:
        ZoneInfo(timing.timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise AppError(
            f"{owner} has timezone={timing.timezone!r}, which is unknown. Give a name of the IANA "
            'database, such as "Europe/Berlin".'
        ) from None
    try:
        if len(timing.cron.split()) != 5:
            raise CronSimError("Wrong number of fields")
        if not first_after(timing, clock.now()):
            raise CronSimError("No date matches it")
    except CronSimError as error:
        raise AppError(
            f"{owner} has cron={timing.cron!r}. {error}. Give minute, hour, day of month, month "
            'and day of week, as in "30 6 * * MON-FRI".'
        ) from None


def _strings(owner: str, option: str, value: object, limit: int) -> dict[str, str]:
    try:
        strings = msgspec.convert(value or {}, dict[str, str])
    except msgspec.ValidationError:
        raise AppError(f"{owner} has {option}={value!r}. Give a dict of strings.") from None
    if r"\u0000" in _json(owner, option, strings, limit):
        raise AppError(f"{owner} has a NUL character in its {option}. Leave that out.")
    return strings


def _json(owner: str, option: str, value: object, limit: int) -> str:
    try:
        text = msgspec.json.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise AppError(
            f"{owner}: JSON cannot hold its {option} ({error}). Give plain data."
        ) from None
    if len(text) > limit:
        raise AppError(f"{owner}: its {option} is over {limit:,} bytes. Give less.")
    return text.decode()
