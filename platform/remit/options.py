"""Checks on the options of agents and tools. Each names the owner, the value and the fix."""

import inspect
import re
from datetime import timedelta

from remit.errors import AppError

Duration = float | timedelta
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_YEAR = timedelta(days=365).total_seconds()


def name(kind: str, value: object) -> str:
    if not isinstance(value, str) or not _NAME.fullmatch(value):
        raise AppError(f"{value!r} cannot name {kind}. Use 1 to 64 letters, digits, _ or -.")
    return value


def text(owner: str, option: str, value: object) -> str:
    if not isinstance(value, str):
        raise AppError(f"{owner} has {option}={value!r}. Give a string.")
    return value


def capability(owner: str, value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[^\s*,]+", value):
        raise AppError(f"{owner} has capability={value!r}. Give one name, with no spaces or *.")
    return value


def count(owner: str, option: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise AppError(f"{owner} has {option}={value!r}. Give a whole number, 1 or more.")
    return value


def amount(owner: str, option: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 2**53:
        raise AppError(f"{owner} has {option}={value!r}. Give a number above 0.")
    return float(value)


def milliseconds(owner: str, option: str, value: object, years: int = 1) -> int:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if (
        isinstance(seconds, bool)
        or not isinstance(seconds, int | float)
        or not 0 < seconds <= years * _YEAR
    ):
        most = f"{years} years" if years > 1 else "a year"
        raise AppError(
            f"{owner} has {option}={value!r}. Give seconds or a timedelta, from above 0 to {most}."
        )
    return max(1, round(seconds * 1000))


def place() -> str:
    """The file and line of the app's code that is calling Remit, for errors that arise later."""
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__package__")).partition(".")[0] == __package__:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "app.py"
