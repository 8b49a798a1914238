"""Fetches node-exporter's and cAdvisor's samples of one resource, and sorts them by node."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from extender.recommender.cgroups import Points
from extender.recommender.nodes import Node
from extender.recommender.prometheus_api import Prometheus, Series
from extender.recommender.queries import PART, TOTAL, Queries
from extender.recommender.scrapes import SPAN, STEP, Scrapes, needs_each_pod
from extender.recommender.usage import Readings, Sample, Unknown
from policies.resources import CPU

_CGROUP = ("id", "namespace", "pod", "container")  # the labels that tell cgroups apart
_LARGEST = 2**64  # no exporter gives more, and the squares of far more would overflow
_NODES_IN_A_QUERY = 50  # bounds the size of an answer that has a series for each pod

_Exporter = tuple[str, ...]  # the values of Queries.exporter_labels


@dataclass(frozen=True)
class Exporters:
    prometheus: Prometheus
    queries: Queries
    max_age: float
    resource: str
    now: float

    def read(self, nodes: Sequence[Node]) -> Readings:
        wholes = self._by_node(self._busy_seconds() if self.resource == CPU else self._used_bytes())
        readings: dict[str, Sample | Unknown] = {
            node.name: fault
            for node in nodes
            if (fault := self._fault("node-exporter", wholes.get(node.name, ())))
        }
        if exported := [node for node in nodes if node.name not in readings]:
            readings |= self._less_pods(exported, wholes)
        return {(name, self.resource): reading for name, reading in readings.items()}

    def _less_pods(
        self, nodes: Sequence[Node], wholes: dict[str, Points]
    ) -> dict[str, Sample | Unknown]:
        started = self._series(self.queries.started_pods(), counters=True)
        sums = self._series(self.queries.all_pods(self.resource), self.resource == CPU)

        def scrapes(node: Node, cgroups: list[Points], each_pod: bool) -> Scrapes:
            whole = wholes[node.name]
            if self.resource != CPU:  # MemTotal - MemAvailable includes the pools
                whole = [(at, used - node.hugepages) for at, used in whole]
            count = max(started[node.name], key=len, default=())
            return Scrapes(self.resource, whole, cgroups, each_pod, count)

        readings, wanting = {}, []
        for node in nodes:
            # The expression may also match an empty cgroup that another driver left.
            ranked = sorted(sums[node.name], key=lambda s: (not self._fault("", s), s[-1][1]))
            summed = scrapes(node, ranked[-1:], each_pod=False)
            reading = readings[node.name] = self._reading(node, summed)
            if isinstance(reading, Unknown) or (self.resource != CPU and needs_each_pod(summed)):
                wanting.append(node)
        # Some installs keep only the containers' series, which leave out a pod's sandbox.
        for query in (self.queries.each_pod, self.queries.each_container):
            without = []
            for start in range(0, len(wanting), _NODES_IN_A_QUERY):
                batch = wanting[start : start + _NODES_IN_A_QUERY]
                names = [node.name for node in batch]
                pods = self._series(query(self.resource, names), self.resource == CPU)
                for node in batch:
                    if series := pods[node.name]:
                        readings[node.name] = self._reading(node, scrapes(node, series, True))
                    else:
                        without.append(node)
            wanting = without
        return readings

    def _reading(self, node: Node, scrapes: Scrapes) -> Sample | Unknown:
        fault = self._fault("cAdvisor", sorted(points[-1] for points in scrapes.series))
        return fault or scrapes.system_use(node.capacity[self.resource], self.now)

    def _fault(self, exporter: str, points: Points) -> Unknown | None:
        if not points:
            return Unknown(f"{exporter}'s series are missing")
        if self.now - points[-1][0] > self.max_age:
            return Unknown(f"{exporter}'s series are stale: older than --max-age")
        if not all(abs(value) < _LARGEST for _, value in points):
            return Unknown(f"{exporter}'s series are NaN or infinite, or beyond any real value")
        return None

    def _busy_seconds(self) -> dict[_Exporter, Points]:
        rows = self.prometheus.query_range(self.queries.node_cpu(), self.now - SPAN, self.now, STEP)
        stamps = {self._exporter(r): dict(r.points) for r in rows if r.labels.get(PART) == "at"}
        busy: dict[_Exporter, Points] = {}
        for row in rows:
            if row.labels.get(PART) == "seconds":
                at = stamps.get(self._exporter(row), {})
                points = sorted({at[step]: v for step, v in row.points if step in at}.items())
                # The sum falls at a reboot, and when a CPU goes offline.
                falls = (i for i, (a, b) in enumerate(pairwise(points), 1) if b[1] < a[1])
                busy[self._exporter(row)] = points[max(falls, default=0) :]
        return busy

    def _used_bytes(self) -> dict[_Exporter, Points]:
        rows = self.prometheus.query(self.queries.node_memory(), self.now)
        totals: dict[_Exporter, dict[float, float]] = defaultdict(dict)
        available: dict[_Exporter, dict[float, float]] = defaultdict(dict)
        for row in rows:
            part = totals if row.labels.get("__name__") == TOTAL else available
            part[self._exporter(row)].update(_without_markers(row.points))
        return {
            exporter: sorted((at, totals[exporter][at] - free[at]) for at in both)
            for exporter, free in available.items()
            if (both := free.keys() & totals[exporter].keys())
        }

    def _exporter(self, row: Series) -> _Exporter:
        return tuple(row.labels.get(label, "") for label in self.queries.exporter_labels)

    def _by_node(self, exporters: dict[_Exporter, Points]) -> dict[str, Points]:
        """node-exporter's series name their own pod, whose node is known, or else their node."""
        if not exporters:
            return {}
        rows = self.prometheus.query(self.queries.exporter_nodes(self.resource), self.now)
        hosts = {self._exporter(row)[:2]: row.labels.get("node", "") for row in rows}
        named = self.queries.exporter_labels.index(self.queries.node_label)
        # Of several on one node, the last is kept: the longest that is still scraped.
        ranked = sorted(
            exporters.items(),
            key=lambda each: (not self._fault("node-exporter", each[1]), len(each[1])),
        )
        return {hosts.get(labels[:2], labels[named]): points for labels, points in ranked}

    def _series(self, query: str, counters: bool) -> defaultdict[str, list[Points]]:
        """By node, a series for each cgroup, however often it is scraped or relabelled."""
        copies = defaultdict(list)
        for row in self.prometheus.query(query, self.now):
            key = (row.labels.get(label, "") for label in (self.queries.node_label, *_CGROUP))
            copies[tuple(key)].append([each for each in row.points if abs(each[1]) < _LARGEST])
        by_node: defaultdict[str, list[Points]] = defaultdict(list)
        for (node, *_), each in copies.items():
            if points := _joined(each):
                by_node[node].append(_without_resets(points) if counters else points)
        return by_node


def _without_markers(points: Points) -> Points:
    """VictoriaMetrics gives a stale marker as NaN. A series of nothing else is left to be named."""
    return [point for point in points if not math.isnan(point[1])] or points


def _joined(copies: Iterable[Points]) -> Points:
    joined: list[tuple[float, float]] = []
    for points in sorted(copies, key=tuple):
        for point in points:
            if not joined or point[0] > joined[-1][0]:
                joined.append(point)
    return joined


def _without_resets(points: Points) -> Points:
    rising, lost = [points[0]], 0.0
    for (_, before), (at, value) in pairwise(points):
        lost += before if value < before else 0
        rising.append((at, value + lost))
    return rising
