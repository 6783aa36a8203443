"""What the agents can see of the pit, and do to it."""

from dataclasses import dataclass
from typing import Annotated

import dispatch_log
from pit import Evidence
from pydantic import Field

from remit import ToolContext, ToolError, tool

REPAIRS = {
    "burst hose": ("hose", 1.0),
    "flat tyre": ("tyre", 1.5),
    "engine overheating": ("water pump", 4.0),
    "swing gearbox failure": ("gearbox", 14.0),
}
"""The part and the hours of work that each fault takes."""
DELIVERY_HOURS = 18

Trucks = Annotated[int, Field(ge=0, le=20)]


@dataclass
class Diagnosis:
    fault: str
    part: str
    in_stock: bool
    hours: float


@dataclass
class Forecast:
    tph_by_trucks_hired: list[int]
    best_moves: dict[str, str]


@tool(idempotent=True)
def measure_throughput(ctx: ToolContext) -> int:
    """Tonnes an hour, as the pit stands."""
    return dispatch_log.current(ctx).tph()


@tool(idempotent=True)
def diagnose(unit: str, ctx: ToolContext) -> Diagnosis:
    """What a broken shovel or truck needs, and the hours until it can work again."""
    evidence = Evidence.model_validate(ctx.context)
    fault = evidence.breakdowns.get(unit, "no fault reported")
    if fault not in REPAIRS:
        raise ToolError(f"The workshop has no procedure for {unit} ({fault}).")
    part, hours = REPAIRS[fault]
    in_stock = part in evidence.parts_in_stock
    return Diagnosis(fault, part, in_stock, hours if in_stock else hours + DELIVERY_HOURS)


@tool(idempotent=True)
def order_repair(unit: str, ctx: ToolContext) -> str:
    """Send the fitters to a unit."""
    hours = diagnose(unit, ctx).hours
    dispatch_log.order(ctx, "repair", unit)
    return f"{unit} is back in {hours:g} h."


@tool(idempotent=True)
def reinstate(units: list[str], ctx: ToolContext) -> str:
    """Put units that are under repair on the roster again, so that they count as working."""
    for unit in units:
        if ("repair", unit) not in dispatch_log.orders(ctx):
            raise ToolError(f"{unit} cannot go on the roster: no repair of it was ordered.")
    dispatch_log.order(ctx, "reinstate", units)
    return f"On the roster: {', '.join(units)}."


@tool(idempotent=True)
def forecast(ctx: ToolContext) -> Forecast:
    """The best throughput with 0, 1, 2... hired trucks, and the best moves as the pit stands."""
    pit = dispatch_log.current(ctx)
    on_offer = Evidence.model_validate(ctx.context).contractor.trucks
    options = (pit.with_hired(trucks) for trucks in range(on_offer + 1))
    return Forecast([each.moved(each.best_moves()).tph() for each in options], pit.best_moves())


@tool(idempotent=True)
def hire_trucks(trucks: Trucks, ctx: ToolContext) -> dict[str, float]:
    """Call out contractor trucks for the rest of the shift. This costs money."""
    contractor = Evidence.model_validate(ctx.context).contractor
    if trucks > contractor.trucks:
        raise ToolError(f"The contractor has only {contractor.trucks} trucks.")
    dispatch_log.order(ctx, "hire", trucks)
    return {"trucks": trucks, "cost_usd": trucks * contractor.usd_per_truck}


@tool(idempotent=True)
def move_trucks(moves: dict[str, str], ctx: ToolContext) -> int:
    """Send each truck to a shovel. Gives the new tonnes an hour."""
    pit = dispatch_log.current(ctx)
    for truck, shovel in moves.items():
        if truck not in pit.trucks or shovel not in pit.shovels:
            raise ToolError(f"{truck} cannot go to {shovel}: both must exist and be working.")
    dispatch_log.order(ctx, "move", moves)
    return pit.moved(moves).tph()


@tool(idempotent=True)
def book_blast(bench: str, holes_at_once: Annotated[int, Field(ge=1)], ctx: ToolContext) -> str:
    """Book a bench's firing for the end of the shift."""
    dispatch_log.order(ctx, "blast", [bench, holes_at_once])
    return f"{bench} fires at the end of the shift, {holes_at_once} holes at once."


@tool(idempotent=True)
def close_bench(bench: str, why: str, ctx: ToolContext) -> str:
    """Keep people and machines off a bench."""
    dispatch_log.order(ctx, "close", [bench, why])
    return f"{bench} is closed. {why}"
