"""Puts a recommender together, and groups its nodes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from extender.config.model import Config
from extender.kube.client import KubeClient
from extender.recommender.advisor import Advisor
from extender.recommender.metrics_api import MetricsApiSource
from extender.recommender.nodes import Node, nodes_in_cluster, nodes_in_snapshot
from extender.recommender.prometheus import PrometheusSource
from extender.recommender.prometheus_api import Prometheus
from extender.recommender.publisher import Publisher
from extender.recommender.queries import Queries
from extender.recommender.rounds import Recommender
from policies.reservation import Tuning


class FromPrometheus(NamedTuple):
    url: str
    token_file: str | None
    ca_file: str | None
    tenant: str | None
    queries: Queries
    history: float  # seconds of the past to read at the start

    def source(self, max_age: float) -> PrometheusSource:
        prometheus = Prometheus(self.url, self.token_file, self.ca_file, self.tenant)
        return PrometheusSource(prometheus, self.queries, max_age, self.history)


def for_snapshot(
    paths: Sequence[str], prometheus: FromPrometheus, max_age: float, tunings: dict[str, Tuning]
) -> Recommender:
    advisor = Advisor(prometheus.source(max_age), tunings)
    return Recommender(partial(nodes_in_snapshot, paths), advisor)


def for_cluster(
    client: KubeClient,
    selector: str,
    prometheus: FromPrometheus | None,
    max_age: float,
    tunings: dict[str, Tuning],
    expiry: float | None,
) -> Recommender:
    """Without `prometheus` it asks metrics.k8s.io, and without an `expiry` it writes no caps."""
    source = prometheus.source(max_age) if prometheus else MetricsApiSource(client, max_age)
    return Recommender(
        partial(nodes_in_cluster, client, selector),
        Advisor(source, tunings),
        None if expiry is None else Publisher(client, expiry, source.window),
    )


def pool_name(config: Config, label: str, node: Node) -> str:
    """`label` groups the nodes that no pool of the configuration matches."""
    pool = config.pool_for(node.labels)
    return pool.name if pool else node.labels.get(label) or "default"
