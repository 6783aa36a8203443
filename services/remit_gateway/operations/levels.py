"""Service levels and cost over time. Each task counts once, under its own agent, when it ends."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, zip_longest
from typing import Any, NamedTuple

from remit.client.oversight import AgentLevel, Level, LevelAt, Levels, Step
from remit.clock import now
from remit.error_budget import error_budget
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.model.level_rows import MINUTE, latency_of
from remit_gateway.model.rows import EXECUTOR
from remit_gateway.problems import invalid
from remit_schemas.topics import DAY, HOUR

_STEPS: dict[Step, int] = {"minute": MINUTE, "hour": HOUR, "day": DAY}
_USUAL_STEPS, _MAX_STEPS = 60, 400


class Period(NamedTuple):
    step: Step
    since: int | None = None
    until: int | None = None


class _Sum(NamedTuple):
    completed: int
    failed: int
    cancelled: int
    escalations: int
    cost: float
    latencies: list[int]

    @classmethod
    def of(cls, rows: Sequence[Any]) -> "_Sum":
        counts = (sum(getattr(row, name) for row in rows) for name in cls._fields[:-1])
        bins = zip_longest(*(row.latencies for row in rows), fillvalue=0)
        return cls._make((*counts, list(map(sum, bins))))

    def fields(self) -> dict[str, Any]:
        judged, ranks = self.completed + self.failed, list(accumulate(self.latencies))
        tasks = judged + self.cancelled
        percentiles = {
            f"latency_p{n}_ms": latency_of(bisect_left(ranks, tasks * n / 100)) if tasks else None
            for n in (50, 95, 99)
        }
        return percentiles | {
            **{name: getattr(self, name) for name in self._fields[:4]},
            "tasks": tasks,
            "success_rate": self.completed / judged if judged else None,
            "cost_usd": round(self.cost, 9),
        }


async def read(
    gateway: Gateway, caller: Caller, period: Period, agent: str | None, scope: Mapping[str, str]
) -> Levels:
    """The period is widened to whole steps, in UTC."""
    caller.require(May.AUDIT)
    scope, step = caller.confine(scope), _STEPS[period.step]
    until = -(-(now() + 1 if period.until is None else period.until) // step) * step
    since = until - _USUAL_STEPS * step if period.since is None else period.since // step * step
    if not 0 < until - since <= _MAX_STEPS * step:
        detail = f"The period must have from 1 to {_MAX_STEPS} steps."
        raise invalid(detail, "Move `since` or `until`, or take a longer `step`.")
    await gateway.follower.catch_up(EXECUTOR)
    by_time, by_agent = defaultdict(list), defaultdict(list)
    for row in await gateway.queries.levels(scope, agent, step, since, until):
        by_time[row.at].append(row)
        by_agent[row.agent.decode()].append(row)
    points = [LevelAt(at=at, **_Sum.of(by_time[at]).fields()) for at in range(since, until, step)]
    sums = {name: _Sum.of(rows) for name, rows in sorted(by_agent.items())}
    agents = [_judged(gateway, name, each) for name, each in sums.items()]
    total = Level(**_Sum.of(list(sums.values())).fields())
    return Levels(step, since, until, total, points, agents)


def _judged(gateway: Gateway, agent: str, counted: _Sum) -> AgentLevel:
    """Against the targets of its latest definition."""
    definition = gateway.agents.by_name.get(agent)
    targets = definition.slo if definition else {}
    target = targets.get("success_rate", gateway.settings.slo_target)
    return AgentLevel(
        agent=agent,
        target=target,
        error_budget_remaining=error_budget(counted.completed, counted.failed, target).remaining,
        latency_target_ms=targets.get("latency_p99_ms"),
        **counted.fields(),
    )
