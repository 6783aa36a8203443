"""How a workflow is put together."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import Any, Generic, TypedDict, Unpack, overload

from remit import hooks, options
from remit.agent import Agent
from remit.errors import AppError
from remit.hooks import Hooks
from remit.tooling import Tool, ask_person, refuse_unknown
from remit.toolsets import Listed, Use, toolset
from remit.workflow import checks
from remit.workflow.context import StepContext
from remit.workflow.drawing import flowchart, lines_of
from remit.workflow.state import (
    Misfit,
    State,
    Update,
    as_json,
    field_of,
    fields_of,
    joined,
    parted,
    schema_of,
)
from remit.workflow.steps import Function, Of, S, Step, name_of, with_context
from remit.yaml_file import suggest
from remit_schemas.tables import Graph, StepSpec

Body = Of[S, Update | Awaitable[Update]]
Output = str | Callable[[Any, S], Update] | None


class Common(TypedDict, total=False):
    """The options of an `Agent` that a workflow and a team have too."""

    model: str | None
    description: str
    category: str
    version: str
    default: bool
    max_tool_calls: int | None
    max_tokens: int | None
    max_cost_usd: float | None
    max_time: options.Duration | None
    max_depth: int
    max_descendants: int
    keep_content: options.Duration | None
    redact: bool | Sequence[str]
    slo: Mapping[str, float] | None
    before_tool: Hooks
    after_tool: Hooks


class StepOptions(TypedDict, total=False):
    name: str
    attempts: int
    backoff: options.Duration
    timeout: options.Duration
    max_visits: int


class Workflow(Agent, Generic[S]):
    kind = "workflow"

    def __init__(
        self,
        name: str,
        state: type[S],
        *,
        input: str | None = None,
        output: str | Of[S, object] | None = None,
        tools: Sequence[Listed] = (),
        delegates: Sequence[Agent | str] = (),
        parts: Sequence[Agent] = (),
        keeps_state: bool = True,
        max_steps: int = 100,
        max_parallel: int = 64,
        before_step: Hooks = (),
        after_step: Hooks = (),
        **common: Unpack[Common],
    ) -> None:
        """
        `input` names the field that takes a goal's text; else the input is a JSON object of fields.
        `output` is a field or a function that gives the result; else that is the whole state.
        `tools` and `delegates` are for steps that act through their context. `parts` are agents
        that act under the workflow's own name and grants. With `keeps_state`, a task in a thread
        begins with the state in which the last one ended.
        """
        self._owner = owner = f"{self.kind.title()} {name!r}"
        refuse_unknown(owner, common, Common.__annotations__)
        if callable(common.get("model")):
            raise AppError(
                f"{owner} has a function for its model. Give that to each of its agents."
            )
        given: Common = {"max_descendants": 10_000, **common}
        super().__init__(name, tools=tools, delegates=delegates, max_steps=max_steps, **given)
        if not (isinstance(state, type) and issubclass(state, State)):
            raise AppError(f"{owner} has state={state!r}. Give a subclass of remit.State.")
        self.state, self.steps = state, dict[str, Step[S]]()
        self.input = self._field(owner, input) if input is not None else ""
        self.result = self._result(output)
        self.parts = {part.name: part for part in parts}
        if len(self.parts) < len(parts):
            raise AppError(f"{owner} has two parts of one name. Rename one of them.")
        self.before_step = hooks.listed(owner, "before_step", before_step, "state", "ctx")
        self.after_step = hooks.listed(owner, "after_step", after_step, "state", "ctx", "update")
        self._parallel = options.count(owner, "max_parallel", max_parallel)
        self._keeps_state, self._start, self._on_error = keeps_state, "", ""

    @overload
    def step(self, function: Body[S], /, **given: Unpack[StepOptions]) -> Step[S]: ...
    @overload
    def step(self, /, **given: Unpack[StepOptions]) -> Callable[[Body[S]], Step[S]]: ...
    def step(self, function: Any = None, /, **given: Unpack[StepOptions]) -> Any:
        """Adds a function, sync or async. It may run more than once, so it acts through `ctx`."""
        if function is None:
            return partial(self.step, **given)
        name = getattr(function, "__name__", "")
        if name == "<lambda>" and "name" not in given:
            raise AppError(f"{self._owner} has a lambda for a step. Give it a name=.")
        body = with_context(f"Step {given.get('name', name)!r}", "function", function, True)
        return self._add(name, "function", "", body, given)

    def run(
        self,
        agent: Agent | str,
        *,
        input: Of[S, object] | None = None,
        output: Output[S] = None,
        reason: str | Of[S, str] = "",
        **given: Unpack[StepOptions],
    ) -> Step[S]:
        """Adds a step that runs an agent, a team or a workflow as a child task.

        With no `input` it is given the whole state, and with no `output` its answer is dropped.
        """
        if not isinstance(agent, Agent | str):
            raise AppError(f"{self._owner} runs {agent!r}. Give an agent, a team or a workflow.")
        name, kind = (agent, "agent") if isinstance(agent, str) else (agent.name, agent.kind)
        owner = f"Step {given.get('name', name)!r}"
        read = with_context(owner, "input", input or partial(_state_for, agent))
        body = self._acting(owner, lambda s, ctx: ctx.run(agent, read(s, ctx)), output, reason)
        if name not in self.parts:
            self._delegates.append(agent)
        return self._add(name, kind, name, body, given)

    def call(
        self,
        tool: Tool[..., Any] | Use | str,
        *,
        input: Of[S, Mapping[str, object]] | None = None,
        output: Output[S] = None,
        reason: str | Of[S, str] = "",
        name: str = "",
        max_visits: int | None = None,
    ) -> Step[S]:
        """Adds a step that calls a tool. With no `input`, it gets the fields that it names."""
        (use,) = toolset(self._owner, [tool]).patterns.uses
        self._tools.append(tool)
        target = use.name or use.pattern
        owner = f"Step {name or target!r}"
        if input is None and not isinstance(use.target, Tool):
            raise AppError(f"{owner} calls a tool by its name. Give the arguments with input=.")
        names = use.target.signature.names if isinstance(use.target, Tool) else []
        shared = [each for each in names if each in fields_of(self.state)]
        read = with_context(owner, "input", input or (lambda s: {n: getattr(s, n) for n in shared}))
        body = self._acting(owner, lambda s, ctx: ctx.call(target, **read(s, ctx)), output, reason)
        given: StepOptions = {} if max_visits is None else {"max_visits": max_visits}
        return self._add(name or target, "tool", target, body, given)

    def wait(
        self, name: str, duration: options.Duration | Of[S, options.Duration | datetime]
    ) -> Step[S]:
        """Adds a step that waits that long, or until the time that a function gives."""
        if not callable(duration):
            options.milliseconds(f"Step {name!r}", "duration", duration, years=100)
        given = duration if callable(duration) else lambda state: duration
        read = with_context(f"Step {name!r}", "duration", given)
        return self._add(name, "wait", "", lambda state, ctx: ctx.sleep(read(state, ctx)), {})

    def start(self, *steps: Step[S]) -> None:
        """Begins with the first step, and leads from each to the next."""
        if self._start or not steps:
            raise AppError(f"{self._owner} needs one start. Call start(STEP, ...) once.")
        self._start = name_of(steps[0])
        for step, following in pairwise(steps):
            step.to(following)

    def on_error(self, step: Step[S] | str) -> None:
        """Goes there from any failure that has no route of its own."""
        self._on_error = name_of(step)

    def drawing(self) -> str:
        """A Mermaid flowchart."""
        self.complete()
        assert self.graph
        return flowchart(lines_of(self.graph))

    def complete(self) -> None:
        if self._start not in self.steps:
            unknown = f"starts at {self._start!r}. {suggest(self._start, self.steps)}"
            fault = unknown if self._start else "has no start. Call its start(STEP)."
            raise AppError(f"{self.place}: {self._owner} {fault}")
        specs = sorted((s.spec for s in self.steps.values()), key=lambda s: s.name != self._start)
        facts = self._on_error, self._parallel, schema_of(self.state), self.input
        self.graph = Graph(specs, *facts, self._keeps_state)
        for name, fault in checks.faults(self.graph):
            raise AppError(f"{self.steps[name].place}: Step {name!r} of {self.name!r}: {fault}")
        tools, delegates = [*self._tools, ask_person], list(self._delegates)
        for part in self.parts.values():
            part.complete()
            if part.before_tool or part.after_tool:
                raise AppError(
                    f"{part.place}: The part {part.name!r} has callbacks for tools, but acts as "
                    f"{self.name!r}. Give them to the workflow."
                )
            tools, delegates = tools + part._tools, delegates + part._delegates
        self._equip(tools, delegates)

    def _add(
        self, name: str, kind: str, target: str, function: Function, given: StepOptions
    ) -> Step[S]:
        name = options.name("a step", given.get("name", name))
        owner = f"Step {name!r}"
        refuse_unknown(owner, given, StepOptions.__annotations__)
        if name in self.steps:
            raise AppError(f"{self._owner} has two steps named {name!r}. Give one another name=.")
        timeout, visits = given.get("timeout"), given.get("max_visits")
        spec = StepSpec(
            name,
            kind,
            target,
            attempts=options.count(owner, "attempts", given.get("attempts", 1)),
            backoff_ms=options.milliseconds(owner, "backoff", given.get("backoff", 0.5)),
            timeout_ms=0 if timeout is None else options.milliseconds(owner, "timeout", timeout),
            max_visits=0 if visits is None else options.count(owner, "max_visits", visits),
        )
        self.steps[name] = Step(spec, function)
        return self.steps[name]

    def _field(self, owner: str, name: str) -> str:
        try:
            return field_of(self.state, name).name
        except Misfit as error:
            raise AppError(f"{owner} names a field that is missing. {error}") from None

    def _result(self, output: Any) -> Function:
        if isinstance(output, str):
            name = self._field(self._owner, output)
            return lambda state, ctx: getattr(state, name)
        return with_context(self._owner, "output", output or (lambda state: state))

    def _acting(self, owner: str, act: Function, output: Output[S], reason: object) -> Function:
        store = self._storing(owner, output)
        why = with_context(owner, "reason", reason if callable(reason) else lambda state: reason)

        def body(state: S, ctx: StepContext) -> Update:
            ctx.reason, ctx._is_only_call = str(why(state, ctx)), True
            answer = act(state, ctx)
            ctx._is_only_call = False
            return store(answer, state)

        return body

    def _storing(self, owner: str, output: Output[S]) -> Callable[[Any, S], Update]:
        if output is None:
            return lambda answer, state: None
        if isinstance(output, str):
            name = self._field(owner, output)
            return lambda answer, state: {name: answer}
        return hooks.listed(owner, "output", output, "answer", "state")[0]


def _state_for(agent: Agent | str, state: State) -> str:
    """Another workflow gets the fields that it has too."""
    if not isinstance(agent, Workflow) or agent.input:
        return as_json(state)
    theirs = fields_of(agent.state)
    return joined({name: text for name, text in parted(as_json(state)).items() if name in theirs})
