"""System use from metrics.k8s.io: each node's use, less that of its pods."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from extender.errors import ClusterError, FieldError
from extender.fields import Fields, Json
from extender.kube.client import ApiError, KubeClient
from extender.recommender.nodes import RESOURCES, Node
from extender.recommender.usage import Key, Readings, Sample, Unknown
from policies.resources import CPU, ONE_CPU

_METRICS = "/apis/metrics.k8s.io/v1beta1"
_NOT_SERVED = (404, 503)
_SCALE = 10**6
_PLACED = {"fieldSelector": "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"}

_Name = tuple[str, str]  # namespace and name


class _Use(NamedTuple):
    amounts: Counter[str]  # in millionths of a millicore or byte, so that no rounding adds up
    at: float


@dataclass(frozen=True)
class MetricsApiSource:
    client: KubeClient
    max_age: float
    window: float = 120  # two scrapes at metrics-server's slowest usual pace

    def read(self, nodes: Sequence[Node], now: float) -> Readings:
        node_use, pod_use = self._metrics("nodes"), self._metrics("pods")
        pods_on: dict[str, list[_Use | None]] = defaultdict(list)
        for pod in self.client.list("/api/v1/pods", _PLACED):
            if (name := _name(pod)) in pod_use or _is_running(pod):
                pods_on[pod["spec"]["nodeName"]].append(pod_use.get(name))
        return {
            (node.name, resource): self._reading(
                resource, node_use.get(("", node.name)), pods_on[node.name], now
            )
            for node in nodes
            for resource in RESOURCES
        }

    def history(self, nodes: Sequence[Node], now: float) -> Iterator[tuple[Key, list[Sample]]]:
        return iter(())  # this API keeps none

    def _reading(
        self, resource: str, whole: _Use | None, pods: list[_Use | None], now: float
    ) -> Sample | Unknown:
        if whole is None:
            return Unknown("the node is missing from metrics.k8s.io")
        known = [pod for pod in pods if pod is not None]
        if len(known) < len(pods):  # its use would count as the system's
            return Unknown("a running pod is missing from metrics.k8s.io")
        if now - min(use.at for use in (whole, *known)) > self.max_age:
            return Unknown("the sample is stale: older than --max-age")
        # A working set has no hugepages in it, so none are taken off.
        use = whole.amounts[resource] - sum(pod.amounts[resource] for pod in known)
        return Sample(use / _SCALE, now)

    def _metrics(self, kind: str) -> dict[_Name, _Use | None]:
        try:
            return {_name(item): _use(item) for item in self.client.list(f"{_METRICS}/{kind}")}
        except ApiError as error:
            if error.status in _NOT_SERVED:
                fix = "give --prometheus URL, or install metrics-server"
                raise ClusterError(f"metrics.k8s.io is not served ({error}); {fix}") from error
            raise


def _name(item: Json) -> _Name:
    metadata = item.get("metadata") or {}
    return metadata.get("namespace", ""), metadata.get("name", "")


def _use(item: Json) -> _Use | None:
    """None if the item cannot be read, which makes it as good as missing."""
    fields = Fields(item)
    amounts: Counter[str] = Counter()
    try:
        for part in list(fields.children("containers")) or [fields]:
            usage = part.child("usage")
            for resource in RESOURCES:
                if resource not in usage:
                    return None
                unit = ONE_CPU if resource == CPU else 1
                amounts[resource] += int(usage.quantity(resource) * unit * _SCALE)
        return _Use(amounts, fields.timestamp("timestamp") or 0)
    except FieldError:
        return None


def _is_running(pod: Json) -> bool:
    """By its containers: a pod in a crash loop has the phase Running, and no metrics."""
    status = pod.get("status", {})
    containers = status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
    if not containers:
        return bool(status.get("phase") == "Running")
    return any("running" in container.get("state", {}) for container in containers)
