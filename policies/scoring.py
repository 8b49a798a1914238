"""Scores a node from the placement that the kubelet is predicted to choose.

For a pod that pins something, alignment picks the band and the strategy a place within it:
4 to 10 where the kubelet aligns the pod, and 0 to 4 where it does not or nothing is known.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple, Self

from policies.placement import Grant, Placement
from policies.pods.demand import Demand
from policies.resources import CPU, MEMORY, Amounts
from policies.topology import KubeletSettings, Layout, Policy, Zones

MAX_SCORE = 10
_ALIGNED = 4  # the least that an aligned placement scores
_ONE_ZONE = 7  # the same for a pod in a single zone, under LeastNUMANodes
# Mean cost between zones, over the cost within one, from which they are far and very far apart.
# Firmware says about 1.2 within a socket, 2.1 across sockets and 3.2 across two hops.
_FAR, _VERY_FAR = 1.5, 2.5
_MAX_REMOTENESS = 2

# For each resource that counts, its weight and the share of it in use with the pod. Never empty.
Shares = list[tuple[int, float]]
Merit = Callable[[Shares], float]  # from 0 to 1


def _most_allocated(shares: Shares) -> float:
    total, used = 0, 0.0
    for weight, share in shares:
        total += weight
        used += weight * share
    return used / total


def _least_allocated(shares: Shares) -> float:
    return 1 - _most_allocated(shares)


def _balanced_allocation(shares: Shares) -> float:
    total, variance, mean = 0, 0.0, _most_allocated(shares)
    for weight, share in shares:
        total += weight
        variance += weight * (share - mean) ** 2
    return 1 - 2 * float((variance / total) ** 0.5)


class Strategy(StrEnum):
    """The table of strategies: the name in the configuration, and the function that rates a node.

    One that counts zones first has a second function, for where there are no zones to count.
    """

    # The fuller zone wins, which keeps whole zones for pods that need them.
    LEAST_NUMA_NODES = "LeastNUMANodes", _most_allocated, _least_allocated
    MOST_ALLOCATED = "MostAllocated", _most_allocated
    LEAST_ALLOCATED = "LeastAllocated", _least_allocated
    BALANCED_ALLOCATION = "BalancedAllocation", _balanced_allocation

    rules: tuple[Merit, Merit, bool]  # with zones, without, and whether it counts them first

    def __new__(cls, name: str, merit: Merit, without_zones: Merit | None = None) -> Self:
        member = str.__new__(cls, name)
        member._value_ = name
        member.rules = merit, without_zones or merit, without_zones is not None
        return member


class Scoring(NamedTuple):
    strategy: Strategy = Strategy.LEAST_NUMA_NODES
    weights: Amounts = ((CPU, 1), (MEMORY, 1))


# Looking up an enum's member costs as much as the arithmetic here.
_NO_POLICY = Policy.NONE


class _Footprint(NamedTuple):
    """All that scores need to know of a placement. Zones are positions."""

    zones: tuple[int, ...]
    widest: tuple[int, ...]  # the zones of the container that spans the most
    pinned: tuple[tuple[int, int, tuple[int, ...], int], ...]  # weight, row, zones, amount
    unpinned: tuple[tuple[int, str, int], ...]  # weight, resource, amount


def score(
    scoring: Scoring,
    demand: Demand,
    placement: Placement | None,
    zones: Zones | None,
    settings: KubeletSettings | None,
    allocatable: Mapping[str, int],
    requested: Mapping[str, int],
) -> int:
    """From 0 to `MAX_SCORE`. `zones` and `requested` are without the pod.

    `placement` and `zones` are None for a node without an NRT. `allocatable` and `requested` are
    the node's totals, which stand in for whatever is not pinned.
    """
    strategy, weights = scoring
    with_zones, without_zones, counts_zones = strategy.rules
    grants = (placement.lasting or placement.init) if placement and zones else ()
    ids, resources = (zones.layout.ids, zones.layout.resources) if grants and zones else ((), ())
    spanned, widest, pinned, unpinned = _footprint(grants, demand.requests, weights, ids, resources)

    shares = []
    for weight, resource, amount in unpinned:
        if total := allocatable.get(resource):
            amount += requested.get(resource, 0)
            shares.append((weight, amount / total if amount < total else 1.0))
    if not (spanned and zones and placement):
        merit = without_zones(shares) if shares else 0
        return round(merit * (_ALIGNED if demand.pins_everywhere else MAX_SCORE))

    layout, free, *_ = zones
    for weight, row, positions, amount in pinned:
        total = 0
        for zone in positions:
            total += layout.allocatable[row][zone]
            amount -= free[row][zone]
        shares.append((weight, 1 + amount / total if amount < 0 < total else 1.0))
    merit = with_zones(shares) if shares else 0
    if placement.aligned and settings and settings.policy is _NO_POLICY:
        return round(merit * _ALIGNED)  # by luck: this kubelet does not try
    if counts_zones:
        return _by_zone_count(merit, spanned, layout, placement.aligned)
    return _by_merit(merit, widest, layout, placement.aligned)


def _by_zone_count(merit: float, zones: tuple[int, ...], layout: Layout, aligned: bool) -> int:
    if len(zones) == 1:
        steps = MAX_SCORE - _ONE_ZONE + 1
        return min(_ONE_ZONE + int(merit * steps), MAX_SCORE) if aligned else _ALIGNED - 1
    penalty = len(zones) - 2 + _remoteness(layout, zones)
    if aligned:
        return max(_ONE_ZONE - 1 - penalty, _ALIGNED)
    return max(_ALIGNED - 1 - penalty, 0)


def _by_merit(merit: float, zones: tuple[int, ...], layout: Layout, aligned: bool) -> int:
    low, high = (_ALIGNED, MAX_SCORE) if aligned else (0, _ALIGNED - 1)
    if len(zones) == 1:
        return low + round(merit * (high - low))
    closeness = _MAX_REMOTENESS - _remoteness(layout, zones)
    return low + closeness + round(merit * (high - low - _MAX_REMOTENESS))


@lru_cache(maxsize=4096)
def _remoteness(layout: Layout, zones: tuple[int, ...]) -> int:
    """0 for close zones, up to `_MAX_REMOTENESS`; the middle if costs are not published."""
    local = sum(layout.costs[zone][zone] for zone in zones) if layout.costs else 0
    if local <= 0:
        return 1
    remote = sum(layout.costs[a][b] for a in zones for b in zones) - local
    ratio = remote / (len(zones) - 1) / local
    return (ratio >= _FAR) + (ratio >= _VERY_FAR)


@lru_cache(maxsize=8192)
def _footprint(
    grants: tuple[Grant, ...],
    requests: Amounts,
    weights: Amounts,
    ids: tuple[int, ...],
    resources: tuple[str, ...],
) -> _Footprint:
    of_container: dict[str, set[int]] = defaultdict(set)
    of_resource: dict[str, set[int]] = defaultdict(set)
    amounts: Counter[str] = Counter()
    for container, resource, zone, amount in grants:
        if zone in ids and resource in resources:
            of_container[container].add(ids.index(zone))
            of_resource[resource].add(ids.index(zone))
            amounts[resource] += amount
    asked = dict(requests)
    return _Footprint(
        tuple(sorted(set().union(*of_container.values()))),
        tuple(sorted(max(of_container.values(), key=len, default=()))),
        tuple(
            (weight, resources.index(name), tuple(of_resource[name]), amounts[name])
            for name, weight in weights
            if weight and name in amounts
        ),
        # As in kube-scheduler, a device or page size counts only for pods that ask for it.
        tuple(
            (weight, name, asked.get(name, 0))
            for name, weight in weights
            if weight and name not in amounts and (name in asked or name in (CPU, MEMORY))
        ),
    )
