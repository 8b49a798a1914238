"""Closes the gap between one pod's filter call and its bind call.

The scheduler binds a pod alongside the next pod's cycle, and tells nobody which node it chose.
So the next filter call waits a moment for that bind, rather than offer the same zone twice.
"""

import threading

from cachetools import LRUCache

from extender.scheduling.right_of_way import RightOfWay

_LONGEST_WAIT = 0.1  # seconds
_REMEMBERED = 256


class BindBarrier:
    def __init__(self, right_of_way: RightOfWay) -> None:
        self._right_of_way = right_of_way
        self._lock = threading.Lock()
        self._passed: LRUCache[str, threading.Event] = LRUCache(_REMEMBERED)
        self._last: tuple[str, threading.Event] | None = None
        # A caller that filters and never binds is waited for once, not at every call.
        self._binds_follow = True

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
