"""The preempt verb: no pod is evicted unless that frees a zone that the preemptor can use."""

import time
from collections.abc import Callable, Mapping, Sequence

from cachetools import LRUCache

from extender.ledger.cluster import Cluster
from extender.ledger.node_book import DOUBT_PERIODS
from extender.objects.pods import Pod
from extender.scheduling.claims import after_evictions
from extender.scheduling.metrics import Metrics
from policies.fit import Judge
from policies.ledger.stays import NEVER
from policies.preemption import Victim, further_victims
from policies.reasons import UNRESOLVABLE
from policies.refusal import Code

_REMEMBERED_NOMINATIONS = 4096
# Seconds. After this, nodes that would need further victims are dropped without a search.
_SEARCH_TIME = 1.0
_WHOLE_NODE = (Code.NODE_TOTAL, Code.ALLOCATABLE_CAP)


class Preemptor:
    def __init__(
        self, cluster: Cluster, metrics: Metrics, sees_budgets: Callable[[], bool]
    ) -> None:
        self._cluster = cluster
        self._sees_budgets = sees_budgets
        self._metrics = metrics
        # The scheduler clears a nomination when a second attempt finds nothing, so keep it here.
        self._nominations: LRUCache[str, str] = LRUCache(_REMEMBERED_NOMINATIONS)
        cluster.pod_observers.append(self._pod_changed)

    def preempt(self, pod: Pod, offered: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        """The nodes to keep, each with the UIDs of all its victims."""
        cluster = self._cluster
        judge = Judge(cluster.shape_of(pod))
        with cluster.lock:
            cluster.catch_up()
            if self._awaits_its_victims(pod, judge):
                self._metrics.preemptions.labels("dropped").inc(len(offered))
                return {}
        # Unless the disruption budgets are known, any further victim might break one.
        deadline = time.monotonic() + (_SEARCH_TIME if self._sees_budgets() else 0)
        kept = {}
        for node, victims in offered.items():
            with cluster.lock:
                more = self._further_victims(pod, judge, node, victims, time.monotonic() < deadline)
            result = "dropped" if more is None else "extended" if more else "kept"
            self._metrics.preemptions.labels(result).inc()
            if more is not None:
                kept[node] = [*victims, *more]
        # A node without victims would fail the scheduler's whole attempt.
        return {node: victims for node, victims in kept.items() if victims}

    def _awaits_its_victims(self, pod: Pod, judge: Judge) -> bool:
        """Whether pods have already died for this one, on a node whose NRT still counts them."""
        cluster = self._cluster
        node = pod.progress.nominated_node or self._nominations.get(pod.uid, "")
        view = cluster.views.get(node)
        if view is None or not view.enforced or judge.refuses(view) in (None, *_WHOLE_NODE):
            return False
        long_ago = cluster.now() - DOUBT_PERIODS * cluster.config.exporter_period
        stays = cluster.books[node].zones.stays.values()
        return any(long_ago < stay.leaving < NEVER and stay.demand.pins_anything for stay in stays)

    def _further_victims(
        self, pod: Pod, judge: Judge, node: str, victims: Sequence[str], may_search: bool
    ) -> list[str] | None:
        cluster = self._cluster
        view = cluster.views.get(node)
        if view is None or not view.enforced:
            return []

        def code_without(uids: Sequence[str]) -> Code | None:
            return judge.refuses(after_evictions(cluster, pod, node, uids))

        code = code_without(victims)
        if code is None:
            return []
        if code in UNRESOLVABLE or not may_search:
            return None
        pods = cluster.books[node].pods
        candidates = [
            self._victim(each)
            for uid, each in pods.items()
            if uid not in victims
            and each.node  # the scheduler rejects a victim that it does not see on the node
            and each.traits.priority < pod.traits.priority
            and not (each.traits.exempt or each.progress.terminating)
            and (each.demand.requests if code in _WHOLE_NODE else each.demand.pins_anything)
        ]
        added = further_victims(
            [self._victim(pods[uid]) for uid in victims if uid in pods],
            candidates,
            lambda evicted: not code_without([each.uid for each in evicted]),
        )
        return None if added is None else [each.uid for each in added]

    def _victim(self, pod: Pod) -> Victim:
        budgets = self._cluster.budgets.values()
        covering = tuple(each for each in budgets if each.covers(pod.traits.namespace, pod.labels))
        return Victim(pod.uid, pod.traits.priority, pod.started or pod.created, covering)

    def _pod_changed(self, _old: Pod | None, pod: Pod | None, _listed: bool) -> None:
        if pod and pod.progress.nominated_node:
            self._nominations[pod.uid] = pod.progress.nominated_node
