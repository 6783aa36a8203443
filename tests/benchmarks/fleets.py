"""Fleets of standard tasks beside plain goals, and what an unrelated goal waits meanwhile."""

import statistics
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import remit
from remit_schemas import topics
from remit_schemas.public import Goal
from tests.benchmarks import fairness, measure, standard
from tests.traffic import WHO, Traffic

RESULTS = [topics.RESULTS]


def run_fleet(traffic, fleet, count):
    """As `standard.run_tasks`, and with the same producer."""
    rows = standard.RECORDS_A_TASK.items()
    expected, run_id = {t: traffic.counts[t.name] + n * count for t, n in rows}, uuid.uuid4().hex
    began = time.perf_counter()
    for job_id in (uuid.uuid4().hex for _ in range(count)):
        job = Goal(job_id, f"order-{job_id[:8]}", fleet=fleet, run_id=run_id, **WHO)
        traffic.put(topics.GOALS, job_id, job)
    traffic.flush()
    traffic.wait_for(expected, patience=30)
    return time.perf_counter() - began, f"{fleet}/{run_id}"


def beside(stack, client, fleet, count):
    """What goals of another scope take while a run is sent by the client, enrolled and run."""
    jobs, seconds = [f"order-{number}" for number in range(count)], []
    with Traffic(stack.settings, RESULTS, keep=RESULTS) as traffic, ThreadPoolExecutor() as pool:
        fairness.probe(traffic)  # It reads past the earlier results.
        run = pool.submit(
            lambda: client.wait_for_run(client.start_run(fleet, jobs, scope=WHO["scope"]))
        )
        while not run.done():
            seconds.append(fairness.probe(traffic))
    assert run.result().completed == count
    return seconds


def main(sizes=(4_000, 40_000), **options):
    """The fleets are named after their `max_running`."""
    with measure.fresh_stack(**options) as stack, remit.connect(settings=stack.settings) as client:
        with standard.watch(stack) as traffic:
            standard.run_tasks(traffic, sizes[0])
            idle = statistics.median(fairness.probe(traffic) for _ in range(fairness.IDLE_PROBES))
            while traffic.poll(2):  # The probes' rows would be taken for those of the next run.
                pass
            for fleet, count in [*(("thousand", size) for size in sizes), ("hundred", sizes[0])]:
                plain, last = standard.run_tasks(traffic, count)
                client.wait(last)
                took, run = run_fleet(traffic, fleet, count)
                assert client.wait_for_run(run).completed == count
                print(
                    f"{count:,} jobs, a {fleet} at a time: {count / took:,.0f} a second, "
                    f"{plain / took:.0%} of plain goals' {count / plain:,.0f}"
                )
                traffic.take(topics.RESULTS)
        print(f"A goal of another scope: {idle * 1000:.0f} ms when idle")
        for fleet in "hundred", "thousand":
            waits = beside(stack, client, fleet, sizes[0])
            print(
                f"Beside a {fleet}: a median of {statistics.median(waits) * 1000:,.0f} ms, and "
                f"{max(waits) * 1000:,.0f} ms at most, for {len(waits)} in a row"
            )
