"""A workflow's steps, and the ways on from each."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Generic, Literal, Protocol, Self, TypeVar

from msgspec.structs import replace

from remit import options
from remit.errors import AppError
from remit.workflow.context import StepContext
from remit.workflow.state import State
from remit_schemas.tables import Route, StepSpec

S = TypeVar("S", bound=State)
T = TypeVar("T")

_In = TypeVar("_In", contravariant=True)
_Out = TypeVar("_Out", covariant=True)


class _OfBoth(Protocol[_In, _Out]):
    """Beside a second `Callable`, mypy would take a lambda's state for `Any`."""

    def __call__(self, state: _In, ctx: StepContext, /) -> _Out: ...


Of = Callable[[S], T] | _OfBoth[S, T]
"""A function of the state, and if it wishes of the context too."""
Function = Callable[[Any, StepContext], Any]


def with_context(owner: str, option: str, given: Any, may_be_async: bool = False) -> Function:
    """The function, as one that takes both."""
    if inspect.iscoroutinefunction(given) and not may_be_async:
        raise AppError(f"{owner} has an async {option}. Give a plain function.")
    # A second parameter with a default may be a loop's variable, caught in a lambda.
    if _takes(given, 1) and list(inspect.signature(given).parameters)[1:2] != ["ctx"]:
        if not inspect.iscoroutinefunction(given):
            return lambda state, ctx: given(state)

        async def function(state: State, ctx: StepContext) -> Any:
            return await given(state)

        return function
    if not _takes(given, 2):
        raise AppError(
            f"{owner} has {option}={given!r}. Give a function of (state, ctx) or (state)."
        )
    both: Function = given
    return both


def _takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError):
        return False
    return True


def name_of(step: "Step[Any] | str") -> str:
    if not isinstance(step, Step | str):
        raise AppError(f"{step!r} is no step. Give a step of the workflow, its name, or END.")
    return step if isinstance(step, str) else step.name


class Step(Generic[S]):
    """Calling it calls its function, for unit tests."""

    def __init__(self, spec: StepSpec, function: Function) -> None:
        self.spec, self.name, self.function = spec, spec.name, function
        self.functions: dict[str, Function] = {}
        """Those that its routes name."""
        self.place = options.place()
        self._owner = f"Step {spec.name!r}"

    def __call__(self, state: S, ctx: StepContext | None = None) -> Any:
        return self.function(state, ctx or StepContext(self.name))

    def __repr__(self) -> str:
        return f"<step {self.name}>"

    def to(
        self,
        *steps: "Step[S] | str",
        when: Of[S, object] | None = None,
        choose: "Of[S, Step[S] | str] | None" = None,
    ) -> Self:
        """Goes on to the step, or to the one that `choose` gives. The first `when` to hold wins."""
        if not steps or (len(steps) > 1 and not choose):
            raise AppError(
                f"{self._owner} goes to {len(steps)} steps. Name one, pick among them with "
                "choose=, or run them side by side with split()."
            )
        self._add(Route(list(map(name_of, steps))), when, choose)
        return self

    def split(
        self,
        *steps: "Step[S] | str",
        name: str = "",
        when: Of[S, object] | None = None,
        choose: "Of[S, Iterable[Step[S] | str]] | None" = None,
    ) -> "Split[S]":
        """Runs the steps side by side: all of them, or those that `choose` gives."""
        names = list(map(name_of, steps))
        if not names or len(set(names)) < len(names):
            raise AppError(f"{self._owner} splits into {names}. Name each branch's step once.")
        return Split(self, self._add(Route(names, split=self._split_name(name)), when, choose))

    def each(
        self,
        items: Of[S, Iterable[object]],
        step: "Step[S] | str",
        *,
        name: str = "",
        when: Of[S, object] | None = None,
    ) -> "Split[S]":
        """Runs the step side by side for each item, which it finds in `ctx.item`."""
        route = Route([name_of(step)], split=self._split_name(name), is_each=True)
        return Split(self, self._add(route, when, items))

    def on_error(self, step: "Step[S] | str") -> Self:
        """Goes there if the last attempt fails, or a split from this step does."""
        self.spec = replace(self.spec, on_error=name_of(step))
        return self

    def _split_name(self, given: str) -> str:
        earlier = sum(bool(route.split) for route in self.spec.routes)
        made_up = f"{self.name}-{earlier + 1}" if earlier else self.name
        return options.name("a split", given) if given else made_up

    def _add(self, route: Route, when: Any, choose: Any) -> int:
        routes = self.spec.routes
        if routes and not routes[-1].when:
            raise AppError(
                f"{self._owner} always goes to {' or '.join(routes[-1].to)}, so a later route is "
                "never taken. Put the route without when= last, or use split()."
            )
        names = {
            option: self._keep(option, function, route)
            for option, function in (("when", when), ("choose", choose))
            if function is not None
        }
        self.spec = replace(self.spec, routes=[*routes, replace(route, **names)])
        return len(routes)

    def _keep(self, option: str, function: Any, route: Route) -> str:
        """A waiting task finds it by this name, so it must not depend on the order of routes."""
        name = getattr(function, "__name__", "")
        name = name if name.isidentifier() else f"{option}: {', '.join(route.to)}"
        while name in self.functions:
            name += "'"
        self.functions[name] = with_context(self._owner, option, function)
        return name


class Split(Generic[S]):
    def __init__(self, origin: Step[S], index: int) -> None:
        self._origin, self._index = origin, index

    def join(self, step: Step[S] | str, *, wait: Literal["all", "any"] | int = "all") -> Step[S]:
        """Goes on there once that many branches have ended. Gives the step that split."""
        routes = list(self._origin.spec.routes)
        route = routes[self._index]
        owner = f"The join of {route.split!r}"
        if route.join:
            raise AppError(f"{owner} is given twice. Keep one.")
        if isinstance(wait, str) and wait not in ("all", "any"):
            raise AppError(f'{owner} has wait={wait!r}. Write "all", "any" or a number.')
        needs = int(wait == "any") if isinstance(wait, str) else options.count(owner, "wait", wait)
        if needs > len(route.to) and not route.is_each:
            raise AppError(f"{owner} waits for {needs} of {len(route.to)} branches. Lower wait=.")
        routes[self._index] = replace(route, join=name_of(step), needs=needs)
        self._origin.spec = replace(self._origin.spec, routes=routes)
        return self._origin
