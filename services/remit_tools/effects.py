"""Running a tool, or the function that reconciles it, with credentials and callbacks around it."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec

from remit import hooks
from remit.inventory import search_tools
from remit.runtime.service import Context, Effect, Work
from remit.tooling import Found, ToolContext
from remit.turn import ToolCall
from remit_tools.call import Call
from remit_tools.outcomes import NEVER_BEGAN, Attempt
from remit_tools.rules import idempotency_key
from remit_tools.search import search
from remit_tools.secrets import Secrets
from remit_tools.toolbox import Runnable, Toolbox


def effect(call: Call, work: Work, ctx: Context[Toolbox]) -> Effect:
    about = call.about
    tool = ctx.world.find(about.agent, call.order.tool)
    assert tool
    function, wants = None, None
    if local := tool.local:
        function, wants = local.function, local.signature.context
        if call.doubt:
            function, wants = local.reconcile, local.reconcile_context
    key, requester = idempotency_key(call, ctx), about.requested_by or None
    context = ToolContext(
        about.task_id,
        key,
        dict(about.scope),
        requester,
        call.order.context,
        about.agent,
        root_task_id=about.root_task_id,
    )
    attempt = Attempt(call.attempts.number, about.redact, bool(call.doubt))
    run = _Run(ctx.world, tool, function, wants, ctx.stream, call.order.arguments, context, attempt)
    if tool.remote or tool.credentials or any(tool.callbacks):
        return Effect(run.in_full, True, tool.timeout_ms, attempt.outcome)
    is_async = inspect.iscoroutinefunction(function)
    return Effect(run.local, is_async, tool.timeout_ms, attempt.outcome)


@dataclass(slots=True)
class _Run:
    toolbox: Toolbox
    tool: Runnable
    function: Callable[..., Any] | None
    wants: str | None
    """The name of the function's context parameter."""
    call_id: str
    arguments: str
    context: ToolContext
    attempt: Attempt

    def local(self) -> Any:
        assert self.tool.local and self.function
        values = self.tool.local.signature.parse(self.arguments)
        if self.tool.local is search_tools:
            return search(self.toolbox, self.context.agent, **values)
        return self.function(**values, **({self.wants: self.context} if self.wants else {}))

    async def in_full(self) -> Any:
        # Taken once: by the call as it begins or by its timeout, which may be on different threads.
        begin = partial(threading.Lock().acquire, blocking=False)
        try:
            return await self._with_callbacks(begin)
        except asyncio.CancelledError:
            if begin() and not self.attempt.reconciling:
                return NEVER_BEGAN  # So nobody has to settle an unknown outcome.
            raise

    async def _with_callbacks(self, begin: Callable[[], bool]) -> Any:
        tool, attempt, given = self.tool, self.attempt, self.context
        attempt.stage = "before"
        for hook in () if attempt.reconciling else tool.callbacks.before:
            await hooks.call(hook, *self._copies(given))
        if tool.credentials:
            credentials = await hooks.call(tool.credentials, self._copies(given)[1])
            self.context = replace(given, credentials=credentials)
            attempt.secrets = Secrets(credentials)
        attempt.stage = "tool"
        value = await self._act(begin)
        if attempt.reconciling and not isinstance(value, Found):
            return value
        output, attempt.stage = value.output if attempt.reconciling else value, "after"
        for hook in tool.callbacks.after:
            replaced = await hooks.call(hook, *self._copies(given), output)
            output = output if replaced is None else replaced
        return Found(output) if attempt.reconciling else output

    async def _act(self, begin: Callable[[], bool]) -> Any:
        if (remote := self.tool.remote) and (servers := self.toolbox.servers):
            credentials = self.context.credentials
            self.attempt.secrets = Secrets(credentials, servers.secrets(remote.server))
            arguments = msgspec.json.decode(self.arguments)
            return await servers.call(*remote, arguments, credentials, begin)
        begin()
        is_async = inspect.iscoroutinefunction(self.function)
        value = self.local() if is_async else await _on_a_thread(self.local)
        return await value if inspect.isawaitable(value) else value

    def _copies(self, context: ToolContext) -> tuple[ToolCall, ToolContext]:
        """Each callback gets its own, so that none can change what was judged."""
        call = ToolCall(self.tool.real_name, msgspec.json.decode(self.arguments), self.call_id)
        return call, replace(context, scope=dict(context.scope))


async def _on_a_thread(function: Callable[[], Any]) -> Any:
    """A thread cannot be stopped, so after a timeout its late result is still awaited."""
    future: Future[tuple[Any, BaseException | None]] = Future()

    def work() -> None:
        try:
            future.set_result((function(), None))
        except BaseException as error:
            future.set_result((None, error))

    threading.Thread(target=work, name="effect", daemon=True).start()
    ended = asyncio.wrap_future(future)
    try:
        value, error = await asyncio.shield(ended)
    except asyncio.CancelledError:
        value, error = await ended
    if error is not None:
        raise error
    return value
