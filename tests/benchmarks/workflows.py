"""A ten-step workflow on Remit and on LangGraph, in one run; and whether splits are linear."""

import time

from remit_schemas import topics
from tests.benchmarks import measure, peers
from tests.benchmarks.standard import on_remit, run_tasks, watch

RECORDS = {topics.RESULTS: 1, topics.TASK_ROWS: 1, topics.POLICY_DECISION_ROWS: 1}


def ten_steps():
    from tests.benchmarks.peer_langgraph import prepare

    ours = on_remit(6_000, "ten-steps", RECORDS)
    measure.print_table({"Remit": ours, "LangGraph": peers.on_peer(prepare, 720)})


def splits():
    with measure.fresh_stack() as stack, watch(stack) as traffic:
        run_tasks(traffic, 2000)
        for kind in "function", "tool", "agent":
            for width in 100, 1000, 10_000:
                before, began = measure.topic_bytes(stack), time.perf_counter()
                finished = traffic.counts[topics.RESULTS.name]
                traffic.submit("wide", text=f'{{"kind": "{kind}", "width": {width}}}')
                traffic.wait_for({topics.RESULTS: finished + 1})
                seconds, sizes = time.perf_counter() - began, measure.topic_bytes(stack) - before
                assert traffic.take(topics.RESULTS)[-1].output == str(width)
                print(
                    f"{width:,} {kind} branches: {seconds:.2f} s, "
                    f"{measure.for_good(sizes) / width:,.0f} bytes each in the event topics"
                )
