"""Sums of what the zones of many nodes have free."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from policies.fit import NodeView
from policies.fragmentation import spare_capacity, whole_zones, within
from policies.zones.estimate import ZoneEstimate


@dataclass
class Capacity:
    """By resource, for those that the kubelets pin."""

    nodes: int = 0
    left_out: int = 0  # further nodes
    zones: int = 0
    whole_zones: int = 0
    size: Counter[str] = field(default_factory=Counter)
    free: Counter[str] = field(default_factory=Counter)
    stranded: Counter[str] = field(default_factory=Counter)
    most: Counter[str] = field(default_factory=Counter)  # free in one zone

    def add(self, view: NodeView) -> None:
        """No more is free in its zones than the node has left."""
        self.nodes += 1
        if view.estimate is None:
            return
        zones, machine, left = view.estimate.likely, view.estimate.machine, left_on(view)
        totals = {name: room + view.requested.get(name, 0) for name, room in view.room.items()}
        whole, count = whole_zones(zones, machine.managed, left, totals)
        self.whole_zones += whole
        self.zones += count
        for spare in spare_capacity(zones, machine.settings, machine.managed):
            resource, free, stranded = within(spare, left.get(spare.resource, 0))
            row = zones.layout.row[resource]
            self.size[resource] += sum(zones.layout.allocatable[row])
            self.free[resource] += free
            self.stranded[resource] += stranded
            self.most[resource] = max(self.most[resource], min(free, max(zones.free[row])))

    def leave_out(self, estimate: ZoneEstimate | None) -> None:
        """Its resources are listed with 0, since no alert fires on a series that has gone."""
        self.left_out += 1
        for amounts in (self.size, self.free, self.stranded, self.most):
            amounts.update(dict.fromkeys(estimate.machine.managed if estimate else (), 0))


def left_on(view: NodeView) -> dict[str, int]:
    return {**view.room, **view.room_under_cap}


def in_all_zones(views: Iterable[NodeView | None]) -> Capacity:
    """What is free and stranded by the zones' own figures, whatever the nodes have left."""
    result = Capacity()
    for estimate in (view.estimate for view in views if view and view.estimate):
        machine = estimate.machine
        for name, free, stranded in spare_capacity(
            estimate.likely, machine.settings, machine.managed
        ):
            result.free[name] += free
            result.stranded[name] += stranded
    return result


def total(parts: Iterable[Capacity]) -> Capacity:
    """Of what is free and stranded."""
    result = Capacity()
    for each in parts:
        result.free.update(each.free)
        result.stranded.update(each.stranded)
    return result
