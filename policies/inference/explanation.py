"""One account of how a node's pods sit in its zones."""

from typing import NamedTuple

from policies.placement import Placement
from policies.topology import Layout, Zones


class Explanation(NamedTuple):
    zones: Zones  # the true state
    placements: tuple[Placement, ...]  # one for each running pod


def vacant(layout: Layout) -> Zones:
    return Zones(layout, layout.allocatable, (0,) * len(layout.ids))
