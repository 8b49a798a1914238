"""A node's NUMA zones, and the kubelet settings that decide how pods are put in them."""

from collections.abc import Container
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import compress
from typing import NamedTuple

from policies.resources import is_memory
from policies.versions import KubeletRules

# One amount for each zone, in the order of `Layout.ids`.
PerZone = tuple[int, ...]
# A set of zones. Bit i stands for position i of `Layout.ids`.
Mask = int


class Policy(StrEnum):
    NONE = "none"
    BEST_EFFORT = "best-effort"
    RESTRICTED = "restricted"
    SINGLE_NUMA_NODE = "single-numa-node"

    @property
    def aligns(self) -> bool:
        """Whether it refuses pods that it cannot align."""
        return self in (Policy.RESTRICTED, Policy.SINGLE_NUMA_NODE)


class Scope(StrEnum):
    CONTAINER = "container"
    POD = "pod"


class TopologyOptions(NamedTuple):
    """`topologyManagerPolicyOptions`."""

    prefer_closest: bool = False
    max_allowable_zones: int | None = None


class CpuOptions(NamedTuple):
    """The `cpuManagerPolicyOptions` that can move a verdict.

    A field has the kubelet's name, with `_` for `-`. That is enough for it to be read from a
    pool, from `/configz` and from the agent, and for `doctor` to compare it.
    """

    full_pcpus_only: bool = False
    distribute_cpus_across_numa: bool = False
    align_by_socket: bool = False

    def are_among(self, names: Container[str]) -> bool:
        """Whether every option that is on has one of these names."""
        return all(name in names for name in compress(CPU_OPTION_NAMES, self))

    @property
    def prefer_narrowest(self) -> bool:
        """Whether it is known that only the narrowest masks are preferred."""
        return self.are_among(("full-pcpus-only", "distribute-cpus-across-numa"))


CPU_OPTION_NAMES = tuple(name.replace("_", "-") for name in CpuOptions._fields)


class CpuTopology(NamedTuple):
    """What the CPU manager knows of the machine, and an NRT does not show."""

    threads_per_core: int = 1
    zones_per_socket: int = 1
    reserved_cpus: frozenset[int] = frozenset()  # CPU ids; empty when unknown
    adjacent_threads: bool = False  # whether a core's threads have consecutive ids
    # From the agent: each zone's free threads whose core is partly reserved.
    reserved_siblings: PerZone | None = None


class KubeletSettings(NamedTuple):
    policy: Policy = Policy.NONE
    scope: Scope = Scope.CONTAINER
    static_cpu: bool = False
    static_memory: bool = False
    topology_options: TopologyOptions = TopologyOptions()
    cpu_options: CpuOptions = CpuOptions()
    cpus: CpuTopology = CpuTopology()
    rules: KubeletRules = KubeletRules()

    @property
    def aligns_whole_pods(self) -> bool:
        """Whether all of a pod's containers share one NUMA affinity."""
        return self.scope is Scope.POD and self.policy is not Policy.NONE


@dataclass(frozen=True, slots=True)
class Layout:
    """What does not change as pods come and go. Alike machines share one."""

    ids: tuple[int, ...]  # ascending
    names: tuple[str, ...]
    resources: tuple[str, ...]  # sorted
    capacity: tuple[PerZone, ...]  # a row for each resource
    allocatable: tuple[PerZone, ...]
    costs: tuple[PerZone, ...]  # from zone to zone; empty when not published
    zoneless: frozenset[int] = frozenset()  # rows of devices that also come from outside the zones
    # Rows of devices that are each attached to several zones, with those sets of zones.
    shared: tuple[tuple[int, tuple[Mask, ...]], ...] = ()
    row: dict[str, int] = field(init=False, compare=False, repr=False)
    memory_rows: tuple[int, ...] = field(init=False, compare=False, repr=False)
    _hash: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        rows = {resource: row for row, resource in enumerate(self.resources)}
        object.__setattr__(self, "row", rows)
        object.__setattr__(self, "memory_rows", tuple(rows[r] for r in rows if is_memory(r)))
        object.__setattr__(self, "_hash", hash((self.ids, self.resources, self.allocatable)))

    def __hash__(self) -> int:
        return self._hash


class Zones(NamedTuple):
    """One state of a node's zones."""

    layout: Layout
    free: tuple[PerZone, ...]  # a row for each of `layout.resources`
    memory_groups: tuple[Mask, ...]  # the mask that each zone's memory is pinned with; 0 if unused
    memory_blocks: PerZone = ()  # how many each zone has a part in. Only the agent tells

    @property
    def wide_groups(self) -> list[Mask]:
        """The memory groups that span zones."""
        return [mask for mask in dict.fromkeys(self.memory_groups) if mask.bit_count() > 1]


def vacant(layout: Layout) -> Zones:
    return Zones(layout, layout.allocatable, (0,) * len(layout.ids))


def at_face_value(layout: Layout, free: tuple[PerZone, ...]) -> Zones:
    """The state that an NRT shows: a zone with memory in use is taken to be in use alone."""
    groups = [0] * len(layout.ids)
    for resource, allocatable, available in zip(
        layout.resources, layout.allocatable, free, strict=True
    ):
        if is_memory(resource):
            for zone, amount in enumerate(available):
                if amount < allocatable[zone]:
                    groups[zone] = 1 << zone
    return Zones(layout, free, tuple(groups))
