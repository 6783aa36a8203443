"""Listing and searching the agents and tools that were deployed."""

from collections.abc import Mapping
from typing import NamedTuple

from remit.client.views import AgentInfo, Page, ToolInfo
from remit_gateway.access import Caller, May, Sight
from remit_gateway.gateway import Gateway
from remit_gateway.model.queries import Paging
from remit_gateway.problems import not_found
from remit_gateway.registry import T
from remit_schemas.tables import AgentDefinition, ToolSpec
from remit_schemas.topics import CATALOG, DEFINITIONS


class Wanted(NamedTuple):
    search: str | None = None
    category: str | None = None

    def fits(self, item: AgentDefinition | ToolSpec) -> bool:
        text = f"{item.name} {item.description} {item.category}".casefold()
        return all(word in text for word in (self.search or "").casefold().split()) and (
            self.category is None or self.category.casefold() == item.category.casefold()
        )


async def agents(
    gateway: Gateway, caller: Caller, paging: Paging, wanted: Wanted
) -> Page[AgentInfo]:
    sight = caller.require(May.READ)
    await gateway.follower.catch_up(DEFINITIONS)
    # A name with a slash is that of a part of a team or a workflow.
    whole = {name: each for name, each in gateway.agents.by_name.items() if "/" not in name}
    page = _page(whole, paging, wanted)
    return Page([_agent(definition, sight) for definition in page.items], page.cursor)


async def agent(
    gateway: Gateway, caller: Caller, name: str, digest: str | None = None
) -> AgentInfo:
    """Its latest definition, or the one that a task has pinned."""
    sight = caller.require(May.READ)
    await gateway.follower.catch_up(DEFINITIONS)
    known = gateway.agents
    found = known.by_key.get(digest) if digest else known.by_name.get(name)
    if found is None or found.name != name or ("/" in name and not digest):
        raise not_found("agent", name, "agents list")
    return _agent(found, sight)


async def tools(gateway: Gateway, caller: Caller, paging: Paging, wanted: Wanted) -> Page[ToolInfo]:
    caller.require(May.READ)
    await gateway.follower.catch_up(CATALOG)
    present = {name: s for name, s in gateway.tools.by_name.items() if s.status != "removed"}
    page = _page(present, paging, wanted)
    return Page([_tool(spec) for spec in page.items], page.cursor)


def _page(by_name: Mapping[str, T], paging: Paging, wanted: Wanted) -> Page[T]:
    later = sorted(name for name in by_name if name > (paging.cursor or ""))
    found = [by_name[name] for name in later if wanted.fits(by_name[name])]
    more = len(found) > paging.limit
    return Page(found[: paging.limit], found[paging.limit - 1].name if more else None)


def _agent(definition: AgentDefinition, sight: Sight) -> AgentInfo:
    return AgentInfo(
        name=definition.name,
        version=definition.version or None,
        description=definition.description or None,
        category=definition.category or None,
        model=definition.model,
        tools=[*(spec.name for spec in definition.tools), *definition.tool_patterns],
        output_schema=definition.output_schema or None,
        digest=definition.digest,
        system=definition.system if sight.requester is None else None,
        kind=definition.kind,
        graph=definition.graph,
    )


def _tool(spec: ToolSpec) -> ToolInfo:
    return ToolInfo(
        name=spec.name,
        version=spec.version or None,
        description=spec.description or None,
        category=spec.category or None,
        capability=spec.capability,
        approval=spec.approval,
        parameters=spec.parameters,
        server=spec.server or None,
        status=spec.status,
    )
