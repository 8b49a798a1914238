"""Closes the gap between one pod's filter call and its bind call.

The scheduler binds a pod alongside the next pod's cycle, and tells nobody which node it chose.
So the next filter call waits a moment for that bind, rather than offer the same zone twice.

Without `bindVerb` only the watch tells, and no second check follows, so the wait is longer.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

from cachetools import LRUCache

from extender.cache.cache import PodChange
from extender.scheduling.right_of_way import RightOfWay

# In seconds. Together they are well below the least `httpTimeout`.
_LONGEST_WAIT, _FOR_ANOTHER_BINDER = 0.1, 0.9
_REMEMBERED = 4096


class _Passed(NamedTuple):
    uid: str
    is_first_try: bool
    landed: threading.Event


class BindBarrier:
    def __init__(
        self, right_of_way: RightOfWay, is_pending: Callable[[str], bool] = lambda _: False
    ) -> None:
        """`is_pending` takes a UID, and says whether the watch will tell of that pod's Binding."""
        self._right_of_way, self._is_pending = right_of_way, is_pending
        self._lock = threading.Lock()
        self._passed: LRUCache[str, threading.Event] = LRUCache(_REMEMBERED)
        self._last: _Passed | None = None
        # A caller that filters and never binds is waited for once, not at every call.
        self._binds_follow = True
        self._is_binder = False  # no call states the verbs, so only a bind call shows it

    def wait_for_previous(self, uid: str) -> None:
        last, self._last = self._last, None
        if last is None or last.uid == uid or last.landed.is_set():
            return
        if self._binds_follow or self._may_be_bound_elsewhere(last):
            with self._right_of_way.suspended():
                self._binds_follow = last.landed.wait(_LONGEST_WAIT) or (
                    self._may_be_bound_elsewhere(last) and last.landed.wait(_FOR_ANOTHER_BINDER)
                )

    def passed(self, uid: str) -> None:
        with self._lock:
            self._last = _Passed(uid, uid not in self._passed, threading.Event())
            self._passed[uid] = self._last.landed

    def landed(self, uid: str) -> None:
        """A bind call has assumed or vetoed the pod."""
        self._is_binder = True
        self._release(uid)

    def pod_changed(self, change: PodChange) -> None:
        old, pod = change.old, change.new
        if pod and pod.node:
            self._release(pod.uid)
        elif old and not self._is_binder:
            has_failed = pod is None or pod.pending.refusal != old.pending.refusal
            with self._lock:
                if has_failed and (landed := self._passed.get(old.uid)):
                    landed.set()

    def _release(self, uid: str) -> None:
        with self._lock:
            if landed := self._passed.pop(uid, None):
                self._binds_follow = True
                landed.set()

    def _may_be_bound_elsewhere(self, last: _Passed) -> bool:
        """A later extender may refuse a pod as it did before, which changes nothing to watch."""
        is_likely = self._binds_follow or last.is_first_try
        return is_likely and not self._is_binder and self._is_pending(last.uid)
