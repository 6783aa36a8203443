"""Tells quickly, in little memory, that an id is not among very many."""

from collections.abc import Iterable

_LEAST = 100_000
_BITS_AN_ID = 16


class Sieve:
    """One bit for each hash. It never misses an id that was added, and takes few others for one."""

    def __init__(self, count: int, ids: Iterable[str]) -> None:
        self._room = max(_LEAST, 2 * count)
        self._size = self._room * _BITS_AN_ID
        self._bits = bytearray(self._size // 8)
        for each in ids:
            self.add(each)

    @property
    def is_full(self) -> bool:
        """Nothing can be taken out, so it must then be made anew."""
        return self._room <= 0

    def add(self, id: str) -> None:
        bit = hash(id) % self._size
        self._bits[bit >> 3] |= 1 << (bit & 7)
        self._room -= 1

    def __contains__(self, id: str) -> bool:
        bit = hash(id) % self._size
        return bool(self._bits[bit >> 3] >> (bit & 7) & 1)
