"""How much one credential may ask of one replica: so often, and so many bytes at once."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from remit.settings import Settings
from remit_gateway.access import Caller
from remit_gateway.problems import Refused, quoted

_BURST_SECONDS = 5
_LARGEST_AT_ONCE = 8
_TIDY_FROM = 10_000


class Limits:
    def __init__(self, settings: Settings, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._clock = settings.rate_limit, clock
        self._room = _LARGEST_AT_ONCE * settings.max_request_bytes
        self._paid_until: dict[Hashable, float] = {}
        self._tidy_at = _TIDY_FROM
        self._held: Counter[Hashable] = Counter()

    def charge(self, caller: Caller, count: int = 1) -> None:
        """A batch may overdraw, or one that is larger than a burst could never pass."""
        holder, moment = _holder(caller), self._clock()
        paid_until = max(moment, self._paid_until.get(holder, moment))
        if paid_until - moment >= _BURST_SECONDS:
            detail = f"{quoted(caller.name)} is over its limit of {self._rate:g} a second."
            raise _slow_down(detail, "Send it again shortly, or raise REMIT_RATE_LIMIT.")
        self._paid_until[holder] = paid_until + count / self._rate
        if len(self._paid_until) > self._tidy_at:
            self._paid_until = {h: until for h, until in self._paid_until.items() if until > moment}
            self._tidy_at = max(_TIDY_FROM, 2 * len(self._paid_until))

    @contextmanager
    def holding(self, caller: Caller) -> Iterator[Callable[[int], None]]:
        """Counts bytes that wait for a caller's network. One transfer alone may be of any size."""
        holder, own = _holder(caller), 0

        def hold(size: int) -> None:
            nonlocal own
            if self._held[holder] > own and self._held[holder] + size > self._room:
                detail = f"{quoted(caller.name)} has over {self._room} bytes on their way."
                raise _slow_down(detail, "Let its other requests end, and send this one again.")
            self._held[holder] += size
            own += size

        try:
            yield hold
        finally:
            self._held[holder] -= own
            if not self._held[holder]:
                del self._held[holder]


def _holder(caller: Caller) -> Hashable:
    return caller.key or (caller.name, *caller.scope.values())


def _slow_down(detail: str, remedy: str) -> Refused:
    return Refused(429, "rate_limited", detail, remedy)
