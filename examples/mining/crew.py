"""The rules of the supervisor and of its two delegates. The cheapest remedies come first."""

import re

from pit import Contractor, Evidence
from pit_tools import (
    diagnose,
    forecast,
    hire_trucks,
    measure_throughput,
    move_trucks,
    order_repair,
    reinstate,
)
from playbook import Steps, call, delegate, outputs, playbook, read, together
from pydantic import BaseModel, Field

from remit import Halt, Reply, Turn, message_agent
from remit.memory_tools import remember_shared


class Target(BaseModel):
    target_tph: float = Field(gt=0)
    within_hours: float = Field(default=2, ge=0)
    """A repair that takes longer is left to the day shift."""


@playbook
def recover_haulage(turn: Turn) -> Steps[Reply]:
    down = ", ".join(read(Evidence, turn.context).breakdowns) or "nothing"
    goal = read(Target, turn.success_criteria, "success_criteria")
    [before] = yield from outputs(call(measure_throughput))
    [workshop] = yield from outputs(
        delegate("maintenance", f"Repair within {goal.within_hours:g} h."),
        why=f"With {down} down, the pit gives {before} t/h. Repairs cost less than hiring.",
    )
    [trucks] = yield from together(
        [delegate("fleet", f"Reach {goal.target_tph:g} t/h.")],
        why="The repairs are settled, so the trucks can be planned.",
    )
    plan = trucks.output
    if trucks.error:  # Its hire was rejected or expired, say.
        [plan] = yield from outputs(
            delegate("fleet", "Spread the trucks that we have."),
            why="The first plan failed, so do without hiring.",
        )
    [after] = yield from outputs(call(measure_throughput))
    repaired = workshop["repaired"]
    return Reply(
        output={"tph_before": before, "tph": after, "repaired": list(repaired), **plan},
        explanation=f"Haulage goes from {before} to {after} t/h. Units repaired: {len(repaired)}; "
        f"trucks hired: {plan['hired']}; trucks moved: {len(plan['moves'])}.",
        criteria={
            "target_tph": after >= goal.target_tph,
            "within_hours": max(repaired.values(), default=0) <= goal.within_hours,
        },
    )


@playbook
def repair_what_is_quick(turn: Turn) -> Steps[Reply]:
    units, window = list(read(Evidence, turn.context).breakdowns), _amount("h", turn.input)
    if window is None:
        raise Halt("Say how long a repair may take, as in 'Repair within 2 h.'")
    findings = yield from together([call(diagnose, unit=unit) for unit in units])
    quick, notes = {}, []
    for unit, finding in zip(units, findings, strict=True):
        found = finding.output
        if not isinstance(found, dict):
            notes.append(f"{unit} is still down. {finding.error or found}")
        elif found["hours"] <= window:
            quick[unit] = found["hours"]
        else:
            notes.append(f"{unit} is still down: {found['fault']}, {found['hours']:g} h to repair.")
    yield from outputs(
        *(call(order_repair, unit=unit) for unit in quick),
        *(call(remember_shared, fact=note) for note in notes),
    )
    if quick:  # With no supervisor there is no fleet task to tell, and this call's error is moot.
        news = f"Back within {window:g} h: {', '.join(quick)}. Count on that in your plan."
        yield from together([call(message_agent, to="fleet", text=news)])
    return Reply(output={"repaired": quick, "handover": notes})


@playbook
def spread_the_trucks(turn: Turn) -> Steps[Reply]:
    contractor = read(Evidence, turn.context).contractor
    news = " ".join(post.text for post in turn.chat if post.sender == "maintenance")
    if back := re.findall(r"\b[ST]\d+\b", news):
        yield from outputs(call(reinstate, units=back))
    hired, warnings = 0, []
    if target := _amount("t/h", turn.input):
        hired, warnings = yield from _hire(contractor, target)
    [best] = yield from outputs(call(forecast))  # Afresh: an approver may have changed the hire.
    if moves := best["best_moves"]:
        yield from outputs(call(move_trucks, moves=moves))
    return Reply(output={"hired": hired, "moves": moves}, warnings=warnings)


def _hire(contractor: Contractor, target: float) -> Steps[tuple[int, list[str]]]:
    """Hires the fewest trucks that reach the target, and none if no number does."""
    [outlook] = yield from outputs(call(forecast))
    rates = outlook["tph_by_trucks_hired"]
    needed = next((trucks for trucks, tph in enumerate(rates) if tph >= target), None)
    if needed is None:
        return 0, [
            f"The target of {target:g} t/h is out of reach: with all {contractor.trucks} trucks "
            f"on offer, the pit gives {rates[-1]} t/h. None was hired."
        ]
    if needed == 0:
        return 0, []
    why = (
        f"Our own trucks give {rates[0]} t/h at best, against a target of {target:g}. "
        f"Hiring {needed} gives {rates[needed]} t/h for ${needed * contractor.usd_per_truck:,.0f}."
    )
    [hire] = yield from together([call(hire_trucks, trucks=needed)], why)
    if not isinstance(hire.output, dict):  # Denied, failed, or a person answered in its place.
        return 0, [f"No trucks were hired: {hire.error or hire.output}"]
    hired = hire.output["trucks"]
    return hired, [f"The approver cut the hire from {needed} trucks."] if hired < needed else []


def _amount(unit: str, text: str) -> float | None:
    found = re.search(rf"(\d[\d,]*\.?\d*) ?{unit}\b", text)
    return float(found[1].replace(",", "")) if found else None
