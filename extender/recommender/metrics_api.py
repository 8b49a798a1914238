"""System use from metrics.k8s.io: each node's use, less that of its pods."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from extender.durations import parse_duration
from extender.errors import ClusterError, FieldError
from extender.fields import Fields, Json
from extender.kube.client import ApiError, KubeClient
from extender.recommender.differences import FEWEST_READINGS
from extender.recommender.looks import Look, Use, system_use
from extender.recommender.nodes import RESOURCES, Node
from extender.recommender.usage import Key, Readings, Sample, Unknown
from policies.resources import CPU, MEMORY, ONE_CPU

_METRICS = "/apis/metrics.k8s.io/v1beta1"
_NOT_SERVED = (404, 503)
_PLACED = {"fieldSelector": "spec.nodeName!="}
_STATUSES = ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses")
_LOOKS_KEPT, _KEPT_FOR = 6, 330
_LONGEST_WAIT = 60  # metrics-server's slowest usual pace
_SKEW = 20  # the kubelet's figures for a node and for a container are up to this far apart


class _Metrics(NamedTuple):
    use: Use
    window: float  # the CPU is a mean over this time
    containers: int


class _Pod(NamedTuple):
    name: str
    metrics: _Metrics | None
    running: int  # containers
    changed: float  # when one of them last started or ended


@dataclass
class MetricsApiSource:
    client: KubeClient
    max_age: float
    sleep: Callable[[float], None] = time.sleep
    window: float = _KEPT_FOR + 90
    _looks: dict[str, list[Look]] = field(default_factory=dict)
    _last_read: float = 0

    def read(self, nodes: Sequence[Node], now: float) -> Readings:
        problems, pace = self._look(nodes, now)
        # With too few recent looks to compare, wait for new samples.
        if pace and now - self._last_read > _KEPT_FOR / (FEWEST_READINGS - 1):
            for count in range(1, FEWEST_READINGS):
                self.sleep(pace)
                problems, _ = self._look(nodes, now + count * pace)
        elif pace:
            lone = (name for name, looks in self._looks.items() if len(looks) == 1)
            problems = dict.fromkeys(lone, Unknown("the node has only one sample yet")) | problems
        self._last_read = now
        return {
            (node.name, resource): problems.get(node.name)
            or system_use(self._looks[node.name], resource, node.capacity[resource], now)
            for node in nodes
            for resource in RESOURCES
        }

    def history(self, nodes: Sequence[Node], now: float) -> Iterator[tuple[Key, list[Sample]]]:
        return iter(())  # this API keeps none

    def _look(self, nodes: Sequence[Node], now: float) -> tuple[dict[str, Unknown], float]:
        """Add a look at each node. Returns the problems, and the time until the next samples."""
        node_metrics, pod_metrics = self._metrics("nodes"), self._metrics("pods")
        pods_on = defaultdict(list)
        for pod in self.client.list("/api/v1/pods", _PLACED):
            pods_on[pod["spec"]["nodeName"]].append(_pod(pod, pod_metrics.get(_name(pod))))
        self._looks = {node.name: self._looks.get(node.name, []) for node in nodes}
        problems = {}
        for name, looks in self._looks.items():
            looks[:] = [each for each in looks if now - each.node.at < _KEPT_FOR]
            if (whole := node_metrics.get(f"/{name}")) is None:
                problems[name] = Unknown("the node is missing from metrics.k8s.io")
            elif cause := self._problem(whole, pods_on[name], now):
                problems[name] = Unknown(cause)
            elif not looks or looks[-1].node.at != whole.use.at:
                looks[:] = [*looks, _next_look(whole, pods_on[name], looks)][-_LOOKS_KEPT:]
        pace = max((each.window for each in node_metrics.values() if each), default=0)
        return problems, min(pace, _LONGEST_WAIT)

    def _problem(self, whole: _Metrics, pods: list[_Pod], now: float) -> str | None:
        for pod in pods:  # a new container needs two samples to be listed
            if pod.running and not pod.metrics and now - pod.changed > self.max_age:
                return "a running pod is missing from metrics.k8s.io"
        oldest = min([whole.use.at, *(p.metrics.use.at for p in pods if p.metrics and p.running)])
        if now - oldest > self.max_age:
            return "the sample is stale: older than --max-age"
        return None

    def _metrics(self, kind: str) -> dict[str, _Metrics | None]:
        try:
            return {_name(item): _parse(item) for item in self.client.list(f"{_METRICS}/{kind}")}
        except ApiError as error:
            if error.status in _NOT_SERVED:
                fix = "give --prometheus URL, or install metrics-server"
                raise ClusterError(f"metrics.k8s.io is not served ({error}); {fix}") from error
            raise


def _next_look(whole: _Metrics, pods: list[_Pod], earlier: list[Look]) -> Look:
    steady, changing = {}, set()
    for pod in pods:
        if pod.changed > whole.use.at - whole.window - _SKEW or (pod.running and not pod.metrics):
            changing.add(pod.name)
        elif pod.metrics and pod.running:
            steady[pod.name] = pod.metrics.use
    # Nothing tells when a deleted pod ended.
    ran = earlier[-1].steady.keys() | earlier[-1].changing if earlier else set()
    return Look(whole.use, steady, frozenset(changing), frozenset(ran - {p.name for p in pods}))


def _name(item: Json) -> str:
    metadata = item.get("metadata") or {}
    return sys.intern(f"{metadata.get('namespace', '')}/{metadata.get('name', '')}")


def _parse(item: Json) -> _Metrics | None:
    """None if the item cannot be read, which makes it as good as missing."""
    fields = Fields(item)
    try:
        usages = [part.child("usage") for part in list(fields.children("containers")) or [fields]]
        if not all(resource in usage for usage in usages for resource in RESOURCES):
            return None
        # A working set has no hugepages in it, so none are taken off.
        use = Use(
            float(sum(usage.quantity(CPU) for usage in usages) * ONE_CPU),
            float(sum(usage.quantity(MEMORY) for usage in usages)),
            fields.timestamp("timestamp") or 0,
        )
        return _Metrics(use, parse_duration(fields.text("window")) or 0, len(usages))
    except FieldError:
        return None


def _pod(pod: Json, metrics: _Metrics | None) -> _Pod:
    """By its containers: a pod in a crash loop has the phase Running, and no metrics."""
    try:
        status = Fields(pod).child("status")
        containers = [each for key in _STATUSES for each in status.children(key)]
        running = sum("running" in each.child("state") for each in containers)
        moments = [
            moment
            for each in containers
            for moment in (
                each.child("state").child("running").timestamp("startedAt"),
                each.child("state").child("terminated").timestamp("finishedAt"),
                each.child("lastState").child("terminated").timestamp("finishedAt"),
            )
            if moment
        ]
        if not containers:
            running = status.text("phase") == "Running"
    except FieldError:
        return _Pod(_name(pod), metrics, running=1, changed=0)
    complete = metrics and metrics.containers >= running
    return _Pod(_name(pod), metrics if complete else None, running, max(moments, default=0))
