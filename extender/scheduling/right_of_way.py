"""Makes long work, such as a page or a search, stand aside while the scheduler waits for an answer.

Python runs one thread at a time, so that work would otherwise be felt in every call.
"""

import threading
import time

_LONGEST_WAIT = 0.02  # seconds


class RightOfWay:
    """A context manager, held for the length of a call."""

    def __init__(self) -> None:
        self._calls = 0
        self._lock = threading.Lock()
        self._clear = threading.Condition(self._lock)
        self._turn_ends = 0.0

    def __enter__(self) -> None:
        with self._lock:
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if self._calls <= 0:
                self._clear.notify_all()

    def give_way(self) -> None:
        """Call it between small pieces of the work."""
        if self._calls <= 0 or (started := time.monotonic()) < self._turn_ends:
            return
        with self._lock:
            self._clear.wait_for(lambda: self._calls <= 0, _LONGEST_WAIT)
        # As long a turn as the wait, so that back-to-back calls cannot starve the work.
        now = time.monotonic()
        self._turn_ends = now + min(now - started, _LONGEST_WAIT)
