"""The agents, tools and policies, held in memory as the broadcast tables have them."""

from collections.abc import Iterable
from typing import Generic, TypeVar

from remit.codec import Codec
from remit.policy_ledger import Ledger
from remit_gateway.model.rows import Fetched
from remit_schemas.tables import AgentDefinition, ToolSpec
from remit_schemas.topics import POLICIES, Topic

T = TypeVar("T", AgentDefinition, ToolSpec)


class Latest(Generic[T]):
    """The last record of each name."""

    def __init__(self, topic: Topic, codec: Codec) -> None:
        self._topic, self._codec = topic, codec
        self.by_name: dict[str, T] = {}
        self.by_key: dict[str, T] = {}
        """A definition's key is its digest, so earlier ones are here too."""

    def apply(self, records: Iterable[Fetched]) -> None:
        for record in records:
            key = (record.key or b"").decode()
            if record.value is None:
                self.by_name.pop(key, None)
                self.by_key.pop(key, None)
            else:
                found = self._codec.decode(self._topic, record.value)
                self.by_name[found.name] = self.by_key[key] = found


class Published:
    def __init__(self, codec: Codec) -> None:
        self._codec, self.ledger, self._seen = codec, Ledger(), -1

    def apply(self, records: Iterable[Fetched]) -> None:
        for record in records:
            if record.offset > self._seen:  # The topic is read again after an outage.
                self.ledger.apply(self._codec.decode(POLICIES, record.value))
                self._seen = record.offset
