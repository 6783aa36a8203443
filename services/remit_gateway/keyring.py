"""The API keys, held in memory as `remit.gateway.keys` has them."""

import asyncio
import hashlib
from collections.abc import Iterable

from remit.codec import Codec
from remit_gateway.model.rows import Fetched
from remit_schemas.tables import ApiKey
from remit_schemas.topics import API_KEYS

PREFIX = "remit_"


def digest_of(secret: str) -> str:
    """Keys are 256 random bits, so a fast hash is as good as a slow one."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Keyring:
    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self.by_name: dict[str, ApiKey] = {}
        self.by_digest: dict[str, ApiKey] = {}
        """Those that were not revoked."""
        self.changed = asyncio.Event()
        self._seen = -1

    def apply(self, records: Iterable[Fetched]) -> None:
        for record in records:
            # The topic is read again after an outage, which must not revive a revoked key.
            if record.offset > self._seen:
                name = (record.key or b"").decode()
                if record.value is None:
                    self.by_name.pop(name, None)
                else:
                    self.by_name[name] = self._codec.decode(API_KEYS, record.value)
                self._seen = record.offset
        self.by_digest = {key.digest: key for key in self.by_name.values() if not key.revoked}
        self.changed.set()
        self.changed.clear()
