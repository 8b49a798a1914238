"""Infers from the running pods what an NRT's sums do not show.

That is: what the exporter has overlooked, the CPUs and devices that finished init containers
still hold, which zones' memory is grouped, and the zones of a pod that is leaving.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice, product

from policies.admission import force, occupy
from policies.admission.hints import holds
from policies.admission.masks import CutOffError
from policies.admission.requests import requests_of
from policies.admission.splits import in_turn, less
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.resources import ONE_CPU
from policies.topology import KubeletSettings, Layout, PerZone, Policy, Zones, at_face_value, vacant
from policies.zones.groupings import Groupings
from policies.zones.machine import MachineType, PerResource, predict, shown_total, shown_use
from policies.zones.mask_search import MAX_UNITS, MaskSearch, StepLimit
from policies.zones.state import ZoneState
from policies.zones.units import AffinityUnit, leftovers_of, summed, units_of

MAX_EXPLANATIONS = 8
_MAX_STEPS = 4000
_MAX_LOCATE_STEPS = 400
# So many units fit together in so many ways that fitting them all rules out next to nothing.
_MANY_UNITS = 16


def infer(
    pods: Sequence[tuple[str, Demand]], reported: Zones, machine: MachineType
) -> list[ZoneState]:
    """The true states that would give this NRT, likeliest first; at least one.

    `pods` are the UIDs and demands of those that it counts and that pin something, oldest first.
    """
    totals = [shown_total(machine, demand) for _, demand in pods]
    use = shown_use(machine, reported)
    excess = [sum(each[row] for each in totals) - shown for row, shown in enumerate(use)]
    shortfall = tuple(max(amount, 0) for amount in excess)
    layout, settings = reported.layout, machine.settings
    # Under scope `pod`, even `single-numa-node` lets memory span zones now and then.
    counted_twice = pods and any(excess[row] < 0 for row in layout.memory_rows)
    if not (any(shortfall) or counted_twice or any(_hides(d, layout, settings) for _, d in pods)):
        return [ZoneState(reported, unplaced=tuple(uid for uid, _ in pods))]
    if replayed := _replay(pods, reported, shortfall, machine):
        return [replayed]
    overlooked, shortfall = _overlooked(totals, shortfall)
    shown = [pod for index, pod in enumerate(pods) if index not in overlooked]
    corrections = list(_corrections(reported, shortfall))
    states = _explain(shown, corrections, settings) or [
        ZoneState(each, unplaced=tuple(uid for uid, _ in shown)) for each in corrections
    ]
    for demand in (pods[index][1] for index in sorted(overlooked)):
        states = [each.with_pod(demand, force(demand, each.zones, settings)) for each in states]
    return states


def locate(
    state: ZoneState, demand: Demand, others: Sequence[Demand], machine: MachineType
) -> list[tuple[Placement, float]]:
    """Where an unplaced pod can be, beside the other unplaced ones, and how likely that is."""
    layout, free, _ = state.zones
    placed = vacant(layout)
    for placement in state.placements():
        placed = occupy(placed, placement)
    use = tuple(
        tuple(max(amount, 0) for amount in less(*rows))
        for rows in zip(placed.free, free, strict=True)
    )
    # Identical pods fill slots, and say nothing of one another.
    is_telling = len(others) <= _MANY_UNITS and any(each != demand for each in others)
    # Where the others leave it no place, they are no guide.
    for company in (tuple(others), ()) if is_telling else ((),):
        if places := _places(state.zones, use, demand, company, machine.settings):
            return [(each, _copies(each, use, layout)) for each in places]
    return []


@lru_cache(maxsize=256)
def _places(
    zones: Zones,
    use: tuple[PerZone, ...],
    demand: Demand,
    others: tuple[Demand, ...],
    settings: KubeletSettings,
) -> list[Placement]:
    def lasting(demands: Sequence[Demand]) -> list[AffinityUnit]:
        units = (unit for each in demands for unit in units_of(each, zones.layout, settings))
        return [unit._replace(leftovers=()) for unit in units if unit.containers]

    own, rest = lasting([demand]), _largest_first(lasting(others), zones.layout)
    if len(own) + len(rest) > MAX_UNITS:
        return []
    places: list[Placement] = []
    limit = StepLimit(_MAX_LOCATE_STEPS)
    try:
        for strays in (False, True):
            search = MaskSearch(own + rest, zones, use, settings, limit, strays=strays)
            for found in search.placements(len(own)):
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
    pod = requests_of(demand, layout, settings)
    zones = range(len(layout.ids))
    if len(zones) == 1 or settings.policy is Policy.SINGLE_NUMA_NODE:
        spans = False
    else:
        is_narrow = any(holds(layout.allocatable, pod.whole.needs, 1 << zone) for zone in zones)
        spans = (
            settings.policy is not Policy.RESTRICTED or settings.align_by_socket or not is_narrow
        )
    if spans and any(each.memory for each in pod.containers):
        return True
    core = settings.threads_per_core * ONE_CPU
    # A container that spans zones, or takes whole cores, can pass over reusable CPUs.
    passes_over = spans or any(need % core for each in pod.containers for _, need in each.cpus)
    if passes_over and any(each.is_init and each.cpus for each in pod.containers):
        return True
    return bool(leftovers_of(pod, settings))


def _replay(
    pods: Sequence[tuple[str, Demand]],
    reported: Zones,
    shortfall: PerResource,
    machine: MachineType,
) -> ZoneState | None:
    """Admits the pods again on an empty node. None if others must have come and gone between."""
    state = ZoneState(vacant(reported.layout))
    for _, demand in pods:
        placement = predict(machine, demand, state.zones)
        if not isinstance(placement, Placement):
            return None
        state = state.with_pod(demand, placement)
    return state if state.agrees_with(reported, shortfall) else None


def _overlooked(
    totals: Sequence[PerResource], shortfall: PerResource
) -> tuple[set[int], PerResource]:
    """The pods that the figures lack as a whole, newest first, and what they lack beyond that."""
    pods = set()
    for index, total in reversed(list(enumerate(totals))):
        if any(total) and all(map(int.__le__, total, shortfall)):
            pods.add(index)
            shortfall = tuple(less(shortfall, total))
        elif all(map(int.__le__, shortfall, total)):
            break  # as when the exporter has read in the middle of this pod's admission
    return pods, shortfall


def _corrections(reported: Zones, shortfall: PerResource) -> Iterator[Zones]:
    """The figures with the shortfall in each zone that has room for it, or else spread out."""
    zones, rows = range(len(reported.layout.ids)), list(zip(reported.free, shortfall, strict=True))
    roomy: list[Sequence[int]] = [(z,) for z in zones if all(row[z] >= n for row, n in rows)]
    for order in roomy if roomy and any(shortfall) else [zones]:
        free = tuple(tuple(less(row, in_turn(row, missing, order))) for row, missing in rows)
        yield at_face_value(reported.layout, free)


def _explain(
    pods: Sequence[tuple[str, Demand]], figures: Sequence[Zones], settings: KubeletSettings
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
    pods: Sequence[tuple[str, Demand]],
    reported: Zones,
    settings: KubeletSettings,
    limit: StepLimit,
    places_all: bool,
) -> Iterator[ZoneState]:
    """The states with the fewest grouped zones, and of those the ones that need no stray."""
    layout = reported.layout
    units = {uid: units_of(demand, layout, settings) for uid, demand in pods}
    # Only where pods with leftovers are can change the hidden state, so only they are placed.
    hosts = [(uid, demand) for uid, demand in pods if any(each.leftovers for each in units[uid])]
    unplaced = tuple(uid for uid, _ in pods if uid not in dict(hosts))
    own = [each for uid, _ in hosts for each in units[uid]]
    rest = _largest_first([each for uid in unplaced for each in units[uid]], layout)
    asked = dict(summed(each.memory for each in own + rest))
    searched = own + rest if places_all else own
    if len(searched) > MAX_UNITS:
        return
    lax = settings.policy in (Policy.BEST_EFFORT, Policy.NONE)
    widths = range(len(layout.ids) + 1) if lax else {each.width for each in own + rest}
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
                state, found = ZoneState(zones, unplaced=unplaced), True
                for uid, demand in hosts:
                    placement = _joined(list(islice(placements, len(units[uid]))))
                    held = occupy(state.zones, Placement(lingering=placement.lingering))
                    state = state.noting(demand, placement)._replace(zones=held)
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
