"""Finds what to erase, and has it erased. It reads the executor's whole log once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from msgspec import structs

from remit.codec import Undecodable
from remit.documents import sending
from remit.entries import Reader
from remit.log import Outgoing, partition_of
from remit.vault import key_place
from remit_schemas import topics
from remit_schemas.avro import full_name
from remit_schemas.events.executor import TaskAccepted, TaskForked
from remit_schemas.events.memory import DocumentReceived
from remit_schemas.events.threads import THREAD_STREAM, ThreadOpened, TurnQueued
from remit_schemas.messages import Erase
from remit_schemas.public import TaskControl
from remit_schemas.record import About

_LOG = topics.EVENTS["executor"]
_ACCEPTED, _FORKED = full_name(TaskAccepted), full_name(TaskForked)
_OPENED, _QUEUED = full_name(ThreadOpened), full_name(TurnQueued)


class Selection(NamedTuple):
    """Exactly one of these."""

    subject: str = ""
    task_id: str = ""
    before: int = 0


@dataclass
class Found:
    """Tasks, threads and documents are given by the id of each key that still exists."""

    tasks: dict[str, About] = field(default_factory=dict)
    erased: int = 0
    """How many more were erased before."""
    queued: set[str] = field(default_factory=set)
    """The ids of goals that the executor has yet to accept."""
    threads: dict[str, About] = field(default_factory=dict)
    documents: dict[str, About] = field(default_factory=dict)

    @property
    def keys(self) -> set[str]:
        return {*self.tasks, *self.threads, *self.documents}

    def without(self, keys: set[str]) -> "Found":
        tasks, threads, documents = (
            {key_id: about for key_id, about in each.items() if key_id not in keys}
            for each in (self.tasks, self.threads, self.documents)
        )
        return Found(tasks, threads=threads, documents=documents)


class _Begun(NamedTuple):
    """A task or a thread. Its id may have been used before, its key not."""

    key_id: str
    about: About
    at: int
    subject: str
    stream: str


@dataclass
class _Survey:
    """What one reading of the executor's log tells."""

    tasks: dict[str, _Begun] = field(default_factory=dict)
    """By key, those that match."""
    forks: defaultdict[str, list[_Begun]] = field(default_factory=lambda: defaultdict(list))
    """By their origin's id."""
    roots: dict[str, str] = field(default_factory=dict)
    """Of child tasks."""
    latest: dict[str, int] = field(default_factory=dict)
    """When a task that does not match took the id of one that does."""
    threads: dict[str, _Begun] = field(default_factory=dict)
    """By home, the latest: an id is free only once its thread has been erased."""
    turns: set[tuple[str, str]] = field(default_factory=set)
    """The keys of threads, each with the id of a task that joined it."""


def find(reader: Reader, wanted: Selection) -> Found:
    # Goals first: one that is accepted meanwhile then shows up twice, and not never.
    found, erased = Found(queued=set(_goals(reader, wanted))), reader.erased()
    if wanted.subject:
        wanted = wanted._replace(subject=reader.vault.digest(wanted.subject.encode()).hex())
    survey = _survey(reader, wanted, found.queued)
    tasks = _with_forks(survey)
    threads = [thread for thread in survey.threads.values() if _matches(thread, wanted)]
    threads += filter(None, (_thread_of(task, survey) for task in tasks))
    found.tasks = {task.key_id: task.about for task in tasks}
    found.threads = {thread.key_id: thread.about for thread in threads if thread.key_id}
    found.documents = dict(_documents(reader, wanted.subject)) if wanted.subject else {}
    if found.queued:
        letters = reader.everywhere(topics.DEAD_LETTERS)
        found.queued -= {(letter.key or b"").decode() for letter in letters}
    return replace(found.without(erased), erased=len(found.keys & erased), queued=found.queued)


def _matches(begun: _Begun, wanted: Selection) -> bool:
    in_time = not wanted.before or begun.at < wanted.before
    named = wanted.task_id in ("", begun.stream) and wanted.subject in ("", begun.subject)
    return in_time and named


