"""What the two kinds of exporter publish for a node's true state.

Neither counts what init containers hold. Memory that spans zones is charged to the lowest zone
first by node-feature-discovery, and in full to each zone by resource-topology-exporter.
"""

from collections.abc import Collection, Iterable
from itertools import product

from policies.admission.masks import members
from policies.admission.occupancy import Block, blocks_of, release
from policies.admission.splits import in_turn, less
from policies.placement import Placement
from policies.topology import Layout, PerZone, Zones


def published(state: Zones, placements: Collection[Placement]) -> set[tuple[PerZone, ...]]:
    """What either kind of exporter shows as free. `placements` tell what init containers hold."""
    lingering = tuple(grant for each in placements for grant in each.lingering)
    layout, free, groups, _ = release(state, Placement(lingering=lingering)) if lingering else state
    wide = {mask for mask in groups if mask.bit_count() > 1}
    if not wide:
        return {free}
    by_group = [
        Block(
            row, mask, sum(layout.allocatable[row][z] - free[row][z] for z in members(mask)), True
        )
        for row in layout.memory_rows
        for mask in wide
    ]
    grouped = {zone for mask in wide for zone in members(mask)}
    readings = {free, *_charged(by_group, layout, free, grouped)}
    blocks = [b for each in placements for b in blocks_of(each.lasting, layout) if b.is_memory]
    if any(groups[zone] != each.mask for each in blocks for zone in members(each.mask)):
        # Blocks overlap against the group rule, as kubelets before 1.32 often let them.
        # What each zone shows then depends on the order in which the exporter meets them.
        blocks.sort(key=lambda each: (each.mask.bit_count(), each))
        for order in (blocks, blocks[::-1]):
            readings.update(_charged(order, layout, free, range(len(groups))))
    return readings


def _charged(
    blocks: Iterable[Block], layout: Layout, free: tuple[PerZone, ...], anew: Iterable[int]
) -> tuple[tuple[PerZone, ...], ...]:
    """Lowest zone first, and in full. In the zones that start `anew`, only `blocks` count."""
    lowest_first = [list(row) for row in free]
    for row, zone in product(layout.memory_rows, anew):
        lowest_first[row][zone] = layout.allocatable[row][zone]
    in_full = [list(row) for row in lowest_first]
    for row, mask, amount, _ in blocks:
        zones = members(mask)
        lowest_first[row] = less(lowest_first[row], in_turn(lowest_first[row], amount, zones))
        for zone in zones:
            in_full[row][zone] = max(in_full[row][zone] - amount, 0)
    return tuple(map(tuple, lowest_first)), tuple(map(tuple, in_full))
