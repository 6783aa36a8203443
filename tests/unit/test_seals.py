"""Whatever is done to one record or one seal, verification names the place."""

import hashlib
import json
from random import Random

import msgspec
import pytest
from msgspec.structs import astuple, replace

from remit import Agent, tool
from remit.entries import events_of
from remit.errors import RemitError
from remit.testing import Sandbox
from remit_audit import merkle, seals
from remit_audit.bundle import Bundle, export, open_bundle
from remit_audit.verify import verify
from remit_schemas import topics
from remit_schemas.public import Goal
from tests.unit.kit import Script, call

POLICY, SEALS = topics.EVENTS["policy"].name, seals.SEALS.name


@tool(approval="required")
def refund(amount: int) -> str:
    return "paid"


AGENT = Agent("a", Script(call(refund, amount=7)), tools=[refund])


class Trail:
    def __init__(self):
        self.box = Sandbox(AGENT)
        self.reader = self.box.stack.reader
        for burst in range(3):
            for number in range(5):
                goal = Goal(f"task-{burst}-{number}", "a secret", "a")
                self.box.stack.put(topics.GOALS, goal.goal_id, goal)
            self.box.settle()
        self.box.approve(self.box.task("task-1-2").requests[0])
        self.box.advance(2)
        self.trusted = {self.seals[-1].signer}

    @property
    def seals(self):
        return list(seals.read_seals(self.reader, 0))

    def records(self, topic):
        return self.box.stack.log.places[topic, 0].records

    def faults(self, kept=()):
        return [(f.topic, f.number) for f in verify(self.reader, self.trusted, kept).faults]


@pytest.fixture
def trail():
    return Trail()


def flipped(value):
    return value[:-9] + bytes([value[-9] ^ 1]) + value[-8:]


def change(records, at):
    records[at] = records[at]._replace(value=flipped(records[at].value))


def change_key(records, at):
    records[at] = records[at]._replace(key=b"another")


def add_header(records, at):
    records[at] = records[at]._replace(headers=[("a", b"b")])


def drop(records, at):
    del records[at]


def insert(records, at):
    records.insert(at, records[at + 1]._replace(offset=records[at].offset))


def swap(records, at):
    records[at], records[at + 1] = records[at + 1], records[at]


def cut_off_the_end(records, at):
    del records[at:]


def test_an_untouched_log_is_sealed_to_its_last_record(trail):
    report = verify(trail.reader, trail.trusted)

    assert (report.faults, report.unsealed) == ([], [])
    assert report.records == sum(len(trail.records(topic.name)) for topic in seals.SEALED) > 100


@pytest.mark.parametrize(
    "harm", [change, change_key, add_header, drop, insert, swap, cut_off_the_end]
)
def test_harm_to_any_record_is_found_at_that_record(trail, harm):
    records = trail.records(POLICY)
    whole = list(records)
    for at in range(len(whole) - 1):
        harm(records, at)
        assert trail.faults() == [(POLICY, at)]
        records[:] = whole


@pytest.mark.parametrize("topic", [POLICY, SEALS, topics.POLICIES.name])
def test_cutting_off_the_start_is_found(trail, topic):
    del trail.records(topic)[:3]

    assert trail.faults() == [(topic, 0)]


@pytest.mark.parametrize("harm", [drop, insert, swap])
def test_harm_to_the_chain_is_found_at_that_seal(trail, harm):
    harm(trail.records(SEALS), 2)

    assert trail.faults() == [(SEALS, 2)]


def test_a_seal_that_was_changed_to_fit_is_found(trail):
    records = trail.records(SEALS)
    root = next(span.root for span in trail.seals[2].spans if span.root)
    records[2] = records[2]._replace(value=records[2].value.replace(root, bytes(32)))

    assert trail.faults() == [(SEALS, 2)]


def test_offsets_may_change_as_when_a_topic_is_copied(trail):
    records = trail.records(POLICY)
    records[:] = [record._replace(offset=number) for number, record in enumerate(records)]

    assert trail.faults() == []


def test_lost_seals_show_as_an_unsealed_tail_and_fail_against_one_kept_elsewhere(trail):
    kept = trail.seals[-1:]
    del trail.records(SEALS)[-3:]

    report = verify(trail.reader, trail.trusted)

    assert report.faults == [] and sum(tail.records for tail in report.unsealed) > 0
    assert trail.faults(kept) == [(SEALS, kept[0].number - 2)]


