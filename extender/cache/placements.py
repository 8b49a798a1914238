"""Which pod is in which of a node's zones, and how that is known."""

from enum import StrEnum
from typing import NamedTuple

from extender.cache.devices import DeviceZones
from extender.cache.node_info import NodeInfo
from extender.objects.dra import Device
from extender.objects.pods import Pod
from policies.placement import Placement
from policies.resources import CPU
from policies.zones.assignment import assigned, spans_too_many
from policies.zones.lifecycle import NEVER


class Source(StrEnum):
    KUBELET = "kubelet"  # the agent has read it
    PREDICTED = "predicted"  # by the kubelet's algorithm, when the pod came
    INFERRED = "inferred"  # from the NRT's sums and the other pods


class PlacedPod(NamedTuple):
    pod: Pod
    placement: Placement
    source: Source
    spans_too_many: bool

    @property
    def zones(self) -> tuple[int, ...]:
        return self.placement.zones


def placements_on(info: NodeInfo) -> list[PlacedPod]:
    """Of the pods that pin something, by name. With a plain NRT this may search."""
    estimate, tracker = info.view.estimate if info.view else None, info.zones
    if estimate is None or (state := tracker.likeliest_state(estimate.likely)) is None:
        return []
    machine, placed = estimate.machine, []
    lives = [e for e in tracker.pods.values() if e.gone == NEVER and machine.pins(e.demand)]
    lives.sort(key=lambda each: (each.scheduled or NEVER, each.created))
    found, newcomers = assigned(state, lives, machine), tracker.uncounted()
    for life in lives:
        told = info.exact and info.exact.placement_of(life.static_uid or life.uid, life.demand)
        placement, pod = told or found.get(life.uid), info.pods.get(life.uid)
        if not (pod and placement and placement.zones):
            continue
        is_predicted = life.uid in newcomers or state.slots_of(life)[0] == life.uid
        is_predicted &= life.uid not in state.unplaced
        is_recorded = life.recorded is not None and life.recorded.zones == placement.zones
        guess = Source.PREDICTED if is_predicted or is_recorded else Source.INFERRED
        is_wide = spans_too_many(placement, pod.demand, state.zones.layout, machine.settings)
        placed.append(PlacedPod(pod, placement, Source.KUBELET if told else guess, is_wide))
    return sorted(placed, key=lambda each: each.pod.full_name)


def remote_devices(placement: Placement, devices: DeviceZones) -> list[Device]:
    """The DRA devices that are in none of the zones of the pod's exclusive CPUs."""
    own = {grant.zone for grant in placement.lasting if grant.resource == CPU}
    return [each for each, zones in devices.items() if own and zones and own.isdisjoint(zones)]
