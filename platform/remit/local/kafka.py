"""An Apache Kafka broker on loopback: alone, or as one node of a cluster."""

import base64
import os
import shutil
import socket
import struct
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from remit.local.cache import cached, console
from remit.local.jars import java_home, kafka_jars
from remit.local.ports import HOST, Ports
from remit.local.process import Process
from remit.local.supervisor import Supervisor

MESSAGE_BYTES = 48 * 2**20
IDENTITY = "meta.properties"
FIND_COORDINATOR = 10
GROUP, TRANSACTION = 0, 1

JVM_OPTIONS = [
    "-Xms96m",
    "-Xmx1g",
    "-XX:+UseSerialGC",
    # The optimising compiler takes more CPU than it gives back in a broker's first minutes.
    "-XX:TieredStopAtLevel=1",
    "-XX:CompileThresholdScaling=0.1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
    "-Djava.net.preferIPv4Stack=true",
    f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}",
]

PROPERTIES: dict[str, object] = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "log.dirs": "data",
    "auto.create.topics.enable": "false",
    # No replica stands behind a lone broker, so it acknowledges only what is on disk.
    "log.flush.interval.messages": 1,
    "message.max.bytes": MESSAGE_BYTES,
    "replica.fetch.max.bytes": MESSAGE_BYTES,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    # Notice a dead member, and its open transaction, within seconds.
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.coordinator.append.linger.ms": 0,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    # A broker that was killed cannot register again until its old session has run out.
    "broker.heartbeat.interval.ms": 250,
    "broker.session.timeout.ms": 1500,
    "log.initial.task.delay.ms": 5000,
    "log.retention.check.interval.ms": 5000,
    "log.cleaner.backoff.ms": 5000,
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
    "num.network.threads": 1,
    "num.io.threads": 4,
    "background.threads": 2,
}


@dataclass(frozen=True)
class Node:
    id: int
    port: int
    controller_port: int


@dataclass(frozen=True)
class Cluster:
    id: str
    nodes: Sequence[Node]

    @classmethod
    def new(cls, ports: Ports, size: int = 1) -> "Cluster":
        nodes = [Node(number + 1, ports.claim(), ports.claim()) for number in range(size)]
        return cls(new_cluster_id(), nodes)

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(f"{HOST}:{node.port}" for node in self.nodes)


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def broker(folder: Path, logs: Path, cluster: Cluster, node: Node) -> list[Process]:
    """It gives the broker new storage if it has none."""
    java = [str(java_home() / "bin" / "java"), "-cp", os.pathsep.join(map(str, kafka_jars()))]
    archive = cached("kafka-classes", " ".join(java), lambda out: _archive_classes(java, out))
    sharing = [*java, f"-XX:SharedArchiveFile={archive / 'classes.jsa'}"]
    _give_storage(java, folder / "data", cluster, node)
    return [_server(sharing, folder, logs, cluster, node)]


def _archive_classes(java: list[str], out: Path) -> None:
    """Runs a broker once and keeps the classes that it loaded, which halves every later start."""
    console.print("Preparing Kafka to start quickly")
    dumping = [*java, f"-XX:ArchiveClassesAtExit={out / 'classes.jsa'}"]
    with tempfile.TemporaryDirectory() as folder, Ports() as ports:
        cluster = Cluster.new(ports)
        _give_storage(java, Path(folder, "data"), cluster, *cluster.nodes)
        with Supervisor([_server(dumping, Path(folder), out, cluster, *cluster.nodes)]) as trial:
            trial.wait_until_ready()
            trial.stop()


def _give_storage(java: list[str], data: Path, cluster: Cluster, node: Node) -> None:
    """A copy of storage that Kafka formatted once, which spares a start of Java."""
    if (data / IDENTITY).exists():
        return
    blank = cached("kafka-storage", " ".join(java), lambda out: _format(java, out)) / "data"
    shutil.copytree(blank, data, ignore=shutil.ignore_patterns(IDENTITY), dirs_exist_ok=True)
    ids = {"cluster.id": cluster.id, "node.id": node.id, "directory.id": new_cluster_id()}
    _write_properties(draft := data / f"{IDENTITY}.tmp", ids | {"version": 1})
    for file in filter(Path.is_file, data.rglob("*")):
        with file.open("rb") as written:
            os.fsync(written.fileno())
    draft.rename(data / IDENTITY)  # Last, so that an interrupted first start begins again.


def _format(java: list[str], out: Path) -> None:
    cluster = Cluster(new_cluster_id(), [Node(1, 9092, 9093)])  # Nothing listens or connects.
    _write_properties(out / "server.properties", properties(cluster, *cluster.nodes))
    tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster.id}"]
    argv = [*java, *JVM_OPTIONS, *tool, "--config=server.properties"]
    with Supervisor([Process("kafka-format", argv, out / "format.log", cwd=out)]) as step:
        step.wait_until_ready()


def _server(java: list[str], folder: Path, logs: Path, cluster: Cluster, node: Node) -> Process:
    name = "kafka" if len(cluster.nodes) == 1 else f"kafka-{node.id}"
    _write_properties(folder / "server.properties", properties(cluster, node))
    return Process(
        name,
        [*java, *JVM_OPTIONS, "kafka.Kafka", "server.properties"],
        logs / f"{name}.log",
        ready=lambda: _has_coordinator(node.port, GROUP) & _has_coordinator(node.port, TRANSACTION),
        cwd=folder,
    )


def _write_properties(file: Path, values: Mapping[str, object]) -> None:
    file.write_text("".join(f"{key}={value}\n" for key, value in values.items()))


def properties(cluster: Cluster, node: Node) -> dict[str, object]:
    copies = min(len(cluster.nodes), 3)
    in_sync = copies // 2 + 1
    voters = (f"{each.id}@{HOST}:{each.controller_port}" for each in cluster.nodes)
    return PROPERTIES | {
        "node.id": node.id,
        "controller.quorum.voters": ",".join(voters),
        "listeners": f"PLAINTEXT://{HOST}:{node.port},CONTROLLER://{HOST}:{node.controller_port}",
        "default.replication.factor": copies,
        "offsets.topic.replication.factor": copies,
        "transaction.state.log.replication.factor": copies,
        "share.coordinator.state.topic.replication.factor": copies,
        "min.insync.replicas": in_sync,
        "transaction.state.log.min.isr": in_sync,
        "share.coordinator.state.topic.min.isr": in_sync,
    }


def _has_coordinator(port: int, kind: int) -> bool:
    """Asks with FindCoordinator v1. The first question also creates the coordinator's topic.

    A client library waits a second before it asks again, and so would every service.
    """
    request = struct.pack(">hhihh1sb", FIND_COORDINATOR, 1, 0, 0, 1, b"?", kind)
    try:
        with socket.create_connection((HOST, port), timeout=1) as connection:
            connection.sendall(struct.pack(">i", len(request)) + request)
            with connection.makefile("rb") as answer:
                _size, _correlation, _throttle, error = struct.unpack(">iiih", answer.read(14))
    except (OSError, struct.error):
        return False
    return bool(error == 0)
