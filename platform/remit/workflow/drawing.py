"""A workflow's graph as a Mermaid flowchart."""

from collections.abc import Iterable, Iterator

from remit_schemas.events.workflows import END
from remit_schemas.tables import Graph, Route, StepSpec

_SHAPES = {"function": "[{}]", "tool": "[/{}/]", "wait": "(({}))"}


def flowchart(lines: Iterable[str]) -> str:
    return "\n    ".join(["flowchart TD", *lines])


def lines_of(graph: Graph) -> Iterator[str]:
    return _Drawing(graph).lines()


class _Drawing:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._steps = graph, {step.name: step for step in graph.steps}
        # Numbers, because a step may be named like one of Mermaid's words.
        self._ids = {step.name: f"s{n}" for n, step in enumerate(graph.steps)} | {END: "done"}
        self._ends: dict[str, dict[str, None]] = {}
        """Where each step's branches end: at joins, or at the workflow's end."""
        self._joins: dict[str, str] = {}
        for name in filter(None, (graph.steps[0].name, graph.on_error)):
            self._follow(name, END, "done")

    def _follow(self, name: str, barrier: str, end: str) -> None:
        ahead = [name]
        while ahead:
            name = ahead.pop()
            if name in (END, barrier, "") or end in self._ends.setdefault(name, {}):
                continue
            self._ends[name][end], self._joins[end] = None, barrier
            ahead.append(self._steps[name].on_error)
            for number, route in enumerate(self._steps[name].routes):
                ahead += [route.join] if route.split else route.to
                for first in route.to if route.split else ():
                    self._follow(first, route.join, f"{self._ids[name]}j{number}")

    def lines(self) -> Iterator[str]:
        yield from (
            "begin([start])",
            "done([end])",
            f"begin --> {self._ids[self._graph.steps[0].name]}",
        )
        for step in self._graph.steps:
            calls = f"<br>{step.kind} {step.target}" if step.target else ""
            shape = _SHAPES.get(step.kind, "[[{}]]")
            yield self._ids[step.name] + shape.format(f'"{step.name}{calls}"')
            for number, route in enumerate(step.routes or [Route([END])]):
                yield from self._route(step, number, route)
            if step.on_error:
                yield from self._arrows(step, self._ids[step.name], step.on_error, "error", "-.->")
        if self._graph.on_error:
            yield f'failed(["any error"]) -.-> {self._ids[self._graph.on_error]}'

    def _route(self, step: StepSpec, number: int, route: Route) -> Iterator[str]:
        here = self._ids[step.name]
        label = _label(route.when) or "otherwise" * bool(number)
        if route.when and len(step.routes) > 2:  # Their order decides.
            label = f"{number + 1}: {label}"
        if not route.split:
            for name in route.to:
                yield from self._arrows(step, here, name, label or _label(route.choose))
            return
        split, join = f"{here}p{number}", f"{here}j{number}"
        how = "each" if route.is_each else "some" if route.choose else "split"
        yield f'{here} -->{_edge(label)} {split}{{{{"{how}: {route.split}"}}}}'
        yield from (f"{split} --> {self._ids[name]}" for name in route.to)
        yield f'{join}{{{{"join {route.needs or "all"}"}}}}'
        yield from self._arrows(step, join, route.join, "")

    def _arrows(
        self, step: StepSpec, tail: str, to: str, label: str, arrow: str = "-->"
    ) -> Iterator[str]:
        ends = self._ends[step.name]
        heads = (end if to in (END, self._joins[end]) else self._ids[to] for end in ends)
        return (f"{tail} {arrow}{_edge(label)} {head}" for head in dict.fromkeys(heads))


def _label(function: str) -> str:
    """A lambda's made-up name says only where it leads."""
    return function.rstrip("'").partition(":")[0]


def _edge(label: str) -> str:
    return f'|"{label}"|' if label else ""
