"""The parts that operations work with, and the loop that keeps them current."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable

import structlog

from remit.clock import now
from remit.codec import Codec
from remit.log import Outgoing, partition_of
from remit.registry.client import HttpRegistry
from remit.settings import Settings
from remit.vault import Vault
from remit_gateway.door import Door
from remit_gateway.history import History
from remit_gateway.kafka import Kafka, Position
from remit_gateway.keyring import Keyring
from remit_gateway.live import Live
from remit_gateway.model.database import Database
from remit_gateway.model.follower import Follower
from remit_gateway.model.queries import Queries
from remit_gateway.problems import Refused, too_large
from remit_gateway.registry import Latest, Published
from remit_schemas import topics
from remit_schemas.record import Record
from remit_schemas.tables import AgentDefinition, ToolSpec
from remit_schemas.topics import MAX_INPUT_BYTES, MIB, Topic

MAX_SENT_BYTES = MAX_INPUT_BYTES - MIB
_SWEEP_EVERY = 60

logger = structlog.get_logger()


class Gateway:
    """Made inside the event loop."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.schemas = HttpRegistry(settings.require("schema_registry_url"))
        self.codec = Codec(self.schemas)
        self.vault = Vault(settings.require("master_key"))
        self.database = Database(settings.require("database_url"))
        self.queries = Queries(self.database)
        self.keyring = Keyring(self.codec)
        self.kafka = Kafka(settings)
        self.history = History(self.kafka, self.codec, self.vault, self.queries)
        self.agents = Latest[AgentDefinition](topics.DEFINITIONS, self.codec)
        self.tools = Latest[ToolSpec](topics.CATALOG, self.codec)
        self.policies = Published(self.codec)
        tables = {
            topics.POLICIES: self.policies.apply,
            topics.API_KEYS: self.keyring.apply,
            topics.DEFINITIONS: self.agents.apply,
            topics.CATALOG: self.tools.apply,
        }
        self.follower = Follower(self.kafka, self.database, self.codec, tables)
        self.door = Door(settings, self.vault, self.keyring, self.follower)
        self.live = Live(self.kafka)

    async def publish(self, topic: Topic, records: Iterable[tuple[str, Record]]) -> list[Position]:
        """Sends each record to the partition that owns its key."""
        partitions, outgoing = len(self.kafka.places(topic)), []
        for name, record in records:
            key, value = name.encode(), self.codec.encode(topic, record)
            if len(key) + len(value) > MAX_SENT_BYTES:
                raise too_large(f"The {type(record).__name__}", MAX_SENT_BYTES)
            outgoing.append(Outgoing(topic.name, partition_of(key, partitions), key, value))
        return await self.kafka.send(outgoing)

    def require_ready(self) -> None:
        self.follower.require_ready()

    async def start(self) -> None:
        """Waits for nothing, so /healthz answers while Kafka or PostgreSQL is away."""
        await self.database.pool.open()
        self._working = asyncio.create_task(self._work())

    async def stop(self) -> None:
        self._working.cancel()
        await asyncio.wait([self._working], timeout=2)
        await asyncio.gather(self.kafka.close(), self.database.pool.close(timeout=1))

    async def _work(self) -> None:
        await _persist(self._connect)
        await asyncio.gather(*map(_persist, (self.follower.follow, self.live.tail, self._sweep)))

    async def _connect(self) -> None:
        # From here on, only a record of another release's schema needs the registry.
        for topic in topics.ALL.values():
            if "gateway" in topic.readers + topic.writers:
                await asyncio.to_thread(self.codec.register, topic)
        await self.kafka.connect()

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_EVERY)
            await self.database.sweep(now())


async def _persist(work: Callable[[], Awaitable[None]]) -> None:
    pause = 0.05
    while True:
        began = time.monotonic()
        try:
            return await work()
        except* Exception as failures:
            first = failures.exceptions[0]
            cause = first.detail if isinstance(first, Refused) else repr(first)
            logger.warning("trying again", doing=work.__name__, cause=cause)
        pause = 0.05 if time.monotonic() - began > 10 else min(2 * pause, 2)
        await asyncio.sleep(pause)
