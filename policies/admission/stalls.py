"""Pods that a kubelet on many zones does not get through, because it lists every set of zones."""

from collections.abc import Iterable
from math import comb, prod

from policies.admission.hints import least_width
from policies.admission.masks import EXACT_ZONES
from policies.admission.requests import requests_of
from policies.pods.demand import ContainerDemand, Demand
from policies.pods.spec import Qos, Role
from policies.refusal import Code, Refusal
from policies.resources import CPU, freeze
from policies.topology import KubeletSettings, Layout, Policy

# Seconds. Meanwhile the kubelet admits no other pod, and its lists can take gigabytes.
LONGEST_ADMISSION = 50
# What one set of zones costs each manager, and one choice of hints costs the merge, in seconds.
# `benchmarks/many_zones.py` measures them.
_DEVICE, _MEMORY, _CPU, _MERGE = 1.5e-6, 3.5e-6, 20e-6, 0.35e-6
_BEYOND_ANY_WAIT = 2**100  # and within the range of a float


def stall(demand: Demand, layout: Layout, settings: KubeletSettings) -> Refusal | None:
    """Up to the kubelet's own limit of zones, the cost depends too much on what is free."""
    if len(layout.ids) <= EXACT_ZONES or _seconds(demand, layout, settings) <= LONGEST_ADMISSION:
        return None
    pod = requests_of(demand, layout, settings)
    pinned = (layout.resources[row] for each in pod.containers for row, _ in each.needs)
    alone = next((each for each in pinned if stalls_on([each], layout, settings)), "")
    return Refusal(Code.KUBELET_STALLS, alone)


def stalls_on(resources: Iterable[str], layout: Layout, settings: KubeletSettings) -> bool:
    """Whether it does for one container that pins a little of each of these."""
    container = ContainerDemand("", Role.APP, freeze(dict.fromkeys(resources, 1)))
    return _seconds(Demand(Qos.GUARANTEED, (), (container,)), layout, settings) > LONGEST_ADMISSION


def _seconds(demand: Demand, layout: Layout, settings: KubeletSettings) -> float:
    """On an empty node, where memory is taken to fit any zone. So `layout` needs no memory."""
    if settings.rules.is_assumed:
        return 0
    pod, policy, count = requests_of(demand, layout, settings), settings.policy, len(layout.ids)
    seconds = 0.0
    for request in (pod.whole,) if settings.aligns_whole_pods else pod.containers:
        # Given no affinity, the memory manager lists the sets itself.
        seconds += _MEMORY * 2**count * bool(request.memory)
        for row, _ in () if policy is Policy.NONE else request.counted:
            cost = _CPU if layout.resources[row] == CPU else _DEVICE
            seconds += cost * 2 ** _listed_zones(row, layout, settings)
        if policy in (Policy.RESTRICTED, Policy.BEST_EFFORT):  # the others merge no wide mask
            choices = prod(_hints(*each, layout, settings) for each in request.counted)
            seconds += _MERGE * min(choices << count * len(request.memory), _BEYOND_ANY_WAIT)
    return seconds


def _listed_zones(row: int, layout: Layout, settings: KubeletSettings) -> int:
    is_narrowed = layout.resources[row] == CPU or settings.rules.hints_device_zones_only
    return _zones_having(row, layout) if is_narrowed else len(layout.ids)


def _zones_having(row: int, layout: Layout) -> int:
    return sum(map(bool, layout.capacity[row]))


def _hints(row: int, need: int, layout: Layout, settings: KubeletSettings) -> int:
    """How many sets of zones hold so many CPUs or devices."""
    having, least = _zones_having(row, layout), least_width(((row, need),), layout.capacity)
    enough = sum(comb(having, width) for width in range(least, having + 1))
    return enough << (_listed_zones(row, layout, settings) - having)
