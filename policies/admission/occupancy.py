"""Moves a node's zones from one state to the next, as pods come and go."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from policies.admission.masks import members
from policies.admission.requests import requests_of
from policies.admission.scope import admit
from policies.admission.splits import added, in_turn, less
from policies.placement import Grant, Placement
from policies.pods.demand import Demand
from policies.topology import KubeletSettings, Layout, Mask, PerZone, Policy, Zones


class Block(NamedTuple):
    """An amount within a mask: a container's memory of one type, or pieces in one zone."""

    row: int
    mask: Mask
    amount: int
    is_memory: bool


def _located(grants: Iterable[Grant], layout: Layout) -> list[tuple[str, int, int, int]]:
    """Grants by row and position. Those of a zone or resource that is not there are left out."""
    return [
        (container, layout.row[resource], layout.ids.index(zone), amount)
        for container, resource, zone, amount in grants
        if resource in layout.row and zone in layout.ids
    ]


def blocks_of(grants: Iterable[Grant], layout: Layout) -> list[Block]:
    blocks = []
    memory: dict[tuple[str, int], tuple[Mask, int]] = {}
    for container, row, zone, amount in _located(grants, layout):
        if row in layout.memory_rows:
            mask, total = memory.get((container, row), (0, 0))
            memory[container, row] = mask | 1 << zone, total + amount
        else:
            blocks.append(Block(row, 1 << zone, amount, False))
    return blocks + [Block(row, *block, True) for (_, row), block in memory.items()]


def count_blocks(grants: Iterable[Grant], layout: Layout) -> PerZone:
    """How many blocks of memory each zone has a part in: the kubelet's `numberOfAssignments`."""
    zones = [zone for _, row, zone, _ in _located(grants, layout) if row in layout.memory_rows]
    return tuple(map(zones.count, range(len(layout.ids))))


def occupy(zones: Zones, placement: Placement) -> Zones:
    """The state with the pod running: its init containers are done."""
    return _take(zones, placement.lasting + placement.lingering)


def hold_startup(zones: Zones, placement: Placement) -> Zones:
    """Takes the memory that an occupying pod holds only until its init containers are done."""
    return _take(zones, placement.startup)


def _take(zones: Zones, grants: Sequence[Grant]) -> Zones:
    if not grants:
        return zones
    layout, free, groups = zones.layout, list(zones.free), list(zones.memory_groups)
    short: dict[tuple[str, int], tuple[Mask, int]] = {}  # of each container's memory
    for container, row, zone, amount in _located(grants, layout):
        before = free[row]
        taken = min(before[zone], amount)
        free[row] = (*before[:zone], before[zone] - taken, *before[zone + 1 :])
        if row in layout.memory_rows:
            mask, missing = short.get((container, row), (0, 0))
            short[container, row] = mask | 1 << zone, missing + amount - taken
    for (_, row), (mask, missing) in short.items():
        for zone in members(mask):
            groups[zone] = mask
        if missing:  # the split was predicted on another state; only a group's total is sure
            free[row] = tuple(less(free[row], in_turn(free[row], missing, members(mask))))
    counts = zones.memory_blocks and tuple(added(zones.memory_blocks, count_blocks(grants, layout)))
    return Zones(layout, tuple(free), tuple(groups), counts)


def release(zones: Zones, placement: Placement) -> Zones:
    """The state once the pod is gone. Memory goes back to the lowest zone of its mask first."""
    layout, free, groups = zones.layout, list(zones.free), list(zones.memory_groups)
    touched = 0
    grants = placement.lasting + placement.lingering
    blocks = blocks_of(grants, layout)
    masks = {block.mask for block in blocks if block.is_memory}
    if zones.memory_blocks:
        # The kubelet takes them in any order. With the narrowest first, it strands no bytes.
        blocks.sort(key=lambda block: block.mask.bit_count())
    elif any(a & b for a, b in combinations(masks, 2)):
        # Against the group rule, so one block could give back another's bytes and strand its own.
        blocks = [block for grant in grants for block in blocks_of([grant], layout)]
    for block in blocks:
        used = less(layout.allocatable[block.row], free[block.row])
        returned = in_turn(used, block.amount, members(block.mask))
        free[block.row] = tuple(added(free[block.row], returned))
        touched |= block.mask if block.is_memory else 0
    if zones.memory_blocks:
        # A zone leaves its group with its last block, even if the kubelet has miscounted its bytes.
        counts = tuple(max(n, 0) for n in less(zones.memory_blocks, count_blocks(grants, layout)))
        kept = (group if n else 0 for group, n in zip(groups, counts, strict=True))
        return Zones(layout, tuple(free), tuple(kept), counts)
    for zone in members(touched):
        if all(
            free[row][each] == layout.allocatable[row][each]
            for row in layout.memory_rows
            for each in members(groups[zone])
            if zones.memory_groups[each] == groups[zone]  # not one that has been taken alone since
        ):
            groups[zone] = 0
    return Zones(layout, tuple(free), tuple(groups))


def force(demand: Demand, zones: Zones, settings: KubeletSettings) -> Placement:
    """A placement for a pod that is on the node, even if `admit` would refuse it."""
    verdict = admit(demand, zones, settings)
    if isinstance(verdict, Placement):
        return verdict
    options = settings.cpu_options._replace(full_pcpus_only=False)
    lenient = settings._replace(policy=Policy.BEST_EFFORT, cpu_options=options)
    verdict = admit(demand, zones, lenient)
    if isinstance(verdict, Placement):
        return verdict._replace(aligned=False)
    return _squeeze(demand, zones, settings)


def _squeeze(demand: Demand, zones: Zones, settings: KubeletSettings) -> Placement:
    """Each lasting container takes what there is, from the zones that suit it best."""
    layout = zones.layout
    free: list[Sequence[int]] = list(zones.free)
    grants: list[Grant] = []
    for request in requests_of(demand, layout, settings).containers:
        if request.is_init:
            continue
        shortfall = [
            sum(max(need - free[row][zone], 0) / need for row, need in request.needs if need)
            for zone in range(len(layout.ids))
        ]
        order = sorted(range(len(shortfall)), key=shortfall.__getitem__)
        for row, need in request.needs:
            taken = in_turn(free[row], need, order)
            free[row] = less(free[row], taken)
            grants += [
                Grant(request.name, layout.resources[row], zone, amount)
                for zone, amount in zip(layout.ids, taken, strict=True)
                if amount
            ]
    return Placement(tuple(grants), aligned=False)
