"""Explains an NRT by admitting its pods again, oldest first, on an empty node."""

from collections.abc import Sequence

from policies.admission import occupy, prepare, shows
from policies.inference.explanation import Explanation, vacant
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.topology import KubeletSettings, Zones


def replay(
    demands: Sequence[Demand], reported: Zones, settings: KubeletSettings
) -> Explanation | None:
    """None if that does not give the NRT, as when pods have come and gone in between."""
    zones, placements = vacant(reported.layout), []
    for demand in demands:
        placement = prepare(demand, zones.layout, settings).admit(zones)
        if not isinstance(placement, Placement):
            return None
        zones = occupy(zones, placement)
        placements.append(placement)
    return Explanation(zones, tuple(placements)) if shows(zones, placements, reported) else None
