"""What every benchmark measures in the same way."""

import statistics
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg

from remit_schemas import topics
from tests.stack import Stack

APP = Path(__file__).with_name("app")
KEPT_FOR_GOOD = {topic.name for topic in (*topics.EVENTS.values(), topics.KEYS)}


@contextmanager
def fresh_stack(**options):
    with TemporaryDirectory() as folder, Stack(APP, folder, **options) as stack:
        yield stack


def cpu_seconds(pid):
    """Of a process and all its descendants, living or dead."""
    total, root = 0, psutil.Process(pid)
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def topic_bytes(stack):
    sizes = Counter()
    for segment in stack.data_dir.glob("kafka/**/remit.*/*.log"):
        sizes[segment.parent.name.rpartition("-")[0]] += segment.stat().st_size
    return sizes


def for_good(sizes):
    return sum(sizes[name] for name in KEPT_FOR_GOOD)


def database_bytes(url):
    with psycopg.connect(url) as connection:
        return connection.execute("select pg_database_size(current_database())").fetchone()[0]


def percentiles_ms(seconds):
    cuts = statistics.quantiles(seconds, n=100, method="inclusive")
    return cuts[49] * 1000, cuts[98] * 1000


def row(rates, cpu_seconds, alone, stored):
    p50, p99 = percentiles_ms(alone)
    spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
    return {
        "Tasks a second": f"{statistics.median(rates):,.0f} ({spread})",
        "CPU a task": f"{cpu_seconds * 1000:.2f} ms",
        "One at a time, p50 / p99": f"{p50:.1f} / {p99:.1f} ms",
        "Stored for good, a task": f"{stored:,.0f} bytes",
    }


def print_table(measured):
    """Each column is a `row` and its notes."""
    print(f"{'':26}" + "".join(f"{name:26}" for name in measured))
    for label in next(iter(measured.values()))[0]:
        print(f"{label:26}" + "".join(f"{figures[label]:26}" for figures, _ in measured.values()))
    for name, (_, notes) in measured.items():
        print(*(f"{name}: {note}" for note in notes), sep="\n")
