"""One child process, its log, and the guard that ends it if its parent vanishes."""

import os
import pwd
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from remit.errors import RemitError

LOG_BYTES = 5 * 2**20

# The guard leads the child's process group and reads a pipe that only we hold. However we die,
# the pipe closes, and the guard ends the group: the child and whatever the child started.
GUARD = "trap '' HUP INT QUIT TERM; read _; kill -s $0 0; sleep 1; kill -s KILL 0"


@dataclass(eq=False)
class Process:
    """A server, if it has a `ready` check; otherwise a step that runs once."""

    name: str
    argv: Sequence[str | Path]
    log: Path
    ready: Callable[[], bool] | None = None
    after: Sequence["Process"] = ()
    """Servers that must be ready, and steps that must have succeeded, before this one starts."""
    warms_up: bool = False
    """It may start before then, to do its imports, and waits until its standard input closes."""
    on_success: Callable[[], object] = lambda: None
    env: Mapping[str, str] | None = None
    cwd: Path | None = None
    user: pwd.struct_passwd | None = None
    http_port: int | None = None
    stop_signal: signal.Signals = signal.SIGTERM
    orphan_signal: signal.Signals = signal.SIGKILL

    started_at: float = field(default=0, init=False)
    _child: subprocess.Popen[bytes] | None = field(default=None, init=False)
    _guard: subprocess.Popen[bytes] | None = field(default=None, init=False)
    _log_start: int = field(default=0, init=False)

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        return self._child.pid if self._child and self._child.poll() is None else None

    @property
    def last_pid(self) -> int | None:
        return self._child.pid if self._child else None

    @property
    def exit_code(self) -> int | None:
        return self._child.poll() if self._child else None

    def cpu_seconds(self) -> float:
        with suppress(psutil.Error):
            return sum(psutil.Process(self.pid).cpu_times()[:2]) if self.pid else 0
        return 0

    def start(self, held: bool = False) -> None:
        self.kill()
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", GUARD, self.orphan_signal.name.removeprefix("SIG")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            self._child = self._spawn(self._guard.pid, held)
        except OSError as error:
            self.kill()
            raise RemitError(
                f"Cannot start {self.name}: {error}. If that program is in Remit's cache, delete "
                "its folder there and run this again."
            ) from error
        self.started_at = time.monotonic()

    def release(self) -> None:
        if self._child and self._child.stdin:
            self._child.stdin.close()
            self._child.stdin = None
            self.started_at = time.monotonic()

    def ask_to_stop(self) -> None:
        if self._child:
            self._child.send_signal(self.stop_signal)
            self._child.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        """Ends it now, with everything that it started. Harmless when it is not running."""
        if self._guard:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()
            self._guard = None
        if self._child:
            self._child.kill()  # It may have left the group.
            self._child.wait()
            self.release()

    def last_words(self, lines: int = 20) -> str:
        """The end of what it has written since it last started."""
        with suppress(FileNotFoundError), self.log.open("rb") as log:
            log.seek(max(self._log_start, self.log.stat().st_size - 16384))
            return "\n".join(log.read().decode(errors="replace").splitlines()[-lines:])
        return ""

    def rotate_log(self) -> None:
        """Copies and truncates, so the child needs no pipe and never waits for us to read one."""
        with suppress(OSError):  # A full disk or a deleted log is no reason to stop supervising.
            if self.log.stat().st_size > LOG_BYTES:
                with self.log.open("r+b") as log, Path(f"{self.log}.1").open("wb") as older:
                    log.seek(-LOG_BYTES, os.SEEK_END)
                    shutil.copyfileobj(log, older)
                    log.truncate(0)
                self._log_start = 0

    def _spawn(self, group: int, held: bool) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            return subprocess.Popen(
                self.argv,
                stdin=subprocess.PIPE if held else subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.env,
                cwd=self.cwd,
                process_group=group,
                user=self.user.pw_uid if self.user else None,
                group=self.user.pw_gid if self.user else None,
                extra_groups=[] if self.user else None,
            )
