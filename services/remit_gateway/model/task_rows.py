"""From the executor's entries of one id to its task's row, with as little decoding as will do."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from remit.codec import Codec
from remit_gateway.model.level_rows import LevelRows
from remit_gateway.model.marks import Traits, array, digest, packed_scope
from remit_schemas import topics
from remit_schemas.avro import full_name
from remit_schemas.events import Entry, executor

EXECUTOR = topics.EVENTS["executor"]

_ACCEPTED, _DELEGATED = full_name(executor.TaskAccepted), full_name(executor.TaskDelegated)
_IMPLIED = {_ACCEPTED: "scheduled", full_name(executor.TaskAdmitted): "running"}
_STATED = {full_name(executor.StatusChanged), full_name(executor.TaskFinished)}


class Birth(NamedTuple):
    """What only the entry that accepts a task tells."""

    at: int | None = None
    parent: bytes | None = None
    parent_key: bytes | None = None


class State(NamedTuple):
    status: str | None = None
    stranded: bytes | None = None
    error_code: bytes | None = None
    task_id: bytes | None = None
    agent: bytes | None = None
    requested_by: bytes | None = None
    scope: bytes | None = None
    marks: str | None = None
    root: bytes | None = None
    root_key: bytes | None = None
    cost: float | None = None
    stated: int | None = None


def task_row(
    stream: bytes, runs: Iterable[list[bytes]], codec: Codec, levels: LevelRows
) -> tuple[Birth, State]:
    """Of the last task of this id. `runs` has each partition's entries."""
    birth, state = Birth(), State()
    for life in (life for run in runs for life in _lives(stream, run)):
        if (last := _first_with_status(reversed(life), codec)) is None:
            continue
        entry, status, facts = last
        if "duration_ms" in facts:
            levels.add(entry.about, facts)
        if entry.at >= (state.stated or 0):
            state = _state(entry, status, facts)
        first = (len(life) > 1 and _first_with_status(life, codec)) or last
        if _ACCEPTED in (events := dict(first[0].events)) and first[0].at >= (birth.at or 0):
            parent = events.get(_DELEGATED, {}).get("parent_task_id")
            birth = Birth(first[0].at, *_and_key(parent))
    return birth, state


def last_status(entry: Entry) -> tuple[str, dict[str, Any]] | None:
    """The status that an entry leaves its task in, if it sets one, and that event's facts."""
    for name, facts in reversed(entry.events):
        if status := facts["status"] if name in _STATED else _IMPLIED.get(name):
            return status, facts
    return None


def _lives(stream: bytes, values: list[bytes]) -> Iterator[list[bytes]]:
    """An id that is used again begins its stream anew. A task's first status is its acceptance."""
    first = stream + b"\0"  # How Avro writes the stream and a seq of 0, after 6 to 10 bytes.
    start, end = 0, 10 + len(first)
    for index, value in enumerate(values):
        if index and first in value[6:end]:
            yield values[start:index]
            start = index
    yield values[start:]


def _first_with_status(
    values: Iterable[bytes], codec: Codec
) -> tuple[Entry, str, dict[str, Any]] | None:
    for value in values:
        entry = codec.decode(EXECUTOR, value)
        if found := last_status(entry):
            return entry, *found
    return None


def _state(entry: Entry, status: str, facts: dict[str, Any]) -> State:
    about = entry.about
    return State(
        status,
        facts.get("stranded", "").encode(),
        facts.get("error_code", "").encode(),
        about.task_id.encode(),
        about.agent.encode(),
        about.requested_by.encode(),
        packed_scope(about.scope),
        array(Traits(about.scope, about.requested_by, about.agent).marks("tasks")),
        *_and_key(about.root_task_id if about.root_task_id != about.task_id else None),
        facts.get("total_cost_usd"),
        entry.at,
    )


def _and_key(task_id: str | None) -> tuple[bytes | None, bytes | None]:
    return (task_id.encode(), digest(task_id)) if task_id else (None, None)
