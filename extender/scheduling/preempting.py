"""The preempt verb: no pod is evicted unless that frees a zone that the preemptor can use."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from cachetools import LRUCache

from extender.cache.cache import Cache, PodChange
from extender.cache.trust import DOUBT_PERIODS
from extender.faults import Part
from extender.objects.pods import Pod
from extender.scheduling.metrics import Metrics
from extender.scheduling.nominations import after_evictions, code_on
from policies.fit import Judge
from policies.preemption import DisruptionBudget, Victim, further_victims
from policies.reasons import UNRESOLVABLE
from policies.refusal import Code
from policies.zones.estimate import LONGEST_HOLD
from policies.zones.lifecycle import NEVER

_REMEMBERED_NOMINATIONS = 4096
# Seconds. After this, nodes that would need further victims are dropped without a search.
_SEARCH_TIME = 1.0
_WHOLE_NODE = (Code.NODE_TOTAL, Code.ALLOCATABLE_CAP)


class Preemptor:
    def __init__(self, cache: Cache, metrics: Metrics, sees_budgets: Callable[[], bool]) -> None:
        self._cache = cache
        self._sees_budgets = sees_budgets
        self._metrics = metrics
        # The scheduler clears a nomination when a second attempt finds nothing, so keep it here.
        self._nominations: LRUCache[str, str] = LRUCache(_REMEMBERED_NOMINATIONS)
        self._lock = threading.Lock()  # for those
        cache.observe(self._pod_changed)

    def preempt(self, pod: Pod, offered: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        """The nodes to keep, each with the UIDs of all its victims."""
        cache = self._cache
        judge = Judge(cache.shape_of(pod))
        cache.catch_up()
        if self._awaits_its_victims(pod, judge):
            self._metrics.preemptions.labels("dropped").inc(len(offered))
            return {}
        # Unless the disruption budgets are known, any further victim might break one.
        deadline = time.monotonic() + (_SEARCH_TIME if self._sees_budgets() else 0)
        kept = {}
        for node, victims in offered.items():
            try:
                more = self._further_victims(pod, judge, node, victims, time.monotonic() < deadline)
            except Exception:
                cache.faults.add(Part.VERDICT, f"node {node}")
                more = None
            result = "dropped" if more is None else "extended" if more else "kept"
            self._metrics.preemptions.labels(result).inc()
            if more is not None:
                kept[node] = [*victims, *more]
        # A node without victims would fail the scheduler's whole attempt.
        return {node: victims for node, victims in kept.items() if victims}

    def _awaits_its_victims(self, pod: Pod, judge: Judge) -> bool:
        """Whether pods have already died for this one, on a node whose NRT still counts them."""
        cache = self._cache
        with self._lock:
            info = cache.node(pod.progress.nominated_node or self._nominations.get(pod.uid, ""))
        if not (info and info.view and info.view.enforced):
            return False
        if code_on(cache, judge, None, info) in (None, *_WHOLE_NODE):
            return False
        long_ago = cache.now() - DOUBT_PERIODS * cache.config.exporter_period
        leavers = (each for each in info.zones.pods.values() if each.demand.pins_anything)
        return any(long_ago < each.leaving < NEVER for each in leavers)

    def _further_victims(
        self, pod: Pod, judge: Judge, node: str, victims: Sequence[str], may_search: bool
    ) -> list[str] | None:
        cache = self._cache
        info = cache.node(node)
        if not (info and info.view and info.view.enforced):
            return []

        def code_without(uids: Sequence[str]) -> Code | None:
            """No pod is evicted on a guess."""
            view = after_evictions(cache, pod, info, uids)
            code = judge.refuses(view, waited=LONGEST_HOLD) if view else None
            return code or (Code.ZONES_UNCERTAIN if view and judge.chance(view) < 1 else None)

        code = code_without(victims)
        if code is None:
            return []
        if code in UNRESOLVABLE or not may_search:
            return None
        pods, budgets = info.pods, cache.budgets().values()
        candidates = [
            _victim(each, budgets)
            for uid, each in pods.items()
            if uid not in victims
            and each.node  # the scheduler rejects a victim that it does not see on the node
            and each.traits.priority < pod.traits.priority
            and not (each.traits.exempt or each.progress.terminating)
            and (each.demand.requests if code in _WHOLE_NODE else each.demand.pins_anything)
        ]
        added = further_victims(
            [_victim(pods[uid], budgets) for uid in victims if uid in pods],
            candidates,
            lambda evicted: not code_without([each.uid for each in evicted]),
        )
        return None if added is None else [each.uid for each in added]

    def _pod_changed(self, change: PodChange) -> None:
        if (pod := change.new) and pod.progress.nominated_node:
            with self._lock:
                self._nominations[pod.uid] = pod.progress.nominated_node


def _victim(pod: Pod, budgets: Iterable[DisruptionBudget]) -> Victim:
    covering = tuple(each for each in budgets if each.covers(pod.traits.namespace, pod.labels))
    return Victim(pod.uid, pod.traits.priority, pod.started or pod.created, covering)
