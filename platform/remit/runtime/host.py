"""A service's process: a driver for each partition that the group gives it, and its endpoints."""

import gc
import signal
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any

import structlog

from remit.clock import now
from remit.entries import Reader
from remit.runtime import metrics
from remit.runtime.driver import Driver
from remit.runtime.endpoints import serve_endpoints
from remit.runtime.group import Group
from remit.runtime.pool import ThreadPool
from remit.runtime.service import Service
from remit.runtime.shard import Replica
from remit.runtime.slots import Slots
from remit.runtime.store import discard
from remit.runtime.tuning import Tuning
from remit.settings import Settings
from remit_schemas import topics

logger = structlog.get_logger()

_RELEASE_SECONDS = 10
_DRAIN_GRACE_SECONDS = 20
_REPORT_SECONDS = 5


def host(service: Service[Any, Any], settings: Settings, reader: Reader) -> None:
    """Serves until SIGTERM or SIGINT, then hands over and lets running calls end."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    # A batch allocates many objects and few cycles; the default threshold would scan them often.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    with tempfile.TemporaryDirectory(prefix="remit-") as scratch:
        store_dir = settings.store_dir or Path(scratch)
        slots = Slots(service.concurrency)
        tuning = Tuning(retention_cap_ms=settings.retention_cap_ms)
        replica = Replica(service, reader, ThreadPool(), slots, now, Random(), store_dir, tuning)
        member = _Member(replica, settings)
        serve_endpoints(settings, lambda: member.ready and not stopping.is_set())
        while not stopping.is_set():
            member.poll()
        member.drain()


class _Member:
    def __init__(self, replica: Replica, settings: Settings) -> None:
        self._replica = replica
        self._owned: dict[int, Driver] = {}
        self._former: list[Driver] = []
        self._reported: tuple[float, list[tuple[str, int, int]]] = 0, []
        self._group = Group(settings, replica.service.name, self._gain, self._lose)

    @property
    def ready(self) -> bool:
        return self._group.joined and all(d.shard.is_open for d in list(self._owned.values()))

    def poll(self) -> None:
        self._group.poll(0.25)
        if time.monotonic() >= self._reported[0]:
            shards = [driver.shard for driver in self._owned.values() if driver.shard.is_open]
            positions = [
                (topic, shard.partition, offset)
                for shard in shards
                for topic, offset in shard.checkpoints.positions.next.items()
            ]
            if positions != self._reported[1]:
                self._group.report(positions)
            self._reported = time.monotonic() + _REPORT_SECONDS, positions
            self._discard_old_stores()

    def drain(self) -> None:
        self._lose(list(self._owned))
        self._group.leave()
        for driver in self._former:
            if running := len(driver.shard.jobs.running):
                logger.info("Waiting for running calls.", calls=running)
            last = max((owed.deadline for owed in driver.owed), default=0)
            if not driver.drained.wait(max(0, last - now()) / 1000 + _DRAIN_GRACE_SECONDS):
                logger.error(
                    "Kafka did not take every outcome. The next owner counts them as lost."
                )

    def _discard_old_stores(self) -> None:
        """The store of a partition that has moved away would keep keys that were since erased."""
        folder, name = self._replica.store_dir, self._replica.service.name
        kept = topics.CHECKPOINTS[name].kept_ms(self._replica.tuning.retention_cap_ms)
        drivers = [*self._owned.values(), *filter(Driver.is_alive, self._former)]
        in_use = {driver.shard.store_path for driver in drivers}
        for path in set(folder.glob(f"{name}-*.sqlite")) - in_use if folder else ():
            if self._group.joined and path.stat().st_mtime * 1000 < now() - kept:
                discard(path)

    def _gain(self, partitions: list[int]) -> None:
        self._former = [driver for driver in self._former if driver.is_alive()]
        for partition in partitions:
            before = {driver.shard.partition: driver for driver in self._former}.get(partition)
            driver = Driver(self._replica, partition, self._group.confirms, before)
            self._owned[partition] = driver
            self._measure(driver)
            driver.start()

    def _lose(self, partitions: list[int]) -> None:
        drivers = [
            self._owned.pop(partition) for partition in partitions if partition in self._owned
        ]
        self._former += drivers
        for driver in drivers:
            driver.leave()
        deadline = time.monotonic() + _RELEASE_SECONDS
        for driver in drivers:
            driver.released.wait(deadline - time.monotonic())
            for gauge in (metrics.BUSY, metrics.QUEUED, metrics.RUNNING):
                with suppress(KeyError):
                    gauge.remove(self._replica.service.name, driver.shard.partition)

    def _measure(self, driver: Driver) -> None:
        shard = driver.shard
        labels = self._replica.service.name, shard.partition
        metrics.BUSY.labels(*labels).set_function(lambda: shard.is_open and shard.streams.busy)
        metrics.QUEUED.labels(*labels).set_function(lambda: shard.jobs.queued)
        metrics.RUNNING.labels(*labels).set_function(lambda: len(shard.jobs.running))
