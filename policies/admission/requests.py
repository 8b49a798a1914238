"""What a pod asks of one kind of node's hint providers."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from policies.admission.pod_level import on_kubelet, without_memory
from policies.pods.demand import ContainerDemand, Demand
from policies.pods.spec import Role
from policies.resources import CPU, is_memory
from policies.topology import KubeletSettings, Layout

# Pairs of a row of the layout and an amount.
Needs = tuple[tuple[int, int], ...]


class Request(NamedTuple):
    """One container's needs, or a whole pod's, by provider in the order of allocation."""

    name: str
    is_init: bool
    devices: Needs
    cpus: Needs  # one pair at most
    memory: Needs

    @property
    def counted(self) -> Needs:
        """What is handed out piece by piece. An init container's pieces pin later containers."""
        return self.devices + self.cpus

    @property
    def needs(self) -> Needs:
        return self.devices + self.cpus + self.memory


class PodRequests(NamedTuple):
    containers: tuple[Request, ...]  # only those that ask for something
    whole: Request  # what scope `pod` asks hints for
    hints_cover_all: bool  # False if `whole` leaves out a hugepage size
    lacking_memory: frozenset[str]  # containers that the memory manager handles all the same
    handled: tuple[Request, ...]  # `containers` and those, in order

    @property
    def has_zero_limit(self) -> bool:
        return any(not need for each in self.containers for _, need in each.devices)


def requests_of(demand: Demand, layout: Layout, settings: KubeletSettings) -> PodRequests:
    """Leaves out what the zones do not show, and what a manager that is off would pin."""
    containers = on_kubelet(demand, settings).containers
    managers = settings.static_cpu, settings.static_memory
    return _requests(containers, layout.resources, *managers, without_memory(demand, settings))


@lru_cache(maxsize=4096)
def _requests(
    containers: tuple[ContainerDemand, ...],
    resources: tuple[str, ...],
    static_cpu: bool,
    static_memory: bool,
    lacking_memory: frozenset[str],
) -> PodRequests:
    rows = {resource: row for row, resource in enumerate(resources)}

    def request(name: str, is_init: bool, amounts: dict[str, int]) -> Request:
        shown = [(each, (rows[each], amounts[each])) for each in sorted(amounts) if each in rows]
        return Request(
            name,
            is_init,
            tuple(need for each, need in shown if each != CPU and not is_memory(each)),
            tuple(need for each, need in shown if each == CPU and static_cpu),
            tuple(need for each, need in shown if is_memory(each) and static_memory),
        )

    peak = _peak(containers)
    # The memory manager sums only the types that an app container names.
    of_apps = {name for each in containers if each.role is Role.APP for name, _ in each.pinned}
    hinted = {name: peak[name] for name in peak if name in of_apps or not is_memory(name)}
    whole = request("", False, hinted)
    asked = [request(each.name, each.role is Role.INIT, dict(each.pinned)) for each in containers]
    return PodRequests(
        tuple(each for each in asked if each.needs),
        whole,
        whole == request("", False, peak),
        lacking_memory,
        tuple(each for each in asked if each.needs or each.name in lacking_memory),
    )


def _peak(containers: tuple[ContainerDemand, ...]) -> dict[str, int]:
    lasting: Counter[str] = Counter()
    peak: dict[str, int] = {}
    for container in containers:
        for resource, amount in container.pinned:
            peak[resource] = max(peak.get(resource, 0), lasting[resource] + amount)
            if container.role is not Role.INIT:
                lasting[resource] += amount
    return peak
