"""Reads a file of goals, CSV or JSON Lines, and finds every fault before anything is sent."""

import csv
import difflib
import hashlib
import io
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from remit.client.bodies import TIMES, GoalBody
from remit.errors import RemitError
from remit.fingerprints import content_of
from remit.limits import too_large
from remit_schemas.topics import MAX_INPUT_BYTES

_MAPS = ("scope", "metadata")
_FIELDS = GoalBody.__struct_fields__
_YEAR_2001 = 10**12
_FAULTS_SHOWN = 20

Row = dict[str, Any] | ValueError
"""A row's values under the names that the file gives them, or why it has none."""


def read_goals(file: Path, agent: str | None, batch: str) -> list[tuple[int, GoalBody]]:
    """Each goal with its line. One without an id gets an id made from its content and `batch`."""
    goals: dict[str, tuple[int, GoalBody]] = {}
    faults, twins = [], Counter[bytes]()
    for line, row in _rows(file):
        try:
            goal = _goal(row, agent, batch, twins)
            first, _ = goals.setdefault(goal.goal_id, (line, goal))
            if first != line:
                raise ValueError(f"line {first} has the id {goal.goal_id!r} too. Give each its own")
        except ValueError as error:
            faults.append(f"{file}:{line}: {error}.")
    if faults:
        rest = f" There are {len(faults)} faults in all." if len(faults) > _FAULTS_SHOWN else ""
        raise RemitError("\n".join([*faults[:_FAULTS_SHOWN], f"Nothing was sent.{rest}"]))
    if not goals:
        raise RemitError(f"{file} holds no goals. Write one to a row.")
    return list(goals.values())


def _rows(file: Path) -> Iterator[tuple[int, Row]]:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise RemitError(f"Cannot read {file}: {error.strerror}. Check its path.") from None
    except UnicodeError as error:
        raise RemitError(f"{file} is not UTF-8 text ({error}). Save it as UTF-8.") from None
    is_json = file.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip()[:1] == "{"
    return _json_rows(text) if is_json else _csv_rows(text)


def _json_rows(text: str) -> Iterator[tuple[int, Row]]:
    for line, content in enumerate(text.split("\n"), 1):
        if content.strip():
            try:
                yield line, msgspec.json.decode(content, type=dict[str, Any])
            except (msgspec.DecodeError, RecursionError) as error:
                yield line, ValueError(f"{error}. Write each goal as one JSON object on one line")


def _csv_rows(text: str) -> Iterator[tuple[int, Row]]:
    csv.field_size_limit(MAX_INPUT_BYTES)
    lines = io.StringIO(text).readlines()
    if (found := _find_header(lines)) is None:
        yield 1, ValueError("no row names a column `input`. Begin with a header, as in agent,input")
        return
    above, delimiter = found
    reader = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        heads = [cell.strip() for cell in next(reader)]
        _check_header(heads)
        line = above + reader.line_num + 1
        for cells in reader:
            if any(values := [cell.strip() for cell in cells]):
                yield line, _csv_row(heads, values, delimiter)
            line = above + reader.line_num + 1
    except csv.Error as error:
        yield line, ValueError(f'{error}. Close each quote, and write one within a value as ""')
    except ValueError as error:
        yield line, error


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    """How many lines stand above the header, such as a title, and what parts its columns."""
    for above, content in enumerate(lines[:20]):
        for delimiter in ",;\t|":
            heads = [head.strip().strip('"').strip().lower() for head in content.split(delimiter)]
            if "input" in heads:
                return above, delimiter
    return None


def _check_header(heads: list[str]) -> None:
    names = Counter(_column(head) for head in heads if head)
    for name, count in names.items():
        if count > 1:
            raise ValueError(f"the column {'.'.join(name)} stands {count} times. Keep one")


def _csv_row(heads: list[str], values: list[str], delimiter: str) -> Row:
    if values == heads:
        return ValueError("the header stands here again. Delete this line")
    stray = any(values[len(heads) :]) or any(
        v and not h for h, v in zip(heads, values, strict=False)
    )
    if stray or any(heads[len(values) :]):
        return ValueError(
            f"the row's {len(values)} values do not fit the header's {sum(map(bool, heads))} named "
            f"columns. Give each column a value, and put quotes around text with a {delimiter!r}"
        )
    return {head: value for head, value in zip(heads, values, strict=False) if value}


def _column(head: str) -> tuple[str, ...]:
    """A field of the goal, or one of its maps and a key."""
    name, dot, key = head.partition(".")
    field = name.strip().lower().replace(" ", "_").replace("-", "_")
    if field in _MAPS and key.strip():
        if not name.islower() and key != key.lower():
            raise ValueError(
                f"the case of a key matters, and {head!r} leaves it in doubt. Write "
                f"{field}.{key.lower()}, or {field}.{key} if the capitals are meant"
            )
        return field, key.strip()
    if field in _FIELDS and not dot:
        return (field,)
    close = difflib.get_close_matches(field, _FIELDS, 1)
    raise ValueError(
        f"a goal has no field {head!r}. "
        + (f"Did you mean {close[0]}? " if close else "")
        + f"Name it metadata.{head} to keep it, or use one of: {', '.join(_FIELDS)}, scope.KEY"
    )


def _fields(row: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    keyed: dict[str, dict[str, Any]] = {name: {} for name in _MAPS}
    for head, value in row.items():
        field, *key = _column(head)
        if key:
            keyed[field][key[0]] = value
        elif value is not None:
            fields[field] = value
    for name in _MAPS:
        whole = fields.get(name, {})
        if not isinstance(whole, dict):
            raise ValueError(
                f"{name} is a map. Give each of its keys a column, as in {name}.region"
            )
        fields[name] = whole | keyed[name]
    if isinstance(fields.get("input"), dict):  # A workflow's state.
        fields["input"] = msgspec.json.encode(fields["input"]).decode()
    fields |= {name: read_time(name, str(fields[name])) for name in TIMES if name in fields}
    for name in "save", "stream":
        if isinstance(word := fields.get(name), str):
            fields[name] = {"true": True, "false": False}.get(word.lower(), word)
    return fields


def read_time(name: str, text: str) -> int:
    try:
        if text.isdecimal() and _YEAR_2001 <= int(text) < 100 * _YEAR_2001:
            return int(text)
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return int(moment.timestamp() * 1000)
    except ValueError:
        pass
    raise ValueError(
        f"the {name} {text!r} could mean more than one moment. Write it with its time zone, as "
        "in 2031-05-17T16:00:00+02:00, or as milliseconds since 1970"
    )


def _goal(row: Row, agent: str | None, batch: str, twins: Counter[bytes]) -> GoalBody:
    if isinstance(row, ValueError):
        raise row
    fields = {"agent": agent} | _fields(row)
    if not str(fields.get("input", "")).strip():
        raise ValueError("the goal has no input. Write what the agent is to do, or delete the row")
    try:
        goal = msgspec.convert({"goal_id": "?"} | fields, GoalBody)
    except msgspec.ValidationError as error:
        raise ValueError(f"{error}. Correct that value") from None
    if any(too_large(text or "") for text in (goal.input, goal.context, goal.success_criteria)):
        raise ValueError("a value is larger than 8 MiB. Let a tool fetch large evidence")
    if "goal_id" not in fields:
        # Not the line, so that adding or moving rows does not start the others again.
        name = hashlib.sha256(content_of(goal.record()) + batch.encode()).digest()
        twins[name] += 1
        goal.goal_id = f"{name.hex()[:24]}-{twins[name]}"
    return goal
