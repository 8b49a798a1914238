"""Closes the gap between one pod's filter call and its bind call.

The scheduler binds a pod alongside the next pod's cycle, and tells nobody which node it chose.
So the next filter call waits a moment for that bind, rather than offer the same zone twice.

Without `bindVerb` only the watch tells, and no second check follows, so the wait is longer.
A later extender may refuse a pod as it did before, which changes nothing to watch. So a wait in
vain stands for the like pods too, until the scheduler has tried each of them again.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from cachetools import LRUCache

from extender.cache.cache import PodChange
from extender.scheduling.right_of_way import RightOfWay
from policies.pods.demand import Demand

# In seconds, well below the least `httpTimeout`.
_LONGEST_WAIT, _FOR_ANOTHER_BINDER = 0.1, 1.0
_MOST_IN_VAIN = 3  # waits between two tries of a pod
_MOST_ELSEWHERE = 8
_REMEMBERED = 4096

_Refusal = tuple[Demand, str]  # with the scheduler's message


class _Passed(NamedTuple):
    uid: str
    node: str  # if only one was returned
    at: float
    previously: float  # when the pod passed before that, or 0
    refusal: _Refusal | None
    landed: threading.Event


class BindBarrier:
    def __init__(
        self, right_of_way: RightOfWay, is_pending: Callable[[str], bool] = lambda _: False
    ) -> None:
        """`is_pending` takes a UID, and says whether the watch will tell of that pod's Binding."""
        self._right_of_way, self._is_pending = right_of_way, is_pending
        self._lock = threading.Lock()
        self._passed: LRUCache[str, _Passed] = LRUCache(_REMEMBERED)
        self._refusals: dict[str, _Refusal] = {}  # of pending pods, by UID
        self._last: _Passed | None = None
        self._elsewhere: deque[_Passed] = deque(maxlen=_MOST_ELSEWHERE)  # not yet waited for
        self._in_vain: deque[_Passed] = deque(maxlen=_MOST_IN_VAIN)
        # A caller that filters and never binds is waited for once, not at every call.
        self._binds_follow = True
        self._is_binder = False  # no call states the verbs, so only a bind call shows it

    def wait_for_previous(self, uid: str, offered: Container[str] = ()) -> None:
        """A pod that can only go to a node that is not on offer is left for a later call.

        Not so beside another binder, where its bind could queue for longer than any wait.
        """
        with self._lock:
            earlier, self._last = [*self._elsewhere, self._last], None
            unbound = [e for e in earlier if e and e.uid != uid and not e.landed.is_set()]
            self._elsewhere.clear()
            if self._is_binder:
                self._elsewhere += (e for e in unbound if e.node and e.node not in offered)
            rivals = [each for each in unbound if each not in self._elsewhere]
        for each in rivals:
            if not self._is_binder and self._is_pending(each.uid):
                self._wait_for_watch(each)
            elif self._binds_follow:
                with self._right_of_way.suspended():
                    self._binds_follow = each.landed.wait(_LONGEST_WAIT)

    def passed(self, uid: str, nodes: Sequence[str] = ()) -> None:
        node = nodes[0] if len(nodes) == 1 else ""
        with self._lock:
            previously = self._passed[uid].at if uid in self._passed else 0
            self._last = self._passed[uid] = _Passed(
                uid, node, time.monotonic(), previously, self._refusals.get(uid), threading.Event()
            )

    def landed(self, uid: str) -> None:
        """A bind call has assumed or vetoed the pod."""
        self._is_binder = True
        self._release(uid)

    def pod_changed(self, change: PodChange) -> None:
        old, pod = change.old, change.new
        if pod and pod.is_pending and pod.pending.refusal:
            self._refusals[pod.uid] = pod.demand, pod.pending.refusal
        elif old:
            self._refusals.pop(old.uid, None)
        if pod and pod.node:
            self._release(pod.uid)
        elif old and not self._is_binder:
            has_failed = pod is None or pod.pending.refusal != old.pending.refusal
            with self._lock:
                if has_failed and (passed := self._passed.get(old.uid)):
                    passed.landed.set()

    def _wait_for_watch(self, last: _Passed) -> None:
        with self._lock:
            if self._is_likely_refused(last):
                return
        with self._right_of_way.suspended():
            last.landed.wait(last.at + _FOR_ANOTHER_BINDER - time.monotonic())
        with self._lock:
            if last.refusal and not last.landed.is_set():
                self._in_vain.append(last)

    def _release(self, uid: str) -> None:
        with self._lock:
            if passed := self._passed.pop(uid, None):
                self._binds_follow = True
                if self._is_likely_refused(passed):
                    self._in_vain.clear()
                passed.landed.set()

    def _is_likely_refused(self, passed: _Passed) -> bool:
        """The scheduler retries a pod because something has changed, so older waits say nothing."""
        since = [each.refusal for each in self._in_vain if each.at > passed.previously]
        return passed.refusal in since or (passed.previously > 0 and len(since) == _MOST_IN_VAIN)
