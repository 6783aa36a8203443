"""`python -m tests.benchmarks [NAME ...]`. Let nothing else run meanwhile."""

import sys

from tests.benchmarks import (
    audit,
    fairness,
    fleets,
    gateway,
    http_api,
    models,
    policy,
    recovery,
    redaction,
    scale,
    search,
    slo,
    sockets,
    standard,
    startup,
    streaming,
    threads,
    workflows,
)

BENCHMARKS = {
    "standard": standard.main,
    "workflows": workflows.ten_steps,
    "splits": workflows.splits,
    "fleets": fleets.main,
    "fairness": fairness.main,
    "sockets": sockets.main,
    "startup": startup.main,
    "gateway": gateway.main,
    "http-goals": http_api.goals,
    "http-lists": http_api.lists,
    "policy": policy.main,
    "audit": audit.main,
    "models": models.main,
    "streaming": streaming.main,
    "search": search.main,
    "threads": threads.main,
    "redaction": redaction.main,
    "slo": slo.main,
    "crashes": recovery.crashes,
    "take-over": recovery.empty_disk,
    "long": scale.long_tasks,
    "waiting": scale.waiting_tasks,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"There is no benchmark {min(unknown)!r}. Choose from: {', '.join(BENCHMARKS)}.")
    sys.stdout.reconfigure(line_buffering=True)
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n{name}")
        BENCHMARKS[name]()
