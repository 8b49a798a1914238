"""What the two kinds of exporter publish for a node's true state.

Neither counts what init containers hold. Memory that spans zones is charged to the lowest zone
first by node-feature-discovery, and in full to each zone by resource-topology-exporter.
"""

from collections.abc import Iterable, Sequence

from policies.admission.masks import members
from policies.admission.occupancy import blocks_of
from policies.admission.splits import in_turn
from policies.placement import Placement
from policies.topology import Zones


def shows(state: Zones, placements: Iterable[Placement], reported: Zones) -> bool:
    """Whether an exporter of either kind would publish `reported` for these running pods."""
    layout = state.layout
    if layout != reported.layout:
        return False
    placements = tuple(placements)
    free = [list(row) for row in state.free]
    for block in blocks_of((each for pod in placements for each in pod.lingering), layout):
        zone = block.mask.bit_length() - 1
        amount = free[block.row][zone] + block.amount
        free[block.row][zone] = min(amount, layout.allocatable[block.row][zone])
    if _same(free, reported):
        return True
    blocks = [
        each for pod in placements for each in blocks_of(pod.lasting, layout) if each.is_memory
    ]
    spanned = 0
    for block in blocks:
        spanned |= block.mask if block.mask.bit_count() > 1 else 0
    for row in layout.memory_rows:
        for zone in members(spanned):
            free[row][zone] = layout.allocatable[row][zone]
    lowest_first, in_full = free, [row.copy() for row in free]
    for row, mask, amount, _ in sorted(blocks, key=lambda block: block.mask.bit_count()):
        zones = members(mask & spanned)
        taken = in_turn(lowest_first[row], amount, zones)
        for zone in zones:
            lowest_first[row][zone] -= taken[zone]
            in_full[row][zone] = max(in_full[row][zone] - amount, 0)
    return _same(lowest_first, reported) or _same(in_full, reported)


def _same(free: Sequence[Sequence[int]], reported: Zones) -> bool:
    return tuple(map(tuple, free)) == reported.free
