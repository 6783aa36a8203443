"""The desk that erases: it orders it, and waits until the keys are gone."""

import time
from collections.abc import Iterator
from contextlib import suppress

from remit import erasure
from remit.admin import Visit
from remit.client.oversight import Erased, Erasure
from remit.codec import Undecodable
from remit.erasure import Found, Selection
from remit.errors import RemitError
from remit_schemas import topics
from remit_schemas.events.threads import THREAD_STREAM


def erase(asked: Erasure, visit: Visit) -> Erased:
    wanted = Selection(asked.subject, asked.task_id, asked.before)
    found = _find(wanted, visit)
    if not (found.keys or found.queued or found.erased or asked.before or visit.scope):
        what = f"the subject {asked.subject!r}" if asked.subject else f"the id {asked.task_id!r}"
        raise RemitError(f"No task has {what}, so nothing was erased. Check its spelling.")
    done = _carry_out(wanted, found, visit, asked.patience) if asked.confirm else found
    return Erased(
        asked.confirm,
        [about.task_id for about in done.tasks.values()],
        sorted(done.queued),
        [about.home.removeprefix(THREAD_STREAM) for about in done.threads.values()],
        len({about.home for about in done.documents.values()}),
        found.erased,
    )


def _find(wanted: Selection, visit: Visit) -> Found:
    found = erasure.find(visit.reader, wanted)
    if not visit.scope:
        return found
    owners = found.tasks | found.threads | found.documents
    bound = visit.scope.items()
    own = found.without({key for key, about in owners.items() if not bound <= about.scope.items()})
    own.queued = found.queued and found.queued - set(_foreign_goals(visit))
    return own


def _foreign_goals(visit: Visit) -> Iterator[str]:
    for record in visit.reader.everywhere(topics.GOALS):
        with suppress(Undecodable):
            goal = visit.reader.codec.decode(topics.GOALS, record.value)
            if not visit.scope.items() <= goal.scope.items():
                yield goal.goal_id


def _carry_out(wanted: Selection, found: Found, visit: Visit, patience: float) -> Found:
    reader = visit.reader
    erasure.order(reader, found, visit.by)
    ordered, queued = found.without(set()), found.queued
    left, deadline, pause = -1, 0.0, 0.1
    while count := len(ordered.keys - reader.erased()) + len(queued):
        if count != left:
            left, deadline = count, time.monotonic() + patience
        if time.monotonic() >= deadline:
            raise RemitError(
                f"{left:,} key(s) are not erased yet: a tool is still running, or a service is "
                "behind (see `remit status`). Run this again to finish and to confirm it."
            )
        time.sleep(pause := min(5, pause * 1.5))
        if queued or ordered.documents:  # A reindex may have copied a document meanwhile.
            again = _find(wanted, visit)
            new = again.without(ordered.keys)
            erasure.order(reader, new, visit.by)
            ordered.tasks |= new.tasks
            ordered.threads |= new.threads
            ordered.documents |= new.documents
            queued = queued & again.queued
    return ordered


ANSWERS = {Erasure: erase}
