"""A goal's success criteria: their names, and an agent's report on them."""

import re
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from remit.limits import parse_json
from remit_schemas.public import Criterion

_MOST, _LONGEST = 200, 1000
_REPORT = re.compile(r"[\s*_`]*criteria met[*_`]*:[\s*_`]*(\{.*\})[\s*_`.]*", re.IGNORECASE)


class _Reporting(msgspec.Struct):
    criteria: dict[str, bool]


def names_in(criteria: str) -> list[str]:
    """The keys of an object, or the items of a list."""
    try:
        given = parse_json(criteria)
    except ValueError:  # A goal with such criteria is refused, and still gets a result.
        return []
    items = list(given) if isinstance(given, dict | list) else [given] if given else []
    names = (each if isinstance(each, str) else _json(each) for each in items[:_MOST])
    return list(dict.fromkeys(name[:_LONGEST] for name in names))


def judged(criteria: str, report: Mapping[str, bool]) -> list[Criterion]:
    return [Criterion(name, report.get(name)) for name in names_in(criteria)] if criteria else []


def request(criteria: str) -> str:
    """What a language model is told, so that `read_report` finds something."""
    if not (names := names_in(criteria)):
        return ""
    return (
        "\n\nEnd your final answer with one line: `Criteria met:` and a JSON object that gives "
        f"true or false for each of {_json(names)}."
    )


def read_report(text: str, output: str) -> tuple[str, dict[str, bool]]:
    """The answer's text without the report, and the report."""
    before, _, last = text.rstrip().rpartition("\n")
    with suppress(msgspec.DecodeError):
        if output:
            return text, msgspec.json.decode(output, type=_Reporting).criteria
        if found := _REPORT.fullmatch(last[: _MOST * _LONGEST]):
            return before.rstrip(), msgspec.json.decode(found[1], type=dict[str, bool])
    return text, {}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
