"""One contract, for Kafka and for its in-memory twin."""

import threading
import time
import uuid
from contextlib import closing

import pytest
from confluent_kafka.admin import NewTopic

from remit.log import LogError, Outgoing, partition_of
from remit.log.kafka import KafkaLog
from remit.log.memory import MemoryLog
from tests.stack import eventually

pytestmark = pytest.mark.xdist_group("infrastructure")


@pytest.fixture(params=["memory", "kafka"])
def log(request):
    if request.param == "memory":
        return MemoryLog(2)
    return KafkaLog(request.getfixturevalue("infrastructure").settings)


@pytest.fixture
def topic(log):
    name = f"contract-{uuid.uuid4().hex}"
    if isinstance(log, KafkaLog):
        log.admin.create_topics([NewTopic(name, 2, config={"retention.ms": "-1"})])[name].result()
        eventually(lambda: log.admin.list_topics(name).topics[name].partitions)
    return name


def records(topic, *values, partition=0):
    return [Outgoing(topic, partition, b"key", value) for value in values]


def values(log, topic, partition=0, start=0):
    return [record.value for record in log.read(topic, partition, start)]


def take(feed, count):
    taken = []
    eventually(lambda: taken.extend(feed.take(count - len(taken))) or len(taken) == count)
    return [record.value for record in taken]


def test_a_commit_reaches_every_place_and_says_where(log, topic):
    last = log.writer(topic).commit(records(topic, b"a", b"b") + records(topic, None, partition=1))

    assert [(r.offset, r.value) for r in log.read(topic, 0)][-1] == (last[topic, 0], b"b")
    assert [(r.offset, r.value) for r in log.read(topic, 1)] == [(last[topic, 1], None)]


def test_reading_starts_where_asked_and_ends_at_the_end(log, topic):
    assert values(log, topic) == []
    writer = log.writer(topic)
    first = writer.commit(records(topic, b"a"))[topic, 0]
    second = writer.commit(records(topic, b"b", b"c"))[topic, 0]

    assert values(log, topic) == [b"a", b"b", b"c"]
    assert values(log, topic, start=first + 1) == [b"b", b"c"]
    assert values(log, topic, start=second + 1) == []
    assert values(log, topic, start=second + 100) == []


def test_a_later_writer_fences_an_earlier_one(log, topic):
    old = log.writer(topic)
    old.commit(records(topic, b"in time"))
    new = log.writer(topic)

    with pytest.raises(LogError):
        old.commit(records(topic, b"too late"))
    new.commit(records(topic, b"taken over"))

    assert values(log, topic) == [b"in time", b"taken over"]


def test_writers_of_other_names_and_plain_sends_are_not_fenced(log, topic):
    first, second = log.writer(f"{topic}-1"), log.writer(f"{topic}-2")
    first.commit(records(topic, b"a"))
    log.send(records(topic, b"b"))
    second.commit(records(topic, b"c"))

    assert values(log, topic) == [b"a", b"b", b"c"]


def test_a_feed_follows_from_its_offsets_and_wakes_its_reader(log, topic):
    writer, woken = log.writer(topic), threading.Event()
    seen = writer.commit(records(topic, b"old") + records(topic, b"all", partition=1))[topic, 0]

    with closing(log.feed({(topic, 0): seen + 1, (topic, 1): None}, woken.set)) as feed:
        assert take(feed, 1) == [b"all"]
        woken.clear()
        writer.commit(records(topic, b"new", b"newer"))
        assert woken.wait(60)
        assert take(feed, 1) == [b"new"]
        assert take(feed, 1) == [b"newer"]
        assert feed.take(10) == []


def test_a_feed_never_skips_what_was_trimmed(log, topic):
    last = log.writer(topic).commit(records(topic, b"a", b"b", b"c"))[topic, 0]
    log.trim(topic, 0, last)

    eventually(lambda: values(log, topic) == [b"c"])
    with closing(log.feed({(topic, 0): 0}, lambda: None)) as feed:  # noqa: SIM117
        with pytest.raises(LogError, match="no longer holds"):
            take(feed, 1)


def test_records_are_found_by_time(log, topic):
    now = int(time.time() * 1000)
    log.send([Outgoing(topic, 0, None, b"%d" % age, None, now - age) for age in (9000, 5000, 7000)])

    assert values(log, topic, start=log.offset_at(topic, 0, now - 7000)) == [b"5000", b"7000"]
    assert log.offset_at(topic, 0, now) is None


def test_a_large_record_keeps_its_bytes_and_its_trace(log, topic):
    value = uuid.uuid4().bytes * (2 << 20)
    log.writer(topic).commit([Outgoing(topic, 0, None, value, [("traceparent", b"00-trace")])])

    (record,) = log.read(topic, 0)
    assert (record.key, record.value == value, record.headers) == (
        None,
        True,
        [("traceparent", b"00-trace")],
    )


def test_an_open_transaction_is_neither_read_nor_kept_by_the_next_writer(infrastructure):
    log, name = KafkaLog(infrastructure.settings), f"contract-{uuid.uuid4().hex}"
    log.admin.create_topics([NewTopic(name, 1)])[name].result()
    dying = log.writer(name)._producer
    dying.begin_transaction()
    dying.produce(name, b"never committed")
    dying.flush()
    log.send(records(name, b"behind it"))

    log.writer(name)

    assert values(log, name) == [b"behind it"]


def test_a_header_that_is_no_text_does_not_stop_a_reader(infrastructure):
    log, name = KafkaLog(infrastructure.settings), f"contract-{uuid.uuid4().hex}"
    log.admin.create_topics([NewTopic(name, 1)])[name].result()

    log.send([Outgoing(name, 0, None, b"value", [(b"\xff", b"header")])])

    assert values(log, name) == [b"value"]


def test_keys_land_where_java_puts_them():
    # Utils.murmur2 of these keys, made positive, modulo 1,000.
    assert [partition_of(key, 1000) for key in (b"21", b"foobar", b"abc")] == [340, 166, 107]
