"""A small app for the gateway's tests. An input is a tool's name and its arguments."""

import asyncio
import json
import os
import time
from pathlib import Path

from bulk import pair, reader, readers, yearly  # noqa: F401
from crew import adder, manager  # noqa: F401
from harbour import arrival, bridge, docker  # noqa: F401

from remit import Agent, Reply, ToolCall, Turn, ask_person, tool
from remit.models import ModelError, Provider


@tool(idempotent=True)
def total(order_id: str) -> float:
    """Look up what an order cost."""
    return 40.0


@tool(approval="required")
def refund(order_id: str, amount: float = 40) -> str:
    """Pay money back."""
    return f"paid {amount:g} for {order_id}"


@tool(idempotent=True)
def await_file(path: str) -> str:
    """Return once the file exists."""
    while not Path(path).exists():
        time.sleep(0.02)
    return "there"


def obey(turn: Turn) -> Reply:
    if turn.tool_results:
        last = turn.tool_results[-1]
        return Reply(text=str(last.error or last.output))
    match turn.input.split():
        case ["total" | "refund" as name, order_id]:
            return Reply(tool_calls=[ToolCall(name, {"order_id": order_id})])
        case ["refund", order_id, amount]:
            return Reply(
                tool_calls=[ToolCall("refund", {"order_id": order_id, "amount": float(amount)})]
            )
        case ["await", path]:
            return Reply(tool_calls=[ToolCall("await_file", {"path": path})])
        case ["ask", question]:
            return Reply(tool_calls=[ToolCall("ask_person", {"question": question})])
        case ["evidence"]:
            return Reply(text=json.dumps([turn.context, turn.success_criteria, turn.scope]))
    return Reply(text=turn.input[:200])


support = Agent("support", model=obey, tools=[total, refund, await_file, ask_person], default=True)
clerk = Agent("clerk", model=obey, tools=[refund], version=os.environ.get("CLERK_VERSION", "1"))


def recap(turn: Turn) -> Reply:
    if turn.input.startswith(("await ", "total ")):
        return obey(turn)
    asked = [message for message in turn.messages if message.role == "user"]
    files = [each.name for message in asked for each in message.attachments]
    return Reply(text="+".join([*(message.content for message in asked[-3:]), *files]))


class Reciting(Provider):
    """Says each word of its input. It waits for a word that is a path to exist, fails once at
    `!NAME`, and says `N*WORD` N times."""

    name = "reciting"

    def __init__(self):
        self.failed = set()

    async def complete(self, request):
        said = []
        for word in request.messages[-1].content.split(" "):
            if word.startswith("/"):
                while not await asyncio.to_thread(Path(word).exists):
                    await asyncio.sleep(0.02)
            elif word.startswith("!"):
                if word not in self.failed:
                    self.failed.add(word)
                    raise ModelError("The line went dead.", "unavailable", retry_after=0.01)
            else:
                times, _, piece = word.rpartition("*")
                for _ in range(int(times or 1)):
                    said.append(f"{piece} ")
                    if request.on_text:
                        request.on_text(said[-1])
        return Reply(text="".join(said))


reciting = Reciting()
reciter = Agent("reciter", model="reciting:words")
forgetful = Agent("forgetful", model=recap, keep_content=0.2)
scribe = Agent(
    "scribe",
    model=recap,
    tools=[total, await_file],
    system="Keep the minutes.",
    description="Repeats what was asked before.",
    category="Office",
    version="2.1",
)
