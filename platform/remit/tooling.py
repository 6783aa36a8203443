"""Tools: plain functions that an agent may ask for, and that run only with a verdict."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    NamedTuple,
    ParamSpec,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

import msgspec
from pydantic import Field

from remit import hooks, options
from remit.errors import AppError, RemitError
from remit.signature import Signature, context_parameter
from remit_schemas.tables import Approval, ToolSpec

P = ParamSpec("P")
R = TypeVar("R")
_DECISIONS = ["approve", "reject", "edit", "respond"]


@dataclass(frozen=True)
class ToolContext:
    """A parameter of this type is filled in by Remit, and hidden from the model."""

    task_id: str = ""
    idempotency_key: str = ""
    """The same for each attempt at one call. Give it to the outside system."""
    scope: Mapping[str, str] = field(default_factory=dict)
    requested_by: str | None = None
    _context: str = field(default="", repr=False)
    agent: str = ""
    credentials: Any = field(default=None, repr=False)
    """What the tool's `credentials` function gave for this call."""
    root_task_id: str = ""
    """The goal's own task: the same for every task below it."""

    @cached_property
    def context(self) -> Any:
        """The goal's evidence. An empty dict if it has none."""
        return msgspec.json.decode(self._context or "{}")


@dataclass(frozen=True)
class Found:
    """From a reconcile function: the interrupted call did happen, with this result."""

    output: Any = None


@dataclass(frozen=True)
class Voided:
    """From a reconcile function: the call did not happen, and its key is now refused for good."""


class Options(TypedDict, total=False):
    name: str
    description: str
    capability: str
    approval: Literal["required", "confirm"] | None
    decisions: Sequence[Literal["approve", "reject", "edit", "respond"]]
    idempotent: bool
    reconcile: Callable[..., Any] | None
    timeout: options.Duration
    attempts: int
    concurrency: int | None
    version: str
    category: str
    credentials: Callable[[ToolContext], Any] | None
    before_tool: hooks.Hooks
    after_tool: hooks.Hooks


class Callbacks(NamedTuple):
    before: tuple[hooks.Hook, ...] = ()
    after: tuple[hooks.Hook, ...] = ()

    @classmethod
    def of(cls, owner: str, given: Mapping[str, Any]) -> "Callbacks":
        return cls(
            hooks.listed(owner, "before_tool", given.get("before_tool", ()), "call", "ctx"),
            hooks.listed(owner, "after_tool", given.get("after_tool", ()), "call", "ctx", "output"),
        )

    def around(self, inner: "Callbacks") -> "Callbacks":
        return Callbacks(self.before + inner.before, inner.after + self.after)


def credentials_function(owner: str, given: Any) -> hooks.Hook | None:
    if given is not None and not callable(given):  # It may be a token, so it is not quoted.
        raise AppError(f"{owner} has credentials= that is no function. Give a function of (ctx).")
    return given and hooks.listed(owner, "credentials", given, "ctx")[0]


def approval_of(owner: str, given: Any) -> Approval:
    if given not in (None, "required", "confirm"):
        raise AppError(
            f'{owner} has approval={given!r}. Write "required", or "confirm" to let the requester '
            "approve too."
        )
    level: Approval = given or "none"
    return level


def strictest(*levels: Approval) -> Approval:
    return "required" if "required" in levels else "confirm" if "confirm" in levels else "none"


def refuse_unknown(owner: str, given: Mapping[str, Any], known: Collection[str]) -> None:
    if unknown := given.keys() - set(known):
        raise AppError(
            f"{owner} has the unknown option {min(unknown)!r}. Choose from: {', '.join(known)}."
        )


