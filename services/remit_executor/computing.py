"""One run of a workflow's step. All of the app's code is here: functions, reducers, conditions."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from remit import hooks
from remit.limits import MAX_PAYLOAD_BYTES, describe, storable, too_large
from remit.redaction import redact, redact_json
from remit.runtime.service import Context, Effect, Work
from remit.turn import Reply
from remit.workflow import CallFailed, State, StepContext, Workflow
from remit.workflow.context import StepError, Strayed, Suspended, to_json
from remit.workflow.state import Misfit, Values, fields_of, joined, merged, parted, written
from remit.workflow.steps import name_of
from remit_executor.definitions import Deployed
from remit_executor.flow import WORTH_RETRYING, Flow, changes_between
from remit_executor.replies import Reading
from remit_executor.task import Task
from remit_schemas.events.workflows import END, JOIN, START
from remit_schemas.messages import (
    StepAnswers,
    StepCalls,
    StepComputed,
    StepLeads,
    StepRaises,
    StepSleeps,
)
from remit_schemas.record import Post
from remit_schemas.tables import AgentDefinition, Graph, Route, StepSpec

MAX_BRANCHES = 10_000
_TIMEOUT_MS = 300_000


class Fault(BaseException):
    """No other attempt would mend it."""


def effect(task: Task, flow: Flow, work: Work, ctx: Context[Deployed]) -> Effect:
    """The effect runs later, so it gets copies of whatever may change."""
    branch, world = flow.branches[int(work.id.partition("/")[0])], ctx.world
    pinned, failed = world.known[task.definition], branch.error
    workflow, spec = world.everyone[pinned.name], world.step(task.definition, branch.step)
    assert isinstance(workflow, Workflow)
    context = StepContext(
        branch.step,
        branch.visits.get(branch.step, 1),
        branch.failures + 1,
        StepError(failed.step, failed.error_code, failed.error) if failed else None,
        task.chat.copy(),
        task.about,
        task.progress.accepted,
        branch.item,
        branch.calls.copy(),
        list(workflow.parts),
    )
    run = _Run(
        workflow,
        pinned,
        world.graph(task.definition),
        spec,
        context,
        branch.values,
        branch.depth,
        branch.within.to if branch.within else "",
        branch.opened.to if branch.opened else "",
        branch.opened.updates if branch.opened else [],
        task.about.redact,
    )
    number, runs = branch.id, branch.runs

    def outcome(value: Any, error: BaseException | None, ms: int) -> StepComputed:
        return replace(
            run.explained(error) if error else value, branch=number, run=runs, duration_ms=ms
        )

    step = workflow.steps.get(branch.step)
    code = (step.function, *workflow.before_step, *workflow.after_step) if step else ()
    is_async = any(map(inspect.iscoroutinefunction, code))
    call = partial(run.go, hooks.call) if is_async else lambda: _to_its_end(run.go(_call_here))
    return Effect(call, is_async, spec.timeout_ms or _TIMEOUT_MS, outcome)


def _to_its_end(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """With no async function in it, it never waits, and so needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise Fault("step_failed", "It returned something to await. Declare it with `async def`.")


async def _call_here(function: hooks.Hook, *arguments: object) -> Any:
    value = function(*arguments)
    return await value if inspect.isawaitable(value) else value


