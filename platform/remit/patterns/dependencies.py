"""Plans whose items depend on each other. A ValueError is meant for the model that wrote one."""

from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated

from pydantic import Field

Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,40}$")]


def waves(
    items: Sequence[tuple[str, Collection[str]]], earlier: Collection[str]
) -> list[list[str]]:
    """The ids, in groups that can run side by side. An item is an id, and the ids that it needs."""
    graph: dict[str, Collection[str]] = {}
    for id, needs in items:
        if id in graph or id in earlier:
            raise ValueError(f"The id {id!r} is used twice. Give each its own")
        graph[id] = [need for need in needs if need not in earlier]
    for id, needs in graph.items():
        if unknown := set(needs) - graph.keys():
            raise ValueError(f"{id!r} needs {min(unknown)!r}, and nothing before it has that id")
    sorter, found = TopologicalSorter(graph), []
    try:
        sorter.prepare()
    except CycleError as error:
        raise ValueError(f"These wait for each other: {', '.join(error.args[1])}") from None
    while ready := sorter.get_ready():
        found.append([id for id in graph if id in ready])
        sorter.done(*ready)
    return found
