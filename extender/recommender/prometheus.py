"""System use from Prometheus. Each query covers all nodes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from extender.recommender.nodes import RESOURCES, Node
from extender.recommender.prometheus_api import Prometheus, QueryError, Series
from extender.recommender.queries import RATE_WINDOW, Queries
from extender.recommender.usage import Key, Readings, Sample, Unknown
from policies.resources import CPU, MEMORY, ONE_CPU

# A point of history is the median of three samples, so a bad scrape leaves no mark in it.
_HISTORY_SAMPLE = 300
_HISTORY_STEP = 3 * _HISTORY_SAMPLE


@dataclass(frozen=True)
class PrometheusSource:
    prometheus: Prometheus
    queries: Queries
    max_age: float
    look_back: float
    window: float = RATE_WINDOW

    def read(self, nodes: Sequence[Node], now: float) -> Readings:
        readings: Readings = {}
        errors = []
        for resource in RESOURCES:
            try:
                readings |= self._read(nodes, resource, now)
            except QueryError as error:
                errors.append(error)
                readings |= {(node.name, resource): Unknown(str(error)) for node in nodes}
        if len(errors) == len(RESOURCES):
            raise errors[0]
        return readings

    def history(self, nodes: Sequence[Node], now: float) -> Iterator[tuple[Key, list[Sample]]]:
        if self.look_back < _HISTORY_STEP:
            return
        end = now - _HISTORY_SAMPLE
        for resource in (MEMORY, CPU):  # the one that matters more, first
            # The newline ends a comment in a query of the user's.
            use = f"({self.queries.system_use(resource)}\n)"
            query = f"quantile_over_time(0.5, {use}[{_HISTORY_STEP}s:{_HISTORY_SAMPLE}s])"
            rows = self._by_node(
                self.prometheus.query_range(query, end - self.look_back, end, _HISTORY_STEP)
            )
            for node in nodes:
                points = sorted(point for row in rows[node.name] for point in row.points)
                yield (
                    (node.name, resource),
                    [Sample(self._use(node, resource, value), at) for at, value in points],
                )

    def _read(self, nodes: Sequence[Node], resource: str, now: float) -> Readings:
        rows = self._by_node(self.prometheus.query(self.queries.system_use(resource, self.max_age)))
        missing = [node.name for node in nodes if not rows[node.name]]
        readings = self._explain_missing(missing, resource) if missing else {}
        for node in nodes:
            if rows[node.name]:
                readings[node.name, resource] = self._reading(node, resource, rows[node.name], now)
        return readings

    def _reading(
        self, node: Node, resource: str, rows: list[Series], now: float
    ) -> Sample | Unknown:
        if len(rows) > 1:
            label = self.queries.node_label
            return Unknown(f"the query gives several rows for the node; use max by({label})")
        at, value = rows[0].points[-1]
        if now - at > self.max_age:
            return Unknown("the answer is stale: older than --max-age, or the clocks differ")
        return Sample(self._use(node, resource, value), now)

    def _use(self, node: Node, resource: str, value: float) -> float:
        if resource == CPU:
            return value * ONE_CPU
        return value - node.hugepages if self.queries.memory_includes_hugepages else value

    def _explain_missing(self, names: list[str], resource: str) -> Readings:
        label = self.queries.node_label
        causes: dict[str, str] = {}
        for exporter, query in self.queries.ages(resource).items():
            try:
                ages = self._by_node(self.prometheus.query(query))
            except QueryError:
                continue  # the general cause will do; the other nodes' samples are good
            for name in names:
                if not ages[name]:
                    causes.setdefault(name, f"{exporter}'s series are missing")
                elif ages[name][0].points[-1][1] > self.max_age:
                    causes.setdefault(name, f"{exporter}'s series are stale: older than --max-age")
        general = f"the sample is missing: no row of the query has the node's name in `{label}`"
        return {(name, resource): Unknown(causes.get(name, general)) for name in names}

    def _by_node(self, rows: list[Series]) -> defaultdict[str, list[Series]]:
        by_node = defaultdict(list)
        for row in rows:
            by_node[row.labels.get(self.queries.node_label, "")].append(row)
        return by_node
