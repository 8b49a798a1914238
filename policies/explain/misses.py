"""What a pod asks of a node's zones, and how near the node comes to having it."""

from typing import NamedTuple

from policies.admission import admit, occupy
from policies.admission.pod_level import on_kubelet
from policies.admission.requests import Request, requests_of
from policies.admission.scope import least_widths
from policies.fit import NodeView, Shape
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.refusal import Code, Refusal
from policies.resources import is_device
from policies.topology import Mask, PerZone, Policy, Scope, Zones
from policies.zones.estimate import ZoneEstimate
from policies.zones.machine import MachineType

# The refusals whose figures are one for each zone.
BY_ZONE = (Code.TOPOLOGY_AFFINITY, Code.UNEXPECTED_ADMISSION)


class Ask(NamedTuple):
    """What must be found together: by one container, or at scope `pod` by all of them."""

    container: str  # empty for the whole pod
    needs: dict[str, int]
    # In how many zones each hint provider wants it. Empty where the policy takes any number.
    widths: frozenset[int]


class Shortage(NamedTuple):
    """What was asked when the pod was refused, and what each zone had then."""

    ask: Ask
    free: dict[str, PerZone]  # first the resource that the refusal names
    memory_groups: tuple[Mask, ...]


def asks_of(demand: Demand, estimate: ZoneEstimate) -> list[Ask]:
    machine = estimate.machine
    pod = requests_of(demand, machine.layout, machine.settings)
    whole = machine.settings.scope is Scope.POD and pod.containers
    return [_ask(request, estimate) for request in ((pod.whole,) if whole else pod.containers)]


def _ask_of(demand: Demand, estimate: ZoneEstimate, container: str) -> Ask:
    """That of the container which a refusal names, or else the pod's."""
    pod = requests_of(demand, estimate.machine.layout, estimate.machine.settings)
    return _ask(next((r for r in pod.containers if r.name == container), pod.whole), estimate)


def _state_before(demand: Demand, machine: MachineType, zones: Zones, container: str) -> Zones:
    """The zones as a container finds them. At scope `pod` there is one choice, at the start."""
    demand = on_kubelet(demand, machine.settings)
    names = [each.name for each in demand.containers]
    if machine.settings.scope is Scope.POD or container not in names[1:]:
        return zones
    earlier = demand._replace(containers=demand.containers[: names.index(container)])
    placement = admit(earlier, zones, machine.settings)
    if isinstance(placement, Placement):
        return occupy(zones, Placement(lasting=placement.lasting))  # the rest may be reused
    return zones


def _ask(request: Request, estimate: ZoneEstimate) -> Ask:
    layout, policy = estimate.likely.layout, estimate.machine.settings.policy
    widths = {1} if policy is Policy.SINGLE_NUMA_NODE else set()
    if policy is Policy.RESTRICTED:
        widths = least_widths(request, layout)
    needs = {layout.resources[row]: need for row, need in request.needs if need}
    return Ask(request.name, needs, frozenset(widths))


def shortage(refusal: Refusal, demand: Demand, estimate: ZoneEstimate) -> Shortage:
    machine, layout = estimate.machine, estimate.machine.layout
    ask = _ask_of(demand, estimate, refusal.container)
    _, free, groups, _ = _state_before(demand, machine, estimate.likely, refusal.container)
    named = sorted(ask.needs, key=lambda resource: resource != refusal.resource)
    rows = {resource: free[layout.row[resource]] for resource in named}
    if refusal.code in BY_ZONE:
        rows[refusal.resource] = refusal.free
    return Shortage(ask, rows, groups)


def nearness(shape: Shape, view: NodeView) -> float:
    """Roughly the share of the pod that the node could hold, from 0 to 1. It only sorts nodes."""
    shares = [1.0]
    for resource, amount in shape.demand.requests:
        room = view.room.get(resource, amount if is_device(resource) else 0)
        left = room if shape.exempt else view.room_under_cap.get(resource, room)
        shares.append(_share(left, amount))
    if view.estimate and not shape.skips_numa:
        layout, free, *_ = view.estimate.likely
        for ask in asks_of(shape.demand, view.estimate):
            rows = [(free[layout.row[resource]], need) for resource, need in ask.needs.items()]
            width = max(ask.widths, default=len(layout.ids))
            if width == 1 and rows:
                zones = range(len(layout.ids))
                shares.append(max(min(_share(row[z], need) for row, need in rows) for z in zones))
            else:
                shares += (_share(sum(sorted(row)[-width:]), need) for row, need in rows)
    return min(shares)


def _share(free: int, need: int) -> float:
    return min(max(free, 0), need) / need
