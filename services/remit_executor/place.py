"""A task's place in the queues that it must pass."""

from dataclasses import dataclass


@dataclass(slots=True)
class Place:
    wake_at: int = 0

    def apply(self, event: object) -> None:
        """Gets `TurnAwaited`, and the events that the task's other state has no use for."""
