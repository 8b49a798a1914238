"""The filter and prioritize verbs."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import LRUCache

from extender.ledger.cluster import Cluster
from extender.objects.pods import Pod
from extender.scheduling.claims import code_on
from extender.scheduling.handoff import Handoff
from extender.scheduling.history import History
from extender.scheduling.metrics import Metrics
from extender.scheduling.retry import WaitingRoom
from extender.scheduling.tables import Table, Tables
from policies.refusal import Code

_REMEMBERED_PODS = 4096


class Filtered(NamedTuple):
    passed: Sequence[str]
    refused: dict[str, Code]  # only when no node passes: otherwise nobody reads it


class Filtering:
    def __init__(
        self,
        cluster: Cluster,
        handoff: Handoff,
        waiting: WaitingRoom,
        history: History,
        metrics: Metrics,
    ) -> None:
        # A bind call carries no pod, and can come before the watch has brought it.
        self.recent_pods: LRUCache[str, Pod] = LRUCache(_REMEMBERED_PODS)
        self._cluster = cluster
        self._tables = Tables(cluster)
        self._handoff = handoff
        self._waiting = waiting
        self._history = history
        self._metrics = metrics
        self._hits, self._misses = metrics.cache.labels("hit"), metrics.cache.labels("miss")

    def filter(self, pod: Pod, names: Sequence[str]) -> Filtered:
        cluster = self._cluster
        shape = cluster.shape_of(pod)
        if not shape.needs_nothing:
            self._handoff.wait_for_previous(pod.uid)
        with cluster.lock:
            self.recent_pods[pod.uid] = pod
            if shape.needs_nothing:
                return Filtered(names, {})
            table = self._tables.current(shape)
            passed = list(filter(table.passes.__getitem__, names))
            self._count(table, len(names))
            own_codes = self._own_codes(table, pod)
            if own_codes:
                passed = [
                    name
                    for name in names
                    if (not own_codes[name] if name in own_codes else table.passes[name])
                ]
            if passed or not names:
                self._waiting.leave(pod.uid)
                if shape.demand.pins_anything or cluster.capped:
                    self._handoff.passed(pod.uid)
                return Filtered(self._shortlist(table, passed), {})
            refused = {name: own_codes.get(name) or table.codes[name] for name in names}
            self._waiting.enter(pod, names)
            tally = Counter(refused.values())
            self._metrics.unschedulable.labels(tally.most_common(1)[0][0]).inc()
            self._history.refused_everywhere(pod, table.judge, refused, tally)
            return Filtered([], refused)

    def prioritize(self, pod: Pod, names: Sequence[str]) -> bytes:
        """The reply itself, joined from each node's ready-made part."""
        with self._cluster.lock:
            table = self._tables.current(self._cluster.shape_of(pod))
            return b"[%b]" % b",".join(map(table.entries.__getitem__, names))

    def _own_codes(self, table: Table, pod: Pod) -> dict[str, Code | None]:
        """The nodes where this pod's verdict differs from its shape's."""
        cluster = self._cluster
        codes = {
            name: code_on(cluster, table.judge, pod, name)
            for name in {*cluster.nominated, *cluster.bookings.get(pod.uid, ())}
            if name in cluster.views and cluster.views[name].enforced
        }
        return {name: code for name, code in codes.items() if (not code) != table.passes[name]}

    def _shortlist(self, table: Table, passed: list[str]) -> list[str]:
        most = self._cluster.config.shortlist
        if not most or len(passed) <= most:
            return passed
        return sorted(passed, key=table.scores.__getitem__, reverse=True)[:most]

    def _count(self, table: Table, asked: int) -> None:
        misses = table.judged.total()
        self._hits.inc(max(0, asked - misses))
        self._misses.inc(misses)
        for (code, enforced), count in table.judged.items():
            if code:
                self._metrics.refusals.labels(code, "enforce" if enforced else "observe").inc(count)
        table.judged.clear()
