"""Remit runs AI agents inside limits that people set, and proves afterwards what happened."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from remit.agent import Agent
    from remit.client import connect
    from remit.errors import RemitError, ToolError
    from remit.fleet import Fleet
    from remit.hooks import Halt
    from remit.mcp import McpServer
    from remit.memory_tools import recall, remember
    from remit.models import ModelError, ModelRequest, Provider
    from remit.own_tools import message_agent
    from remit.schedule import Schedule
    from remit.team import Member, Team
    from remit.tooling import Found, Tool, ToolContext, Voided, ask_person, tool
    from remit.toolsets import use
    from remit.turn import Message, Reply, ToolCall, ToolResult, Turn
    from remit.workflow import END, CallFailed, State, Step, StepContext, Update, Workflow
    from remit_schemas.public import Attachment

__all__ = [
    "END",
    "Agent",
    "Attachment",
    "CallFailed",
    "Fleet",
    "Found",
    "Halt",
    "McpServer",
    "Member",
    "Message",
    "ModelError",
    "ModelRequest",
    "Provider",
    "RemitError",
    "Reply",
    "Schedule",
    "State",
    "Step",
    "StepContext",
    "Team",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolResult",
    "Turn",
    "Update",
    "Voided",
    "Workflow",
    "ask_person",
    "connect",
    "message_agent",
    "recall",
    "remember",
    "tool",
    "use",
]

_MODULES = (
    *("errors", "turn", "hooks", "models", "tooling", "memory_tools", "toolsets", "mcp"),
    *("own_tools", "agent", "workflow", "team", "fleet", "schedule", "client"),
)


def __getattr__(name: str) -> Any:
    """Names load on first use, so that the command line starts quickly."""
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"remit.{module}"), name, None):
                return found
    raise AttributeError(f"module 'remit' has no attribute {name!r}")
