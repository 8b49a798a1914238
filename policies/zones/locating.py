"""Where a leaving pod is, if nobody saw it placed."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from policies.admission import force
from policies.admission.masks import CutOffError
from policies.admission.splits import less
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.topology import KubeletSettings, Layout, PerZone, Zones
from policies.zones.mask_search import MaskSearch, StepLimit, joined
from policies.zones.state import ZoneState
from policies.zones.units import AffinityUnit, largest_first, units_of

_MAX_STEPS, _THOROUGH_SEARCHES = 320, 4
# So many pods fit together in so many ways that fitting them all rules out next to nothing.
_MANY_PODS = 16

_Use = tuple[PerZone, ...]


def locate(
    state: ZoneState,
    demand: Demand,
    others: Sequence[Demand],
    settings: KubeletSettings,
    searched: set[object],
) -> list[tuple[Placement, float]]:
    """Its places beside the other unplaced pods, each with a weight; 0 if it has none.

    `searched` collects the cases that it has been sought in. Only the first few are thorough.
    """
    layout, free, *_ = state.zones
    left = [less(*rows) for rows in zip(layout.allocatable, free, strict=True)]
    for placement in state.placements():
        for _, resource, zone, amount in placement.lasting + placement.lingering:
            if resource in layout.row and zone in layout.ids:
                left[layout.row[resource]][layout.ids.index(zone)] -= amount
    use = tuple(tuple(max(amount, 0) for amount in row) for row in left)
    if len(searched) < _THOROUGH_SEARCHES:
        searched.add(use)
    steps = _MAX_STEPS if use in searched else _MAX_STEPS // 4
    # Identical pods fill slots, and say nothing of one another.
    is_telling = use in searched and len(others) <= _MANY_PODS and set(others) - {demand}
    # What is free is of no account, and without it many states share one search.
    zones = state.zones._replace(free=layout.allocatable)
    # Where the others leave it no place, they are no guide.
    for company in (tuple(others), ()) if is_telling else ((),):
        if places := _places(zones, use, demand, company, settings, steps):
            return [(each, _copies(each, use, layout)) for each in places]
    # An earlier guess was wrong. The pod still frees its amounts, so that the totals stay right.
    return [(Placement(force(demand, zones._replace(free=use), settings).lasting), 0)]


@lru_cache(maxsize=2048)
def _places(
    zones: Zones,
    use: _Use,
    demand: Demand,
    others: tuple[Demand, ...],
    settings: KubeletSettings,
    steps: int,
) -> list[Placement]:
    def lasting(demands: Sequence[Demand]) -> list[AffinityUnit]:
        units = (unit for each in demands for unit in units_of(each, zones.layout, settings))
        return [unit._replace(leftovers=()) for unit in units if unit.containers]

    own, rest = lasting([demand]), largest_first(lasting(others), zones.layout)
    places: list[Placement] = []
    limit = StepLimit(steps + len(own) * (len(own) + len(zones.layout.ids)))
    try:
        for strays in (False, True):
            search = MaskSearch(own + rest, zones, use, settings, limit, strays=strays)
            places += map(joined, islice(search.placements(len(own)), steps // 16))
            if places:
                break
    except CutOffError:
        return [] if others else places
    return places


def _copies(placement: Placement, use: _Use, layout: Layout) -> float:
    """How many such pods the zones of a placement could be holding."""
    shares = (
        use[layout.row[resource]][layout.ids.index(zone)] / amount
        for _, resource, zone, amount in placement.lasting
        if amount
    )
    return max(min(shares, default=1), 1)
