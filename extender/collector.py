"""Keeps Python's garbage collector from walking, again and again, what is being read."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_pauses = 0


@contextmanager
def collector_paused(*, freeze: bool = True) -> Iterator[None]:
    """Until the last thread has left. With `freeze`, all that is alive is never walked again."""
    global _pauses
    with _lock:
        _pauses += 1
        gc.disable()
    try:
        yield
        if freeze:
            gc.freeze()
    finally:
        with _lock:
            _pauses -= 1
            if not _pauses:
                gc.enable()