def test_a_log_that_was_rewritten_and_sealed_afresh_fails_on_the_key_or_the_kept_seal(trail):
    forged = Trail()

    assert astuple(verify(forged.reader, trail.trusted).faults[0])[:3] == (SEALS, 0, 0)
    assert forged.faults(trail.seals[3:4]) == [(SEALS, 3)]


def test_a_new_key_vouches_for_all_before_it_and_the_old_one_for_nothing_after(trail):
    old, count = trail.trusted, len(trail.seals)

    trail.box.deploy(AGENT)  # In memory, each start has a new key.

    assert trail.faults() == [(SEALS, count)]
    trail.trusted = {trail.seals[-1].signer}
    assert trail.trusted != old and trail.faults() == []


def test_each_schema_is_recorded_once_and_a_changed_registry_is_found(trail):
    recorded = [number for seal in trail.seals for number in seal.schemas]
    prefix = trail.records(POLICY)[0].value[:5]
    assert len(recorded) == len(set(recorded)) == 5

    texts = trail.reader.codec._texts
    texts[prefix] = texts[prefix].replace('"approvers"', '"bystanders"')

    assert [topic for topic, _ in trail.faults()] == [SEALS]


def test_a_checkpoint_holds_only_the_last_seal(trail):
    trail.box.advance(10)

    _, _, chunks = trail.box._shards["audit"].store.load("seals")
    ((value,),) = chunks
    assert events_of(trail.reader.codec.decode(seals.SEALS, value), None) == trail.seals[-1:]


def test_the_tree_has_the_shape_of_rfc_9162_and_every_path_leads_to_its_root():
    def by_the_rfc(leaves):
        if len(leaves) == 1:
            return leaves[0]
        split = 1 << (len(leaves) - 1).bit_length() - 1
        return hashlib.sha256(
            b"\1" + by_the_rfc(leaves[:split]) + by_the_rfc(leaves[split:])
        ).digest()

    random = Random(1)
    for size in range(1, 40):
        leaves = [random.randbytes(32) for _ in range(size)]
        tree, root = list(merkle.levels(leaves)), by_the_rfc(leaves)
        assert merkle.root(leaves) == root
        for index, leaf in enumerate(leaves):
            path = merkle.path(tree, index)
            assert merkle.root_from(leaf, index, size, path) == root
            assert merkle.root_from(leaf, index + 1, size, path) != root


def exported(trail, with_content=True):
    text = msgspec.json.encode(export(trail.reader, "task-1-2", with_content))
    return msgspec.convert(json.loads(text), Bundle)


def test_a_bundle_proves_one_task_and_holds_no_other(trail):
    bundle = exported(trail)

    events = open_bundle(bundle, trail.trusted)

    by_type = {event.type: event.data for event in events}
    assert by_type["TaskAccepted"]["input"] == "a secret"
    assert by_type["DecisionRuled"]["approver"] == "approver"
    assert by_type["TaskFinished"]["status"] == "completed"
    assert not any(b"task-1-3" in record.value for record in bundle.records)


def test_a_bundle_without_content_proves_the_facts(trail):
    events = open_bundle(exported(trail, with_content=False), trail.trusted)

    assert (events[0].type, events[0].data["input"]) == ("TaskAccepted", "")


def test_a_changed_bundle_is_refused(trail):
    bundle = exported(trail)
    own = [record for record in bundle.records if record.topic.endswith("executor")]
    first, *others = bundle.records
    forgeries = {
        "not what was sealed": replace(
            bundle, records=[replace(first, value=flipped(first.value)), *others]
        ),
        "sealed for task 'task-1-3'": replace(bundle, task_id="task-1-3"),
        "a record is missing": replace(bundle, records=[r for r in bundle.records if r != own[1]]),
        "lacks the task's own": replace(bundle, records=[]),
        "was changed": replace(bundle, seals=[replace(seal, at=1) for seal in bundle.seals]),
        "cannot be read": replace(bundle, keys=dict.fromkeys(bundle.keys, bytes(32))),
    }
    for words, forged in forgeries.items():
        with pytest.raises(RemitError, match=words):
            open_bundle(forged, trail.trusted)
    with pytest.raises(RemitError, match="--public-key"):
        open_bundle(bundle, {bytes(32)})


def test_a_task_that_is_unknown_or_not_wholly_sealed_is_not_exported(trail):
    with pytest.raises(RemitError, match="no task 'nobody'"):
        export(trail.reader, "nobody", True)
    del trail.records(SEALS)[-4:]
    with pytest.raises(RemitError, match="not sealed yet"):
        exported(trail)
