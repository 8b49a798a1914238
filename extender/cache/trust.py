"""How far one node's NRT and its kubelet can be trusted just now."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from extender.objects.nodes import Node
from extender.objects.topology import Nrt
from policies.admission.settings import DeclaredSettings
from policies.doubts import Ban, Doubt, after_refusal
from policies.pods.demand import Demand
from policies.refusal import Code
from policies.resources import CPU, is_device, is_memory
from policies.zones.lifecycle import NEVER

DOUBT_PERIODS = 5


class Trust(NamedTuple):
    limit: float  # a doubt ends after this many seconds, whatever the evidence
    bans: Mapping[Demand, Ban] = {}
    reboot: Doubt | None = None
    unreadable_until: float = NEVER  # NEVER while the NRT is readable
    kubelet_down: Doubt | None = None  # as the agent tells

    def node_changed(self, old: Node, new: Node, nrt: Nrt | None, now: float) -> "Trust":
        in_zones = offered_by(nrt)
        if old.boot_id and new.boot_id and old.boot_id != new.boot_id:
            devices = {name for name, n in old.allocatable.items() if n and is_device(name)}
            reboot = Doubt(Code.REBOOTED, now + self.limit, in_zones | devices)
            return self._replace(reboot=reboot).something_changed()
        if old.allocatable == new.allocatable:
            return self
        # The kubelet counts a device as 0 until its plugin has registered again.
        back = {name for name, n in new.allocatable.items() if n and not old.allocatable.get(name)}
        return self._reported(back - in_zones).something_changed()

    def topology_written(self, nrt: Nrt | None, now: float) -> "Trust":
        offered, down = offered_by(nrt), None
        if nrt and nrt.agent.state and nrt.agent.state.is_kubelet_down:
            down = Doubt(Code.KUBELET_DOWN, min(nrt.written or now, now) + self.limit, offered)
        return self._reported(offered)._replace(unreadable_until=NEVER, kubelet_down=down)

    def topology_unreadable(self, now: float) -> "Trust":
        return self._replace(unreadable_until=min(self.unreadable_until, now + self.limit))

    def kubelet_refused(self, demand: Demand, when: float) -> "Trust":
        bans = {shape: ban for shape, ban in self.bans.items() if not ban.is_forgotten(when)}
        return self._replace(bans={**bans, demand: after_refusal(bans.get(demand), when)})

    def something_changed(self) -> "Trust":
        bans = {demand: ban._replace(changed=True) for demand, ban in self.bans.items()}
        return self._replace(bans=bans) if bans else self

    def doubts(self, node: Node, *, has_topology: bool, now: float) -> tuple[Doubt, ...]:
        doubts = [
            Doubt(Code.KUBELET_REFUSED, ban.until, demand=demand)
            for demand, ban in self.bans.items()
        ]
        doubts += filter(None, (self.reboot, self.kubelet_down))
        if self.unreadable_until < NEVER:
            doubts.append(Doubt(Code.UNREADABLE_TOPOLOGY, self.unreadable_until, _alignable(node)))
        elif not has_topology and node.pool and node.pool.kubelet.aligns and node.created:
            until = node.created + self.limit
            doubts.append(Doubt(Code.AWAITING_TOPOLOGY, until, _alignable(node)))
        return tuple(doubt for doubt in doubts if now < doubt.until)

    def _reported(self, resources: Set[str]) -> "Trust":
        if self.reboot is None:
            return self
        unreported = self.reboot.resources - resources
        return self._replace(
            reboot=self.reboot._replace(resources=unreported) if unreported else None
        )


def offered_by(nrt: Nrt | None) -> frozenset[str]:
    if nrt is None:
        return frozenset()
    layout = nrt.report.zones.layout
    return frozenset(name for name, row in layout.row.items() if any(layout.allocatable[row]))


def _alignable(node: Node) -> frozenset[str]:
    """The resources that this node's kubelet may pin."""
    declared = node.pool.kubelet if node.pool else DeclaredSettings()
    return frozenset(
        name
        for name in node.allocatable
        if is_device(name)
        or (name == CPU and declared.static_cpu is not False)
        or (is_memory(name) and declared.static_memory is not False)
    )
