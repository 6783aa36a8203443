"""What the console's tests look at. The docker's input is a tool's name and its JSON arguments."""

import asyncio
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from remit import (
    Agent,
    Reply,
    State,
    StepContext,
    Team,
    ToolCall,
    Turn,
    Update,
    Workflow,
    ask_person,
    tool,
)


class Berth(BaseModel):
    quay: str
    metres: float = 100.0


@tool
def ship(
    container: int,
    tonnes: Annotated[float, Field(gt=0, description="Gross weight.")],
    note: str = "",
    service: Literal["sea", "rail"] = "sea",
    insured: bool = False,
    seals: list[int] = [],  # noqa: B006
    duties: dict[str, float] = {},  # noqa: B006
    berth: Berth | None = None,
) -> str:
    """Send a container off."""
    return repr((container, tonnes, note, service, insured, seals, duties, berth))


@tool(idempotent=True)
def weigh(label: str) -> str:
    """Read the scale."""
    return label


@tool(timeout=0.05)
async def radio() -> str:
    """Call the pilot, who never answers in time."""
    await asyncio.sleep(600)
    return "heard"


def work(turn: Turn) -> Reply:
    name, _, arguments = turn.input.partition(" ")
    if name == "tally" and len(turn.tool_results) < int(arguments):
        done = len(turn.tool_results)
        labels = range(done, min(done + 50, int(arguments)))
        return Reply(tool_calls=[ToolCall("weigh", {"label": f"crate {n}"}) for n in labels])
    if turn.tool_results:
        last = turn.tool_results[-1]
        return Reply(text=str(last.error or last.output))
    why = turn.context.get("why", "") if turn.context else ""
    return Reply(tool_calls=[ToolCall(name, arguments)], explanation=why)


docker = Agent("docker", model=work, tools=[ship, weigh, radio, ask_person], max_steps=100)

pilot = Agent("pilot", model=lambda turn: "PASS" if len(turn.chat) > 1 else f"Seen: {turn.input}")
master = Agent("master", model=lambda turn: "DONE: Cleared." if len(turn.chat) > 1 else "PASS")
bridge = Team("bridge", [pilot, master])


class Arrival(State):
    vessel: str
    is_welcome: bool = False


arrival = Workflow("arrival", Arrival, output="vessel")


@arrival.step
def announce(state: Arrival) -> None: ...


@arrival.step
def customs(state: Arrival, ctx: StepContext) -> Update:
    return {"is_welcome": ctx.ask(f"May {state.vessel} enter?", bool)}


@arrival.step
def rule(state: Arrival) -> None: ...


@arrival.step
def moor(state: Arrival) -> None: ...


@arrival.step
def turn_away(state: Arrival) -> None: ...


arrival.start(announce)
announce.split(arrival.run(bridge, input=lambda state: state.vessel), customs).join(rule)
rule.to(moor, when=lambda state: state.is_welcome)
rule.to(turn_away)
