"""Kinds of machine."""

from dataclasses import replace
from functools import lru_cache

from policies.admission import Admitter, prepare
from policies.admission.pod_level import on_kubelet
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.pods.spec import Role
from policies.refusal import Code, Refusal
from policies.resources import CPU, is_memory
from policies.topology import KubeletSettings, Layout, Zones

# One amount for each of a layout's resources.
PerResource = tuple[int, ...]


class MachineType:
    """What machines of one make and configuration share, though each has its own memory sizes.

    Alike nodes share one, so that it keys caches by identity.
    """

    __slots__ = ("layout", "managed", "settings")

    def __init__(self, layout: Layout, settings: KubeletSettings) -> None:
        self.layout = layout  # with no amounts of memory
        self.settings = settings
        self.managed = frozenset(
            resource
            for resource in layout.resources
            if (settings.static_cpu or resource != CPU)
            and (settings.static_memory or not is_memory(resource))
        )

    def pins(self, demand: Demand) -> bool:
        """Whether a pod takes anything from the zones."""
        for container in on_kubelet(demand, self.settings).containers:
            for name, _ in container.pinned:
                if name in self.managed:
                    return True
        return False

    def is_checked(self, row: int) -> bool:
        """Whether an NRT must show all that pods have of this resource."""
        return self.layout.resources[row] in self.managed and row not in self.layout.zoneless


def machine_type(layout: Layout, settings: KubeletSettings) -> MachineType:
    nothing = (0,) * len(layout.ids)
    capacity, allocatable = (
        tuple(
            nothing if is_memory(name) else row
            for name, row in zip(layout.resources, rows, strict=True)
        )
        for rows in (layout.capacity, layout.allocatable)
    )
    return _shared_type(replace(layout, capacity=capacity, allocatable=allocatable), settings)


_shared_type = lru_cache(maxsize=1024)(MachineType)


@lru_cache(maxsize=2048)
def admitter_for(machine: MachineType, demand: Demand) -> Admitter:
    return prepare(demand, machine.layout, machine.settings)


@lru_cache(maxsize=4096)
def predict(machine: MachineType, demand: Demand, zones: Zones) -> Placement | Refusal:
    """`admit`, remembered: different states and orders keep reaching the same zones."""
    return admitter_for(machine, demand).admit(zones)


@lru_cache(maxsize=4096)
def refusal_of(admitter: Admitter, zones: Zones) -> Code | None:
    """`refuses`, remembered: most of a pod's events leave the states as they were."""
    return admitter.refuses(zones)


@lru_cache(maxsize=4096)
def shown_total(machine: MachineType, demand: Demand) -> PerResource:
    """What a pod must add to the use that an NRT shows."""
    layout = machine.layout
    total = [0] * len(layout.resources)
    for container in on_kubelet(demand, machine.settings).containers:
        for resource, amount in () if container.role is Role.INIT else container.pinned:
            if resource in layout.row and machine.is_checked(layout.row[resource]):
                total[layout.row[resource]] += amount
    for row, masks in layout.shared:
        total[row] *= masks[0].bit_count()
    return tuple(total)


def shown_use(machine: MachineType, reported: Zones) -> PerResource:
    """What an NRT shows in use, to be set against its pods' `shown_total`."""
    allocatable = reported.layout.allocatable
    return tuple(
        sum(allocatable[row]) - sum(free) if machine.is_checked(row) else 0
        for row, free in enumerate(reported.free)
    )
