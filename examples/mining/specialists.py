"""The rules of the other seven agents, and the evidence that each reads."""

from itertools import pairwise
from statistics import fmean
from typing import Annotated

from pit import SHOVELS, Evidence, Pit
from pit_tools import book_blast, close_bench, move_trucks
from playbook import Steps, call, delegate, outputs, playbook, read
from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from remit import Halt, Reply, Turn
from remit.memory_tools import recall_shared

Readings = Annotated[list[NonNegativeFloat], Field(min_length=3)]


@playbook
def shorten_the_queues(turn: Turn) -> Steps[Reply]:
    traffic, moves = read(Evidence, turn.context), {}
    free_in = {
        name: traffic.queues.get(name, 0) * SHOVELS[name].load_minutes
        for name in Pit.of(traffic).shovels
    }
    if not free_in:
        raise Halt("Every shovel is down, so there is nowhere to send a truck.")
    for truck in traffic.empty_trucks:
        starts = {
            name: max(minutes, SHOVELS[name].travel_minutes / 2 / traffic.road_speed)
            for name, minutes in free_in.items()
        }
        moves[truck] = shovel = min(starts, key=starts.__getitem__)
        free_in[shovel] = starts[shovel] + SHOVELS[shovel].load_minutes
    yield from outputs(call(move_trucks, moves=moves))
    return Reply(output=moves, explanation="Each truck goes where its loading starts first.")


class Pattern(BaseModel):
    bench: str
    kg_per_hole: PositiveFloat
    metres_to_houses: PositiveFloat
    limit_mm_s: PositiveFloat = 10


@playbook
def time_the_blast(turn: Turn) -> Steps[Reply]:
    shot = read(Pattern, turn.context)
    # The scaled-distance law: vibration = 1140 * (metres / sqrt(kg at once)) ** -1.6.
    most_kg = (shot.metres_to_houses * (shot.limit_mm_s / 1140) ** (1 / 1.6)) ** 2
    why = f"Up to {most_kg:.0f} kg at once keeps the houses within {shot.limit_mm_s:g} mm/s."
    if not (holes := int(most_kg // shot.kg_per_hole)):
        return Reply("No blast is booked: one hole holds too much.", explanation=why)
    [booked] = yield from outputs(call(book_blast, bench=shot.bench, holes_at_once=holes), why=why)
    return Reply(booked, explanation=why)


class Survey(BaseModel):
    wall_mm: dict[str, Readings]
    """How far each bench's wall had moved, day by day."""
    limit_mm_a_day: PositiveFloat = 10


@playbook
def watch_the_walls(turn: Turn) -> Steps[Reply]:
    survey, unsafe = read(Survey, turn.context), {}
    for bench, readings in survey.wall_mm.items():
        *_, before, now = (later - earlier for earlier, later in pairwise(readings))
        if now > survey.limit_mm_a_day or now > max(2 * before, survey.limit_mm_a_day / 2):
            unsafe[bench] = f"Its wall moves {now:g} mm a day, after {before:g} the day before."
    closed = yield from outputs(*(call(close_bench, bench=b, why=why) for b, why in unsafe.items()))
    return Reply(" ".join(closed) or "Every wall is steady.")


class Block(BaseModel):
    tonnes: PositiveFloat
    grade: NonNegativeFloat


class Reserve(BaseModel):
    blocks: dict[str, Block]
    mill_tonnes: PositiveFloat
    cut_off_grade: NonNegativeFloat


def feed_the_mill(turn: Turn) -> Reply:
    reserve = read(Reserve, turn.context)
    room, metal, dig = reserve.mill_tonnes, 0.0, {}
    for name, block in sorted(reserve.blocks.items(), key=lambda item: -item[1].grade):
        if room and block.grade >= reserve.cut_off_grade:
            dig[name] = min(room, block.tonnes)
            room, metal = room - dig[name], metal + dig[name] * block.grade
    return Reply(
        output={"dig": dig, "grade": round(metal / (sum(dig.values()) or 1), 2)},
        warnings=[f"The ore above the cut-off is {room:,.0f} t short."] if room else [],
    )


class Tally(BaseModel):
    hourly_tonnes: Readings
    planned_tonnes: PositiveFloat
    shift_hours: PositiveInt = 12


def project_the_shift(turn: Turn) -> Reply:
    tally = read(Tally, turn.context)
    done, rate = sum(tally.hourly_tonnes), fmean(tally.hourly_tonnes[-3:])
    left = max(0, tally.shift_hours - len(tally.hourly_tonnes))
    projected = done + left * rate
    words = (
        f"At {rate:,.0f} t/h the shift ends at {projected:,.0f} of {tally.planned_tonnes:,.0f} t."
    )
    if left and projected < tally.planned_tonnes:
        words += f" The plan now needs {(tally.planned_tonnes - done) / left:,.0f} t/h."
    return Reply(words, criteria={"on plan": projected >= tally.planned_tonnes})


class Meters(BaseModel):
    hourly_tonnes: Readings
    diesel_litres: NonNegativeFloat
    grid_kwh: NonNegativeFloat
    pm10: Readings
    """Dust at the fence, in micrograms a cubic metre."""


def count_emissions(turn: Turn) -> Reply:
    meters = read(Meters, turn.context)
    kg, tonnes = 2.68 * meters.diesel_litres + 0.5 * meters.grid_kwh, sum(meters.hourly_tonnes)
    each = f", or {kg / tonnes:.2f} kg for each tonne hauled" if tonnes else ""
    dust = fmean(meters.pm10)
    return Reply(
        f"The shift has emitted {kg / 1000:.1f} t of CO2{each}.",
        warnings=[f"Dust averages {dust:.0f}, over the limit of 50."] if dust > 50 else [],
        criteria={"dust within the limit": dust <= 50},
    )


@playbook
def brief_the_board(turn: Turn) -> Steps[Reply]:
    tonnes, carbon, handover = yield from outputs(
        delegate("production", "Will the shift make its plan?"),
        delegate("esg", "What has the shift emitted?"),
        call(recall_shared, query="still down", limit=20),
        why="A brief quotes those who own the figures.",
    )
    return Reply("\n".join([tonnes, carbon, *sorted(set(handover))]))
