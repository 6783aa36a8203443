"""What the peers' benchmarks share: a database, worker processes, and the best number of those."""

import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from remit.local.folder import new_secret
from remit.local.ports import Ports
from remit.local.postgres import database_url, postgres
from remit.local.supervisor import Supervisor
from tests.benchmarks import measure

RUNS, ALONE = 3, 200
SHAPES = [(2, 1), (2, 2), (2, 4), (2, 8), (3, 2), (4, 1), (4, 4)]
"""Processes and threads. The fastest in a short trial is measured."""


def timed(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def on_peer(prepare, tasks):
    """`prepare(url, number)` gives a worker's function for one task."""
    with TemporaryDirectory() as folder, Ports() as ports:
        port, password = ports.claim(), new_secret()
        url = database_url(port, password)
        processes = postgres(Path(folder, "postgres"), Path(folder, "logs"), port, password)
        with Supervisor(processes) as supervisor:
            supervisor.wait_until_ready()
            with workers(prepare, url, 4) as (pids, run):
                run(tasks // 6, 4, 2)
                shape = min(SHAPES, key=lambda shape: timed(run, tasks // 3, *shape))
                pids = [*pids, supervisor.servers[0].pid]
                cpu, size = -sum(map(measure.cpu_seconds, pids)), -measure.database_bytes(url)
                rates = [tasks / timed(run, tasks, *shape) for _ in range(RUNS)]
                cpu += sum(map(measure.cpu_seconds, pids))
                size += measure.database_bytes(url)
                alone = run(ALONE, 1, 1)
    note = f"Fastest with {shape[0]} processes of {shape[1]} threads"
    return measure.row(rates, cpu / tasks / RUNS, alone, size / tasks / RUNS), [note]


def work(prepare, url, number, pipe):
    one = prepare(url, number)
    pipe.send("ready")
    while True:
        tasks, threads = pipe.recv()
        with ThreadPoolExecutor(threads) as pool:
            pipe.send(list(pool.map(partial(timed, one), range(tasks))))


@contextmanager
def workers(prepare, url, count):
    """Gives the processes' ids, and a function that runs tasks and returns how long each took."""
    context, processes, pipes = multiprocessing.get_context("spawn"), [], []

    def run(tasks, used, threads):
        for pipe in pipes[:used]:
            pipe.send((tasks // used, threads))
        return [seconds for pipe in pipes[:used] for seconds in pipe.recv()]

    try:
        for number in range(count):
            ours, theirs = context.Pipe()
            processes.append(context.Process(target=work, args=(prepare, url, number, theirs)))
            processes[-1].start()
            theirs.close()
            ours.recv()
            pipes.append(ours)
        yield [process.pid for process in processes], run
    finally:
        for process in processes:
            process.kill()
            process.join()
