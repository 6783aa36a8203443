"""The store holds what its checkpoint's records say, and is only a cache."""

import sqlite3
from contextlib import closing
from random import Random

from remit.runtime import sieve
from remit.runtime.store import Store, chunk_key, weight
from remit_schemas.tables import Chunk


def chunk(stream, index, busy):
    return 0, chunk_key(stream, index), Chunk(stream, index, [b"e"], b"k", 0, busy, False, "")


def test_it_finds_exactly_the_live_streams_as_they_come_wait_and_go(monkeypatch):
    monkeypatch.setattr(sieve, "_LEAST", 4)
    store, random, live = Store(None), Random(0), {}
    for _ in range(1500):
        stream = f"s/{random.randrange(60)}"
        count, _ = live.pop(stream, (0, False))
        if random.random() < 0.3:
            store.apply((0, chunk_key(stream, index), None) for index in range(count))
        else:
            live[stream] = count + 1, random.random() < 0.5
            store.apply([chunk(stream, count, live[stream][1])])
        found = store.load(other := f"s/{random.randrange(60)}")
        assert (found and (len(found[2]), found[1][1])) == live.get(other)
    keys = [chunk_key(stream, n) for stream, (count, _) in live.items() for n in range(count)]
    assert (sorted(store.part_keys()), store.checksum()) == (sorted(keys), sum(map(weight, keys)))
    assert set(store.busy()) == {stream for stream, (_, busy) in live.items() if busy}


def test_a_file_of_another_layout_is_discarded(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "old.sqlite")) as old:
        old.execute("create table streams (id, key, wake_at, busy, watching, pin)")
    with closing(Store(path)) as store:
        store.apply([chunk("s", 0, True)])
    with closing(Store(path)) as store:
        assert store.live() == ["s"]
