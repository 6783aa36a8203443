"""Content keys. Each home has its own, so that deleting one key erases one home's content."""

import base64
import hashlib
import os
import threading
from dataclasses import dataclass
from itertools import count

import zstandard
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from remit.errors import RemitError

_NONCE = 12
_WORTH_COMPRESSING = 200


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1)


_per_thread = _PerThread()


@dataclass(slots=True)
class Key:
    id: str
    wrapped: bytes
    cipher: AESGCM | None
    """None: the key is gone. Nothing can be read with it, and nothing more is written."""

    @classmethod
    def of(cls, key_id: str, wrapped: bytes, secret: bytes) -> "Key":
        return cls(key_id, wrapped, AESGCM(secret))

    def encrypt(self, plain: bytes, place: str) -> bytes:
        """Compresses first, which Kafka cannot do afterwards. `plain` is MessagePack."""
        if len(plain) >= _WORTH_COMPRESSING:
            plain = min(plain, _per_thread.compressor.compress(plain), key=len)
        return _encrypt(self.cipher, plain, place) if self.cipher else b""

    def decrypt(self, sealed: bytes, place: str) -> bytes:
        plain = _decrypt(self.cipher, sealed, place) if self.cipher and sealed else b""
        return zstandard.decompress(plain) if plain.startswith(zstandard.FRAME_HEADER) else plain


def key_place(key_id: str) -> tuple[int, int]:
    """The partition of the keys topic that holds a key, and the timestamp of its record."""
    partition, created, _ = key_id.split("-")
    return int(partition), int(created, 16)


def new_key() -> str:
    return base64.b64encode(os.urandom(32)).decode()


def key_bytes(text: str, name: str, remedy: str) -> bytes:
    try:
        key = base64.b64decode(text.strip(), altchars=b"-_", validate=True)
    except ValueError:
        key = b""
    if len(key) != 32:
        raise RemitError(f"{name} must be 32 bytes in base64. {remedy}")
    return key


class Vault:
    def __init__(self, master_key: str) -> None:
        master = key_bytes(
            master_key,
            "REMIT_MASTER_KEY",
            "Make one with `openssl rand -base64 32`, and keep it: content cannot be read "
            "without it.",
        )

        def derive(purpose: bytes) -> bytes:
            return hashlib.blake2b(key=master, person=purpose, digest_size=32).digest()

        self._wrapper = AESGCM(derive(b"wrap"))
        self.passing = Key.of("", b"", derive(b"pass"))
        """For what is soon gone and belongs to no home: cookies, and inquiries."""
        self._hasher = hashlib.blake2b(key=derive(b"hash"), digest_size=16)
        self._mark = derive(b"mark")[:4]
        # Ids must differ only within a partition and a millisecond, and neighbours compress well.
        self._serials = count(int.from_bytes(os.urandom(4)))

    def create(self, partition: int, now: int) -> Key:
        key_id, secret = f"{partition}-{now:x}-{next(self._serials):x}", os.urandom(32)
        return Key.of(key_id, self._mark + _encrypt(self._wrapper, secret, key_id), secret)

    def unwrap(self, key_id: str, wrapped: bytes) -> Key:
        if not wrapped:
            return Key(key_id, b"", None)
        return Key.of(key_id, wrapped, self.secret(key_id, wrapped))

    def secret(self, key_id: str, wrapped: bytes) -> bytes:
        if wrapped[:4] != self._mark:
            raise RemitError(
                f"Content key {key_id} was wrapped by another master key. Give every service the "
                "REMIT_MASTER_KEY that this log was written with."
            )
        return _decrypt(self._wrapper, wrapped[4:], key_id)

    def digest(self, data: bytes) -> bytes:
        """A hash that nobody without the master key can test a guess against."""
        hasher = self._hasher.copy()
        hasher.update(data)
        return hasher.digest()


def _encrypt(cipher: AESGCM, plain: bytes, place: str) -> bytes:
    nonce = os.urandom(_NONCE)
    return nonce + cipher.encrypt(nonce, plain, place.encode())


def _decrypt(cipher: AESGCM, sealed: bytes, place: str) -> bytes:
    return cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], place.encode())
