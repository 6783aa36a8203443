"""The app that the simulator runs: one tool of each kind, all acting on an outside ledger."""

import json

from remit import Agent, Found, Reply, ToolCall, ToolContext, Voided, recall, remember, tool

TIMEOUT = 5


class Outside:
    """Filled in by whoever runs the app."""

    act = None
    """Writes a line to the ledger, and raises PermissionError for a voided key."""
    void = None
    """Refuses a key from now on. False if it has a line already."""
    think = None
    chance = None


@tool(timeout=TIMEOUT)
def pay(amount: int, ctx: ToolContext) -> str:
    Outside.act("pay", ctx.idempotency_key, {"amount": amount})
    return f"paid {amount}"


@tool(timeout=TIMEOUT, concurrency=1, approval="required")
def wire(amount: int, ctx: ToolContext) -> str:
    Outside.act("wire", ctx.idempotency_key, {"amount": amount})
    return f"wired {amount}"


@tool(timeout=TIMEOUT, idempotent=True)
def look(amount: int, ctx: ToolContext) -> int:
    Outside.act("look", ctx.idempotency_key, {"amount": amount})
    if Outside.chance(0.2):
        raise ConnectionError("try again")
    return amount


def find_shipment(amount: int, ctx: ToolContext):
    if Outside.chance(0.15):
        raise ConnectionError("try again")
    if Outside.chance(0.15):
        return None
    return Voided() if Outside.void(ctx.idempotency_key) else Found(f"shipped {amount}")


@tool(timeout=TIMEOUT, reconcile=find_shipment)
def ship(amount: int, ctx: ToolContext) -> str:
    Outside.act("ship", ctx.idempotency_key, {"amount": amount})
    return f"shipped {amount}"


@tool
def ungranted(amount: int, ctx: ToolContext) -> None:
    Outside.act("ungranted", ctx.idempotency_key, {"amount": amount})


def follow_the_plan(turn):
    """The input is a list of turns, and each turn a list of calls."""
    Outside.think(turn.metadata.get("task"))
    if Outside.chance(0.05):
        raise ConnectionError("try again")
    done = len(turn.tool_results)
    for calls in json.loads(turn.input):
        if done == 0:
            return Reply(tool_calls=[ToolCall(*call) for call in calls], input_tokens=10)
        done -= len(calls)
    return Reply(text="done", input_tokens=10)


worker = Agent(
    "worker",
    follow_the_plan,
    tools=[pay, wire, look, ship, ungranted, remember, recall],
    timeout=TIMEOUT,
)
