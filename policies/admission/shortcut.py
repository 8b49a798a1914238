"""Judges one pod on many nodes, quickly where each container fits a single zone.

`Admitter` gives the same answers as `admit`, and hands over to it whenever a mask wider than one
zone could matter. Its loops are written out, because they run for every node of a cluster.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

from policies.admission import cpus
from policies.admission.any_order import all_containers, fit_in_any_order
from policies.admission.hints import Rows
from policies.admission.masks import EXACT_ZONES
from policies.admission.plan import Step, memory_only, splits_cores, steps_of
from policies.admission.requests import Needs, PodRequests, requests_of
from policies.admission.scope import admit_requests
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.refusal import Code, Refusal
from policies.resources import CPU, ONE_CPU
from policies.topology import KubeletSettings, Layout, Mask, PerZone, Policy, Scope, Zones

# The CPU options that this file and `any_order` take into account. With any other, `admit` decides.
_KNOWN_OPTIONS = ("full-pcpus-only", "distribute-cpus-across-numa", "align-by-socket")
_MAX_PLACEMENTS = 512  # remembered for one pod shape on one kind of node
_NO_THREADS = (0, 0)
_AFFINITY, _SMT, _UNEXPECTED = Code.TOPOLOGY_AFFINITY, Code.SMT_ALIGNMENT, Code.UNEXPECTED_ADMISSION

# The zone of each step, and then whatever else decides the placement.
_Path = list[int]


class Admitter:
    """One pod shape on one kind of node. Get it from `prepare`."""

    def __init__(
        self,
        pod: PodRequests,
        settings: KubeletSettings,
        cpu_row: int,
        order: tuple[int, ...],
        stranded: PerZone,
    ) -> None:
        self.has_one_container = len(pod.containers) <= 1  # of those that pin something
        self._pod = pod
        self._settings = settings
        self._cpu_row = cpu_row
        self._order = order
        self._stranded = stranded
        self._core = settings.cpus.threads_per_core * ONE_CPU
        self._in_part_cores = sum(stranded) + len(order) * (self._core - ONE_CPU)  # at most
        self._steps = steps_of(pod, settings)
        self._splits_cores = splits_cores(pod, settings)
        self._changes_free = any(step.takes for step in self._steps)
        self._single = settings.policy is Policy.SINGLE_NUMA_NODE
        self._strict = self._single or settings.policy is Policy.RESTRICTED
        self._sums_pod = settings.scope is Scope.POD and len(pod.containers) > 1
        self._is_plain = settings.cpu_options.are_among(_KNOWN_OPTIONS) and not pod.lacking_memory
        self._all_containers = all_containers(pod, settings) if self._is_plain else None
        by_socket = settings.cpu_options.align_by_socket and settings.cpus.zones_per_socket > 1
        self._walks = (
            self._is_plain
            and settings.policy is not Policy.NONE
            and not (by_socket and pod.whole.cpus)
            and (pod.hints_cover_all or settings.scope is Scope.CONTAINER)
            and not (settings.rules.hints_device_zones_only and pod.has_zero_limit)
        ) or not pod.handled
        # A policy that takes any mask refuses CPUs and devices only when the node runs out.
        self._pools_suffice = self._is_plain and not (
            self._strict or len(order) > EXACT_ZONES or any(step.physical for step in self._steps)
        )
        self._has_memory = any(each.memory for each in pod.containers)
        # Under policy `none`, memory goes where it would go if it alone gave hints.
        self._of_memory = None
        if settings.policy is Policy.NONE and self._has_memory:
            alone = settings._replace(policy=Policy.BEST_EFFORT, scope=Scope.CONTAINER)
            self._of_memory = Admitter(memory_only(pod), alone, cpu_row, tuple(sorted(order)), ())
        self._placements: dict[tuple[int, ...], Placement] = {}

    def refuses(self, zones: Zones) -> Code | None:
        """The code of the refusal that `admit` would give, or None."""
        if self._pools_suffice:
            for row, need in self._pod.whole.counted:
                if sum(zones.free[row]) < need and row not in zones.layout.zoneless:
                    return _UNEXPECTED
            if not self._has_memory or (self._of_memory and self._of_memory._walk(zones)):
                return None
        outcome = self._walk(zones) if self._walks else None
        if outcome is None:
            verdict = admit_requests(self._pod, zones, self._settings)
            return verdict.code if isinstance(verdict, Refusal) else None
        return None if isinstance(outcome, list) else outcome

    def admit(self, zones: Zones) -> Placement | Refusal:
        path = self._walk(zones) if self._walks else None
        if not isinstance(path, list):
            return admit_requests(self._pod, zones, self._settings)
        key = tuple(path)
        if placement := self._placements.get(key):
            return placement
        verdict = admit_requests(self._pod, zones, self._settings)
        if isinstance(verdict, Placement) and len(self._placements) < _MAX_PLACEMENTS:
            self._placements[key] = verdict
        return verdict

    def in_any_order(self, zones: Zones, others: Sequence["Admitter"]) -> bool:
        """True only if this pod and `others` are all admitted, whichever the kubelet sees first."""
        pods = [each._all_containers for each in (self, *others)]
        return fit_in_any_order(pods, zones, self._core, self._order, self._stranded)

    def _walk(self, zones: Zones) -> _Path | Code | None:  # noqa: C901
        """None if single zones do not settle it."""
        free: Rows
        _, free, groups, _ = zones
        if self._changes_free:
            if zones.layout.shared:
                return None
            free = left = list(map(list, free))
        path: _Path = []
        threads, threads_in = _NO_THREADS, 0
        for step in self._steps:
            needs, takes, has_memory, follows, physical, request = step
            allowed = self._order
            for earlier in follows:
                allowed = (path[earlier],) if path[earlier] in allowed else ()
            if threads != _NO_THREADS and request.cpus:
                allowed = (threads_in,) if threads_in in allowed else ()
            for zone in allowed:
                for row, need in needs:
                    if free[row][zone] < need:
                        break
                else:
                    if not has_memory or not groups[zone] or groups[zone] == 1 << zone:
                        break
            else:
                return self._no_zone(step, zones, free, allowed, path) if self._strict else None
            if physical and self._lacks_cores(physical, zones):
                return _SMT if physical == math.inf or not any(self._stranded) else None
            path.append(zone)
            if self._splits_cores and request.cpus:
                pool, taken, threads_in = free[self._cpu_row][zone], request.cpus[0][1], zone
                if self._sums_pod:
                    return [zone, pool % self._core]
                threads = cpus.reusable_after(threads, pool, taken, self._core, request.is_init)
            for row, need in takes:
                left[row][zone] -= need
        if threads != _NO_THREADS:
            path.append(sum(threads))
        return path

    def _lacks_cores(self, physical: float, zones: Zones) -> bool:
        free = zones.free[self._cpu_row]
        return (
            sum(free) - self._in_part_cores < physical
            and cpus.physical_cpus(free, self._stranded, self._core) < physical
        )

    def _no_zone(
        self, step: Step, zones: Zones, free: Rows, allowed: Sequence[int], path: _Path
    ) -> Code | None:
        """The reason when no zone fits all of a step. Memory that fits nowhere has no opinion."""
        layout, _, groups, _ = zones
        request = step.request
        counted, memory = request.counted, request.memory
        if not memory or not _some_zone_fits(counted, free, allowed):
            if self._single:
                return _AFFINITY
            for row, need in counted:
                if need <= layout.capacity[row][0]:
                    return _AFFINITY  # it prefers single zones, so no wider mask is preferred
            return None
        for group in groups:
            if group & group - 1:
                return None
        if _some_zone_fits(memory, free, self._order):
            return _AFFINITY
        if self._spans_unused_zones(memory, groups, free, path):
            narrow = self._single or _some_zone_fits(memory, layout.allocatable, self._order)
            return _AFFINITY if narrow else None
        if self._sums_pod or (step.physical and self._lacks_cores(step.physical, zones)):
            return None
        return _UNEXPECTED

    def _spans_unused_zones(
        self, memory: Needs, groups: Sequence[Mask], free: Rows, path: _Path
    ) -> bool:
        if groups.count(0) < 2:
            return False
        used = [zone for zone, step in zip(path, self._steps, strict=False) if step.has_memory]
        unused = [zone for zone, group in enumerate(groups) if not group and zone not in used]
        return all(sum([free[row][zone] for zone in unused]) >= need for row, need in memory)


def _some_zone_fits(needs: Needs, free: Rows, zones: Sequence[int]) -> bool:
    for zone in zones:
        for row, need in needs:
            if free[row][zone] < need:
                break
        else:
            return True
    return False


def prepare(demand: Demand, layout: Layout, settings: KubeletSettings) -> Admitter:
    """Does the work that no state of the zones changes. Use it on zones of this layout only."""
    order = tuple(range(len(layout.ids)))
    if (
        settings.topology_options.prefer_closest
        and layout.costs
        and settings.policy is not Policy.SINGLE_NUMA_NODE
    ):
        order = tuple(sorted(order, key=lambda zone: layout.costs[zone][zone]))
    return _admitter(
        requests_of(demand, layout, settings),
        settings,
        layout.row.get(CPU, 0),
        order,
        cpus.reserved_siblings(layout, settings),
        (layout.ids, layout.resources, layout.shared),
    )


@lru_cache(maxsize=512)
def _admitter(
    pod: PodRequests,
    settings: KubeletSettings,
    cpu_row: int,
    order: tuple[int, ...],
    stranded: PerZone,
    _names: object,
) -> Admitter:
    """Machines of one model differ by a few pages of memory, yet can share their placements."""
    return Admitter(pod, settings, cpu_row, order, stranded)
