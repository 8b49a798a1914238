"""Hands a pod's containers their devices, CPUs and memory, one after another."""

from collections.abc import Sequence

from policies.admission import cpus
from policies.admission.hints import (
    DeviceZoneHints,
    Hints,
    MemoryHints,
    SocketHints,
    group_allows,
    holds,
)
from policies.admission.masks import CutOffError, members
from policies.admission.merge import Affinity
from policies.admission.requests import Needs, Request
from policies.admission.splits import added, in_every_attached_zone, in_turn, less, split_devices
from policies.placement import Grant, Placement
from policies.refusal import Code, Refusal
from policies.resources import ONE_CPU
from policies.topology import KubeletSettings, Mask, Policy, Zones


class Allocation:
    """The managers' state while one pod is admitted."""

    def __init__(self, zones: Zones, settings: KubeletSettings) -> None:
        self.layout = zones.layout
        self.settings = settings
        # For CPUs and devices this includes what is reusable; for memory it does not.
        self.free: list[Sequence[int]] = list(zones.free)
        self.groups = list(zones.memory_groups)
        self._nothing = (0,) * len(self.groups)
        self._reusable: dict[int, Sequence[int]] = {}  # by row
        self._reusable_threads: dict[int, tuple[int, int]] = {}  # by zone
        self._reusable_memory: dict[tuple[Mask, int], Sequence[int]] = {}  # by mask and row
        self._left_by: dict[int | tuple[Mask, int], str] = {}
        self._init: list[Grant] = []
        self._lasting: list[Grant] = []
        self._has_guessed = False

    def hints(self, request: Request) -> list[Hints]:
        capacity = self.layout.capacity
        kind = DeviceZoneHints if self.settings.rules.hints_device_zones_only else Hints
        hints = [
            kind((need,), self.free, capacity, self._pinned(need[0])) for need in request.devices
        ]
        for row, _ in request.cpus:
            asked = (request.cpus, self.free, capacity, self._pinned(row))
            by_socket = self.settings.cpu_options.align_by_socket
            hints.append(
                SocketHints(*asked, self.settings.cpus.zones_per_socket)
                if by_socket
                else Hints(*asked)
            )
        if request.memory:
            hints.append(self._memory_hints(request.memory))
        return hints

    def allocate(self, request: Request, affinity: Affinity) -> Refusal | None:
        for row, need in request.devices:
            in_zones = sum(self.free[row])
            if need > in_zones and row not in self.layout.zoneless:
                return self.refusal(Code.UNEXPECTED_ADMISSION, request, row, need)
            self._take_devices(request, row, min(need, in_zones), affinity.mask)
        for row, need in request.cpus:
            if refusal := self._check_cpus(request, row, need):
                return refusal
            self._take_cpus(request, row, need, affinity.mask)
        if request.memory:
            self._check_guess(affinity)
            mask = self._memory_mask(request.memory, affinity)
            if not mask:
                scarcest = self.scarcest(request.memory)
                return self.refusal(Code.UNEXPECTED_ADMISSION, request, *scarcest)
            self._take_memory(request, mask)
        return None

    def has_zones_for_no_memory(self, affinity: Affinity) -> bool:
        """Without an affinity the memory manager looks for hints, and has none for nothing."""
        is_single = self.settings.policy is Policy.SINGLE_NUMA_NODE
        # That policy passes no affinity where its mask is the whole machine.
        has_mask = affinity.mask and not (is_single and len(self.groups) == 1)
        return bool(has_mask) and self._groups_allow(affinity.mask)

    def placement(self, *, aligned: bool) -> Placement:
        lingering: list[Grant] = []
        startup: list[Grant] = []
        for row, amounts in self._reusable.items():
            lingering += self._grants(self._left_by[row], row, amounts)
        for (mask, row), amounts in self._reusable_memory.items():
            if any(amounts):
                startup += self._grants(self._left_by[mask, row], row, amounts, mask)
        return Placement(
            tuple(self._lasting), tuple(self._init), tuple(lingering), tuple(startup), aligned
        )

    def refusal(self, code: Code, request: Request, row: int, need: int) -> Refusal:
        return Refusal(code, self.layout.resources[row], need, tuple(self.free[row]), request.name)

    def scarcest(self, needs: Needs) -> tuple[int, int]:
        """The need that the fewest zones can serve alone."""
        return min(needs, key=lambda each: sum(free >= each[1] for free in self.free[each[0]]))

    def _pinned(self, row: int) -> Mask:
        if row not in self._reusable:
            return 0
        return sum([1 << zone for zone, amount in enumerate(self._reusable[row]) if amount])

    def _grants(self, name: str, row: int, amounts: Sequence[int], mask: Mask = 0) -> list[Grant]:
        resource, ids = self.layout.resources[row], self.layout.ids
        if mask:
            return [Grant(name, resource, ids[zone], amounts[zone]) for zone in members(mask)]
        return [Grant(name, resource, ids[zone], each) for zone, each in enumerate(amounts) if each]

    def _record(self, request: Request, row: int, taken: Sequence[int]) -> None:
        grants = self._grants(request.name, row, taken)
        if request.is_init:
            self._init += grants
            self._left_by[row] = request.name
        else:
            self._lasting += grants
            self.free[row] = less(self.free[row], taken)

    def _take_devices(self, request: Request, row: int, need: int, mask: Mask) -> None:
        reusable = self._reusable.get(row, self._nothing)
        taken = split_devices(self.free[row], reusable, need, mask)
        taken = in_every_attached_zone(taken, self.free[row], row, self.layout)
        if request.is_init:
            self._reusable[row] = list(map(max, reusable, taken))
        elif row in self._reusable:
            self._reusable[row] = [max(rest, 0) for rest in less(reusable, taken)]
        self._record(request, row, taken)

    def _check_cpus(self, request: Request, row: int, need: int) -> Refusal | None:
        if self.settings.cpu_options.full_pcpus_only:
            core = self.settings.cpus.threads_per_core * ONE_CPU
            unheld = less(self.free[row], self._reusable.get(row, self._nothing))
            stranded = cpus.reserved_siblings(self.layout, self.settings)
            physical = cpus.physical_cpus(unheld, stranded, core)
            if need % core or need > physical:
                return self.refusal(Code.SMT_ALIGNMENT, request, row, need)._replace(
                    free=(physical,)
                )
        if need > sum(self.free[row]):
            return self.refusal(Code.UNEXPECTED_ADMISSION, request, row, need)
        return None

    def _take_cpus(self, request: Request, row: int, need: int, mask: Mask) -> None:
        pool, threads = self.free[row], self._reusable_threads
        taken = cpus.split_cpus(pool, need, mask, self.layout, self.settings)
        if request.is_init or threads:
            core = self.settings.cpus.threads_per_core * ONE_CPU
            reusable = list(self._reusable.get(row, self._nothing))
            for zone, amount in enumerate(taken):
                if amount:
                    threads[zone] = cpus.reusable_after(
                        threads.get(zone, (0, 0)), pool[zone], amount, core, request.is_init
                    )
                    reusable[zone] = sum(threads[zone])
            self._reusable[row] = reusable
        self._record(request, row, taken)

    def _memory_hints(self, needs: Needs) -> MemoryHints:
        supply = self.layout.allocatable
        return MemoryHints(needs, self.free, supply, self.groups, self._reusable_memory)

    def _check_guess(self, affinity: Affinity) -> None:
        """A guessed fallback cannot change the verdict of the last container to pin memory,
        as long as no zones are grouped: whatever the mask, it extends to one that fits."""
        guessed = affinity.guessed and not affinity.preferred
        if self._has_guessed or (guessed and any(group & group - 1 for group in self.groups)):
            raise CutOffError
        self._has_guessed = guessed

    def _memory_mask(self, needs: Needs, affinity: Affinity) -> Mask:
        """0 if the memory manager fails."""
        mask = affinity.mask
        if not mask or not holds(self.free, needs, mask):
            hints = self._memory_hints(needs)
            mask = hints.narrowest(containing=mask)
            if affinity.preferred and mask.bit_count() != hints.least_width:
                return 0
        return mask if self._groups_allow(mask) else 0

    def _groups_allow(self, mask: Mask) -> bool:
        # The kubelet does not hold a single zone to the group rule.
        is_checked = mask.bit_count() > 1 and self.settings.rules.rechecks_memory_groups
        return not is_checked or group_allows(self.groups, mask)

    def _take_memory(self, request: Request, mask: Mask) -> None:
        zones = members(mask)
        for zone in zones:
            self.groups[zone] = mask
        for row, need in request.memory:
            reusable = self._reusable_memory.get((mask, row))
            reused = in_turn(reusable, need, zones) if reusable else self._nothing
            fresh = in_turn(self.free[row], need - sum(reused), zones)
            self.free[row] = less(self.free[row], fresh)
            taken = added(reused, fresh) if reusable else fresh
            grants = self._grants(request.name, row, taken, mask)
            if request.is_init:
                self._init += grants
                self._reusable_memory[mask, row] = added(reusable or self._nothing, fresh)
                self._left_by[mask, row] = request.name
            else:
                self._lasting += grants
                if reusable:
                    self._reusable_memory[mask, row] = less(reusable, reused)
