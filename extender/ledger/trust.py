"""How far one node's NRT and its kubelet can be trusted just now."""

from extender.objects.nodes import Node
from extender.objects.topology import Nrt
from policies.admission.settings import DeclaredSettings
from policies.doubts import Ban, Doubt, after_refusal
from policies.pods.demand import Demand
from policies.refusal import Code
from policies.resources import CPU, is_device, is_memory


class Trust:
    __slots__ = ("_bans", "_limit", "_reboot", "_unreadable_since")

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._bans: dict[Demand, Ban] = {}
        self._reboot: Doubt | None = None
        self._unreadable_since: float | None = None

    def node_changed(self, old: Node, new: Node, nrt: Nrt | None, now: float) -> None:
        in_zones = _offered(nrt)
        if old.boot_id and new.boot_id and old.boot_id != new.boot_id:
            devices = {
                name for name, amount in old.allocatable.items() if amount and is_device(name)
            }
            self._reboot = Doubt(Code.REBOOTED, now + self._limit, in_zones | devices)
            self.something_changed()
        elif old.allocatable != new.allocatable:
            # The kubelet counts a device as 0 until its plugin has registered again.
            back = {name for name in new.allocatable if not old.allocatable.get(name)}
            self._reported({name for name in back if new.allocatable[name]} - in_zones)
            self.something_changed()

    def topology_written(self, nrt: Nrt) -> None:
        self._reported(_offered(nrt))

    def topology_unreadable(self, now: float) -> None:
        self._unreadable_since = self._unreadable_since or now

    def topology_readable(self) -> None:
        self._unreadable_since = None

    def kubelet_refused(self, demand: Demand, when: float) -> None:
        self._bans[demand] = after_refusal(self._bans.get(demand), when)

    def something_changed(self) -> None:
        self._bans = {demand: ban._replace(changed=True) for demand, ban in self._bans.items()}

    def doubts(self, node: Node, *, has_topology: bool, now: float) -> tuple[Doubt, ...]:
        self._bans = {shape: ban for shape, ban in self._bans.items() if not ban.is_forgotten(now)}
        doubts = [
            Doubt(Code.KUBELET_REFUSED, ban.until, demand=demand)
            for demand, ban in self._bans.items()
        ]
        if self._reboot:
            doubts.append(self._reboot)
        if self._unreadable_since is not None:
            until = self._unreadable_since + self._limit
            doubts.append(Doubt(Code.UNREADABLE_TOPOLOGY, until, _alignable(node)))
        elif not has_topology and node.pool and node.pool.kubelet.aligns and node.created:
            until = node.created + self._limit
            doubts.append(Doubt(Code.AWAITING_TOPOLOGY, until, _alignable(node)))
        return tuple(doubt for doubt in doubts if now < doubt.until)

    def _reported(self, resources: frozenset[str] | set[str]) -> None:
        if self._reboot:
            unreported = self._reboot.resources - resources
            self._reboot = self._reboot._replace(resources=unreported) if unreported else None


def _offered(nrt: Nrt | None) -> frozenset[str]:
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
