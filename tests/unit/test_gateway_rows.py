"""Rows must not depend on where batches end, or a rebuilt read model would differ."""

from types import SimpleNamespace

import pytest

from remit.codec import Codec, to_branch, to_fields
from remit.registry.client import MemoryRegistry
from remit_gateway.model.rows import EXECUTOR, rows_of, unpack
from remit_schemas.events import Entry, threads
from remit_schemas.events import executor as events
from remit_schemas.record import About

CODEC = Codec(MemoryRegistry())
REUSED_ID = [
    (0, 10, [events.TaskAccepted("a", 10)]),
    (1, 11, [events.TaskFinished("failed", 11, 1, error_code="policy_denied")]),
    (0, 50, [events.ControlKept("pause", "", 99)]),
    (1, 51, [events.TaskAccepted("b", 51), events.TaskAdmitted()]),
    (3, 52, [events.StatusChanged("paused", 52, "tool refund")]),
    (4, 53, [events.ToolRequested("b-1", "refund")]),
]


def record(offset, seq, at, happened, stream="t", about=None):
    entry = Entry(stream, seq, at, "", "", about or About(stream, agent="support"), [], "", b"", {})
    fields = to_fields(entry) | {"events": [to_branch(event) for event in happened]}
    value = CODEC.encode_fields(EXECUTOR, fields)
    return SimpleNamespace(offset=offset, key=stream.encode(), value=value)


@pytest.mark.parametrize("cut", range(1, len(REUSED_ID)))
def test_a_row_is_the_same_wherever_the_batch_ends(cut):
    records = [record(offset, *entry) for offset, entry in enumerate(REUSED_ID)]
    position_record = SimpleNamespace(offset=99, key=None, value=b"never decoded")

    (whole,), (first,), (second,) = (
        rows_of({(EXECUTOR.name, 0): [*batch, position_record]}, CODEC).tasks
        for batch in (records, records[:cut], records[cut:])
    )

    merged = [old if new is None else new for old, new in zip(first, second, strict=True)]
    assert whole[2:] == tuple(merged[2:])
    assert whole[2:10] == (51, None, None, "paused", b"tool refund", b"", b"t", b"support")
    assert [position.offset for position in unpack(first[1] + second[1])] == list(range(6))


def test_the_partition_that_forwards_a_goal_says_nothing_of_its_task():
    forwarding = [record(0, 0, 10, [events.GoalForwarded("chat")])]

    (row,) = rows_of({(EXECUTOR.name, 0): forwarding}, CODEC).tasks

    assert set(row[2:]) == {None}


def test_an_id_that_was_used_again_in_another_home_is_its_later_task():
    earlier, later = (
        [record(n, *e) for n, e in enumerate(r)] for r in (REUSED_ID[:2], REUSED_ID[2:])
    )

    (row,) = rows_of({(EXECUTOR.name, 0): later, (EXECUTOR.name, 1): earlier}, CODEC).tasks

    assert (row[2], row[5]) == (51, "paused")


def test_a_thread_is_no_task_and_its_id_is_free_once_it_is_closed():
    entries = [
        (0, 10, [threads.ThreadOpened(10, ""), threads.TurnQueued("a"), threads.TurnQueued("b")]),
        (3, 11, [threads.TurnEnded("a", 11), threads.ThreadClosed()]),
        (0, 20, [threads.ThreadOpened(20, ""), threads.TurnQueued("c"), threads.TurnQueued("d")]),
        (3, 21, [threads.ThreadStopped("someone"), threads.TurnEnded("c", 21)]),
    ]
    name = threads.THREAD_STREAM + "chat"
    records = [record(offset, *entry, stream=name) for offset, entry in enumerate(entries)]

    rows = rows_of({(EXECUTOR.name, 0): records}, CODEC)

    (thread,) = rows.threads.threads.values()
    assert rows.tasks == []
    assert rows.threads.closed == {thread.key}
    assert (thread.thread_id, thread.at, thread.updated, thread.state) == (
        b"chat",
        20,
        21,
        "stopped",
    )
    assert [turn.task_id for turn in rows.threads.ended] == [b"c"]
    assert [turn.task_id for turn in rows.threads.queued.values()] == [b"d"]