class Tool(Generic[P, R]):
    """Made by `@tool`. Calling it calls the function, with no policy: for unit tests."""

    def __init__(
        self,
        function: Callable[P, R],
        service: Literal["tools", "memory", "approvals", "executor"] = "tools",
        **given: Unpack[Options],
    ) -> None:
        if not inspect.isroutine(function):
            raise AppError(
                f"@tool got {function!r}, which is no function. Pass options by name, as in "
                '@tool(name="refund").'
            )
        self.function: Callable[P, R] = function
        self.name = options.name("a tool", given.get("name", function.__name__))
        owner = f"Tool {self.name!r}"
        self.place = options.place()
        _check(owner, function, given)
        self.signature = Signature(self.name, function, ToolContext)
        self.idempotent = given.get("idempotent", False)
        self.reconcile = given.get("reconcile")
        self.reconcile_context = self.reconcile and self._fit_reconcile(owner, self.reconcile)
        self.timeout_ms = options.milliseconds(owner, "timeout", given.get("timeout", 60))
        self.attempts = options.count(owner, "attempts", given.get("attempts", 3))
        limit = given.get("concurrency")
        self.concurrency = None if limit is None else options.count(owner, "concurrency", limit)
        self.callbacks = Callbacks.of(owner, given)
        self.credentials = credentials_function(owner, given.get("credentials"))
        called = self.credentials or any(self.callbacks)
        description = given.get("description", inspect.getdoc(function) or "")
        self.spec = ToolSpec(
            name=self.name,
            description=options.text(owner, "description", description),
            parameters=self.signature.schema,
            capability=options.capability(owner, given.get("capability", self.name)),
            approval=approval_of(owner, given.get("approval")),
            service=service,
            reads_context=bool(self.signature.context or self.reconcile_context or called),
            decisions=list(given.get("decisions", ())),
            version=options.text(owner, "version", given.get("version", "")),
            category=options.text(owner, "category", given.get("category", "")),
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    def _fit_reconcile(self, owner: str, reconcile: Callable[..., Any]) -> str | None:
        """Gives the name of its context parameter."""
        try:
            context = context_parameter(reconcile, ToolContext)
            names = [*self.signature.names, *filter(None, [context])]
            inspect.signature(reconcile).bind(**dict.fromkeys(names))
        except (TypeError, NameError) as error:
            raise AppError(
                f"{owner} has a reconcile function that does not fit ({error}). Give it the "
                "tool's parameters, and `ctx: ToolContext` for the key."
            ) from None
        return context


def _check(owner: str, function: Callable[..., Any], given: Options) -> None:
    refuse_unknown(owner, given, Options.__annotations__)
    chosen = given.get("decisions", ["approve"])
    if not isinstance(chosen, list | tuple) or not {"approve"} <= set(chosen) <= set(_DECISIONS):
        raise AppError(
            f'{owner} has decisions={chosen!r}. List "approve", and any of {_DECISIONS[1:]}.'
        )
    if not isinstance(given.get("idempotent", False), bool):
        raise AppError(f"{owner} has idempotent={given['idempotent']!r}. Write True or False.")
    if given.get("idempotent") and given.get("reconcile"):
        raise AppError(f"{owner} is idempotent, so it simply runs again. Remove reconcile=.")
    if "attempts" in given and not (given.get("idempotent") or given.get("reconcile")):
        raise AppError(
            f"{owner} has attempts=, but only a tool that is safe to repeat is retried. "
            "Add idempotent=True if it is, or remove attempts=."
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise AppError(f"{owner} is a generator. Return its result instead of yielding it.")


@overload
def tool(function: Callable[P, R], /, **given: Unpack[Options]) -> Tool[P, R]: ...
@overload
def tool(**given: Unpack[Options]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **given: Unpack[Options]) -> Any:
    """Makes a tool of a function, sync or async. Its type hints give the arguments' schema."""
    return partial(Tool, **given) if function is None else Tool(function, **given)


@partial(Tool, service="approvals")
def ask_person(question: Annotated[str, Field(min_length=1, max_length=65_536)]) -> str:
    """Ask a person, and wait for the answer. Use it for what no other tool can tell you."""
    raise RemitError(
        "Remit itself carries this out. Add it to an agent's tools instead of calling it."
    )
