"""System use from Prometheus: from its exporters' samples, or by a query of the user's."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from extender.errors import ClusterError, FieldError
from extender.recommender.exporters import Exporters
from extender.recommender.nodes import RESOURCES, Node
from extender.recommender.prometheus_api import Prometheus, QueryError, Series
from extender.recommender.queries import Queries
from extender.recommender.scrapes import SPAN
from extender.recommender.state import parse_state
from extender.recommender.usage import Key, Readings, Sample, Unknown
from policies.resources import CPU, MEMORY, ONE_CPU

# A point of a user's query's history is the median of three, so a bad scrape leaves no mark in it.
_HISTORY_SAMPLE = 300
_HISTORY_STEP = 3 * _HISTORY_SAMPLE

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PrometheusSource:
    prometheus: Prometheus
    queries: Queries
    max_age: float
    look_back: float
    window: float = SPAN
    history_time_limit: float = 60  # no cap is renewed meanwhile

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
        for resource in (MEMORY, CPU):  # the one that matters more, first
            if resource in self.queries.replaced:
                yield from self._own_history(nodes, resource, now)
        yield from self._default_history(nodes, now)

    def _default_history(
        self, nodes: Sequence[Node], now: float
    ) -> Iterator[tuple[Key, list[Sample]]]:
        """Rounds in the past, the latest first, because a recent peak counts most."""
        resources = [name for name in RESOURCES if name not in self.queries.replaced]
        samples = defaultdict(list)
        stored = {node.name: _stored_until(node) for node in nodes}
        deadline = time.monotonic() + self.history_time_limit
        for ago in range(_HISTORY_SAMPLE, int(self.look_back) + 1, _HISTORY_STEP):
            at = now - ago
            behind = [node for node in nodes if stored[node.name] < at]
            if not behind:
                break
            try:
                for resource in resources:
                    for key, reading in self._read(behind, resource, at).items():
                        if isinstance(reading, Sample):
                            samples[key].append(reading)
                if time.monotonic() > deadline:
                    raise ClusterError(f"it takes over {self.history_time_limit:g} s to read")
            except ClusterError as error:
                log.warning("going on without history older than %d minutes: %s", ago / 60, error)
                break
        return ((key, each[::-1]) for key, each in samples.items())

    def _own_history(
        self, nodes: Sequence[Node], resource: str, now: float
    ) -> Iterator[tuple[Key, list[Sample]]]:
        end = now - _HISTORY_SAMPLE
        use = f"({self.queries.replaced[resource]}\n)"  # the newline ends a comment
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
        if resource not in self.queries.replaced:
            return Exporters(self.prometheus, self.queries, self.max_age, resource, now).read(nodes)
        rows = self._by_node(self.prometheus.query(self.queries.replaced[resource]))
        return {
            (node.name, resource): self._reading(node, resource, rows[node.name], now)
            for node in nodes
        }

    def _reading(
        self, node: Node, resource: str, rows: list[Series], now: float
    ) -> Sample | Unknown:
        label = self.queries.node_label
        if not rows:
            return Unknown(
                f"the sample is missing: no row of the query has the node's name in `{label}`"
            )
        if len(rows) > 1:
            return Unknown(f"the query gives several rows for the node; use max by({label})")
        at, value = rows[0].points[-1]
        if now - at > self.max_age:
            return Unknown("the answer is stale: older than --max-age, or the clocks differ")
        return Sample(self._use(node, resource, value), now)

    def _use(self, node: Node, resource: str, value: float) -> float:
        if resource == CPU:
            return value * ONE_CPU
        return value - node.hugepages if self.queries.memory_includes_hugepages else value

    def _by_node(self, rows: list[Series]) -> defaultdict[str, list[Series]]:
        by_node = defaultdict(list)
        for row in rows:
            by_node[row.labels.get(self.queries.node_label, "")].append(row)
        return by_node


def _stored_until(node: Node) -> float:
    """The time up to which the node's annotation holds all that history could tell."""
    try:
        estimates = parse_state(node.state_text)
    except FieldError:
        return 0
    return min(estimates[name].at if name in estimates else 0 for name in RESOURCES)
