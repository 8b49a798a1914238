"""What the two kinds of exporter publish for a node's true state.

Neither counts what init containers hold. Memory that spans zones is charged to the lowest zone
first by node-feature-discovery, and in full to each zone by resource-topology-exporter.
"""

from collections.abc import Iterable

from policies.admission.masks import members
from policies.admission.occupancy import release
from policies.admission.splits import in_turn
from policies.placement import Placement
from policies.topology import PerZone, Zones


def published(state: Zones, placements: Iterable[Placement]) -> set[tuple[PerZone, ...]]:
    """What either kind of exporter shows as free. `placements` tell what init containers hold."""
    lingering = tuple(grant for each in placements for grant in each.lingering)
    layout, free, groups, _ = release(state, Placement(lingering=lingering)) if lingering else state
    wide = {mask for mask in groups if mask.bit_count() > 1}
    if not wide:
        return {free}
    lowest_first, in_full = [list(row) for row in free], [list(row) for row in free]
    for row in layout.memory_rows:
        allocatable = layout.allocatable[row]
        for zones in map(members, wide):
            total = sum(allocatable[zone] - free[row][zone] for zone in zones)
            charged = in_turn(allocatable, total, zones)
            for zone in zones:
                lowest_first[row][zone] = allocatable[zone] - charged[zone]
                in_full[row][zone] = max(allocatable[zone] - total, 0)
    return {free, tuple(map(tuple, lowest_first)), tuple(map(tuple, in_full))}
