"""Fleets of standard tasks beside plain goals, and what an unrelated goal waits meanwhile."""

import statistics
import threading
import time
import uuid

import remit
from remit_schemas import topics
from remit_schemas.public import Goal
from tests.benchmarks import measure, standard
from tests.traffic import WHO, Traffic

ELSEWHERE = WHO | {"scope": {"site": "other"}}


def run_fleet(traffic, fleet, count):
    """As `standard.run_tasks`, and with the same producer."""
    rows = standard.RECORDS_A_TASK.items()
    expected, run_id = {t: traffic.counts[t.name] + n * count for t, n in rows}, uuid.uuid4().hex
    began = time.perf_counter()
    for job_id in (uuid.uuid4().hex for _ in range(count)):
        job = Goal(job_id, f"order-{job_id[:8]}", fleet=fleet, run_id=run_id, **WHO)
        traffic.put(topics.GOALS, job_id, job)
    traffic.flush()
    traffic.wait_for(expected)
    return time.perf_counter() - began, f"{fleet}/{run_id}"


def unrelated(stack, goes_on):
    """The seconds that each of a row of goals of another scope takes."""
    seconds = []
    with Traffic(stack.settings, [topics.RESULTS], keep=[topics.RESULTS]) as traffic:
        while traffic.poll(1):
            traffic.take(topics.RESULTS)
        while goes_on(len(seconds)):
            goal, began = Goal(uuid.uuid4().hex, "order", "standard", **ELSEWHERE), time.monotonic()
            traffic.put(topics.GOALS, goal.goal_id, goal)
            traffic.flush()
            while goal.goal_id not in {result.task_id for result in traffic.take(topics.RESULTS)}:
                traffic.poll(0.5)
            seconds.append(time.monotonic() - began)
    return seconds


def beside(stack, client, fleet, count):
    """While a run is sent through the gateway, enrolled and run."""
    jobs = [f"order-{number}" for number in range(count)]
    worker = threading.Thread(
        target=lambda: client.wait_for_run(client.start_run(fleet, jobs, scope=WHO["scope"]))
    )

    def goes_on(done):
        if not done:
            worker.start()
        return worker.is_alive()

    return unrelated(stack, goes_on)


def main(sizes=(4_000, 40_000), **options):
    with measure.fresh_stack(**options) as stack, remit.connect(settings=stack.settings) as client:
        with standard.watch(stack) as traffic:
            standard.run_tasks(traffic, sizes[0] // 2)
            for fleet, count in [*(("wide", size) for size in sizes), ("narrow", sizes[0])]:
                seconds, last = standard.run_tasks(traffic, count)
                client.wait(last)
                before = measure.for_good(measure.topic_bytes(stack))
                took, run = run_fleet(traffic, fleet, count)
                assert client.wait_for_run(run).completed == count
                size = (measure.for_good(measure.topic_bytes(stack)) - before) / count
                print(
                    f"{count:,} jobs, {fleet}: {count / took:,.0f} a second, {seconds / took:.0%} "
                    f"of plain goals' {count / seconds:,.0f}; {size:,.0f} bytes stored for each"
                )
                traffic.take(topics.RESULTS)
        idle = statistics.median(unrelated(stack, lambda done: done < 30))
        print(f"An unrelated goal, idle: {idle * 1000:.0f} ms")
        for fleet in "narrow", "wide":
            waits = beside(stack, client, fleet, sizes[0])
            print(
                f"Beside {fleet}: {statistics.median(waits) * 1000:,.0f} ms at the median, "
                f"{max(waits) * 1000:,.0f} ms at most, of {len(waits)}"
            )
