"""Makes background threads stand aside while the scheduler waits for an answer.

Python runs one thread at a time, so a busy watch would otherwise be felt in every call.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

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

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """For a call that is itself waiting for background work."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def give_way(self) -> None:
        """Background threads call this between small pieces of work."""
        if self._calls <= 0 or (started := time.monotonic()) < self._turn_ends:
            return
        with self._lock:
            self._clear.wait_for(lambda: self._calls <= 0, _LONGEST_WAIT)
        # As long a turn as the wait, so that back-to-back calls cannot starve the watches.
        now = time.monotonic()
        self._turn_ends = now + min(now - started, _LONGEST_WAIT)
