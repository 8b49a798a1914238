"""Infers from the running pods what an NRT's sums do not show.

That is: what the exporter has overlooked, the CPUs and devices that finished init containers
still hold, and which zones' memory is grouped.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from policies.admission import force, occupy
from policies.admission.masks import CutOffError
from policies.admission.pod_level import on_kubelet
from policies.admission.splits import in_turn, less
from policies.placement import Placement, amount_of
from policies.pods.demand import Demand
from policies.pods.spec import Role
from policies.resources import CPU
from policies.topology import KubeletSettings, Layout, Mask, Policy, Zones, at_face_value, vacant
from policies.zones.groupings import Groupings
from policies.zones.machine import MachineType, PerResource, predict, shown_total, shown_use
from policies.zones.mask_search import MaskSearch, StepLimit, joined
from policies.zones.state import States, ZoneState, likeliest
from policies.zones.units import AffinityUnit, largest_first, summed, units_of

MAX_EXPLANATIONS = 8
_MAX_STEPS = 4000
_MAX_CONTAINERS = 16  # of a pod, after which an exporter is taken to have read


class Resident(NamedTuple):
    """A pod that an NRT counts, and that pins something."""

    uid: str
    demand: Demand
    predicted: Placement | None = None


_Units = Mapping[Resident, tuple[AffinityUnit, ...]]


def infer(
    pods: Sequence[Resident], reported: Zones, machine: MachineType, groups: Sequence[Mask] = ()
) -> States:
    """The true states that would give this NRT; at least one. `pods` are oldest first.

    The memory `groups` that were predicted are kept where the figures allow: a group outlasts the
    pod that began it, and one exporter's figures then look as if there were none.
    """
    totals = [shown_total(machine, pod.demand) for pod in pods]
    use = shown_use(machine, reported)
    excess = [sum(amounts) - shown for shown, *amounts in zip(use, *totals, strict=True)]
    shortfall = tuple(max(amount, 0) for amount in excess)
    layout, settings = reported.layout, machine.settings
    # Under scope `pod`, even `single-numa-node` lets memory span zones now and then.
    counted_twice = pods and any(excess[row] < 0 for row in layout.memory_rows)
    is_one_zone = settings.policy is Policy.SINGLE_NUMA_NODE
    # Within one zone, only what init containers leave behind can be hidden.
    suspects = (e.demand for e in pods if not is_one_zone or _has_init(e.demand))
    hides = any(_hides(demand, layout, settings) for demand in suspects)
    if not (hides or counted_twice or any(shortfall)):
        return {at_its_word(pods, reported): 1.0}
    if replayed := _replay(pods, reported, shortfall, machine):
        return {replayed: 1.0}
    overlooked, shortfall = _overlooked(pods, shortfall, machine)
    shown = [pod for pod in pods if pod not in overlooked]
    corrections = list(_corrections(reported, shortfall))
    weighted: list[tuple[ZoneState, float]] = []
    for units, weight in _ways_to_linger(shown, layout, settings):
        found = _explain(units, corrections, settings, groups)
        weighted += [(state, weight / len(found)) for state in found]
    weighted = weighted or [(at_its_word(shown, each), 1.0) for each in corrections]
    for _, demand, _ in reversed(overlooked):
        weighted = [(s.with_pod(demand, force(demand, s.zones, settings)), w) for s, w in weighted]
    return likeliest(weighted)


def at_its_word(pods: Sequence[Resident], reported: Zones) -> ZoneState:
    return ZoneState(reported, unplaced=tuple(pod.uid for pod in pods))


def _has_init(demand: Demand) -> bool:
    return any(each.role is Role.INIT for each in demand.containers)


@lru_cache(maxsize=1024)
def _hides(demand: Demand, layout: Layout, settings: KubeletSettings) -> bool:
    units = units_of(demand, layout, settings)
    spans = len(layout.ids) > 1 and settings.policy is not Policy.SINGLE_NUMA_NODE
    if settings.policy is Policy.RESTRICTED and settings.cpu_options.prefer_narrowest:
        spans = any(each.width > 1 for each in units)
    # A container that spans zones, or takes whole cores, can pass over reusable CPUs.
    most_init_cpu = on_kubelet(demand, settings).most_init_cpu
    passes_over = (spans or settings.cpus.threads_per_core > 1) and most_init_cpu > 0
    return passes_over or any(each.leftovers or (spans and each.memory) for each in units)


def _replay(
    pods: Sequence[Resident], reported: Zones, shortfall: PerResource, machine: MachineType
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
) -> tuple[list[Resident], PerResource]:
    """The pods that the figures lack as a whole, newest first, and what they lack beyond that."""
    lacking = []
    for pod in reversed(pods):
        demand = on_kubelet(pod.demand, machine.settings)
        total = shown_total(machine, demand)
        if any(total) and all(map(int.__le__, total, shortfall)):
            lacking.append(pod)
            shortfall = tuple(less(shortfall, total))
        elif all(map(int.__le__, shortfall, total)):
            # The exporter has read in mid-admission, so it lacks the last containers, in full.
            # Use that no pod explains makes that look smaller than it is.
            starts = range(min(len(demand.containers), _MAX_CONTAINERS))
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
) -> Iterator[tuple[_Units, float]]:
    """Each pod's units, for each amount of CPU that init containers may have kept, with a weight.

    Where the policy takes any zones, an app container may reuse none of an init container's.
    Predictions miss that more often than they invent it.
    """
    ways = Counter({tuple(units_of(pod.demand, layout, settings) for pod in pods): 1})
    if settings.static_cpu and not settings.policy.aligns:
        most = [on_kubelet(pod.demand, settings).most_init_cpu for pod in pods]
        predicted = [amount_of(CPU, (pod.predicted or Placement()).lingering) for pod in pods]
        for amounts, weight in ((list(map(min, predicted, most)), 6), (most, 3)):
            kept = zip(pods, amounts, strict=True)
            ways[tuple(units_of(pod.demand, layout, settings, n) for pod, n in kept)] += weight
    return ((dict(zip(pods, units, strict=True)), weight) for units, weight in ways.most_common())


def _explain(
    pods: _Units, figures: Sequence[Zones], settings: KubeletSettings, groups: Sequence[Mask]
) -> list[ZoneState]:
    """Only where pods with leftovers are can change the hidden state, so only they are placed.

    The others must find room beside them, unless the steps run out before that.
    """
    layout = figures[0].layout
    hosts = {pod: units for pod, units in pods.items() if any(each.leftovers for each in units)}
    others = {pod.uid: units for pod, units in pods.items() if pod not in hosts}
    own = [each for units in hosts.values() for each in units]
    every = own + largest_first([each for units in others.values() for each in units], layout)
    asked = dict(summed(each.memory for each in every))
    totals = {row: asked.get(row, 0) for row in layout.memory_rows if asked}
    widths = {e.width for e in every} if settings.policy.aligns else range(len(layout.ids) + 1)
    passes = (False, True) if settings.policy is Policy.BEST_EFFORT else (False,)

    def search(units: list[AffinityUnit], shown: Zones, limit: StepLimit) -> Iterator[ZoneState]:
        """The states of the likeliest groupings, and of those the ones that need no stray."""
        groupings, is_found = Groupings(shown, totals, widths, limit), False
        for batch, strays in product(groupings.batches(groups), passes):
            for zones in batch():
                use = [less(*rows) for rows in zip(layout.allocatable, zones.free, strict=True)]
                solver = MaskSearch(units, zones, use, settings, limit, strays=strays)
                for placements in solver.placements(len(own)):
                    is_found = True
                    yield _hosting(ZoneState(zones, unplaced=tuple(others)), hosts, placements)
            if is_found:
                return

    found: dict[Zones, ZoneState] = {}
    for units, limit in ((every, StepLimit(_MAX_STEPS)), (own, StepLimit(_MAX_STEPS // 4))):
        states = (state for each in figures for state in search(units, each, limit))
        with suppress(CutOffError):
            for state in islice(states, 8 * MAX_EXPLANATIONS):
                found.setdefault(state.zones, state)
                if len(found) == MAX_EXPLANATIONS:
                    break
        if found:
            break
    return list(found.values())


def _hosting(state: ZoneState, hosts: _Units, placements: Sequence[Placement]) -> ZoneState:
    """`placements` has one for each of their units. The zones lack only their leftovers."""
    remaining = iter(placements)
    for pod, units in hosts.items():
        placement = joined(list(islice(remaining, len(units))))
        held = occupy(state.zones, Placement(lingering=placement.lingering))
        state = state.noting(pod.demand, placement)._replace(zones=held)
    return state
