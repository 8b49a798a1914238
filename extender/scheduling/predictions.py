"""Sets each prediction beside what the kubelet did, on nodes whose agent tells that."""

import threading

from extender.cache.cache import Cache, PodChange
from extender.cache.lifecycles import KUBELET_REASONS
from extender.objects.pods import Pod
from extender.scheduling.metrics import Metrics
from policies.placement import Placement
from policies.resources import is_memory
from policies.topology import Policy
from policies.zones.lifecycle import ADMISSION_WINDOW


class Predictions:
    def __init__(self, cache: Cache, metrics: Metrics) -> None:
        self._cache = cache
        self._counts = {
            (is_right, policy): metrics.predictions.labels("right" if is_right else "wrong", policy)
            for is_right in (True, False)
            for policy in Policy
        }
        self._lock = threading.Lock()
        self._open: dict[str, tuple[Pod, float]] = {}  # by UID, with when the watch showed it
        cache.observe(self._pod_changed)

    def check(self) -> None:
        """Settles those that an agent has shown by now."""
        cache = self._cache
        with self._lock:
            for uid, (pod, since) in list(self._open.items()):
                exact = (info := cache.node(pod.node)) and info.exact
                actual = exact.placement_of(uid, pod.demand) if exact else None
                if exact and actual and pod.record:
                    is_right = _zones(actual) == _zones(pod.record.placement)
                    self._counts[is_right, exact.machine.settings.policy].inc()
                if actual or cache.now() > since + ADMISSION_WINDOW:
                    del self._open[uid]

    def _pod_changed(self, change: PodChange) -> None:
        old, pod = change.old, change.new
        if pod is None or not (pod.record and pod.record.placement.grants) or pod.traits.skips_numa:
            return
        exact = (info := self._cache.node(pod.node)) and info.exact
        with self._lock:
            if exact and not (change.listed or (old and old.node)):
                self._open[pod.uid] = pod, self._cache.now()
            if exact and pod.progress.failure in KUBELET_REASONS and self._open.pop(pod.uid, None):
                self._counts[False, exact.machine.settings.policy].inc()


def _zones(placement: Placement) -> set[tuple[str, str, int, int]]:
    """What the app containers and sidecars have in each zone. Memory has no split of its own."""
    return {(c, name, zone, 0 if is_memory(name) else n) for c, name, zone, n in placement.lasting}
