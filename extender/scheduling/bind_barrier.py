"""Closes the gap between one pod's filter call and its bind call.

The scheduler binds a pod alongside the next pod's cycle, and tells nobody which node it chose.
So the next filter call waits a moment for that bind, rather than offer the same zone twice.
"""

import threading
import time
from collections.abc import Callable

from cachetools import LRUCache

from extender.scheduling.right_of_way import RightOfWay

# In seconds.
_LONGEST_WAIT = 0.1
_LONGEST_CATCH_UP = 0.5
_POLL = 0.01
_REMEMBERED = 256


class BindBarrier:
    def __init__(self, right_of_way: RightOfWay, is_watch_behind: Callable[[], bool]) -> None:
        self._is_watch_behind = is_watch_behind
        self._right_of_way = right_of_way
        self._lock = threading.Lock()
        self._passed: LRUCache[str, threading.Event] = LRUCache(_REMEMBERED)
        self._last: tuple[str, threading.Event] | None = None
        # A caller that filters and never binds is waited for once, not at every call.
        self._binds_follow = True

    def wait_for_watch(self) -> None:
        """Lets a watch that has fallen behind catch up, which slows the scheduler to its pace."""
        if self._is_watch_behind():
            give_up = time.monotonic() + _LONGEST_CATCH_UP
            with self._right_of_way.suspended():
                while self._is_watch_behind() and time.monotonic() < give_up:
                    time.sleep(_POLL)

    def wait_for_previous(self, uid: str) -> None:
        last, self._last = self._last, None
        if last and last[0] != uid and self._binds_follow and not last[1].is_set():
            with self._right_of_way.suspended():
                self._binds_follow = last[1].wait(_LONGEST_WAIT)

    def passed(self, uid: str) -> None:
        with self._lock:
            landed = self._passed[uid] = threading.Event()
            self._last = uid, landed

    def landed(self, uid: str) -> None:
        """The pod is assumed, vetoed, or seen on a node."""
        with self._lock:
            if landed := self._passed.pop(uid, None):
                self._binds_follow = True
                landed.set()
