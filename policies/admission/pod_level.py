"""What each kind of kubelet makes of a pod with pod-level resources."""

from collections import Counter
from functools import lru_cache

from policies.pods.demand import ContainerDemand, Demand
from policies.pods.spec import Role
from policies.refusal import Code, Refusal
from policies.resources import CPU, Amounts, freeze, is_memory
from policies.topology import KubeletSettings
from policies.versions import PodLevel

# It stands for the pod's own CPUs and memory among the containers. None can have this name.
WHOLE_POD = "(pod)"


def on_kubelet(demand: Demand, settings: KubeletSettings) -> Demand:
    """The demand as this kubelet pins it, with nothing left that depends on the kubelet."""
    if not (demand.pod_level and settings.rules.pins_pod_level):
        return demand
    ignoring, by_container, as_block = readings(demand)
    if settings.rules.pod_level is PodLevel.IGNORED:
        return ignoring
    return as_block if settings.aligns_whole_pods else by_container


def without_memory(demand: Demand, settings: KubeletSettings) -> frozenset[str]:
    """The containers for which the memory manager must find zones, though they request none."""
    if not (
        demand.pod_level and settings.static_memory and settings.rules.pod_level is PodLevel.IGNORED
    ):
        return frozenset()
    return frozenset(e.name for e in demand.containers if not any(is_memory(n) for n, _ in e.own))


@lru_cache(maxsize=1024)
def readings(demand: Demand) -> tuple[Demand, Demand, Demand]:
    """For a kubelet that ignores pod-level resources, and for its managers in each scope."""

    def having(*containers: ContainerDemand) -> Demand:
        return demand._replace(containers=containers, pod_level=None)

    def own(each: ContainerDemand) -> ContainerDemand:
        return each._replace(pinned=freeze(dict(each.pinned + each.own)))

    return (
        having(*map(own, demand.containers)),
        having(*(own(each) if each.is_guaranteed else each for each in demand.containers)),
        having(ContainerDemand(WHOLE_POD, Role.APP, demand.pod_level or ()), *demand.containers),
    )


def pod_level_refusal(demand: Demand, settings: KubeletSettings) -> Refusal | None:
    """What this kubelet refuses however much room it has."""
    rule, block = settings.rules.pod_level, demand.pod_level
    if block is not None and rule is PodLevel.REFUSED:
        return Refusal(Code.POD_LEVEL_UNSUPPORTED)
    if block and rule is PodLevel.MANAGED and settings.aligns_whole_pods:
        for resource, amount in block:
            is_managed = settings.static_cpu if resource == CPU else settings.static_memory
            if is_managed and (name := _left_with_nothing(demand, resource, amount)):
                return Refusal(Code.EMPTY_SHARED_POOL, resource, amount, container=name)
    return None


def _left_with_nothing(demand: Demand, resource: str, total: int) -> str:
    """A container that shares the pod's pool, and finds it empty. An init container runs
    beside the sidecars before it only."""
    exclusive, sharing = Counter[str](), ""
    for each in demand.containers:
        own: Amounts = each.own if each.is_guaranteed else ()
        shares = CPU not in dict(own) if resource == CPU else not own
        if each.role is not Role.INIT:
            exclusive.update(dict(own))
            sharing = sharing or (each.name if shares else "")
        elif shares and exclusive[resource] >= total:
            return each.name
    return sharing if exclusive[resource] >= total else ""
