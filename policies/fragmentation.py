"""How much of a node's free capacity is stranded by the way that its zones are filled.

Only a kubelet that refuses what it cannot align strands anything. There, two things count:

- all that is free in a zone whose CPUs or memory are used up, as a pinned container needs both;
- what is free in the other partly used zones, except the roomiest. Packed perfectly, a node has
  one partly used zone. Each further one holds a remnant that no request can join to the rest.
"""

from functools import lru_cache
from typing import NamedTuple

from policies.resources import CPU, MEMORY, ONE_CPU
from policies.topology import KubeletSettings, Policy, Zones

_ALIGNING = (Policy.SINGLE_NUMA_NODE, Policy.RESTRICTED)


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


@lru_cache(maxsize=8192)
def whole_zones(zones: Zones, managed: frozenset[str]) -> tuple[int, int]:
    """How many zones have nothing pinned in them, and how many have anything to pin."""
    rows = [zones.layout.row[resource] for resource in managed]
    sizes = zones.layout.allocatable
    usable = [z for z in range(len(zones.layout.ids)) if any(sizes[row][z] for row in rows)]
    return sum(all(zones.free[row][z] >= sizes[row][z] for row in rows) for z in usable), len(
        usable
    )


def _used_up(zones: Zones, settings: KubeletSettings, managed: frozenset[str]) -> set[int]:
    """The zones that could hold a pinned container when empty, and now cannot."""
    layout = zones.layout
    threads = settings.threads_per_core if settings.full_pcpus_only else 1
    return {
        zone
        for resource, least in ((CPU, threads * ONE_CPU), (MEMORY, 1))
        if resource in managed
        for zone, free in enumerate(zones.free[layout.row[resource]])
        if free < least <= layout.allocatable[layout.row[resource]][zone]
    }
