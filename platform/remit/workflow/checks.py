"""Finds what is wrong with a workflow's graph, before any task runs."""

from collections.abc import Iterable, Iterator, Mapping

from remit.yaml_file import suggest
from remit_schemas.events.workflows import END
from remit_schemas.tables import Graph, Route, StepSpec

Steps = Mapping[str, StepSpec]


def faults(graph: Graph) -> Iterator[tuple[str, str]]:
    """Each with the step at which it lies. Only the first is sure to be true."""
    steps, start = {step.name: step for step in graph.steps}, graph.steps[0].name
    for step in graph.steps:
        for name in filter(None, (*_next(step), graph.on_error)):
            if name != END and name not in steps:
                yield step.name, f"There is no step {name!r} to go to. {suggest(name, steps)}"
        for route in step.routes:
            if route.split and not route.join:
                yield step.name, f"The split {route.split!r} has no join. Add .join(STEP or END)."
        if step.routes and step.routes[-1].when:
            yield step.name, "If no condition holds, it has nowhere to go. Add .to(STEP or END)."
    splits: set[str] = set()
    for step in graph.steps:
        for route in (route for route in step.routes if route.split):
            if route.split in splits:
                yield step.name, f"Two splits are named {route.split!r}. Rename one of them."
            splits.add(route.split)
            yield from ((step.name, fault) for fault in _of_split(step.name, route, steps))
    reached = _reached(filter(None, (start, graph.on_error)), steps)
    for name in steps:
        if name not in reached:
            yield name, "No step leads to it. Add a route to it, or remove it."
    if not any(not steps[name].routes or END in _next(steps[name]) for name in reached):
        yield start, "No way leads from it to the end. Add a route to END."


def _of_split(origin: str, route: Route, steps: Steps) -> Iterator[str]:
    if stray := {route.join, END}.intersection(route.to):
        yield f"The split {route.split!r} has {min(stray)!r} as a branch. A branch comes before it."
    elif origin in _reached(route.to, steps, route.join):
        yield (
            f"A branch of {route.split!r} leads back to {origin!r} and passes the join by. Let it "
            f"end, and go back from {route.join!r}."
        )
    elif route.join != END:
        within = (steps[name] for name in _reached(route.to, steps, route.join))
        for inner in (each for step in within for each in step.routes if each.split):
            if route.join in _reached(inner.to, steps, inner.join):
                yield (
                    f"A branch of {inner.split!r} leads to {route.join!r}, which follows the join "
                    f"of {route.split!r}, and so would run twice. Let it end at its own join."
                )


def _next(step: StepSpec) -> list[str]:
    ways = (name for route in step.routes for name in (*route.to, route.join))
    return list(filter(None, (*ways, step.on_error)))


def _reached(starts: Iterable[str], steps: Steps, barrier: str = END) -> set[str]:
    found: set[str] = set()
    ahead = list(starts)
    while ahead:
        if (name := ahead.pop()) not in found and name not in (barrier, END):
            found.add(name)
            ahead += _next(steps[name])
    return found
