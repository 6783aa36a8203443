"""How many failures a target allows. A cancellation is somebody's choice, so it is none."""

from decimal import Decimal
from typing import NamedTuple


class ErrorBudget(NamedTuple):
    allowed: float
    remaining: float | None


def error_budget(completed: int, failed: int, target: float) -> ErrorBudget:
    # In binary, 1 - 0.99 is not 0.01, and a budget that was met exactly would read otherwise.
    allowed = float((completed + failed) * (1 - Decimal(str(target))))
    return ErrorBudget(allowed, 1 - failed / allowed if allowed else None)
