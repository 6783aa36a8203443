"""The runner's batch sizes and intervals. The simulator varies them."""

from dataclasses import dataclass

from remit_schemas.topics import MIB, NO_CAP


@dataclass(frozen=True)
class Tuning:
    records_at_once: int = 2_000
    patience_ms: int = 1_000
    """How long records that can wait are held back."""
    checkpoint_ms: int = 5_000
    tail_entries: int = 20_000
    """A checkpoint is also due after this many entries, which bounds what a new owner folds."""
    idle_bytes: int = 16 * MIB
    """Of waiting streams that each partition keeps in memory."""
    retention_cap_ms: int = NO_CAP
    new_at_once: int = 250
    """Of an intake. The smaller each wave of new work, the sooner a newcomer passes each hop."""
    read_ahead: int = 10_000
    """How many records of a backlog are sorted into lanes at once."""
    read_ahead_bytes: int = 128 * MIB
    """Of records that wait in lanes, shared out among the replica's partitions."""
