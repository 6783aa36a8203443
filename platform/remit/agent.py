"""Agents: a model, its instructions, and the tools that it may ask for."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import msgspec

from remit import hooks, options, own_tools, redaction
from remit.errors import AppError
from remit.hooks import Hooks
from remit.output import OutputType
from remit.toolsets import Listed, toolset
from remit.turn import Reply, Turn
from remit_schemas.tables import Graph

ModelFunction = Callable[[Turn], Reply | str | Awaitable[Reply | str]]


class Agent:
    kind = "agent"
    graph: Graph | None = None
    parts: Mapping[str, "Agent"] = MappingProxyType({})
    overrides: "Agent | None" = None
    """The agent that it stands in for: the code of a persona, or the agent in a pattern."""
    given: dict[str, Any]
    """The options that were passed, which override those of a persona of the same name."""

    def __new__(cls, *first: object, **given: Any) -> Self:
        agent = super().__new__(cls)
        given = dict(zip(("name", "model"), first, strict=False)) | given
        agent.given = {k: v for k, v in given.items() if k != "name" and (k, v) != ("model", None)}
        return agent

    def __init__(
        self,
        name: str,
        model: str | ModelFunction | None = None,
        *,
        system: str = "",
        tools: Sequence[Listed] = (),
        delegates: "Sequence[Agent | str]" = (),
        hand_over_to: Sequence[str] = (),
        output: Any = None,
        output_attempts: int = 3,
        fallback: str | Sequence[str] = (),
        model_settings: Mapping[str, Any] | None = None,
        context_window: int | None = None,
        description: str = "",
        category: str = "",
        version: str = "",
        default: bool = False,
        max_steps: int = 25,
        max_tool_calls: int | None = None,
        max_tokens: int | None = None,
        max_cost_usd: float | None = None,
        max_time: options.Duration | None = None,
        max_depth: int = 8,
        max_descendants: int = 100,
        attempts: int = 3,
        timeout: options.Duration = 300,
        keep_content: options.Duration | None = None,
        redact: bool | Sequence[str] = False,
        slo: Mapping[str, float] | None = None,
        before_run: Hooks = (),
        after_run: Hooks = (),
        before_model: Hooks = (),
        after_model: Hooks = (),
        before_tool: Hooks = (),
        after_tool: Hooks = (),
    ) -> None:
        """
        With no `model`, it has REMIT_DEFAULT_MODEL. `attempts` and `timeout` apply to each reply,
        and the `max_` limits to a whole task; those on tokens, cost, depth and descendants cover
        the tasks below it too. With a `version`, a task runs only under the version
        that it began with. `keep_content` is the time from a task's end until it is erased.
        """
        self.name = options.name("an agent", name)
        owner = f"{self.kind.title()} {name!r}"
        self.place = options.place()

        def unless_none(check: Callable[..., Any], option: str, value: object, *more: int) -> Any:
            return 0 if value is None else check(owner, option, value, *more)

        self.model = model if model is None or callable(model) else model_name(owner, model)
        self.fallback = [model_name(owner, each) for each in _listed(fallback)]
        self.model_settings = _settings(owner, model_settings)
        self.context_window: int = unless_none(options.count, "context_window", context_window)
        self.hand_over_to = [options.name("an agent", each) for each in _listed(hand_over_to)]
        self._equip(tools, _listed(delegates))
        self.output = None if output is None else OutputType(owner, output)
        self.output_attempts = options.count(owner, "output_attempts", output_attempts)
        self.system = options.text(owner, "system", system)
        self.description = options.text(owner, "description", description)
        self.category = options.text(owner, "category", category)
        self.version = options.text(owner, "version", version)
        self.default = default
        self.max_steps = options.count(owner, "max_steps", max_steps)
        self.max_tool_calls: int = unless_none(options.count, "max_tool_calls", max_tool_calls)
        self.max_tokens: int = unless_none(options.count, "max_tokens", max_tokens)
        self.max_cost_usd: float = unless_none(options.amount, "max_cost_usd", max_cost_usd)
        self.max_time_ms: int = unless_none(options.milliseconds, "max_time", max_time)
        self.max_depth = options.count(owner, "max_depth", max_depth)
        self.max_descendants = options.count(owner, "max_descendants", max_descendants)
        self.attempts = options.count(owner, "attempts", attempts)
        self.timeout_ms = options.milliseconds(owner, "timeout", timeout)
        self.keep_content_ms: int = unless_none(
            options.milliseconds, "keep_content", keep_content, 100
        )
        self.redact = _kinds(owner, redact)
        self.slo = _targets(owner, slo or {})
        self.before_run = hooks.listed(owner, "before_run", before_run, "turn")
        self.after_run = hooks.listed(owner, "after_run", after_run, "turn", "reply")
        self.before_model = hooks.listed(owner, "before_model", before_model, "turn")
        self.after_model = hooks.listed(owner, "after_model", after_model, "turn", "reply")
        self.before_tool = hooks.listed(owner, "before_tool", before_tool, "call", "ctx")
        self.after_tool = hooks.listed(owner, "after_tool", after_tool, "call", "ctx", "output")

    def complete(self) -> None:
        """Called when the app is put together, for whatever is checked only as a whole."""

    def _equip(self, tools: Sequence[Listed], delegates: "Sequence[Agent | str]") -> None:
        listed, self.tool_patterns = toolset(f"{self.kind.title()} {self.name!r}", tools)
        self._tools, self._delegates = list(dict.fromkeys(tools)), list(delegates)
        names = (each.name if isinstance(each, Agent) else each for each in delegates)
        self.delegates = list(dict.fromkeys(options.name("an agent", name) for name in names))
        self.tools = (
            *listed,
            *map(own_tools.delegating_to, self.delegates),
            *map(own_tools.handing_over_to, self.hand_over_to),
        )

    @property
    def named(self) -> list["Agent"]:
        """The delegates that were given as objects. The app has them wherever they are defined."""
        return [each for each in self._delegates if isinstance(each, Agent)]

    @property
    def overridden(self) -> list["Agent"]:
        return [self.overrides, *self.overrides.overridden] if self.overrides else []

    @property
    def has_model_hooks(self) -> bool:
        return bool(self.before_run or self.after_run or self.before_model or self.after_model)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


def outermost(definitions: Iterable[object]) -> list[Agent]:
    """The agents among them for which no other stands in."""
    agents = [item for item in definitions if isinstance(item, Agent)]
    hidden = {inner for agent in agents for inner in agent.overridden}
    return [agent for agent in agents if agent not in hidden]


def model_name(owner: str, model: object) -> str:
    if not isinstance(model, str) or not re.fullmatch(r"(?!function:)[\w-]+:\S+", model):
        raise AppError(
            f'{owner} has model={model!r}. Write "PROVIDER:NAME", as in "openai:gpt-5", or pass a '
            "function."
        )
    return model


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | set) else [given]


def _settings(owner: str, given: object) -> str:
    try:
        settings = msgspec.convert(given or {}, dict[str, Any])
        return msgspec.json.encode(settings, order="sorted").decode() if settings else ""
    except (TypeError, ValueError) as error:
        raise AppError(f"{owner} has model_settings that are no JSON object: {error}.") from None


def _kinds(owner: str, given: object) -> list[str]:
    kinds = redaction.KINDS * given if isinstance(given, bool) else _listed(given)
    if not all(kind in redaction.KINDS for kind in kinds):
        raise AppError(f"{owner} has redact={given!r}. Write True, or any of {redaction.KINDS}.")
    return [kind for kind in redaction.KINDS if kind in kinds]


def _targets(owner: str, given: Mapping[str, float]) -> dict[str, float]:
    targets = {name: options.amount(owner, f"slo {name}", given[name]) for name in sorted(given)}
    if targets.keys() - {"success_rate", "latency_p99_ms"} or targets.get("success_rate", 0) >= 1:
        raise AppError(f"{owner} has slo={given!r}. Give success_rate, below 1, or latency_p99_ms.")
    return targets
