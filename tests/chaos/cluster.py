"""`remit serve` processes on real brokers, which a test can kill, freeze, add and remove."""

import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import httpx

from remit.deploy import open_reader
from remit.entries import Reader
from remit.local.folder import new_seal_key, new_secret
from remit.local.ports import Ports
from remit.log import Outgoing
from remit.log.memory import MemoryLog
from remit.settings import Settings
from remit.testing.stack import MemoryStack
from remit_schemas import topics
from tests.chaos.ledger import Ledger
from tests.stack import REMIT, clean_environment, eventually, running_infrastructure

APP = Path(__file__).with_name("app")
PARTITIONS = 3
TOOL_CONCURRENCY = 48
FLEET_LIMITS = 12, 10_000
"""How many jobs may run, and how many wait."""


@dataclass(eq=False)
class Replica:
    service: str
    port: int
    store: Path
    process: subprocess.Popen | None = None
    log: Path | None = None
    """Of its present process."""

    def is_ready(self):
        with suppress(httpx.HTTPError):
            return httpx.get(f"http://127.0.0.1:{self.port}/readyz", verify=False).is_success

    def logged(self, event):
        lines = (line for line in self.log.read_text().splitlines() if line.endswith("}"))
        return [entry for entry in map(json.loads, lines) if entry["event"] == event]


class Cluster:
    """A replica that dies is started again, unless it was retired."""

    def __init__(self, folder, infrastructure, ports):
        self.folder, self.infrastructure, self._ports = folder, infrastructure, ports
        self.ledger = Ledger(folder / "ledger").create()
        self.replicas, self._processes, self._numbers = [], [], count()
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._fixed_ports = {"registry": ports.claim(), "gateway": ports.claim()}
        base = infrastructure.settings
        self.given = {
            "bootstrap_servers": base.bootstrap_servers,
            "database_url": base.database_url.get_secret_value(),
            "master_key": base.master_key.get_secret_value(),
            "schema_registry_url": f"http://127.0.0.1:{self._fixed_ports['registry']}",
            "gateway_url": f"http://127.0.0.1:{self._fixed_ports['gateway']}",
            "local_key": new_secret(),
            "partitions": PARTITIONS,
            "replication": base.replication,
            "session_timeout": 3,
            "tool_concurrency": TOOL_CONCURRENCY,
            **new_seal_key(),
        }
        self.settings = Settings(**self.given)
        self.reader = open_reader(self.settings)
        self.env = clean_environment() | {
            f"REMIT_{k.upper()}": str(v) for k, v in self.given.items()
        }
        self.env |= {"LEDGER_FOLDER": str(folder), "PYTHONPATH": str(APP.parents[2])}
        self.env["REMIT_API_KEY"] = self.given["local_key"]

    def start(self):
        threading.Thread(target=self._tend, daemon=True).start()
        eventually(self.add("registry").is_ready)
        prepare = [sys.executable, "-m", "remit.deploy", "prepare", str(APP)]
        subprocess.run(prepare, env=self.env, check=True)
        self.start_services()

    def start_services(self):
        for service in *topics.SERVICES, "gateway":
            self.add(service)
        self.wait_until_ready()

    def stop_services(self):
        leaving = [replica for replica in self.replicas if replica.service != "registry"]
        for process in [self.retire(replica) for replica in leaving]:
            process.wait(120)

    def close(self):
        with self._lock:
            self._closed.set()
            for process in self._processes:
                process.kill()
                process.wait()

    def of(self, service):
        return [replica for replica in self.replicas if replica.service == service]

    def add(self, service):
        port = self._fixed_ports.get(service) or self._ports.claim()
        replica = Replica(service, port, self.folder / f"store-{port}")
        with self._lock:
            self._launch(replica)
            self.replicas.append(replica)
        return replica

    def retire(self, replica, how=signal.SIGTERM):
        with self._lock:
            self.replicas.remove(replica)
        replica.process.send_signal(how)
        return replica.process

    def kill(self, replica):
        with self._lock:
            replica.process.kill()
            replica.process.wait()
            self._launch(replica)

    def wait_until_ready(self):
        for replica in list(self.replicas):
            eventually(replica.is_ready, timeout=120)

    def snapshot(self):
        """Every committed record of the log and the outputs, in memory."""
        stack = MemoryStack(MemoryLog(PARTITIONS), self.settings)
        stack.reader = Reader(stack.log, self.reader.codec, self.reader.vault)
        kinds = topics.Kind.LOG, topics.Kind.OUTPUT
        wanted = [t for t in topics.ALL.values() if t.kind in kinds and not t.broadcast]
        for topic in *wanted, topics.KEYS, topics.REQUESTS:
            for partition in range(PARTITIONS):
                records = self.reader.log.read(topic.name, partition)
                stack.log.send([Outgoing(topic.name, partition, r.key, r.value) for r in records])
        return stack

    def _launch(self, replica):
        replica.log = self.folder / f"{replica.service}-{next(self._numbers)}.log"
        own = {"REMIT_HTTP_PORT": str(replica.port), "REMIT_STORE_DIR": str(replica.store)}
        with replica.log.open("w") as log:
            command = [*REMIT, "serve", replica.service, str(APP)]
            replica.process = subprocess.Popen(command, env=self.env | own, stdout=log, stderr=log)
        self._processes.append(replica.process)

    def _tend(self):
        while not self._closed.wait(0.2):
            with self._lock:
                for replica in self.replicas:
                    if replica.process.poll() is not None and not self._closed.is_set():
                        self._launch(replica)


@contextmanager
def running_cluster(folder, brokers=1):
    with (
        running_infrastructure(folder / "infrastructure", brokers) as infrastructure,
        Ports() as ports,
    ):
        cluster = Cluster(folder, infrastructure, ports)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.close()
