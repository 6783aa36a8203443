"""One agent's tasks in one window, in a space that does not grow with their number."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from remit.error_budget import error_budget
from remit_schemas.audit import SloRow, TaskRow

_BITS = 8
"""A latency keeps this many leading bits: an error below 1%, and 128 buckets for each doubling."""


@dataclass
class Tally:
    statuses: Counter[str | None] = field(default_factory=Counter)
    latencies: Counter[int] = field(default_factory=Counter)
    """By the highest value of each bucket, so that a percentile never flatters."""
    slowest: int = 0
    escalations: int = 0
    late: int = 0
    version: str = ""
    """Of the agent, in the task that was counted last."""

    def add(self, task: TaskRow, late: bool) -> None:
        waited = task.approval_wait_ms or 0
        latency = max(0, (task.duration_ms or 0) - waited)
        dropped_bits = max(0, latency.bit_length() - _BITS)
        self.statuses[task.status] += 1
        self.latencies[latency | (1 << dropped_bits) - 1] += 1
        self.slowest = max(self.slowest, latency)
        self.escalations += waited > 0
        self.late += late
        self.version = task.agent_version or ""

    def row(self, agent: str | None, start: int, end: int, targets: Mapping[str, float]) -> SloRow:
        target, latency_target = targets["success_rate"], targets.get("latency_p99_ms")
        p99 = self._percentile(99)
        completed, failed = self.statuses["completed"], self.statuses["failed"]
        judged = completed + failed  # A cancellation is somebody's choice, and says neither.
        budget = error_budget(completed, failed, target)
        return SloRow(
            agent=agent,
            window_start=start,
            window_end=end,
            tasks=self.statuses.total(),
            completed=completed,
            failed=failed,
            cancelled=self.statuses["cancelled"],
            late_tasks=self.late,
            escalations=self.escalations,
            success_rate=completed / judged if judged else None,
            latency_p50_ms=self._percentile(50),
            latency_p95_ms=self._percentile(95),
            latency_p99_ms=p99,
            latency_max_ms=self.slowest,
            target=target,
            error_budget=budget.allowed,
            error_budget_remaining=budget.remaining,
            latency_target_ms=latency_target,
            latency_target_met=None if latency_target is None else p99 <= latency_target,
        )

    def _percentile(self, percent: int) -> int:
        """By nearest rank."""
        rank, seen = self.latencies.total() * percent / 100, 0
        for latency, count in sorted(self.latencies.items()):
            seen += count
            if seen >= rank:
                return min(latency, self.slowest)
        return self.slowest
