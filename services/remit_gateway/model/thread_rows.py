"""From the entries of threads to rows. A turn costs the same however long its thread is."""

from dataclasses import dataclass, field
from typing import NamedTuple

from remit_gateway.kafka import Position
from remit_gateway.model.marks import Traits, array, packed_scope
from remit_schemas.avro import full_name
from remit_schemas.events import Entry, threads

_OPENED, _CLOSED = full_name(threads.ThreadOpened), full_name(threads.ThreadClosed)
_QUEUED, _ENDED = full_name(threads.TurnQueued), full_name(threads.TurnEnded)
_STATES = {
    _OPENED: "open",
    _QUEUED: "open",
    full_name(threads.ThreadStopped): "stopped",
    full_name(threads.ThreadErasing): "erasing",
}


class ThreadRow(NamedTuple):
    """None leaves a column as it is."""

    key: bytes
    updated: int
    state: str | None = None
    at: int | None = None
    thread_id: bytes | None = None
    agent: bytes | None = None
    requested_by: bytes | None = None
    scope: bytes | None = None
    marks: str | None = None
    part: int | None = None
    place: int | None = None


class TurnRow(NamedTuple):
    thread: bytes
    seq: int
    task_id: bytes
    ended: bool
    part: int
    place: int
    size: int


@dataclass
class ThreadRows:
    """What is deleted comes before what is written."""

    closed: set[bytes] = field(default_factory=set)
    dequeued: list[tuple[bytes, bytes]] = field(default_factory=list)
    threads: dict[bytes, ThreadRow] = field(default_factory=dict)
    queued: dict[tuple[bytes, bytes], TurnRow] = field(default_factory=dict)
    ended: list[TurnRow] = field(default_factory=list)

    def add(self, key: bytes, entry: Entry, position: Position, size: int) -> None:
        place = position.partition, position.offset
        for seq, (name, facts) in enumerate(entry.events, entry.seq):
            if name == _CLOSED:
                self._close(key)
                continue
            row = self.threads.get(key, ThreadRow(key, entry.at))
            if name == _OPENED:
                row = _opened(key, entry, facts["at"], *place)
            elif name in (_QUEUED, _ENDED):
                self._turn(
                    TurnRow(key, seq, facts["task_id"].encode(), name == _ENDED, *place, size)
                )
            self.threads[key] = row._replace(updated=entry.at, state=_STATES.get(name, row.state))

    def _turn(self, turn: TurnRow) -> None:
        name = turn.thread, turn.task_id
        if not turn.ended:
            self.queued[name] = turn
            return
        self.ended.append(turn)
        if self.queued.pop(name, None) is None:
            self.dequeued.append(name)

    def _close(self, key: bytes) -> None:
        self.closed.add(key)
        self.threads.pop(key, None)
        self.queued = {name: turn for name, turn in self.queued.items() if turn.thread != key}
        self.ended = [turn for turn in self.ended if turn.thread != key]


def _opened(key: bytes, entry: Entry, at: int, part: int, place: int) -> ThreadRow:
    about, thread_id = entry.about, entry.stream.removeprefix(threads.THREAD_STREAM)
    marks = array(Traits(about.scope, about.requested_by, about.agent).marks("threads"))
    who = about.agent.encode(), about.requested_by.encode(), packed_scope(about.scope), marks
    return ThreadRow(key, entry.at, None, at, thread_id.encode(), *who, part, place)
