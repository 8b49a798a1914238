"""The filter and prioritize verbs."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import LRUCache

from extender.config.model import Mode
from extender.ledger.cluster import Cluster
from extender.objects.pods import Pod
from extender.scheduling.claims import code_on
from extender.scheduling.handoff import Handoff
from extender.scheduling.history import History
from extender.scheduling.metrics import Metrics
from extender.scheduling.tables import Table, Tables
from extender.scheduling.waiting import WaitingRoom
from policies.refusal import Code

_REMEMBERED_PODS = 4096
_ENOUGH_NODES = 8
_SEARCH_TIME = 1.0  # seconds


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
        self._refusals = {
            (code, mode is Mode.ENFORCE): metrics.refusals.labels(code, mode)
            for code in Code
            for mode in Mode
        }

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
            passed = self._passing(table, names)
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

    def _passing(self, table: Table, names: Sequence[str]) -> list[str]:
        passed = list(filter(table.passes.__getitem__, names))
        # A search is dear, and needless while the scheduler has enough to choose from.
        if len(passed) < _ENOUGH_NODES and table.unproven:
            give_up = time.monotonic() + _SEARCH_TIME
            for name in list(filter(table.unproven.__contains__, dict.fromkeys(names))):
                if len(passed) == _ENOUGH_NODES or time.monotonic() > give_up:
                    break
                if table.prove(name):
                    passed.append(name)
        self._count(table, len(names))
        return passed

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
        fresh, table.fresh = table.fresh, []
        self._hits.inc(max(0, asked - len(fresh)))
        if fresh:
            self._misses.inc(len(fresh))
            codes, unproven = table.codes, table.unproven
            tally = Counter(
                (codes[view.name], view.enforced)
                for view in fresh
                if view.name in codes and view.name not in unproven
            )
            for key, count in tally.items():
                self._refusals[key].inc(count)
