"""The two clients. They differ only in how they send a request and how they pause."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

import httpx

from remit.client import fleet_verbs, verbs
from remit.client.exchange import Exchange, Outcome, Steps
from remit.client.fleet_views import JobResult
from remit.client.inputs import Input
from remit.client.streams import AsyncStream, Stream
from remit.settings import Settings
from remit_schemas.record import FinalStatus

P = ParamSpec("P")
T = TypeVar("T")


class _Base:
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        person: str | None = None,
        roles: Sequence[str] = (),
        patience: float = 30,
        settings: Settings | None = None,
    ) -> None:
        """Without `url` and `key`, they come from `settings`, or else from REMIT_* settings.

        On the local stack, `person` and `roles` say who is acting. `patience` is how many seconds
        of an outage a call sits out.
        """
        given = {name: text for name, text in [("gateway_url", url), ("api_key", key)] if text}
        settings = settings if settings and not given else Settings.load(**given)
        self._given: dict[str, Any] = {
            "settings": settings,
            "person": person,
            "roles": roles,
            "patience": patience,
        }
        self._exchange = Exchange(settings, person, roles, patience)
        self.local = self._exchange.local
        """Whether this client holds the local stack's credential."""
        self._options: dict[str, Any] = {
            "trust_env": not self.local,  # A proxy cannot reach our loopback.
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=64),
        }

    def acting_as(self, person: str, roles: Sequence[str] = ()) -> Self:
        """Another client of the same local stack, for another person."""
        given: dict[str, Any] = self._given | {"person": person, "roles": roles}
        return type(self)(**given)


def _blocking(verb: Callable[P, Steps[T]]) -> Callable[Concatenate["Client", P], T]:
    @wraps(verb, assigned=("__name__", "__doc__"))
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return client.perform(verb(*args, **kwargs))

    return method


