"""How long the scheduler will still wait for the answer to a bind call."""

from collections.abc import Callable
from time import monotonic

from extender.config.model import SHIPPED_HTTP_TIMEOUT

_MARGIN = 0.5  # seconds, for the call's way here and the answer's way back


class HttpTimeout:
    """The scheduler's `httpTimeout`, which no call states."""

    def __init__(self, configured: float) -> None:
        self.configured = self.seconds = configured
        self.longest = max(configured, SHIPPED_HTTP_TIMEOUT)


class Call:
    def __init__(self, timeout: HttpTimeout, has_hung_up: Callable[[], bool] = bool) -> None:
        self._timeout, self._has_hung_up = timeout, has_hung_up
        self._started = monotonic()

    def left(self) -> float:
        """In seconds. A call that outlasts the configured time shows that the shipped one holds."""
        timeout, age = self._timeout, monotonic() - self._started
        if self._has_hung_up():
            timeout.seconds = timeout.configured
            return 0
        if age > timeout.configured + _MARGIN:
            timeout.seconds = timeout.longest
        return max(timeout.seconds - _MARGIN - age, 0)

    def left_at_most(self) -> float:
        """The same, if the scheduler should prove to wait for longer than is known so far."""
        if self._has_hung_up():
            return 0
        return max(self._timeout.longest - _MARGIN - (monotonic() - self._started), 0)
