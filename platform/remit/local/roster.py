"""Which processes a stack is running, written down for `remit status` and for the next start."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from remit.local.folder import Folder
from remit.local.ports import HOST, answers_ready
from remit.local.supervisor import Supervisor
from remit.settings import LOCAL_SETTINGS_FILE

ROSTER_FILE = "processes.json"
ADDRESSES = ("bootstrap_servers", "schema_registry_url", "gateway_url", "grpc_address")


class Roster:
    def __init__(self, folder: Folder, supervisor: Supervisor) -> None:
        self._folder, self._supervisor = folder, supervisor
        self._written: object = None

    def update(self, stopping: bool = False) -> None:
        supervisor = self._supervisor
        ready = supervisor.ready and not stopping
        now = (ready, [(p.last_pid, supervisor.is_ready(p)) for p in supervisor.processes])
        if now == self._written:
            return
        processes = [
            _identity(process.last_pid)
            | {"name": process.name, "server": bool(process.ready), "port": process.http_port}
            | {"ready": supervisor.is_ready(process)}
            for process in supervisor.processes
            if process.last_pid
        ]
        content = {"supervisor": _identity(os.getpid()), "ready": ready, "processes": processes}
        with suppress(OSError):  # A full disk is no reason to stop supervising. Try again later.
            self._folder.write(ROSTER_FILE, content)
            self._written = now


def status(folder: Folder) -> dict[str, Any]:
    """A process that is waiting to restart keeps its last id, and is not ready."""
    roster, settings = folder.read(ROSTER_FILE), folder.read(LOCAL_SETTINGS_FILE)
    running = bool(roster and _find(roster["supervisor"]))
    services = [
        _service(entry) for entry in roster.get("processes", ()) if running and entry["server"]
    ]
    return {
        "ready": running and roster["ready"] and all(service["ready"] for service in services),
        **{name: settings.get(name) for name in ADDRESSES},
        "services": services,
    }


def end_leftovers(folder: Folder) -> None:
    """Kills what an earlier stack left running, if its guards died with it. Hold the lock first."""
    leftovers = []
    for process in filter(None, map(_find, folder.read(ROSTER_FILE).get("processes", ()))):
        with suppress(psutil.NoSuchProcess):
            leftovers += [process, *process.children(recursive=True)]
    for process in leftovers:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    while any(map(_is_alive, leftovers)):
        time.sleep(0.02)


def _service(entry: dict[str, Any]) -> dict[str, Any]:
    port = entry["port"]
    return {
        "name": entry["name"],
        "pid": entry["pid"],
        "metrics_url": f"http://{HOST}:{port}/metrics" if port else None,
        "ready": bool(entry["ready"] and _find(entry) and (not port or answers_ready(port))),
    }


def _identity(pid: int) -> dict[str, Any]:
    """Ids are used again, so a process is known by its id and the moment at which it began."""
    try:
        return {"pid": pid, "began": _began(psutil.Process(pid))}
    except psutil.Error:
        return {"pid": pid, "began": None}


def _find(identity: dict[str, Any]) -> psutil.Process | None:
    with suppress(psutil.Error):
        process = psutil.Process(identity["pid"])
        if _began(process) == identity["began"] and _is_alive(process):
            return process
    return None


def _began(process: psutil.Process) -> str:
    if not psutil.LINUX:
        return str(process.create_time())
    # Here that time moves whenever the clock is set. The boot, and the time since, do not.
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}+{process.create_time() - psutil.boot_time():.2f}"


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
