"""A small simulated pit: three shovels, the trucks that they load, and the tonnes that result."""

from collections import Counter
from dataclasses import dataclass, replace

from pydantic import BaseModel, Field, NonNegativeInt, field_validator

PAYLOAD_TONNES = 40


@dataclass(frozen=True)
class Shovel:
    load_minutes: float
    travel_minutes: float
    """To the crusher and back, on dry roads."""
    trucks: tuple[str, ...]
    """Those that start the shift here."""


SHOVELS = {
    "S1": Shovel(3.0, 15, ("T01", "T02", "T03", "T04", "T05")),
    "S2": Shovel(3.5, 12, ("T06", "T07", "T08", "T09")),
    "S3": Shovel(4.0, 20, ("T10", "T11", "T12", "T13")),
}
ROSTER = {truck: name for name, shovel in SHOVELS.items() for truck in shovel.trucks}


class Contractor(BaseModel):
    trucks: int = Field(default=0, ge=0, le=20)
    usd_per_truck: float = Field(default=0, ge=0)


class Evidence(BaseModel, extra="forbid"):
    """A goal's `context`."""

    breakdowns: dict[str, str]
    """The fault of each shovel or truck that is down."""
    parts_in_stock: list[str] = []
    road_speed: float = Field(default=1, gt=0, le=1)
    """As a share of the speed on dry roads."""
    contractor: Contractor = Contractor()
    queues: dict[str, NonNegativeInt] = {}
    """How many trucks wait at each shovel."""
    empty_trucks: list[str] = []

    @field_validator("breakdowns")
    @classmethod
    def _units_exist(cls, breakdowns: dict[str, str]) -> dict[str, str]:
        if unknown := breakdowns.keys() - SHOVELS.keys() - ROSTER.keys():
            raise ValueError(f"the pit has no unit {min(unknown)}")
        return breakdowns


@dataclass(frozen=True)
class Pit:
    road_speed: float
    down: frozenset[str]
    postings: dict[str, str | None]
    """Each truck's shovel. A hired truck has none until it is dispatched."""

    @classmethod
    def of(cls, evidence: Evidence) -> "Pit":
        return cls(evidence.road_speed, frozenset(evidence.breakdowns), dict(ROSTER))

    @property
    def shovels(self) -> list[str]:
        return [name for name in SHOVELS if name not in self.down]

    @property
    def trucks(self) -> list[str]:
        return [name for name in self.postings if name not in self.down]

    def tph(self) -> int:
        """Tonnes an hour, once the trucks have settled into their cycles."""
        counts = Counter(self.postings[truck] for truck in self.trucks)
        return round(sum(self._yield(name, counts[name]) for name in self.shovels))

    def repaired(self, units: list[str]) -> "Pit":
        return replace(self, down=self.down.difference(units))

    def with_hired(self, trucks: int) -> "Pit":
        """With this many hired trucks in all."""
        hired: dict[str, str | None] = {f"H{number + 1}": None for number in range(trucks)}
        return replace(self, postings=hired | self.postings)

    def moved(self, moves: dict[str, str]) -> "Pit":
        return replace(self, postings=self.postings | moves)

    def best_moves(self) -> dict[str, str]:
        """The fewest moves that lead to the best spread of the working trucks."""
        if not self.shovels:
            return {}
        places = Counter[str]()
        for _ in self.trucks:
            # Each truck adds less to a shovel than the one before, so the greedy choice is best.
            places[max(self.shovels, key=lambda name: self._gain(name, places[name]))] += 1
        spare = []
        for truck in self.trucks:
            if places[shovel := self.postings[truck] or ""]:
                places[shovel] -= 1
            else:
                spare.append(truck)
        return dict(zip(spare, places.elements(), strict=True))

    def _gain(self, name: str, trucks: int) -> float:
        return self._yield(name, trucks + 1) - self._yield(name, trucks)

    def _yield(self, name: str, trucks: int) -> float:
        """A shovel and its trucks are a closed queue, whose idle share is Erlang's B formula."""
        shovel, idle = SHOVELS[name], 1.0
        ratio = shovel.travel_minutes / self.road_speed / shovel.load_minutes
        for count in range(1, trucks + 1):
            idle = ratio * idle / (count + ratio * idle)
        return (1 - idle) * 60 / shovel.load_minutes * PAYLOAD_TONNES
