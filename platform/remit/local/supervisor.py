"""Starts processes as soon as what they need is ready, restarts them, and stops them in order."""

import signal
import time
from collections.abc import Callable, Sequence
from typing import Self

from remit.errors import RemitError
from remit.local.process import Process

START_SECONDS = 180
_AT_WORK = 0.1
"""Of a core. A process that uses more is given longer."""
STOP_SECONDS = 30
YOUNG_SECONDS = 10
FREE_RESTARTS = 3
MAX_BACKOFF_SECONDS = 15
TICK_SECONDS = 0.025


class Supervisor:
    """Leaving its `with` block kills whatever still runs. Nothing happens between calls."""

    def __init__(self, processes: Sequence[Process], say: Callable[[str], None] = print) -> None:
        self.processes = processes
        self.servers = [process for process in processes if process.ready]
        self._say = say
        self._waiting = list(processes)
        self._ready: set[Process] = set()
        self._came_up = False
        self._young_deaths = dict.fromkeys(processes, 0)
        self._restart_at: dict[Process, float] = {}
        self._looked: dict[Process, tuple[float, float]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes):
            process.kill()

    @property
    def ready(self) -> bool:
        return len(self._ready) == len(self.processes)

    def is_ready(self, process: Process) -> bool:
        return process in self._ready

    def wait_until_ready(self) -> None:
        self.tick()
        while not self.ready:
            time.sleep(TICK_SECONDS)
            self.tick()

    def tick(self) -> None:
        """Looks at each process once. Raises if one fails before all have been ready."""
        for process in self.processes:
            process.rotate_log()
            if process in self._waiting:
                self._start_if_due(process)
            elif process.pid is None:
                self._ended(process)
            elif process not in self._ready:
                self._starting(process)
        self._came_up |= self.ready

    def stop(self, hurry: Callable[[], bool] = lambda: False) -> None:
        """Stops each process once those that need it have ended, or kills all on `hurry`."""
        running = [process for process in self.processes if process.pid]
        while running and not hurry():
            needed = {need for process in running for need in _needs(process)}
            wave = [process for process in running if process not in needed]
            self._stop_together(wave, hurry)
            running = [process for process in running if process in needed]
        self.__exit__()

    def _stop_together(self, wave: list[Process], hurry: Callable[[], bool]) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        for process in wave:
            process.ask_to_stop()
        while any(p.pid for p in wave) and time.monotonic() < deadline and not hurry():
            time.sleep(TICK_SECONDS)
        for process in wave:
            if process.pid and not hurry():
                self._say(f"{process.name} did not stop within {STOP_SECONDS} s. Killing it.")
            process.kill()

    def _start_if_due(self, process: Process) -> None:
        due = self._ready.issuperset(process.after)
        if process.last_pid is None and (due or process.warms_up):
            process.start(held=process.warms_up)
        if due:
            self._waiting.remove(process)
            process.release()

    def _starting(self, process: Process) -> None:
        if process.ready and process.ready():
            self._ready.add(process)
            if self._came_up:
                self._say(f"{process.name} is back, as process {process.pid}.")
        elif not self._came_up:
            looked_at, had_worked = self._looked.get(process, (process.started_at, 0.0))
            if time.monotonic() - looked_at > START_SECONDS:
                # Rebuilding a large store takes long, and would start over if it were cut short.
                if (worked := process.cpu_seconds()) - had_worked < START_SECONDS * _AT_WORK:
                    raise RemitError(_report(process, f"is not ready after {START_SECONDS} s"))
                self._say(f"{process.name} is still at work on its start. See {process.log}")
                self._looked[process] = time.monotonic(), worked

    def _ended(self, process: Process) -> None:
        if process.ready and self._came_up:
            self._restart(process)
        elif process.ready:
            raise RemitError(_report(process, f"{_how_it_ended(process)} while starting"))
        elif process.exit_code:
            raise RemitError(_report(process, "failed", lines=60))
        elif process not in self._ready:
            process.kill()
            process.on_success()
            self._ready.add(process)

    def _restart(self, process: Process) -> None:
        now = time.monotonic()
        if process not in self._restart_at:
            self._ready.discard(process)
            young = now - process.started_at < YOUNG_SECONDS
            self._young_deaths[process] = self._young_deaths[process] + 1 if young else 0
            delay = backoff(self._young_deaths[process])
            self._restart_at[process] = now + delay
            when = f"in {delay:g} s" if delay else "now"
            self._say(_report(process, f"{_how_it_ended(process)}, and restarts {when}"))
        if now >= self._restart_at[process]:
            del self._restart_at[process]
            process.start()


def backoff(young_deaths: int) -> float:
    excess = young_deaths - FREE_RESTARTS
    return min(0.25 * 2.0 ** min(excess, 10), MAX_BACKOFF_SECONDS) if excess > 0 else 0


def _needs(process: Process) -> set[Process]:
    return set(process.after).union(*map(_needs, process.after))


def _how_it_ended(process: Process) -> str:
    code = process.exit_code or 0
    if code < 0:
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with status {code}"


def _report(process: Process, what: str, lines: int = 20) -> str:
    # A process that was killed from outside wrote nothing about it.
    words = "" if process.exit_code == -signal.SIGKILL else process.last_words(lines)
    return f"{process.name} {what}. Its log is {process.log}\n{words}".rstrip()
