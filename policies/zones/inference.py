"""Infers from the running pods what an NRT's sums do not show.

That is: what the exporter has overlooked, the CPUs and devices that finished init containers
still hold, which zones' memory is grouped, and the zones of a pod that is leaving.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from policies.admission import force, occupy
from policies.admission.masks import CutOffError
from policies.admission.splits import in_turn, less
from policies.placement import Placement, amount_of
from policies.pods.demand import Demand
from policies.pods.spec import Role
from policies.resources import CPU
from policies.topology import KubeletSettings, Layout, PerZone, Policy, Zones, at_face_value, vacant
from policies.zones.groupings import Groupings
from policies.zones.machine import MachineType, PerResource, predict, shown_total, shown_use
from policies.zones.mask_search import MAX_UNITS, MaskSearch, StepLimit
from policies.zones.state import States, ZoneState, likeliest
from policies.zones.units import AffinityUnit, summed, units_of

MAX_EXPLANATIONS = 8
_MAX_STEPS = 4000
_MAX_LOCATE_STEPS, _THOROUGH_SEARCHES = 320, 4
# So many units fit together in so many ways that fitting them all rules out next to nothing.
_MANY_UNITS = 16

_Units = tuple[AffinityUnit, ...]


class Resident(NamedTuple):
    """A pod that an NRT counts, and that pins something."""

    uid: str
    demand: Demand
    recorded: Placement | None = None  # what was predicted for it


def infer(pods: Sequence[Resident], reported: Zones, machine: MachineType) -> States:
    """The true states that would give this NRT; at least one. `pods` are oldest first."""
    totals = [shown_total(machine, pod.demand) for pod in pods]
    use = shown_use(machine, reported)
    excess = [sum(each[row] for each in totals) - shown for row, shown in enumerate(use)]
    shortfall = tuple(max(amount, 0) for amount in excess)
    layout, settings = reported.layout, machine.settings
    # Under scope `pod`, even `single-numa-node` lets memory span zones now and then.
    counted_twice = pods and any(excess[row] < 0 for row in layout.memory_rows)
    hides = any(_hides(pod.demand, layout, settings) for pod in pods)
    if not (hides or counted_twice or any(shortfall)):
        return {at_its_word(pods, reported): 1.0}
    if replayed := _replay(pods, reported, shortfall, machine):
        return {replayed: 1.0}
    overlooked, shortfall = _overlooked(pods, shortfall, machine)
    shown = [pod for index, pod in enumerate(pods) if index not in overlooked]
    corrections = list(_corrections(reported, shortfall))
    weighted: list[tuple[ZoneState, float]] = []
    for units, weight in _ways_to_linger(shown, layout, settings):
        found = _explain(dict(zip(shown, units, strict=True)), corrections, settings)
        weighted += [(state, weight / len(found)) for state in found]
    weighted = weighted or [(at_its_word(shown, each), 1.0) for each in corrections]
    for demand in (pods[index].demand for index in sorted(overlooked)):
        weighted = [(s.with_pod(demand, force(demand, s.zones, settings)), w) for s, w in weighted]
    return likeliest(weighted)


def at_its_word(pods: Sequence[Resident], reported: Zones) -> ZoneState:
    return ZoneState(reported, unplaced=tuple(pod.uid for pod in pods))


def locate(
    state: ZoneState,
    demand: Demand,
    others: Sequence[Demand],
    machine: MachineType,
    searched: set[object],
) -> list[tuple[Placement, float]]:
    """Where an unplaced pod can be, beside the other unplaced ones, and how likely that is.

    `searched` collects the cases that it has been sought in. Only the first few are thorough.
    """
    layout, free, _ = state.zones
    left = [less(*rows) for rows in zip(layout.allocatable, free, strict=True)]
    for placement in state.placements():
        for _, resource, zone, amount in placement.lasting + placement.lingering:
            if resource in layout.row and zone in layout.ids:
                left[layout.row[resource]][layout.ids.index(zone)] -= amount
    use = tuple(tuple(max(amount, 0) for amount in row) for row in left)
    if len(searched) < _THOROUGH_SEARCHES:
        searched.add(use)
    steps = _MAX_LOCATE_STEPS if use in searched else _MAX_LOCATE_STEPS // 4
    # Identical pods fill slots, and say nothing of one another.
    is_telling = use in searched and len(others) <= _MANY_UNITS and set(others) - {demand}
    # What is free is of no account, and without it many states share one search.
    zones = state.zones._replace(free=layout.allocatable)
    # Where the others leave it no place, they are no guide.
    for company in (tuple(others), ()) if is_telling else ((),):
        if places := _places(zones, use, demand, company, machine.settings, steps):
            return [(each, _copies(each, use, layout)) for each in places]
    return []


@lru_cache(maxsize=2048)
def _places(
    zones: Zones,
    use: tuple[PerZone, ...],
    demand: Demand,
    others: tuple[Demand, ...],
    settings: KubeletSettings,
    steps: int,
) -> list[Placement]:
    def lasting(demands: Sequence[Demand]) -> list[AffinityUnit]:
        units = (unit for each in demands for unit in units_of(each, zones.layout, settings))
        return [unit._replace(leftovers=()) for unit in units if unit.containers]

    own, rest = lasting([demand]), _largest_first(lasting(others), zones.layout)
    if len(own) + len(rest) > MAX_UNITS:
        return []
    places: list[Placement] = []
    limit = StepLimit(steps + len(own) * (len(own) + len(zones.layout.ids)))
    try:
        for strays in (False, True):
            search = MaskSearch(own + rest, zones, use, settings, limit, strays=strays)
            for found in islice(search.placements(len(own)), steps // 16):
                places.append(_joined(found))
            if places:
                break
    except CutOffError:
        return [] if others else places
    return places


def _copies(placement: Placement, use: tuple[PerZone, ...], layout: Layout) -> float:
    """How many such pods the zones of a placement could be holding."""
    return min(
        (
            max(use[layout.row[resource]][layout.ids.index(zone)] / amount, 1)
            for _, resource, zone, amount in placement.lasting
            if amount
        ),
        default=1,
    )


@lru_cache(maxsize=1024)
def _hides(demand: Demand, layout: Layout, settings: KubeletSettings) -> bool:
    units = units_of(demand, layout, settings)
    spans = len(layout.ids) > 1 and settings.policy is not Policy.SINGLE_NUMA_NODE
    if settings.policy is Policy.RESTRICTED and not settings.align_by_socket:
        spans = any(each.width > 1 for each in units)
    # A container that spans zones, or takes whole cores, can pass over reusable CPUs.
    passes_over = (spans or settings.threads_per_core > 1) and _most_init_cpu(demand) > 0
    return passes_over or any(each.leftovers or (spans and each.memory) for each in units)


def _replay(
    pods: Sequence[Resident],
    reported: Zones,
    shortfall: PerResource,
    machine: MachineType,
) -> ZoneState | None:
    """Admits the pods again on an empty node. None if others must have come and gone between."""
    state = ZoneState(vacant(reported.layout))
    for _, demand, _ in pods:
        placement = predict(machine, demand, state.zones)
        if not isinstance(placement, Placement):
            return None
        state = state.with_pod(demand, placement)
    return state if state.agrees_with(reported, shortfall) else None


def _overlooked(
    pods: Sequence[Resident], shortfall: PerResource, machine: MachineType
) -> tuple[set[int], PerResource]:
    """The pods that the figures lack as a whole, newest first, and what they lack beyond that."""
    lacking = set()
    for index, (_, demand, _) in reversed(list(enumerate(pods))):
        total = shown_total(machine, demand)
        if any(total) and all(map(int.__le__, total, shortfall)):
            lacking.add(index)
            shortfall = tuple(less(shortfall, total))
        elif all(map(int.__le__, shortfall, total)):
            # The exporter has read in mid-admission, so it lacks the last containers, in full.
            # Use that no pod explains makes that look smaller than it is.
            starts = range(min(len(demand.containers), _MANY_UNITS))
            ends = (demand._replace(containers=demand.containers[start:]) for start in starts)
            rows = zip(*(shown_total(machine, each) for each in ends), strict=True)
            return lacking, tuple(
                min(amount for amount in row if amount >= least) if least else 0
                for row, least in zip(rows, shortfall, strict=True)
            )
    return lacking, shortfall


def _corrections(reported: Zones, shortfall: PerResource) -> Iterator[Zones]:
    """The figures with the shortfall in each zone that has room for it, or else spread out."""
    zones, rows = range(len(reported.layout.ids)), list(zip(reported.free, shortfall, strict=True))
    roomy: list[Sequence[int]] = [(z,) for z in zones if all(row[z] >= n for row, n in rows)]
    for order in roomy if roomy and any(shortfall) else [zones]:
        free = tuple(tuple(less(row, in_turn(row, missing, order))) for row, missing in rows)
        yield at_face_value(reported.layout, free)


def _ways_to_linger(
    pods: Sequence[Resident], layout: Layout, settings: KubeletSettings
) -> list[tuple[tuple[_Units, ...], float]]:
    """Each pod's units, for each amount of CPU that init containers may have kept, with a weight.

    Where the policy takes any zones, an app container may reuse none of an init container's.
    """
    ways = Counter({tuple(units_of(pod.demand, layout, settings) for pod in pods): 3})
    if settings.static_cpu and not settings.policy.aligns:
        recorded = [amount_of(CPU, pod.recorded.lingering) if pod.recorded else 0 for pod in pods]
        for amounts, weight in ((recorded, 6), ([_most_init_cpu(pod.demand) for pod in pods], 1)):
            kept = zip(pods, amounts, strict=True)
            ways[tuple(units_of(pod.demand, layout, settings, n) for pod, n in kept)] += weight
    return list(ways.most_common())


def _most_init_cpu(demand: Demand) -> int:
    inits = (each for each in demand.containers if each.role is Role.INIT)
    return max((dict(each.pinned).get(CPU, 0) for each in inits), default=0)


def _explain(
    pods: Mapping[Resident, _Units], figures: Sequence[Zones], settings: KubeletSettings
) -> list[ZoneState]:
    """If the steps run out before all pods fit, only those with leftovers are placed."""
    found: dict[Zones, ZoneState] = {}
    for places_all in (True, False):
        limit = StepLimit(_MAX_STEPS if places_all else _MAX_STEPS // 4)
        states = (s for each in figures for s in _search(pods, each, settings, limit, places_all))
        with suppress(CutOffError):
            for state in islice(states, 8 * MAX_EXPLANATIONS):
                found.setdefault(state.zones, state)
                if len(found) == MAX_EXPLANATIONS:
                    break
        if found:
            break
    return list(found.values())


def _search(
    pods: Mapping[Resident, _Units],
    reported: Zones,
    settings: KubeletSettings,
    limit: StepLimit,
    places_all: bool,
) -> Iterator[ZoneState]:
    """The states with the fewest grouped zones, and of those the ones that need no stray."""
    layout = reported.layout
    # Only where pods with leftovers are can change the hidden state, so only they are placed.
    hosts = {pod: units for pod, units in pods.items() if any(each.leftovers for each in units)}
    others = {pod.uid: units for pod, units in pods.items() if pod not in hosts}
    own = [each for units in hosts.values() for each in units]
    rest = _largest_first([each for units in others.values() for each in units], layout)
    asked = dict(summed(each.memory for each in own + rest))
    searched = own + rest if places_all else own
    if len(searched) > MAX_UNITS:
        return
    widths = {e.width for e in own + rest} if settings.policy.aligns else range(len(layout.ids) + 1)
    totals = {row: asked.get(row, 0) for row in layout.memory_rows if asked}
    groupings = Groupings(reported, totals, widths, limit)
    passes = (False, True) if settings.policy is Policy.BEST_EFFORT else (False,)
    found = False
    # Memory that no pod accounts for fits no grouping, so the figures as they stand come last.
    for links, strays in product([*range(len(layout.ids)), None], passes):
        for zones in [reported] if links is None else groupings.with_links(links):
            use = [less(*rows) for rows in zip(layout.allocatable, zones.free, strict=True)]
            search = MaskSearch(searched, zones, use, settings, limit, strays=strays)
            for placements in map(iter, search.placements(len(own))):
                state, found = ZoneState(zones, unplaced=tuple(others)), True
                for pod, units in hosts.items():
                    placement = _joined(list(islice(placements, len(units))))
                    held = occupy(state.zones, Placement(lingering=placement.lingering))
                    state = state.noting(pod.demand, placement)._replace(zones=held)
                yield state
        if found:
            return


def _largest_first(units: list[AffinityUnit], layout: Layout) -> list[AffinityUnit]:
    def size(unit: AffinityUnit) -> tuple[int, float]:
        needs = unit.counted + unit.memory
        return unit.width, sum(n / (sum(layout.allocatable[row]) or 1) for row, n in needs)

    return sorted(units, key=size, reverse=True)


def _joined(parts: Sequence[Placement]) -> Placement:
    return Placement(
        tuple(grant for each in parts for grant in each.lasting),
        lingering=tuple(grant for each in parts for grant in each.lingering),
    )
