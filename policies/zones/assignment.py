"""Gives each pod on a node one placement, for people to read. No verdict depends on it."""

from collections.abc import Sequence

from policies.admission import occupy
from policies.admission.requests import requests_of
from policies.admission.scope import is_narrow, least_widths
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.topology import KubeletSettings, Layout, vacant
from policies.zones.lifecycle import PodLifecycle
from policies.zones.locating import locate
from policies.zones.machine import MachineType, predict
from policies.zones.state import ZoneState


def assigned(
    state: ZoneState, pods: Sequence[PodLifecycle], machine: MachineType
) -> dict[str, Placement]:
    """By UID, for `pods` that are oldest first. Which of identical pods has which is a guess."""
    if (replayed := _in_order_of_age(state, pods, machine)) is not None:
        return replayed
    left = {key: list(held) for key, held in state.slots}
    found, unplaced = {}, [pod for pod in pods if pod.uid in state.unplaced]
    for pod in sorted(pods, key=lambda each: each.recorded is None):
        if pod.uid not in state.unplaced and (held := left.get(state.slots_of(pod)[0])):
            found[pod.uid] = _as_recorded(held, pod)
            held.remove(found[pod.uid])
    for index, pod in enumerate(unplaced):
        others = [each.demand for each in unplaced[index + 1 :]]
        places = locate(state, pod.demand, others, machine.settings, set())
        found[pod.uid] = _as_recorded([e for e, _ in sorted(places, key=lambda e: -e[1])], pod)
        state = state.noting(pod.uid, found[pod.uid])
    return found


def _in_order_of_age(
    state: ZoneState, pods: Sequence[PodLifecycle], machine: MachineType
) -> dict[str, Placement] | None:
    """As an empty node would admit them, if some are not known and that agrees with the rest."""
    known = {key: held[0] for key, held in state.slots if isinstance(key, str)}
    if all(pod.uid in known for pod in pods):
        return None
    zones, found = vacant(state.zones.layout), {}
    for pod in pods:
        placement, told = predict(machine, pod.demand, zones), known.get(pod.uid, pod.recorded)
        if not isinstance(placement, Placement) or (told and told.zones != placement.zones):
            return None
        zones, found[pod.uid] = occupy(zones, placement), placement
    return found if zones.free == state.zones.free else None


def _as_recorded(placements: Sequence[Placement], pod: PodLifecycle) -> Placement:
    expected = pod.recorded and pod.recorded.zones
    return next((each for each in placements if each.zones == expected), placements[0])


def spans_too_many(
    placement: Placement, demand: Demand, layout: Layout, settings: KubeletSettings
) -> bool:
    """Whether a container, or under scope `pod` the pod, has more zones than it needs."""
    if len(placement.zones) <= 1:
        return False
    pod = requests_of(demand, layout, settings)
    if settings.aligns_whole_pods:
        return len(placement.zones) > max(least_widths(pod.whole, layout), default=1)
    return not all(each.is_init or is_narrow(each, placement, layout) for each in pod.containers)