@dataclass
class _Run:
    workflow: Workflow[Any]
    pinned: AgentDefinition
    graph: Graph
    spec: StepSpec
    ctx: StepContext
    values: Values
    depth: int
    join: str
    """The step at which this branch ends. Empty on the main line."""
    after_join: str
    arrived: list[list[str]]
    kinds: Sequence[str]

    async def go(self, call: Callable[..., Awaitable[Any]]) -> StepComputed:
        name = self.ctx.step
        if name == START:
            return self._leading([self._input()], self.graph.steps[0].name)
        if name == JOIN:
            return self._leading(self._of_branches(), self.after_join)
        if name == END:
            return self._answer()
        self._require_room()
        state, known = self._state(self.values), len(self.ctx.chat)
        try:
            for hook in self.workflow.before_step:
                await call(hook, state, self.ctx)
            update = await call(self.workflow.steps[name].function, state, self.ctx)
            for hook in () if self.ctx._wanted else self.workflow.after_step:
                other = await call(hook, state, self.ctx, update)
                update = update if other is None else other
        except Suspended:
            pass
        if self.ctx._wanted:  # Also if the step caught that.
            return self._waiting(self.ctx._wanted)
        values = self._clean(written(self.workflow.state, update))
        return self._leading([values], None, self.ctx.chat[known:])

    def explained(self, error: BaseException) -> StepComputed:
        code, words, retryable = "step_failed", describe(error), isinstance(error, Exception)
        match error:
            case Fault(args=(code, words)):
                pass
            case CallFailed():
                code, words = error.code, describe(error, plain=True)
                retryable = error.is_childs and code in WORTH_RETRYING
            case hooks.Halt():
                code, words, retryable = "halted", describe(error, plain=True), False
            case Misfit() | Strayed():
                code = "invalid_goal" if self.ctx.step == START else code
                words = describe(error, plain=True)
        return StepRaises(storable(code), redact(words, self.kinds), retryable)

    def _state(self, values: Values) -> State:
        state: State = self.workflow.state._of(values)
        return state

    def _clean(self, values: Values) -> Values:
        """As one object, since a field's name may tell what a bare number is."""
        return parted(redact_json(joined(values), self.kinds)) if self.kinds else values

    def _require_room(self) -> None:
        if self.depth > self.pinned.max_steps:
            words = f"The workflow had not ended after {self.depth - 1} steps. Raise max_steps."
            raise Fault("limit_exceeded", words)
        if 0 < self.spec.max_visits < self.ctx.visit:
            words = f"It had been entered {self.spec.max_visits} times. Raise max_visits."
            raise Fault("limit_exceeded", words)

    def _input(self) -> Values:
        kind, text = self.workflow.state, self.ctx.input
        fields = fields_of(kind)
        required = [name for name, field in fields.items() if field.is_required]
        is_object = text.lstrip().startswith("{") or not text.strip()
        if taker := self.graph.input or ("" if is_object or len(required) != 1 else required[0]):
            given = written(kind, {taker: text})
        else:
            try:
                given = parted(text.strip())
            except (msgspec.DecodeError, RecursionError) as error:
                names = ", ".join(fields)
                raise Misfit(f"It must be a JSON object of: {names}. {error}.") from None
            state = self._state(given)
            given = written(kind, {n: getattr(state, n) if n in fields else None for n in given})
        if missing := [name for name in required if name not in given and name not in self.values]:
            raise Misfit(f"It lacks {', '.join(missing)}.")
        return given

    def _of_branches(self) -> list[Values]:
        fields, writers = fields_of(self.workflow.state), set[str]()
        branches = [list(map(parted, updates)) for updates in self.arrived]
        for updates in branches:
            plain = {
                n for update in updates for n in update if n in fields and not fields[n].reducer
            }
            if both := plain & writers:
                words = f"Two branches set {min(both)!r}. Give it a reducer, or each its own field."
                raise Fault("state_conflict", words)
            writers |= plain
        return [update for updates in branches for update in updates]

    def _waiting(self, wanted: StepCalls | StepSleeps) -> StepComputed:
        if isinstance(wanted, StepSleeps):
            return wanted
        _require_fit("A call's arguments", [wanted.arguments])
        reason = (
            redact(storable(wanted.reason), self.kinds)
            or f"Step {self.ctx.step} of {self.pinned.name}."
        )
        return replace(wanted, tool=storable(wanted.tool)[:128], reason=reason[:2000])

    def _leading(
        self, updates: list[Values], to: str | None, posts: Sequence[Post] = ()
    ) -> StepComputed:
        """With no `to`, the step's routes decide."""
        routes, new = self.spec.routes, Values()
        ends = (END, self.join) if self.join else ()
        is_plain = to is not None or not (routes and (routes[0].when or routes[0].choose))
        route = Route([to or END]) if to or not routes else routes[0]
        # A branch that ends here needs no state, which keeps a wide split linear.
        if not (is_plain and not route.split and route.to[0] in ends):
            new = merged(self.workflow.state, self.values, updates)
        values = self.values | new
        _require_fit("The state", list(values.values()))
        state = self._state(values)
        if not is_plain:
            route = next(r for r in routes if not r.when or self._use(r.when, state))
        steps, items = self._chosen(route, state)
        to = route.join if route.split else steps[0]
        is_step = self.ctx.step not in (START, JOIN)
        update = joined(updates[0]) if self.join and is_step and updates[0] else ""
        _require_fit("Its update", [update])
        _require_fit("The items of its split", items)
        changes = [] if to in ends and not route.split else changes_between(self.values, new)
        clean = [Post(p.sender, redact(p.text, self.kinds), p.audience) for p in posts]
        split = (route.split, steps, route.needs, items) if route.split else ()
        return StepLeads(to, update, changes, clean, *split)

    def _use(self, function: str, state: State) -> Any:
        try:
            return self.workflow.steps[self.ctx.step].functions[function](state, self.ctx)
        except Suspended:
            raise Fault("step_failed", f"Its route {function} acts. Only a step may.") from None

    def _chosen(self, route: Route, state: State) -> tuple[list[str], list[str]]:
        """The steps that come next and, for `each`, their items."""
        if not route.choose:
            return route.to, []
        chosen = self._use(route.choose, state)
        if route.is_each:
            if isinstance(chosen, str | Mapping):
                raise Misfit(
                    f"Its split was given a {type(chosen).__name__}. Give a list of items."
                )
            items = [redact_json(to_json(i), self.kinds) for i in islice(chosen, MAX_BRANCHES + 1)]
            if len(items) > MAX_BRANCHES:
                words = f"Its split has over {MAX_BRANCHES:,} items. Use a fleet."
                raise Fault("limit_exceeded", words)
            return route.to * len(items), items
        is_many = route.split and not isinstance(chosen, str)
        names = set(map(name_of, chosen if is_many else [chosen]))
        if stray := names.difference(route.to):
            raise Misfit(f"Its route chose {min(stray)!r}, which is none of {', '.join(route.to)}.")
        return [name for name in route.to if name in names], []

    def _answer(self) -> StepComputed:
        try:
            value = self.workflow.result(self._state(self.values), self.ctx)
        except Suspended:
            raise Fault("step_failed", "Its output function acts. Only a step may.") from None
        if not isinstance(value, str | Reply):
            value = Reply(output=msgspec.json.decode(to_json(value)))
        answer = Reading(0, 0, self.kinds).outcome(value, None, 0)
        if answer.error_code:
            raise Fault(answer.error_code.replace("model_error", "step_failed"), answer.error)
        return StepAnswers(answer)


def _require_fit(what: str, texts: list[str]) -> None:
    if sum(map(len, texts)) * 4 > MAX_PAYLOAD_BYTES and too_large("".join(texts)):
        words = f"{what} would be over the limit of {MAX_PAYLOAD_BYTES:,} bytes. Keep references."
        raise Fault("payload_too_large", words)
