"""What `remit up` runs: the settings that it writes, its processes, and their order."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pydantic_settings

from remit.errors import RemitError
from remit.local.cache import cache_dir
from remit.local.folder import Folder, new_seal_key, new_secret
from remit.local.kafka import Cluster, Node, broker, new_cluster_id
from remit.local.ports import HOST, Ports, answers_ready
from remit.local.postgres import database_url, postgres
from remit.local.process import Process
from remit.settings import LOCAL_SETTINGS_FILE
from remit.vault import new_key

SERVICES = ("executor", "policy", "approvals", "tools", "memory", "audit")
RUN_APP_CODE = ("executor", "tools")
LAYOUT_FILE = "layout.json"
# -P keeps the working folder off the import path, where a user's file could hide a library.
PYTHON = (sys.executable, "-P", "-u", "-m")


def parse_replicas(text: str) -> dict[str, int]:
    replicas = dict.fromkeys(SERVICES, 1)
    for item in filter(None, text.replace(" ", "").split(",")):
        name, _, count = item.partition("=")
        if name not in SERVICES or not count.isdecimal() or int(count) < 1:
            raise RemitError(
                f"Cannot read {item!r} in --replicas. Write SERVICE=COUNT, as in "
                f"executor=2,tools=2, with a count of 1 or more. Services: {', '.join(SERVICES)}."
            )
        replicas[name] = int(count)
    return replicas


def choose_partitions(fixed: int | None, asked: int | None, replicas: Mapping[str, int]) -> int:
    if fixed and asked and asked != fixed:
        raise RemitError(
            f"This stack's topics have {fixed} partition(s), and changing that would move tasks "
            f"away from their history. Leave out --partitions, or set REMIT_DATA_DIR to a new "
            f"folder to start a stack with {asked}."
        )
    return fixed or asked or max(replicas.values())


@dataclass
class Plan:
    """Making one claims the stack's ports and writes its settings. The folder must be locked."""

    folder: Folder
    ports: Ports
    app: Path
    replicas: Mapping[str, int]
    asked_partitions: int | None

    def __post_init__(self) -> None:
        self._logs = self.folder.path / "logs"
        self._layout = self.folder.read(LAYOUT_FILE) or {"cluster_id": new_cluster_id()}
        self.partitions = choose_partitions(
            self._layout.get("partitions"), self.asked_partitions, self.replicas
        )
        self._port = self._claim_ports()
        self.settings = self._settings()
        self.folder.write(LOCAL_SETTINGS_FILE, self.settings)
        self.folder.write(LAYOUT_FILE, self._layout)

    def check(self) -> Process:
        # No topic exists before a check has passed, so until then the user may choose again.
        fixed = self._layout | {"partitions": self.partitions}
        return self._deploy("check", [], lambda: self.folder.write(LAYOUT_FILE, fixed))

    def processes(self) -> list[Process]:
        """Fetches whatever the cache lacks."""
        home, port = self.folder.path, self._port
        node = Node(1, port["kafka"], port["kafka-controller"])
        kafka = broker(
            home / "kafka", self._logs, Cluster(self._layout["cluster_id"], [node]), node
        )
        password = _password(self.settings)
        database = postgres(home / "postgres", self._logs, port["postgres"], password)
        check = self.check()
        registry = self._server("registry", "registry", [kafka[-1]])
        prepare = self._deploy("prepare", [check, registry])
        needs = [prepare, database[-1]]
        services = [self._server(name, label, needs) for label, name in self._labels().items()]
        # Not among the settings, or a second gateway that reads them would want the same port.
        gateway = self._server("gateway", "gateway", needs, REMIT_GRPC_PORT=str(port["grpc"]))
        slo = self._server("slo", "slo", [prepare])
        admin = self._server("admin", "admin", [prepare])
        return [*kafka, *database, check, registry, prepare, *services, gateway, slo, admin]

    def _labels(self) -> dict[str, str]:
        return {f"{name}-{i + 1}": name for name, n in self.replicas.items() for i in range(n)}

    def _claim_ports(self) -> dict[str, int]:
        known = self._layout.get("ports", {})
        labels = ["kafka", "kafka-controller", "postgres", "registry", "gateway", "grpc", "slo"]
        labels += ["admin", *self._labels()]
        labels.sort(key=lambda label: label not in known)  # So a new one takes no old one's port.
        claimed = {label: self.ports.claim(known.get(label)) for label in labels}
        self._layout["ports"] = known | claimed
        return claimed

    def _settings(self) -> dict[str, Any]:
        old = self.folder.read(LOCAL_SETTINGS_FILE)
        if (old or "partitions" in self._layout) and "master_key" not in old:
            raise RemitError(
                f"{self.folder.path / LOCAL_SETTINGS_FILE} does not hold this stack's master key, "
                "without which its data cannot be read. Restore the file, or set REMIT_DATA_DIR "
                "to a new folder."
            )
        local_key = old.get("local_key") or new_secret()
        fresh = {"master_key": new_key(), "session_timeout": 3, **new_seal_key()}
        return fresh | old | {
            "bootstrap_servers": f"{HOST}:{self._port['kafka']}",
            "schema_registry_url": f"http://{HOST}:{self._port['registry']}",
            "gateway_url": f"http://{HOST}:{self._port['gateway']}",
            "grpc_address": f"{HOST}:{self._port['grpc']}",
            "database_url": database_url(self._port["postgres"], _password(old)),
            "local_key": local_key,
            "api_key": local_key,
            "partitions": self.partitions,
            "replication": 1,
        }  # fmt: skip

    def _deploy(
        self, step: str, after: Sequence[Process], on_success: Callable[[], None] = lambda: None
    ) -> Process:
        return Process(
            step,
            [*PYTHON, "remit.deploy", step, self.app],
            self._logs / f"{step}.log",
            after=after,
            on_success=on_success,
            env=self._environment(),
        )

    def _server(self, name: str, label: str, after: Sequence[Process], **env: str) -> Process:
        port = self._port[label]
        app = [self.app] if name in RUN_APP_CODE else []
        store = self.folder.path / "stores" / label
        return Process(
            name,
            [*PYTHON, "remit.cli.main", "serve", name, *app, "--hold"],
            self._logs / f"{label}.log",
            ready=partial(answers_ready, port),
            after=after,
            warms_up=True,
            env=self._environment(REMIT_HTTP_PORT=str(port), REMIT_STORE_DIR=str(store), **env),
            http_port=port,
        )

    def _environment(self, **own: str) -> dict[str, str]:
        """The user's, less anything that would send a child to another stack or through a proxy."""
        ours = {f"REMIT_{name.upper()}" for name in self.settings} - {"REMIT_SESSION_TIMEOUT"}
        env = {name: value for name, value in os.environ.items() if name.upper() not in ours}
        direct = env.get("no_proxy") or env.get("NO_PROXY")
        if direct != "*":
            env["no_proxy"] = env["NO_PROXY"] = f"{direct},{HOST}" if direct else HOST
        env |= _bytecode_cache()
        return env | {"REMIT_DATA_DIR": str(self.folder.path), "REMIT_HTTP_HOST": HOST} | own


def _password(settings: Mapping[str, Any]) -> str:
    return urlsplit(settings.get("database_url", "")).password or new_secret()


def _bytecode_cache() -> dict[str, str]:
    """Where libraries are not compiled and may not be, children keep bytecode in Remit's cache.

    Otherwise each of them would compile every library again, at every start and restart.
    """
    compiled = Path(cache_from_source(pydantic_settings.__file__)).exists()
    if compiled or not sys.dont_write_bytecode:
        return {}
    return {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache_dir() / "bytecode")}
