"""A statement costs far more than a row, so callers who come while one runs share the next."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Together(Generic[T, R]):
    def __init__(self, run: Callable[[list[T]], Awaitable[R]]) -> None:
        self._run, self._turn = run, asyncio.Lock()
        self._items: list[T] = []
        self._next: asyncio.Task[R] | None = None

    async def __call__(self, items: Iterable[T]) -> R:
        """The outcome of a run that began after this call."""
        self._items += items
        self._next = self._next or asyncio.create_task(self._in_turn())
        return await asyncio.shield(self._next)

    async def _in_turn(self) -> R:
        async with self._turn:
            items, self._items, self._next = self._items, [], None
            return await self._run(items)
