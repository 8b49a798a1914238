"""The default PromQL. It is written for kube-prometheus-stack, and suits kube-prometheus too."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from policies.resources import MEMORY

RATE_WINDOW = 300

_TOTAL = "node_memory_MemTotal_bytes"
_AVAILABLE = "node_memory_MemAvailable_bytes"
_BUSY = 'node_cpu_seconds_total{mode!~"idle|iowait|steal"}'
_WORKING_SET = "container_memory_working_set_bytes"
_CPU_SECONDS = "container_cpu_usage_seconds_total"
# topk, because one pod name seen on two nodes would fail the whole join.
_POD_NODES = 'topk by(namespace, pod) (1, group by(namespace, pod, node) (kube_pod_info{node!=""}))'


@dataclass(frozen=True)
class Queries:
    node_label: str = "node"
    cadvisor: str = 'job="kubelet", metrics_path="/metrics/cadvisor"'
    # For the cgroupfs and systemd drivers, and for each under kind's cgroupRoot.
    pods_cgroup: str = (
        r"(/kubelet)?/kubepods|/kubepods\.slice|/kubelet\.slice/kubelet-kubepods\.slice"
    )
    replaced: Mapping[str, str] = field(default_factory=dict)  # by resource
    memory_includes_hugepages: bool = True

    def system_use(self, resource: str, max_age: float | None = None) -> str:
        """Bytes or cores, a row for each node. Series older than `max_age` are left out."""
        if resource in self.replaced:
            return self.replaced[resource]

        def value(series: str) -> str:
            read = series if resource == MEMORY else f"rate({series}[{RATE_WINDOW}s])"
            return f"({read} and {_age(series)} <= {max_age:g})" if max_age else read

        label = self.node_label
        if resource == MEMORY:
            whole = self._by_node(f"({value(_TOTAL)} - {_AVAILABLE})")
        else:
            whole = f"sum by({label}) ({self._by_node(value(_BUSY), ', cpu, mode')})"
        all_pods, each_pod = map(value, self._pod_series(resource))
        # `max` undoes duplicate scrapes. The sum stands in where series with no pod are dropped.
        pods = f"max by({label}) ({all_pods}) or sum by({label}) (max by({label}, id) ({each_pod}))"
        return f"{whole} - ({pods})"

    def ages(self, resource: str) -> dict[str, str]:
        """For each exporter behind `system_use`, the age of its newest series on each node."""
        if resource in self.replaced:
            return {}
        whole = _TOTAL if resource == MEMORY else _BUSY
        pods = " or ".join(map(_age, self._pod_series(resource)))
        return {
            "node-exporter": f"time() - {self._by_node(f'timestamp({whole})')}",
            "cAdvisor": f"min by({self.node_label}) ({pods})",
        }

    def _by_node(self, series: str, more_labels: str = "") -> str:
        """node-exporter's series name their node, or else their own pod, whose node is known."""
        label = self.node_label
        joined = f"{series} * on(namespace, pod) group_left(node) {_POD_NODES}"
        if label != "node":
            distinct = f"max by(node{more_labels}) ({joined})"
            joined = f'label_replace({distinct}, "{label}", "$1", "node", "(.+)")'
        group = f"max by({label}{more_labels})"
        return f"({group} ({joined}) or {group} ({series}))"

    def _pod_series(self, resource: str) -> tuple[str, str]:
        """The cgroup that holds all pods, and each pod's own."""
        metric = _WORKING_SET if resource == MEMORY else _CPU_SECONDS
        scrape = f", {self.cadvisor}" if self.cadvisor.strip() else ""
        return (
            f"{metric}{{id=~{json.dumps(self.pods_cgroup)}{scrape}}}",
            f'{metric}{{pod!="", container="", image="", name=""{scrape}}}',
        )


def _age(series: str) -> str:
    return f"time() - timestamp({series})"
