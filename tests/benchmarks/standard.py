"""The standard task on Remit and on DBOS, in one run."""

import time
from collections import Counter

import remit
from remit_schemas import topics
from tests.benchmarks import measure
from tests.benchmarks.peers import ALONE, RUNS, on_peer
from tests.traffic import Traffic

RECORDS_A_TASK = {
    topics.RESULTS: 1,
    topics.TASK_ROWS: 1,
    topics.MODEL_CALL_ROWS: 3,
    topics.TOOL_CALL_ROWS: 2,
    topics.POLICY_DECISION_ROWS: 3,
}


def run_tasks(traffic, count, agent="standard", records=RECORDS_A_TASK):
    """The seconds until the last result and its audit rows can be read, and the last id."""
    expected = {t: traffic.counts[t.name] + n * count for t, n in records.items()}
    began = time.perf_counter()
    ids = traffic.submit(agent, count)
    traffic.wait_for(expected)
    return time.perf_counter() - began, ids[-1]


def watch(stack):
    return Traffic(stack.settings, list(RECORDS_A_TASK), keep=[topics.RESULTS])


def on_remit(tasks=10_000, agent="standard", records=RECORDS_A_TASK, **options):
    with measure.fresh_stack(**options) as stack, watch(stack) as traffic:
        settings, rates, cpu = stack.settings, [], Counter()
        url = settings.database_url.get_secret_value()
        pids = {service["name"]: service["pid"] for service in stack.status()["services"]}

        def run(count):
            return run_tasks(traffic, count, agent, records)

        def cpu_now():
            spent = {name: measure.cpu_seconds(pid) for name, pid in pids.items()}
            spent["supervisor"] = measure.cpu_seconds(stack.process.pid) - sum(spent.values())
            return spent | {"load generator": time.process_time()}

        with remit.connect(settings.gateway_url, settings.api_key.get_secret_value()) as client:
            client.wait(run(tasks // 4)[1])
            topics_before, database_before = measure.topic_bytes(stack), measure.database_bytes(url)
            for _ in range(RUNS):
                cpu.subtract(cpu_now())
                seconds, last = run(tasks)
                client.wait(last)  # The gateway's work counts, even where it lags.
                cpu.update(cpu_now())
                rates.append(tasks / seconds)
        sizes = measure.topic_bytes(stack) - topics_before
        database = measure.database_bytes(url) - database_before
        alone = [run(1)[0] for _ in range(ALONE)]
        assert {result.status for result in traffic.take(topics.RESULTS)} == {"completed"}
    done = tasks * RUNS
    parts = ", ".join(f"{name} {spent / done * 1000:.2f}" for name, spent in cpu.most_common())
    notes = [
        f"CPU a task, in ms: {parts}",
        f"Bytes a task: {sizes.total() / done:,.0f} in all topics, and "
        f"{database / done:,.0f} in the gateway's read model",
    ]
    return measure.row(rates, cpu.total() / done, alone, measure.for_good(sizes) / done), notes


def main():
    from tests.benchmarks.peer_dbos import prepare

    ours = {"Remit": on_remit(), "Remit, 4 partitions": on_remit(partitions=4)}
    measure.print_table(ours | {"DBOS": on_peer(prepare, 3_600)})