def _survey(reader: Reader, wanted: Selection, queued: set[str]) -> _Survey:
    """It takes the goals that were accepted out of `queued`."""
    survey, matched = _Survey(), set()
    task_key, mark = wanted.task_id.encode(), wanted.subject.encode()
    awaited, thread_keys = {*map(str.encode, queued)}, THREAD_STREAM.encode()
    for record in reader.everywhere(_LOG):
        key, value = record.key or b"", record.value or b""
        # Avro writes text as it is, and a seq of 0 as a zero just after the stream's id.
        is_first = key + b"\0" in value[: len(key) + 11]
        may_match = task_key in (b"", key) and mark in value
        if not key or not (may_match or is_first or key in awaited or key.startswith(thread_keys)):
            continue
        entry = reader.codec.decode(_LOG, value)
        events = dict(entry.events)
        if facts := events.get(_ACCEPTED):
            queued.discard(entry.stream)
            # A goal's tasks share one key, which goes by way of their root.
            root, at = structs.replace(entry.about, task_id=entry.about.root_task_id), facts["at"]
            if root.chain:
                survey.roots[entry.stream], at = root.task_id, key_place(entry.key_id)[1]
            task = _Begun(entry.key_id, root, at, facts["subject"], entry.stream)
            if _matches(task, wanted):
                survey.tasks.setdefault(task.key_id, task)
                matched |= {entry.stream, root.task_id}
            elif entry.stream in matched:
                survey.latest.setdefault(entry.stream, task.at)
            if _FORKED in events:
                survey.forks[events[_FORKED]["origin_task_id"]].append(task)
        if facts := events.get(_OPENED):
            thread = _Begun(entry.key_id, entry.about, facts["at"], facts["subject"], entry.stream)
            survey.threads[entry.stream] = thread
        survey.turns.update((entry.key_id, f["task_id"]) for n, f in entry.events if n == _QUEUED)
    return survey


def _with_forks(survey: _Survey) -> list[_Begun]:
    """A fork holds a copy of its origin's content, and may have been forked in turn."""
    tasks, keys = list(survey.tasks.values()), set(survey.tasks)
    for child in survey.forks.keys() & survey.roots.keys():
        survey.forks[survey.roots[child]] += survey.forks[child]
    for task in tasks:
        task_id = task.about.task_id
        until = survey.latest.get(task_id, 0)
        for fork in survey.forks.get(task_id, ()):
            is_of_another = fork.at < task.at or task.at < until <= fork.at
            if not is_of_another and fork.key_id not in keys:
                keys.add(fork.key_id)
                tasks.append(fork)
    return tasks


def _thread_of(task: _Begun, survey: _Survey) -> _Begun | None:
    """Not one that refused the task as a stranger's, nor a later one under the same id."""
    if not (thread := survey.threads.get(task.about.home)):
        return None
    is_own = (thread.subject, thread.about.scope) == (task.subject, task.about.scope)
    joined = (thread.key_id, task.about.task_id) in survey.turns
    return thread if joined or (is_own and thread.at <= task.at) else None


def _documents(reader: Reader, subject: str) -> Iterator[tuple[str, About]]:
    log = topics.EVENTS["memory"]
    for record in reader.everywhere(log):
        if subject.encode() in (record.value or b""):
            entry = reader.codec.decode(log, record.value)
            if dict(entry.events).get(full_name(DocumentReceived), {}).get("subject") == subject:
                yield entry.key_id, entry.about


def order(reader: Reader, found: Found, by: str) -> None:
    """Queued goals are only cancelled: each has a key to erase once it has been accepted."""
    owners = found.tasks | found.threads
    reader.tell(topics.EXECUTOR_ADMIN, ((about, Erase(k, by)) for k, about in owners.items()))
    if found.documents:
        sending.erase(reader, {k: about.home for k, about in found.documents.items()}, by)
    controls = []
    for goal_id in found.queued:
        value = reader.codec.encode(topics.CONTROLS, TaskControl(goal_id, "discard", by))
        partition = partition_of(goal_id.encode(), reader.log.partitions)
        controls.append(Outgoing(topics.CONTROLS.name, partition, None, value))
    reader.log.send(controls)


def _goals(reader: Reader, wanted: Selection) -> Iterator[str]:
    if wanted.before:
        return
    word = (wanted.subject or wanted.task_id).encode()
    for record in reader.everywhere(topics.GOALS):
        if word in (record.value or b""):
            try:
                goal = reader.codec.decode(topics.GOALS, record.value)
            except Undecodable:
                continue
            if word.decode() == (goal.subject if wanted.subject else goal.goal_id):
                yield goal.goal_id
