"""Sums of what the zones of many nodes have free."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from policies.fragmentation import spare_capacity, whole_zones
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

    def add(self, estimate: ZoneEstimate | None) -> None:
        self.nodes += 1
        if estimate is None:
            return
        zones, machine = estimate.likely, estimate.machine
        whole, count = whole_zones(zones, machine.managed)
        self.whole_zones += whole
        self.zones += count
        for resource, free, stranded in spare_capacity(zones, machine.settings, machine.managed):
            row = zones.layout.row[resource]
            self.size[resource] += sum(zones.layout.allocatable[row])
            self.free[resource] += free
            self.stranded[resource] += stranded
            self.most[resource] = max(self.most[resource], *zones.free[row])

    def leave_out(self, estimate: ZoneEstimate | None) -> None:
        """Its resources are listed with 0, since no alert fires on a series that has gone."""
        self.left_out += 1
        for amounts in (self.size, self.free, self.stranded, self.most):
            amounts.update(dict.fromkeys(estimate.machine.managed if estimate else (), 0))


def total(parts: Iterable[Capacity]) -> Capacity:
    """Of what is free and stranded."""
    result = Capacity()
    for each in parts:
        result.free.update(each.free)
        result.stranded.update(each.stranded)
    return result
