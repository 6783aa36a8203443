"""A task's place in the queues that it must pass."""

from dataclasses import dataclass

from remit_schemas.events.fleets import JobAccepted, JobLetGo
from remit_schemas.events.schedules import DelayEnded, TaskDelayed


@dataclass(slots=True)
class Place:
    wake_at: int = 0
    """When its delay ends."""
    job: JobAccepted | None = None
    awaits_slot: bool = False
    let_go_at: int = 0
    """When it ceased to wait for its time and its fleet, if it did wait."""

    def apply(self, event: object) -> None:
        """Gets `TurnAwaited`, and the events that the task's other state has no use for."""
        match event:
            case JobAccepted():
                self.job, self.awaits_slot = event, True
            case JobLetGo():
                self.awaits_slot, self.let_go_at = False, event.at
            case TaskDelayed():
                self.wake_at = event.until
            case DelayEnded():
                self.wake_at, self.let_go_at = 0, event.at