def _awaitable(
    verb: Callable[P, Steps[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(verb, assigned=("__name__", "__doc__"))
    async def method(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await client.perform(verb(*args, **kwargs))

    return method


class AsyncClient(_Base):
    """Talks to the gateway from asyncio. Tasks of one event loop may share it."""

    run = _awaitable(verbs.run)
    prompt = _awaitable(verbs.prompt)
    submit = _awaitable(verbs.submit)
    submit_all = _awaitable(verbs.submit_all)
    wait = _awaitable(verbs.wait)
    task = _awaitable(verbs.task)
    tasks = _awaitable(verbs.tasks)
    tree = _awaitable(verbs.tree)
    trail = _awaitable(verbs.trail)
    trail_after = _awaitable(verbs.trail_after)
    control = _awaitable(verbs.control)
    cancel = _awaitable(verbs.cancel)
    pause = _awaitable(verbs.pause)
    resume = _awaitable(verbs.resume)
    migrate = _awaitable(verbs.migrate)
    threads = _awaitable(verbs.threads)
    thread = _awaitable(verbs.thread)
    stop_thread = _awaitable(verbs.stop_thread)
    agents = _awaitable(verbs.agents)
    agent = _awaitable(verbs.agent)
    tools = _awaitable(verbs.tools)
    approvals = _awaitable(verbs.approvals)
    approval = _awaitable(verbs.approval)
    approve = _awaitable(verbs.approve)
    reject = _awaitable(verbs.reject)
    edit = _awaitable(verbs.edit)
    respond = _awaitable(verbs.respond)
    dead_letters = _awaitable(verbs.dead_letters)
    retry_dead_letter = _awaitable(verbs.retry_dead_letter)
    create_key = _awaitable(verbs.create_key)
    keys = _awaitable(verbs.keys)
    revoke_key = _awaitable(verbs.revoke_key)
    fleets = _awaitable(fleet_verbs.fleets)
    start_run = _awaitable(fleet_verbs.start_run)
    runs = _awaitable(fleet_verbs.runs)
    run_status = _awaitable(fleet_verbs.run_status)
    wait_for_run = _awaitable(fleet_verbs.wait_for_run)
    results = _awaitable(fleet_verbs.results)
    results_after = _awaitable(fleet_verbs.results_after)
    pause_run = _awaitable(fleet_verbs.pause_run)
    resume_run = _awaitable(fleet_verbs.resume_run)
    cancel_run = _awaitable(fleet_verbs.cancel_run)
    retry_failed = _awaitable(fleet_verbs.retry_failed)
    schedules = _awaitable(fleet_verbs.schedules)
    schedule = _awaitable(fleet_verbs.schedule)
    pause_schedule = _awaitable(fleet_verbs.pause_schedule)
    resume_schedule = _awaitable(fleet_verbs.resume_schedule)
    fire_schedule = _awaitable(fleet_verbs.fire_schedule)

    def stream(
        self,
        agent: verbs.AgentRef,
        input: Input,
        thread: verbs.ThreadRef | None = None,
        *,
        timeout: verbs.Duration = None,
        **options: Unpack[verbs.GoalOptions],
    ) -> AsyncStream:
        """Submits a goal, and gives its events until it ends or needs a person."""
        return AsyncStream(
            self, verbs.submit_streamed(agent, input, thread, options), None, timeout
        )

    def follow(
        self, task: verbs.TaskRef, cursor: str | None = None, *, timeout: verbs.Duration = None
    ) -> AsyncStream:
        """As `stream`, for a goal that was submitted with `stream=True`."""
        return AsyncStream(self, task, cursor, timeout)

    async def stream_results(
        self, run: fleet_verbs.RunRef, *, status: FinalStatus | None = None
    ) -> AsyncIterator[JobResult]:
        """Each job as it ends, from the first, until the run is done."""
        page = None
        while not (page and page.done):
            page = await self.perform(fleet_verbs.next_results(run, page, status))
            for task in page.items:
                yield task

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(**self._options)

    async def perform(self, steps: Steps[T]) -> T:
        moves = self._exchange.moves(steps)
        outcome: Outcome = None
        while True:
            try:
                move = moves.send(outcome)
                if isinstance(move, httpx.Request):
                    outcome = await self._http.send(move, stream=move.extensions["streamed"])
                    if not outcome.is_success:
                        await outcome.aread()
                else:
                    await asyncio.sleep(move)
            except httpx.TransportError as error:
                outcome = error
            except StopIteration as finished:
                result: T = finished.value
                return result

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Client(_Base):
    """Talks to the gateway. Threads may share it. `async with` gives an `AsyncClient`."""

    run = _blocking(verbs.run)
    prompt = _blocking(verbs.prompt)
    submit = _blocking(verbs.submit)
    submit_all = _blocking(verbs.submit_all)
    wait = _blocking(verbs.wait)
    task = _blocking(verbs.task)
    tasks = _blocking(verbs.tasks)
    tree = _blocking(verbs.tree)
    trail = _blocking(verbs.trail)
    trail_after = _blocking(verbs.trail_after)
    control = _blocking(verbs.control)
    cancel = _blocking(verbs.cancel)
    pause = _blocking(verbs.pause)
    resume = _blocking(verbs.resume)
    migrate = _blocking(verbs.migrate)
    threads = _blocking(verbs.threads)
    thread = _blocking(verbs.thread)
    stop_thread = _blocking(verbs.stop_thread)
    agents = _blocking(verbs.agents)
    agent = _blocking(verbs.agent)
    tools = _blocking(verbs.tools)
    approvals = _blocking(verbs.approvals)
    approval = _blocking(verbs.approval)
    approve = _blocking(verbs.approve)
    reject = _blocking(verbs.reject)
    edit = _blocking(verbs.edit)
    respond = _blocking(verbs.respond)
    dead_letters = _blocking(verbs.dead_letters)
    retry_dead_letter = _blocking(verbs.retry_dead_letter)
    create_key = _blocking(verbs.create_key)
    keys = _blocking(verbs.keys)
    revoke_key = _blocking(verbs.revoke_key)
    fleets = _blocking(fleet_verbs.fleets)
    start_run = _blocking(fleet_verbs.start_run)
    runs = _blocking(fleet_verbs.runs)
    run_status = _blocking(fleet_verbs.run_status)
    wait_for_run = _blocking(fleet_verbs.wait_for_run)
    results = _blocking(fleet_verbs.results)
    results_after = _blocking(fleet_verbs.results_after)
    pause_run = _blocking(fleet_verbs.pause_run)
    resume_run = _blocking(fleet_verbs.resume_run)
    cancel_run = _blocking(fleet_verbs.cancel_run)
    retry_failed = _blocking(fleet_verbs.retry_failed)
    schedules = _blocking(fleet_verbs.schedules)
    schedule = _blocking(fleet_verbs.schedule)
    pause_schedule = _blocking(fleet_verbs.pause_schedule)
    resume_schedule = _blocking(fleet_verbs.resume_schedule)
    fire_schedule = _blocking(fleet_verbs.fire_schedule)

    def stream(
        self,
        agent: verbs.AgentRef,
        input: Input,
        thread: verbs.ThreadRef | None = None,
        *,
        timeout: verbs.Duration = None,
        **options: Unpack[verbs.GoalOptions],
    ) -> Stream:
        """Submits a goal, and gives its events until it ends or needs a person."""
        return Stream(self, verbs.submit_streamed(agent, input, thread, options), None, timeout)

    def follow(
        self, task: verbs.TaskRef, cursor: str | None = None, *, timeout: verbs.Duration = None
    ) -> Stream:
        """As `stream`, for a goal that was submitted with `stream=True`."""
        return Stream(self, task, cursor, timeout)

    def stream_results(
        self, run: fleet_verbs.RunRef, *, status: FinalStatus | None = None
    ) -> Iterator[JobResult]:
        """Each job as it ends, from the first, until the run is done."""
        page = None
        while not (page and page.done):
            page = self.perform(fleet_verbs.next_results(run, page, status))
            yield from page.items

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(**self._options)

    def perform(self, steps: Steps[T]) -> T:
        moves = self._exchange.moves(steps)
        outcome: Outcome = None
        while True:
            try:
                move = moves.send(outcome)
                if isinstance(move, httpx.Request):
                    outcome = self._http.send(move, stream=move.extensions["streamed"])
                    if not outcome.is_success:
                        outcome.read()
                else:
                    time.sleep(move)
            except httpx.TransportError as error:
                outcome = error
            except StopIteration as finished:
                result: T = finished.value
                return result

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> AsyncClient:
        self._twin = AsyncClient(**self._given)
        return self._twin

    async def __aexit__(self, *_: object) -> None:
        await self._twin.close()


connect = Client
