"""How many copies of a pod a node takes, when each is admitted before the next comes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from policies.admission import occupy
from policies.fit import Judge, NodeView, Shape
from policies.placement import Placement
from policies.resources import PODS
from policies.topology import Zones
from policies.zones.machine import admitter_for

# Called between small pieces of work. False once there is no time left.
KeepGoing = Callable[[], bool]


class Filling(NamedTuple):
    copies: int
    zones: Zones | None = None  # with them in, if they pin anything


def has_pod_slot(view: NodeView) -> bool:
    """The scheduler checks this itself. A Node written by hand may state no limit."""
    return view.room.get(PODS, 1) > 0


def takes_one(judge: Judge, view: NodeView) -> bool:
    return has_pod_slot(view) and (judge.shape.needs_nothing or not judge.refuses(view))


def fill(judge: Judge, view: NodeView, most: int, keep_going: KeepGoing) -> Filling:
    """The first copy gets the verdict of /filter; the rest follow the state that decided it."""
    shape, estimate = judge.shape, view.estimate
    if not takes_one(judge, view):
        return Filling(0)
    for left, charged in ((view.room, _charge(shape)), (view.room_under_cap, _cap_charge(shape))):
        for resource, amount in charged.items():
            if amount and resource in left:
                most = min(most, left[resource] // amount)
    if estimate is None or shape.skips_numa or not estimate.machine.pins(shape.demand):
        return Filling(most)
    admitter, zones = admitter_for(estimate.machine, shape.demand), judge.deciding(estimate)
    for placed in range(most):
        placement = admitter.admit(zones)
        if not isinstance(placement, Placement) or (placed and not keep_going()):
            return Filling(placed, zones)
        zones = occupy(zones, placement)
    return Filling(most, zones)


def filled(view: NodeView, shape: Shape, filling: Filling) -> NodeView:
    """The node once those copies run there."""
    if not filling.copies:
        return view
    charged, capped, estimate = _charge(shape), _cap_charge(shape), view.estimate
    if estimate and filling.zones:
        estimate = estimate._replace(likely=filling.zones, certain=True)
    return replace(
        view,
        room={name: left - filling.copies * charged[name] for name, left in view.room.items()},
        room_under_cap={
            name: left - filling.copies * capped[name] for name, left in view.room_under_cap.items()
        },
        estimate=estimate,
    )


def _charge(shape: Shape) -> Counter[str]:
    return Counter({**dict(shape.demand.requests), PODS: 1})


def _cap_charge(shape: Shape) -> Counter[str]:
    if shape.exempt or shape.needs_nothing:
        return Counter()
    return _charge(shape) + Counter(dict(shape.probe_overhead))
