"""Bounds a long piece of work in time."""

import math
from collections.abc import Callable
from time import monotonic


class Pace:
    """Call it between small pieces of the work. It pauses, and is false once the time is over."""

    def __init__(self, pause: Callable[[], None] = lambda: None, seconds: float = math.inf) -> None:
        self._pause = pause
        self._deadline = monotonic() + seconds
        self.ran_out = False

    def __call__(self) -> bool:
        self._pause()
        self.ran_out = monotonic() > self._deadline
        return not self.ran_out

    def within(self, seconds: float) -> "Pace":
        return Pace(self._pause, min(seconds, self._deadline - monotonic()))
