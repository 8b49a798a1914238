"""The pod that is being explained."""

from typing import NamedTuple

from extender.config.model import Config
from extender.fields import Fields
from extender.objects.pod_spec import parse_pod_spec
from extender.objects.pods import Pod, parse_pod
from extender.objects.workloads import Workload
from policies.budgets import Labels
from policies.pods.defaults import with_defaults
from policies.pods.demand import Demand, pod_demand
from policies.pods.spec import ContainerSpec, PodSpec
from policies.quantity import from_amount

_CLAIMED_VOLUMES = {"persistentVolumeClaim", "ephemeral"}


class Subject(NamedTuple):
    kind: str
    name: str
    namespace: str
    own_replicas: int
    pod: Pod
    spec: PodSpec  # defaulted
    # None when only the cache's summary of the pod is at hand. `spec` then has what is pinned.
    manifest: Fields | None

    @property
    def node_selector(self) -> Labels:
        return self.pod.traits.node_selector

    @property
    def one_per_node(self) -> bool:
        return self.kind == "DaemonSet"

    def sets(self, field: str) -> bool:
        return bool(self.manifest and self.manifest.child("spec").raw.get(field))

    def demand_with(self, spec: PodSpec) -> Demand:
        demand = pod_demand(spec)
        # How far a cut lowers the totals is not known without the manifest, so it is taken not to.
        return demand if self.manifest else demand._replace(requests=self.pod.demand.requests)

    def unapplied_checks(self) -> dict[str, bool]:
        """The scheduler's own checks, each with whether this pod has rules for it."""
        volumes = self.manifest.child("spec").raw.get("volumes") if self.manifest else None
        return {
            "taints and cordons": False,
            "affinity": self.sets("affinity"),
            "topology spread": self.sets("topologySpreadConstraints"),
            "volumes": isinstance(volumes, list)
            and any(isinstance(each, dict) and each.keys() & _CLAIMED_VOLUMES for each in volumes),
            "host ports": False,
            "scheduling gates": self.sets("schedulingGates"),
        }


def subject_of(workload: Workload, config: Config, namespace: str) -> Subject:
    """`namespace` is for a manifest that names none."""
    with workload.document.located():
        pod = parse_pod(workload.pod, config)
        return Subject(
            workload.kind,
            workload.name,
            workload.namespace or namespace,
            workload.replicas,
            pod if workload.kind == "Pod" else pod._replace(uid=""),
            with_defaults(parse_pod_spec(workload.pod)),
            workload.pod,
        )


def subject_in_cache(pod: Pod) -> Subject:
    containers = []
    for each in pod.demand.containers:
        pinned = {resource: from_amount(resource, amount) for resource, amount in each.pinned}
        containers.append(ContainerSpec(each.name, each.role, pinned, pinned))
    spec = PodSpec(tuple(containers), qos=pod.demand.qos)
    return Subject("Pod", pod.name, pod.traits.namespace, 1, pod, spec, None)
