"""The pod that is being explained."""

import logging
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.cache.versions import dropped_pod_level
from extender.fields import Fields
from extender.objects.affinity import SPREAD, VOLUMES
from extender.objects.node_rules import Toleration
from extender.objects.pod_spec import parse_pod_spec
from extender.objects.pods import Pod, Progress
from extender.objects.scheduler_message import AFFINITY, HOST_PORTS
from extender.objects.workloads import Workload
from policies.pods.defaults import with_defaults
from policies.pods.demand import Demand, pod_demand
from policies.pods.spec import ContainerSpec, PodSpec
from policies.quantity import from_amount

log = logging.getLogger(__name__)

# The DaemonSet controller gives these to its pods.
_OF_DAEMONS = tuple(
    Toleration(f"node.kubernetes.io/{name}", None, effect)
    for effect, names in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("unschedulable", "disk-pressure", "memory-pressure", "pid-pressure")),
    )
    for name in names
)


class Subject(NamedTuple):
    kind: str
    name: str
    namespace: str
    own_replicas: int
    pod: Pod
    spec: PodSpec  # defaulted
    # None when only the cache's summary of the pod is at hand. `spec` then has what is pinned.
    manifest: Fields | None
    one_per_node: bool = False

    @property
    def unbound(self) -> Pod:
        """The pod itself while it is pending, and else a new one like it."""
        pod = self.pod
        return (
            pod
            if pod.is_pending
            else pod._replace(uid="", node="", progress=Progress(), record=None)
        )

    def demand_with(self, spec: PodSpec) -> Demand:
        demand = pod_demand(spec)
        # How far a cut lowers the totals is not known without the manifest, so it is taken not to.
        if self.manifest:
            return demand
        own = self.pod.demand
        # Nor are the limits of a pod with pod-level resources, so no cut is offered for that.
        return own if own.pod_level else demand._replace(requests=own.requests)

    def unapplied_checks(self) -> dict[str, bool]:
        """The scheduler's own checks, each with whether this pod has rules for it."""
        rules = self.pod.rules
        return {
            AFFINITY: bool(rules.affinity or rules.anti_affinity),
            SPREAD: False,
            VOLUMES: False,
            HOST_PORTS: bool(rules.host_ports),
        } | dict.fromkeys(rules.unchecked, True)


def subject_of(workload: Workload, cache: Cache, namespace: str) -> Subject:
    """`namespace` is for a manifest that names none."""
    with workload.document.located():
        namespace = workload.namespace or namespace
        metadata = workload.pod.child("metadata").raw | {"namespace": namespace}
        pod = cache.read_pod(Fields(workload.pod.raw | {"metadata": metadata}, workload.pod.path))
        if workload.per_node:
            nodes = pod.rules.nodes._replace(tolerations=pod.rules.nodes.tolerations + _OF_DAEMONS)
            traits = pod.traits._replace(is_per_node=True)
            pod = pod._replace(traits=traits, rules=pod.rules._replace(nodes=nodes))
        spec = parse_pod_spec(workload.pod, cache.version.rules)
        if notice := dropped_pod_level(workload.name, spec, cache.version.used):
            log.warning("%s", notice)
        return Subject(
            workload.kind,
            workload.name,
            namespace,
            workload.replicas,
            pod if workload.kind == "Pod" else pod._replace(uid=""),
            with_defaults(spec),
            workload.pod,
            workload.per_node,
        )


def subject_in_cache(pod: Pod) -> Subject:
    containers = []
    for each in pod.demand.containers:
        pinned = {resource: from_amount(resource, amount) for resource, amount in each.pinned}
        containers.append(ContainerSpec(each.name, each.role, pinned, pinned))
    spec = PodSpec(tuple(containers), qos=pod.demand.qos)
    return Subject("Pod", pod.name, pod.traits.namespace, 1, pod, spec, None)
