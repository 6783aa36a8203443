"""The thread that drives one shard, from gaining its partition to its last late outcome."""

import sqlite3
import threading
import time
from collections.abc import Callable

import structlog

from remit.errors import RemitError
from remit.runtime import metrics
from remit.runtime.decider import RuleFault
from remit.runtime.shard import Owed, Replica, Shard
from remit.runtime.store import discard

logger = structlog.get_logger()

_QUIET_SECONDS, _LINGER_SECONDS = 0.002, 0.05


class Driver(threading.Thread):
    def __init__(
        self,
        replica: Replica,
        partition: int,
        confirm: Callable[[], bool],
        predecessor: "Driver | None",
    ) -> None:
        super().__init__(name=f"partition-{partition}", daemon=True)
        self._replica, self._confirm, self._predecessor = replica, confirm, predecessor
        self._woken = threading.Event()
        self._leaving = threading.Event()
        self.shard = Shard(replica, partition, self._wake)
        self.released = threading.Event()
        """The next owner may begin."""
        self.owed: list[Owed] = []
        """At the time of its release."""
        self.drained = threading.Event()
        """Every call within its time limit has had its outcome sent."""
        self._logger = logger.bind(partition=partition, worker=self.shard.worker)

    def leave(self) -> None:
        self._leaving.set()
        self._woken.set()

    def run(self) -> None:
        if self._predecessor:
            self._predecessor.released.wait()  # It has the store's file open.
            self.shard.inherited, self._predecessor = self._predecessor.owed, None
        while not self._leaving.is_set():
            self._guarded(self._serve)
        if self.shard.is_open:
            self._guarded(self.shard.hand_over)
        self.owed = self.shard.owed()
        self.released.set()
        while not self.drained.is_set() or self.shard.jobs.abandoned:
            self._woken.clear()
            self._guarded(self._forward)

    def _wake(self) -> None:
        if not self._woken.is_set():
            self._woken.set()

    def _serve(self) -> None:
        shard, name = self.shard, self._replica.service.name
        # Opening fences whoever has the partition, so a member that was thrown out must not.
        if not self._confirm():
            self._leaving.wait(0.2)
            return
        self._logger.info("Restoring.")
        with metrics.RESTORES.labels(name).time():
            shard.open()
        self._logger.info("Serving.", live_in_memory=len(shard.streams.loaded))
        while not self._leaving.is_set():
            self._woken.clear()
            more = shard.decide() | self._linger()
            if not shard.commit() and not more and not self._leaving.is_set():
                self._woken.wait(min(60, (shard.next_due() - self._replica.clock()) / 1000))

    def _linger(self) -> bool:
        """Effects that end at once share this transaction instead of costing the next one."""
        shard, until = self.shard, time.monotonic() + _LINGER_SECONDS
        more = False
        while shard.jobs.fresh and not shard.batch.full and time.monotonic() < until:
            if not self._woken.wait(_QUIET_SECONDS):
                break
            self._woken.clear()
            more = shard.decide()
        return more

    def _forward(self) -> None:
        self.shard.forward_outcomes()
        if not self.shard.jobs.running:
            self.drained.set()
        self._woken.wait(1)

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            metrics.FAILURES.labels(self._replica.service.name).inc()
            known = isinstance(error, RemitError)
            self._logger.error(
                "The partition stopped, and will be restored.", cause=str(error), exc_info=not known
            )
            self.shard.close()
            if isinstance(error, sqlite3.DatabaseError):
                discard(self.shard.store_path)
            if not isinstance(error, RuleFault):
                time.sleep(0.5)
