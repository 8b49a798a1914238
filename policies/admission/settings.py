"""Works out a kubelet's settings from its NRT and from what the operator declares."""

from functools import lru_cache
from typing import NamedTuple

from policies.resources import CPU, MEMORY
from policies.topology import (
    CpuOptions,
    CpuTopology,
    KubeletSettings,
    Layout,
    PerZone,
    Policy,
    Scope,
    TopologyOptions,
)
from policies.versions import KubeletRules, Version, kubelet_rules


class DeclaredSettings(NamedTuple):
    """A node pool's settings. None leaves the answer to the NRT."""

    policy: Policy | None = None
    scope: Scope | None = None
    static_cpu: bool | None = None
    static_memory: bool | None = None
    topology_options: TopologyOptions = TopologyOptions()
    cpu_options: CpuOptions = CpuOptions()
    cpus: CpuTopology = CpuTopology(zones_per_socket=0)  # 0 leaves that to the NRT too
    version: Version | None = None
    gates: tuple[tuple[str, bool], ...] = ()  # those that were set by hand

    @property
    def rules(self) -> KubeletRules:
        return kubelet_rules(self.version, dict(self.gates))

    @property
    def aligns(self) -> bool:
        """Whether such a kubelet refuses pods that it cannot align."""
        return self.policy is not None and self.policy.aligns


def resolve_settings(
    declared: DeclaredSettings, layout: Layout, policy: Policy | None, scope: Scope | None
) -> KubeletSettings:
    """The NRT's `policy` and `scope` win. A manager is on if the zones show its resource."""

    def managed(resource: str, said: bool | None) -> bool:
        shown = resource in layout.row and any(layout.allocatable[layout.row[resource]])
        return shown and said is not False

    sockets = declared.cpus.zones_per_socket or _zones_per_socket(layout.costs)
    return KubeletSettings(
        policy=policy or declared.policy or Policy.NONE,
        scope=scope or declared.scope or Scope.CONTAINER,
        static_cpu=managed(CPU, declared.static_cpu),
        static_memory=managed(MEMORY, declared.static_memory),
        topology_options=declared.topology_options,
        cpu_options=declared.cpu_options,
        cpus=declared.cpus._replace(zones_per_socket=sockets),
        rules=declared.rules,
    )


@lru_cache(maxsize=256)
def _zones_per_socket(costs: tuple[PerZone, ...]) -> int:
    """Firmware puts another socket at twice a zone's own cost or more. 1 if none is so far."""
    zones = range(len(costs))
    near = [[other for other in zones if costs[z][other] < 2 * costs[z][z]] for z in zones]
    for size in zones[2:]:
        if near == [list(range(z - z % size, z - z % size + size)) for z in zones]:
            return size
    return 1
