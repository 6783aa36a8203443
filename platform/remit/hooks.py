"""Callbacks around a run, a model call and a tool call. Each may run again after a crash."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from remit.errors import AppError

Hook = Callable[..., Any]
Hooks = Hook | Sequence[Hook]

_THREADS = ThreadPoolExecutor(4096, "callback")  # The loop's own pool has only a few.


class Halt(Exception):
    """Raise it from a callback or a model function to fail the task with `halted`."""


def listed(owner: str, option: str, given: Hooks, *parameters: str) -> tuple[Hook, ...]:
    hooks = tuple(given) if isinstance(given, list | tuple) else (given,)
    for hook in hooks:
        try:
            inspect.signature(hook).bind(*parameters)
        except (TypeError, ValueError):
            raise AppError(
                f"{owner} has {option}={hook!r}. Give a function of ({', '.join(parameters)}), or "
                "a list of them."
            ) from None
    return hooks


async def call(function: Hook, *arguments: object) -> Any:
    """A plain function gets a thread, so that it cannot hold up other tasks."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    value = await asyncio.get_running_loop().run_in_executor(_THREADS, function, *arguments)
    return await value if inspect.isawaitable(value) else value
