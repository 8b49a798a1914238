"""Makes background threads stand aside while the scheduler waits for an answer.

Python runs one thread at a time, so a busy watch would otherwise be felt in every call.
"""

import threading
import time

# Seconds. Background work waits at most this long, then runs at least that long, so that
# back-to-back calls cannot starve the watches.
_LONGEST_WAIT = 0.05
_TURN = 0.005


class RightOfWay:
    def __init__(self) -> None:
        self._calls = 0
        self._lock = threading.Lock()
        self._clear = threading.Event()
        self._clear.set()
        self._turn_ends = 0.0

    def __enter__(self) -> None:
        with self._lock:
            self._calls += 1
            self._clear.clear()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._clear.set()

    def give_way(self) -> None:
        """Background threads call this between small pieces of work."""
        must_wait = self._calls and time.monotonic() > self._turn_ends
        if must_wait and not self._clear.wait(_LONGEST_WAIT):
            self._turn_ends = time.monotonic() + _TURN
