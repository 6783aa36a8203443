"""How long a goal of another scope takes: on an idle stack, and behind a backlog."""

import statistics
import time
import uuid

from remit_schemas import topics
from remit_schemas.public import Goal
from tests.benchmarks import measure
from tests.traffic import WHO, Traffic

IDLE_PROBES = 50


def probe(traffic):
    """The seconds from sending one goal of a scope of its own to reading its result."""
    goal_id, began = uuid.uuid4().hex, time.perf_counter()
    goal = Goal(goal_id, "order", "standard", **WHO | {"scope": {"site": "other"}})
    traffic.put(topics.GOALS, goal_id, goal)
    traffic.flush()
    while not any(result.task_id == goal_id for result in traffic.take(topics.RESULTS)):
        assert traffic.poll(120), "No result came."
    return time.perf_counter() - began


def behind(traffic, backlog):
    """Probes one after another until the backlog is done. Gives their seconds, and its rate."""
    name, began, seconds = topics.RESULTS.name, time.perf_counter(), []
    expected = traffic.counts[name] + backlog
    traffic.submit("standard", backlog)
    while traffic.counts[name] < expected + len(seconds):
        seconds.append(probe(traffic))
    return seconds, backlog / (time.perf_counter() - began)


def main(backlog=40_000, **options):
    results = [topics.RESULTS]
    with (
        measure.fresh_stack(**options) as stack,
        Traffic(stack.settings, results, keep=results) as traffic,
    ):
        behind(traffic, backlog // 10)
        idle = statistics.median(probe(traffic) for _ in range(IDLE_PROBES))
        seconds, rate = behind(traffic, backlog)
    print(
        f"A goal of another scope: {idle * 1000:,.0f} ms when idle. Behind {backlog:,} goals, "
        f"which ran at {rate:,.0f} a second: {seconds[0] * 1000:,.0f} ms for the first, and a "
        f"median of {statistics.median(seconds) * 1000:,.0f} ms for {len(seconds)} in a row"
    )


if __name__ == "__main__":
    main()
