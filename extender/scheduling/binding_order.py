"""Sends each node's Bindings in the order in which its pods were assumed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_WAIT = 0.5  # seconds, so that a Binding that hangs holds up no other for long


class BindingOrder:
    """The scheduler binds pods in parallel, and a pod that overtook another could take its zone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: dict[str, threading.Event] = {}  # by node; set once that Binding is over

    @contextmanager
    def in_turn(self, node: str) -> Iterator[None]:
        over = threading.Event()
        with self._lock:
            earlier, self._last[node] = self._last.get(node), over
        try:
            if earlier:
                earlier.wait(_LONGEST_WAIT)
            yield
        finally:
            over.set()
            with self._lock:
                if self._last.get(node) is over:
                    del self._last[node]
