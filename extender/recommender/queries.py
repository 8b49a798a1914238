"""The default PromQL. It is written for kube-prometheus-stack, and suits kube-prometheus too."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from extender.recommender.scrapes import SPAN, STARTS_SPAN
from policies.resources import MEMORY

TOTAL = "node_memory_MemTotal_bytes"
_AVAILABLE = "node_memory_MemAvailable_bytes"
_BUSY = 'node_cpu_seconds_total{mode!~"idle|iowait|steal"}'
_WORKING_SET = "container_memory_working_set_bytes"
_CPU_SECONDS = "container_cpu_usage_seconds_total"
PART = "numafit_part"  # a label that tells a sum from its timestamp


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

    @property
    def exporter_labels(self) -> tuple[str, ...]:
        """What tells one node-exporter from another."""
        return tuple(dict.fromkeys(("namespace", "pod", "job", "instance", self.node_label)))

    def exporter_nodes(self, resource: str) -> str:
        """The node of each node-exporter's pod."""
        exporters = TOTAL if resource == MEMORY else 'node_cpu_seconds_total{cpu="0"}'
        pods = f'last_over_time(kube_pod_info{{node!=""}}[{SPAN}s])'
        return f"group by(namespace, pod, node) ({pods} and on(namespace, pod) {exporters})"

    def node_memory(self) -> str:
        return f'{{__name__=~"{TOTAL}|{_AVAILABLE}"}}[{SPAN}s]'

    def node_cpu(self) -> str:
        """For a range query: busy seconds, and when they were scraped. Raw series are too many."""
        exporter = ", ".join(self.exporter_labels)
        # `max` undoes duplicate scrapes.
        parts = {
            "seconds": f"sum by({exporter}) (max by({exporter}, cpu, mode) ({_BUSY}))",
            "at": f'max by({exporter}) (timestamp(node_cpu_seconds_total{{mode="user"}}))',
        }
        return " or ".join(
            f'label_replace({query}, "{PART}", "{name}", "", "")' for name, query in parts.items()
        )

    def started_pods(self) -> str:
        return f"kubelet_started_pods_total[{STARTS_SPAN}s]"

    def all_pods(self, resource: str) -> str:
        """The cgroup that holds all pods."""
        return self._cgroups(resource, f"id=~{json.dumps(self.pods_cgroup)}")

    def each_pod(self, resource: str, nodes: Sequence[str]) -> str:
        """Each pod's own cgroup, which outlasts the restarts of its containers."""
        return self._on_nodes(resource, nodes, 'container="", image="", name=""')

    def each_container(self, resource: str, nodes: Sequence[str]) -> str:
        return self._on_nodes(resource, nodes, 'container!="", container!="POD"')

    def _on_nodes(self, resource: str, nodes: Sequence[str], matchers: str) -> str:
        names = json.dumps("|".join(map(re.escape, nodes)), ensure_ascii=False)
        return self._cgroups(resource, f'pod!="", {matchers}, {self.node_label}=~{names}')

    def _cgroups(self, resource: str, matchers: str) -> str:
        metric = _WORKING_SET if resource == MEMORY else _CPU_SECONDS
        scrape = f", {self.cadvisor}" if self.cadvisor.strip() else ""
        return f"{metric}{{{matchers}{scrape}}}[{SPAN}s]"
