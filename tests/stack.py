"""Real infrastructure for tests: a bare broker and database, or a whole `remit up`."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from remit.local.folder import new_secret
from remit.local.kafka import Cluster, broker
from remit.local.ports import Ports
from remit.local.postgres import database_url, postgres
from remit.local.supervisor import Supervisor
from remit.settings import LOCAL_SETTINGS_FILE, Settings
from remit.vault import new_key

REMIT = [sys.executable, "-P", "-m", "remit.cli.main"]


def eventually(check, timeout=60):
    """Returns the first true value that `check` gives."""
    deadline, spent = time.monotonic() + timeout, sum(os.times()[:4])
    while not (value := check()):
        assert time.monotonic() < deadline, f"{check} was still {value!r} after {timeout} s"
        # A costly check is made less often, or it would take the CPU from what it waits for.
        time.sleep(min(2, max(0.05, 3 * (sum(os.times()[:4]) - spent))))
        spent = sum(os.times()[:4])
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def clean_environment():
    """Ours, without the settings that would point a child at the developer's own stack."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("REMIT_") or name == "REMIT_CACHE_DIR"
    }


class Infrastructure:
    """Brokers and a database, with no Remit service. Nothing restarts until `heal` is called."""

    def __init__(self, folder, ports, brokers):
        cluster, port, password = Cluster.new(ports, brokers), ports.claim(), new_secret()
        logs = folder / "logs"
        processes = postgres(folder / "postgres", logs, port, password)
        for node in cluster.nodes:
            processes += broker(folder / f"kafka-{node.id}", logs, cluster, node)
        self.supervisor = Supervisor(processes)
        self.postgres, *self.brokers = self.supervisor.servers
        self.bootstrap_servers = cluster.bootstrap_servers
        self.database_url = database_url(port, password)
        self.settings = Settings(
            data_dir=folder,
            bootstrap_servers=self.bootstrap_servers,
            database_url=self.database_url,
            master_key=new_key(),
            partitions=1,
            replication=min(brokers, 3),
            session_timeout=3,
        )

    def heal(self):
        """Starts whatever is not running, such as after `brokers[0].kill()`, and waits for it."""
        self.supervisor.wait_until_ready()


@contextmanager
def running_infrastructure(folder, brokers=1):
    with Ports() as ports:
        infrastructure = Infrastructure(Path(folder), ports, brokers)
        with infrastructure.supervisor:
            infrastructure.heal()
            yield infrastructure


class Stack:
    """`remit up APP` as a subprocess, with its data in `folder/.remit`. Can be started again."""

    def __init__(self, app, folder, *, env=None, replicas=None, partitions=None, remit=REMIT):
        self.app, self.folder = Path(app).resolve(), Path(folder).resolve()
        self.replicas, self.partitions, self.remit = replicas, partitions, remit
        self.data_dir = self.folder / ".remit"
        self.env = clean_environment() | {"REMIT_DATA_DIR": str(self.data_dir)} | (env or {})
        self.process = None
        self.folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = [*self.remit, "up", str(self.app)]
        if self.replicas:
            command += ["--replicas", ",".join(f"{k}={n}" for k, n in self.replicas.items())]
        if self.partitions:
            command += ["--partitions", str(self.partitions)]
        with (self.folder / "up.log").open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdout=log, stderr=log
            )
        try:
            eventually(lambda: "Remit is ready" in self.output or not self.running, timeout=280)
            assert self.running, f"`remit up` ended:\n{self.output}"
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        return self

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status of `remit up`."""
        self.process.send_signal(how)
        try:
            return self.process.wait(120)
        finally:
            self.process.kill()

    @property
    def running(self):
        return self.process.poll() is None

    @property
    def output(self):
        """What `remit up` has printed since it last started."""
        return (self.folder / "up.log").read_text()

    @property
    def settings(self):
        written = json.loads((self.data_dir / LOCAL_SETTINGS_FILE).read_text())
        return Settings(data_dir=self.data_dir, **written)

    def cli(self, *args, check=True, input="", timeout=120):
        """Runs `remit ARGS` against this stack and returns the CompletedProcess."""
        done = subprocess.run(
            [*self.remit, *map(str, args)],
            cwd=self.folder,
            env=self.env,
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not check or done.returncode == 0, f"remit {args}:\n{done.stdout}{done.stderr}"
        return done

    def status(self):
        return json.loads(self.cli("status", "--json", check=False).stdout)

    def wait_until_ready(self):
        eventually(lambda: self.status()["ready"])

    def pids(self, name):
        return [s["pid"] for s in self.status()["services"] if s["name"] == name and s["pid"]]

    def logs(self, name):
        """What every replica of a service has logged."""
        return "".join(log.read_text() for log in sorted(self.data_dir.glob(f"logs/{name}*.log")))
