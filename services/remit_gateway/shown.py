"""A task's own text, for a client that can take nothing back, in bounded memory."""

from zlib import crc32

from remit.client.transcript import Transcript
from remit_schemas.public import StreamEvent

REMEMBERED = 200_000
"""Characters. The retry of a longer reply begins afresh, where it could leave out the repeat."""


class Shown:
    def __init__(self, task_id: str) -> None:
        self._task_id = task_id
        self._transcript = Transcript()
        self._place = -1, -1
        self._length = self._checksum = self._voided = 0

    @property
    def has_begun(self) -> bool:
        return self._length > 0

    def add(self, event: StreamEvent | None) -> str:
        """What to append. A task's descendants add nothing to its answer."""
        if not (event and event.task_id == self._task_id and event.type == "text" and event.text):
            return ""
        place, gap = (event.step or 0, event.attempt or 0), ""
        if place < self._place:
            return ""
        if place > self._place:
            self._voided = max(self._voided, self._length)
            if place[0] > self._place[0] or self._length > REMEMBERED:
                gap, self._transcript, self._voided = "\n\n" * self.has_begun, Transcript(), 0
            self._place, self._length, self._checksum = place, 0, 0
        text = self._transcript.add(event) if self._length <= REMEMBERED else event.text
        self._length += len(event.text)
        self._checksum = crc32(event.text.encode(), self._checksum)
        return gap + text

    def reached(self, output: str) -> int | None:
        """How much of the output the text ends with, or None if it says something else."""
        agrees = crc32(output[: self._length].encode()) == self._checksum
        return self._length if agrees and self._length >= self._voided else None
