"""Sends each node's Bindings in the order in which its pods were assumed."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

# In seconds. A busy API server can take over a second for a Binding that has to be sent twice, but
# Bindings that hang must hold up no other for long.
_FOR_ONE, _FOR_ALL = 2.0, 6.0


class _Turn(NamedTuple):
    sent: threading.Event
    over: threading.Event


class BindingOrder:
    """The scheduler binds pods in parallel, and a pod that overtook another could take its zone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: dict[str, _Turn] = {}  # by node

    def next_turn(self, node: str, seconds: float) -> AbstractContextManager[None]:
        """Takes a place in the queue at once. Entering waits for it, for so long at most."""
        turn = _Turn(threading.Event(), threading.Event())
        with self._lock:
            earlier, self._last[node] = self._last.get(node), turn
        return self._after(earlier, turn, node, time.monotonic() + min(seconds, _FOR_ALL))

    @contextmanager
    def _after(self, earlier: _Turn | None, turn: _Turn, node: str, until: float) -> Iterator[None]:
        try:
            if earlier and earlier.sent.wait(until - time.monotonic()):
                earlier.over.wait(min(_FOR_ONE, until - time.monotonic()))
            turn.sent.set()
            yield
        finally:
            turn.over.set()
            with self._lock:
                if self._last.get(node) is turn:
                    del self._last[node]
