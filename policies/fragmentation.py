"""How much of a node's free capacity is stranded by the way that its zones are filled.

Only a kubelet that refuses what it cannot align strands anything. There, two things count:

- all that is free in a zone whose CPUs or memory are used up, as a pinned container needs both;
- what is free in the other partly used zones, except the roomiest. Packed perfectly, a node has
  one partly used zone. Each further one holds a remnant that no request can join to the rest.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from policies.resources import CPU, MEMORY, ONE_CPU
from policies.topology import KubeletSettings, Policy, Zones

_ALIGNING = (Policy.SINGLE_NUMA_NODE, Policy.RESTRICTED)
_NEARLY_ALL = 0.9  # of a zone, since DaemonSets take a little of every node


class Spare(NamedTuple):
    resource: str
    free: int
    stranded: int  # a part of `free`


@lru_cache(maxsize=8192)
def spare_capacity(
    zones: Zones, settings: KubeletSettings, managed: frozenset[str]
) -> tuple[Spare, ...]:
    """One figure for each resource that the kubelet pins."""
    layout = zones.layout
    used_up = _used_up(zones, settings, managed)
    spares = []
    for resource, sizes, row in zip(layout.resources, layout.allocatable, zones.free, strict=True):
        if resource in managed:
            free = [max(0, amount) for amount in row]
            remnants = [n for zone, n in enumerate(free) if n < sizes[zone] and zone not in used_up]
            stranded = sum(free[zone] for zone in used_up) + sum(remnants) - max([0, *remnants])
            spares.append(
                Spare(resource, sum(free), stranded if settings.policy in _ALIGNING else 0)
            )
    return tuple(spares)


def within(spare: Spare, left: int) -> Spare:
    """Pods that pin nothing take from the node, but from no zone: first from what is stranded."""
    free = max(0, min(spare.free, left))
    return Spare(spare.resource, free, max(0, spare.stranded - (spare.free - free)))


def whole_zones(
    zones: Zones, managed: frozenset[str], left: Mapping[str, int], totals: Mapping[str, int]
) -> tuple[int, int]:
    """How many zones are wholly free, and how many have anything to pin.

    Nothing is pinned in such a zone, and it is covered by what the node has `left` of its `totals`.
    Of CPU or memory that the kubelet does not pin, each zone stands for an equal share.
    """
    empty, usable = _empty_zones(zones, managed)
    unpinned = (each for each in (CPU, MEMORY) if each in totals and each not in managed)
    shares = {resource: totals[resource] // usable for resource in unpinned if usable}
    in_several = {zones.layout.resources[row] for row, _ in zones.layout.shared}
    whole, rest = 0, dict(left)
    for sizes in empty:
        # No pod can ask for a device that the node does not list.
        needs = {name: size for name, size in (sizes | shares).items() if name in rest}
        if all(max(0, rest[name]) >= _NEARLY_ALL * size for name, size in needs.items()):
            whole += 1
            rest |= {name: rest[name] - n for name, n in needs.items() if name not in in_several}
    return whole, usable


@lru_cache(maxsize=8192)
def _empty_zones(zones: Zones, managed: frozenset[str]) -> tuple[list[dict[str, int]], int]:
    rows = {resource: zones.layout.row[resource] for resource in managed}
    sizes = zones.layout.allocatable
    usable = [z for z in range(len(zones.layout.ids)) if any(sizes[r][z] for r in rows.values())]
    empty = [z for z in usable if all(zones.free[r][z] >= sizes[r][z] for r in rows.values())]
    return [{resource: sizes[row][z] for resource, row in rows.items()} for z in empty], len(usable)


def _used_up(zones: Zones, settings: KubeletSettings, managed: frozenset[str]) -> set[int]:
    """The zones that could hold a pinned container when empty, and now cannot."""
    layout = zones.layout
    threads = settings.cpus.threads_per_core if settings.cpu_options.full_pcpus_only else 1
    return {
        zone
        for resource, least in ((CPU, threads * ONE_CPU), (MEMORY, 1))
        if resource in managed
        for zone, free in enumerate(zones.free[layout.row[resource]])
        if free < least <= layout.allocatable[layout.row[resource]][zone]
    }
