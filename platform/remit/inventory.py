"""All the tools of an app, local or on MCP servers, with each agent's options for them.

A tool has one *real name*, which policy and callbacks see, whatever a server's `rename` or an
agent's `use` calls it. Making an inventory checks the app, and reaches no server.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import permutations
from typing import Annotated, Any

from msgspec import structs
from pydantic import Field

from remit import memory_tools
from remit.app import App
from remit.catalog import SEARCH_TOOL, picks
from remit.errors import AppError, RemitError
from remit.mcp import McpServer, may_match
from remit.mcp_file import read_servers
from remit.own_tools import message_agent
from remit.tooling import Tool, ask_person, strictest
from remit.toolsets import Use
from remit.wildcards import matches
from remit.yaml_file import suggest
from remit_schemas.tables import ToolSpec


@partial(Tool, name=SEARCH_TOOL, idempotent=True)
def search_tools(
    query: Annotated[str, Field(min_length=1, max_length=1000)],
    limit: Annotated[int, Field(ge=1, le=20)] = 5,
) -> list[dict[str, str]]:
    """Find more tools by a few words on what they do. You can then call those that it returns."""
    raise RemitError("Remit itself carries this out. List tools with `use(..., search=True)`.")


BUILT_IN: dict[str, Tool[..., Any]] = {
    tool.name: tool for tool in (*memory_tools.ALL, ask_person, search_tools, message_agent)
}


class Inventory:
    def __init__(self, app: App) -> None:
        self.agents = app.agents
        self.uses = {name: agent.tool_patterns.uses for name, agent in app.agents.items()}
        targets = [each.target for uses in self.uses.values() for each in uses]
        declared = [*app.definitions, *targets, *read_servers(app.folder, app.definitions)]
        self.servers = _servers(each for each in declared if isinstance(each, McpServer))
        self.tools = dict(app.tools)
        self.renamed: dict[str, str] = {}
        """The real name behind each name that a server's `rename` gives."""
        self.aliases: dict[str, str] = {}
        """The same for the names that agents give."""
        self._gather_tools()
        for server in self.servers.values():
            for old, new in server.rename.items():
                self._claim(self.renamed, new, server.prefix + old, server.place)
        for agent, uses in self.uses.items():
            for each in uses:
                self._check(f"{app.agents[agent].place}: Agent {agent!r}", each)
                if each.name:
                    real = self.real_name(each.pattern)
                    self._claim(self.aliases, each.name, real, app.agents[agent].place)

    def real_name(self, name: str) -> str:
        return self.aliases.get(name) or self.renamed.get(name, name)

    def server_of(self, real_name: str) -> McpServer | None:
        return next((s for s in self.servers.values() if real_name.startswith(s.prefix)), None)

    def uses_of(self, agent: str, spec: ToolSpec) -> list[Use]:
        return [each for each in self.uses.get(agent, ()) if picks(each.pattern, spec)]

    def remote_spec(
        self, server: McpServer, tool: str, description: str = "", parameters: str = "{}"
    ) -> ToolSpec:
        real = server.prefix + tool
        return ToolSpec(
            name=server.name_of(tool),
            description=description,
            parameters=parameters,
            capability=real,
            approval=server.approval(tool),
            reads_context=bool(server.credentials or any(server.callbacks)),
            version=server.version,
            category=server.category,
            real_name=real,
            server=server.name,
        )

    def entries(self, spec: ToolSpec) -> Iterator[ToolSpec]:
        """A tool's records in the catalog. An agent's approval holds under each of its names."""
        real, approvals, called = spec.real_name or spec.name, {}, False
        for name, agent in self.agents.items():
            uses = self.uses_of(name, spec)
            if (level := strictest(*(each.approval for each in uses))) != "none":
                approvals[name] = level
            called |= bool(uses and (agent.before_tool or agent.after_tool))
            called |= any(any(each.callbacks) for each in uses)
        reads_context = spec.reads_context or (called and spec.service == "tools")
        spec = structs.replace(spec, approval_for=approvals, reads_context=reads_context)
        yield spec
        for alias, target in self.aliases.items():
            if target in (real, spec.name):
                yield structs.replace(spec, name=alias, real_name=real, is_alias=True)

    def capabilities(self, agent: str) -> list[str]:
        """Capabilities, or patterns of them, that cover what the agent lists."""
        uses = self.uses[agent]
        found = [t.spec.capability for t in self.tools.values() if self.uses_of(agent, t.spec)]
        for each in uses:
            found += [real for new, real in self.renamed.items() if matches(each.pattern, new)]
            found += [each.pattern] * self._may_be_remote(each.pattern)
        return found + [SEARCH_TOOL] * any(each.search for each in uses)

    def _gather_tools(self) -> None:
        for agent, uses in self.uses.items():
            wanted = [each.target for each in uses if isinstance(each.target, Tool)]
            wanted += [search_tools] * any(each.search for each in uses)
            for tool in wanted:
                if (first := self.tools.setdefault(tool.name, tool)) is not tool:
                    raise AppError(
                        f"{self.agents[agent].place}: Two tools are named {tool.name!r}; one is "
                        f"at {first.place}. Rename one of them."
                    )
        for each in (each for uses in self.uses.values() for each in uses):
            if each.pattern in BUILT_IN:
                self.tools.setdefault(each.pattern, BUILT_IN[each.pattern])
        for tool in self.tools.values():
            if server := self.server_of(tool.name):
                raise AppError(
                    f"{tool.place}: Names that begin with {server.prefix} belong to the MCP "
                    f"server {server.name!r}. Rename the tool {tool.name!r}."
                )

    def _claim(self, names: dict[str, str], name: str, real: str, place: str) -> None:
        taken = name in self.tools or name in BUILT_IN or self.server_of(name)
        if name != real and (taken or self.real_name(name) not in (name, real)):
            raise AppError(
                f"{place}: {real} cannot be renamed {name!r}, which is or may be the name of "
                "another tool. Choose another."
            )
        if self.real_name(name) != real:
            names[name] = real

    def _may_be_remote(self, pattern: str) -> bool:
        if "*" in pattern:
            return any(may_match(pattern, server.prefix) for server in self.servers.values())
        server = self.server_of(pattern)
        return bool(server and server.admits(pattern.removeprefix(server.prefix)))

    def _check(self, owner: str, use: Use) -> None:
        renamed = (real for new, real in self.renamed.items() if matches(use.pattern, new))
        if not (
            any(picks(use.pattern, tool.spec) for tool in self.tools.values())
            or any(map(self._may_be_remote, [use.pattern, *renamed]))
        ):
            known = [*self.tools, *self.renamed, *(f"{s.prefix}*" for s in self.servers.values())]
            fix = suggest(use.pattern, known) if known else "Define it at the top level of app.py."
            raise AppError(f"{owner} lists {use.pattern!r}, which matches no tool. {fix}")
        if "*" not in use.pattern:
            self._check_options(f"{owner} uses {use.pattern!r}", use)

    def _check_options(self, owner: str, use: Use) -> None:
        real = self.real_name(use.pattern)
        if server := self.server_of(real):
            name = real.removeprefix(server.prefix)
            spec, repeats = self.remote_spec(server, name), server.is_idempotent(name)
        else:
            tool = self.tools[real]
            spec, repeats = tool.spec, tool.idempotent or bool(tool.reconcile)
        if (spec.approval, use.approval) == ("required", "confirm"):
            raise AppError(f'{owner} with approval="confirm", but it is "required". Remove that.')
        if use.attempts and not repeats:
            raise AppError(
                f"{owner} with attempts=, but only a tool that is safe to repeat is retried. "
                "Declare it idempotent if it is, or remove attempts=."
            )
        is_remits = spec.service != "tools" or self.tools.get(real) is search_tools
        if is_remits and (use.name or use.timeout_ms or any(use.callbacks)):
            raise AppError(f"{owner}, which Remit itself carries out. Give it only approval=.")


def _servers(declared: Iterable[McpServer]) -> dict[str, McpServer]:
    servers = list(dict.fromkeys(declared))
    for one, other in permutations(servers, 2):
        if one.prefix.startswith(other.prefix):
            raise AppError(
                f"{one.place}: The tools of MCP server {one.name!r} could not be told from those "
                f"of {other.name!r} at {other.place}: both may begin with {one.prefix}. Rename one."
            )
    return {server.name: server for server in servers}
