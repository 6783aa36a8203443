"""The index in PostgreSQL and the one of `remit.testing` keep one contract."""

import psycopg
import pytest

from remit_memory.embedding import pack
from remit_memory.index import Edition, Fact, Origin, Relation, Version, folded
from remit_memory.postgres import PostgresIndex, documents
from remit_memory.words import WordIndex
from remit_schemas.documents import Passage

pytestmark = pytest.mark.xdist_group("infrastructure")

EU = {"region": "eu"}


@pytest.fixture
def postgres(infrastructure):
    with psycopg.connect(infrastructure.database_url, autocommit=True) as db:
        db.execute("drop schema if exists remit_memory cascade")
    index = PostgresIndex(infrastructure.database_url, lambda: iter(()))
    yield index
    index.close()


@pytest.fixture(params=["postgres", "words"])
def index(request):
    return WordIndex() if request.param == "words" else request.getfixturevalue("postgres")


def edition(key_id, at, *texts, home="home", scope=EU, renews=""):
    version = Version(at, key_id, home, "a.txt", scope, "", "model", len(texts))
    vectors = [pack([1, n / 10]) for n in range(len(texts))]
    return Edition(version, [*map(Passage, texts)], vectors, renews)


def found(index, query, scope=EU):
    return [hit.passage.text for hit in index.matching(scope, "model", query, pack([1, 0]), 9)]


def test_the_latest_version_wins_in_any_order_and_however_often_it_is_put(index):
    new, old = edition("k2", 2, "pump new"), edition("k1", 1, "pump old")

    assert [index.put(each) for each in (new, old, new)] == [[], ["k1"], ["k1"]]
    assert (found(index, "pump"), found(index, "pump", {})) == (["pump new"], [])
    index.forget("k1")
    assert index.versions() == [new.version]


def test_what_was_forgotten_is_not_taken_later(index):
    index.forget("k1")

    assert index.put(edition("k1", 1, "pump")) == ["k1"]
    assert index.put(edition("k2", 2, "pump", renews="k1")) == ["k2"]
    assert (index.versions(), index.models(EU)) == ([], set())


def test_a_rare_word_counts_for_more(index):
    index.put(edition("k", 1, "pump one", "pump two", "gasket", "valve"))

    assert found(index, "pump gasket") == ["gasket", "pump one", "pump two"]


def test_a_threads_shelves_are_cleared_up_to_a_time(index):
    for shelf, at in ("thread/a/x", 1), ("thread/a/x", 3), ("thread/b/x", 1):
        index.add(Fact(Origin(shelf, at, 1, "run", "k"), f"fact {at}"))
        index.add(Relation(Origin(shelf, at, 2, "run", "k"), "a", "is", str(at)))

    index.clear("thread/a/", 2)

    assert [index.recall(f"thread/{t}/x", "", 9) for t in "ab"] == [["fact 3"], ["fact 1"]]
    left = index.touching("thread/a/x", [folded("A")], [folded("is")], "out", 9)
    assert [relation.target for relation in left] == ["3"]
    assert index.touching("thread/a/x", [folded("A")], [], "in", 9) == []


def test_a_scope_that_grows_gets_a_graph_and_is_searched_with_the_others(
    postgres, infrastructure, monkeypatch
):
    monkeypatch.setattr(documents, "EXACT_UP_TO", 3)
    postgres.put(edition("k1", 1, "first", home="other", scope={}))
    postgres.put(edition("k2", 1, *"abcd"))
    postgres.put(edition("k3", 2, *"ABCD"))

    hits = postgres.nearest(EU, "model", pack([1, 0.3]), 9)

    assert [hit.passage.text for hit in hits if hit.passage.text != "first"] == [*"DCBA"]
    assert len(hits) == 5
    with psycopg.connect(infrastructure.database_url) as db:
        assert db.execute("select from pg_indexes where indexdef like '%hnsw%'").rowcount == 1
