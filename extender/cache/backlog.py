"""Tells when the watch of pods is falling behind, by how late numafit's own Bindings come back.

Late events leave more orders open, which makes verdicts dearer and the watch later still. So work
that can wait does, until the watch has caught up.
"""

from collections import OrderedDict
from collections.abc import Callable

_MOST_LAG = 0.5  # seconds
_REMEMBERED = 4096


class Backlog:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._owed: OrderedDict[str, float] = OrderedDict()
        self._oldest: float | None = None
        self._heard_at = 0.0

    def expect(self, uid: str) -> None:
        """A Binding has been created. Call this and `heard` under the cache's lock."""
        if len(self._owed) < _REMEMBERED:
            self._owed.setdefault(uid, self._clock())
            self._oldest = next(iter(self._owed.values()))

    def heard(self, uid: str, *, settled: bool) -> None:
        self._heard_at = self._clock()
        if settled and uid in self._owed:
            while uid in self._owed:  # a watch is in order, so it owes no earlier one either
                self._owed.popitem(last=False)
            self._oldest = next(iter(self._owed.values()), None)

    def is_long(self) -> bool:
        """False for a watch that is silent: waiting would not help it."""
        oldest, a_moment_ago = self._oldest, self._clock() - _MOST_LAG
        return oldest is not None and oldest < a_moment_ago < self._heard_at
