"""How many copies of a pod a node takes, when each is admitted before the next comes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from policies.admission import occupy
from policies.fit import Judge, NodeView, Shape
from policies.ledger.worlds import admitter_for
from policies.placement import Placement
from policies.resources import PODS
from policies.topology import Zones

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
    """The first copy must be safe in every state of the zones; the rest follow the likeliest."""
    shape, outlook = judge.shape, view.outlook
    if not takes_one(judge, view):
        return Filling(0)
    for left, charged in ((view.room, _charge(shape)), (view.room_under_cap, _cap_charge(shape))):
        for resource, amount in charged.items():
            if amount and resource in left:
                most = min(most, left[resource] // amount)
    if outlook is None or shape.skips_numa or not outlook.model.pins(shape.demand):
        return Filling(most)
    admitter, zones = admitter_for(outlook.model, shape.demand), outlook.likely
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
    charged, capped, outlook = _charge(shape), _cap_charge(shape), view.outlook
    if outlook and filling.zones:
        outlook = outlook._replace(likely=filling.zones, certain=True)
    return replace(
        view,
        room={name: left - filling.copies * charged[name] for name, left in view.room.items()},
        room_under_cap={
            name: left - filling.copies * capped[name] for name, left in view.room_under_cap.items()
        },
        outlook=outlook,
    )


def _charge(shape: Shape) -> Counter[str]:
    return Counter({**dict(shape.demand.requests), PODS: 1})


def _cap_charge(shape: Shape) -> Counter[str]:
    if shape.exempt or shape.needs_nothing:
        return Counter()
    return _charge(shape) + Counter(dict(shape.probe_overhead))
