"""Pods that a kubelet on many zones does not get through, because it lists every set of zones."""

from math import comb, prod

from policies.admission.hints import least_width
from policies.admission.masks import EXACT_ZONES
from policies.admission.requests import Request, requests_of
from policies.pods.demand import Demand
from policies.refusal import Code, Refusal
from policies.resources import CPU, is_memory
from policies.topology import KubeletSettings, Layout, Policy, Scope

# Seconds. Meanwhile the kubelet admits no other pod, and its lists can take gigabytes.
LONGEST_ADMISSION = 50
# What one set of zones costs each manager, and one choice of hints costs the merge, in seconds.
# `benchmarks/many_zones.py` measures them.
_DEVICE, _MEMORY, _CPU, _MERGE = 1.5e-6, 3.5e-6, 20e-6, 0.35e-6


def stall(demand: Demand, layout: Layout, settings: KubeletSettings) -> Refusal | None:
    """It does not depend on what is free, so `layout` needs no amounts of memory."""
    if len(layout.ids) <= EXACT_ZONES or settings.rules.is_assumed:
        return None
    pod, alone = requests_of(demand, layout, settings), stalling_resources(layout, settings)
    for request in pod.containers:
        for row, _ in request.needs:
            if layout.resources[row] in alone:
                return Refusal(Code.KUBELET_STALLS, layout.resources[row], container=request.name)
    if settings.policy in (Policy.RESTRICTED, Policy.BEST_EFFORT):  # the others merge no wide mask
        for request in (pod.whole,) if settings.scope is Scope.POD else pod.containers:
            if _choices(request, layout, settings) > LONGEST_ADMISSION / _MERGE:
                return Refusal(Code.KUBELET_STALLS, container=request.name)
    return None


def stalling_resources(layout: Layout, settings: KubeletSettings) -> tuple[str, ...]:
    """Those that stall the kubelet even in a pod that pins nothing else."""

    def cost(resource: str) -> float:
        if is_memory(resource):  # given no affinity, the memory manager lists the sets itself
            return _MEMORY * settings.static_memory
        if settings.policy is Policy.NONE:
            return 0
        return _CPU * settings.static_cpu if resource == CPU else _DEVICE

    return tuple(
        resource
        for row, resource in enumerate(() if settings.rules.is_assumed else layout.resources)
        if cost(resource) * 2 ** _listed_zones(row, layout, settings) > LONGEST_ADMISSION
    )


def _listed_zones(row: int, layout: Layout, settings: KubeletSettings) -> int:
    resource = layout.resources[row]
    if resource == CPU or (settings.rules.hints_device_zones_only and not is_memory(resource)):
        return _zones_having(row, layout)
    return len(layout.ids)


def _zones_having(row: int, layout: Layout) -> int:
    return sum(map(bool, layout.capacity[row]))


def _choices(request: Request, layout: Layout, settings: KubeletSettings) -> int:
    """Of one hint for each resource, on an empty node. Memory is taken to fit any zone."""

    def hints(row: int, need: int) -> int:
        having, least = _zones_having(row, layout), least_width(((row, need),), layout.capacity)
        enough = sum(comb(having, width) for width in range(least, having + 1))
        return enough << (_listed_zones(row, layout, settings) - having)

    return prod(hints(*each) for each in request.counted) << (len(layout.ids) * len(request.memory))
