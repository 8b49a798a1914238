"""Keeps Python's garbage collector from walking the first lists, again and again."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_pauses = 0


@contextmanager
def collector_paused() -> Iterator[None]:
    """Until the last thread has left. After a success, all that is alive is never walked again."""
    global _pauses
    with _lock:
        _pauses += 1
        gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        with _lock:
            _pauses -= 1
            if not _pauses:
                gc.enable()
