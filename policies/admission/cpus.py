"""How the static CPU manager splits a request over zones.

An NRT has counts, not CPU ids, so cores are taken to be tightly packed: a zone has at most one
part-used core, beside those that are partly reserved.
"""

from collections.abc import Sequence
from functools import lru_cache

from policies.admission.masks import whole_sockets
from policies.admission.splits import added, less
from policies.resources import CPU, ONE_CPU
from policies.topology import KubeletSettings, Layout, Mask, PerZone


def split_cpus(
    pool: Sequence[int], need: int, mask: Mask, layout: Layout, settings: KubeletSettings
) -> list[int]:
    """What each zone gives: first the zones of the mask, then the rest. The pool is enough."""
    if settings.cpu_options.align_by_socket:
        mask = whole_sockets(mask, settings.cpus.zones_per_socket)
    taken = [0] * len(pool)
    if mask.bit_count() == 1 and pool[mask.bit_length() - 1] >= need:
        taken[mask.bit_length() - 1] = need
        return taken
    for part in (mask, ~mask):
        offered = [amount if part >> zone & 1 else 0 for zone, amount in enumerate(pool)]
        if wanted := min(need, sum(offered)):
            need -= wanted
            left = _Picker(offered, wanted, layout, settings).pick()
            taken = added(taken, less(offered, left))
    return taken


class _Picker:
    def __init__(self, pool: list[int], need: int, layout: Layout, settings: KubeletSettings):
        self.pool = pool.copy()
        self.need = need
        self.settings = settings
        self.capacity = layout.capacity[layout.row[CPU]]
        self.stranded = reserved_siblings(layout, settings)
        self.core = settings.cpus.threads_per_core * ONE_CPU

    def pick(self) -> list[int]:
        """Returns what is left of the pool."""
        if not (self.settings.cpu_options.distribute_cpus_across_numa and self._distribute()):
            self._pack()
        return self.pool

    def _take(self, zone: int, amount: int) -> None:
        self.pool[zone] -= amount
        self.need -= amount

    def _sockets_in_order(self) -> list[range]:
        size, count = self.settings.cpus.zones_per_socket, len(self.pool)
        sockets = (range(start, min(start + size, count)) for start in range(0, count, size))
        return sorted(sockets, key=lambda zones: sum(self.pool[zones.start : zones.stop]))

    def _zones_in_order(self) -> list[int]:
        """The socket with the fewest CPUs first, and in it the zone with the fewest."""
        fewest = self.pool.__getitem__
        if self.settings.cpus.zones_per_socket == 1:
            return sorted(filter(fewest, range(len(self.pool))), key=fewest)
        sockets = self._sockets_in_order()
        return [zone for each in sockets for zone in sorted(filter(fewest, each), key=fewest)]

    def _pack(self) -> None:
        pool, capacity = self.pool, self.capacity
        if self.settings.cpus.zones_per_socket > 1:
            for socket in self._sockets_in_order():
                size = sum(capacity[zone] for zone in socket)
                if sum(pool[zone] for zone in socket) == size <= self.need:
                    for zone in socket:
                        self._take(zone, pool[zone])
        for zone in self._zones_in_order():
            if pool[zone] == capacity[zone] <= self.need:
                self._take(zone, pool[zone])
        for zone in self._zones_in_order():
            if self.need < self.core:
                break
            cores = in_whole_cores(pool[zone], self.stranded[zone], self.core)
            self._take(zone, min(cores, self.need - self.need % self.core))
        if self.need:
            for zone in self._zones_in_order():
                self._take(zone, min(pool[zone], self.need))

    def _distribute(self) -> bool:
        """Equal shares from the fewest zones that can give them, leaving the zones most even."""
        step = self.core if self.settings.cpu_options.full_pcpus_only else ONE_CPU
        steps, odd = divmod(self.need, step)
        order = self._zones_in_order()
        fullest = sorted(order, key=lambda zone: -self.pool[zone])
        mean_size = -(-sum(self.capacity) // (step * (sum(map(bool, self.capacity)) or 1)))
        for width in range(-(-steps // (mean_size or 1)), min(steps, len(order)) + 1):
            chosen = fullest[:width]
            room = [self.pool[zone] // step for zone in chosen]
            if odd or min(room) < steps // width or sum(room) < steps:
                continue
            for zone in chosen:
                self._take(zone, steps // width * step)
            if self.need:
                stripes = (
                    self._striped([zone for zone in order if zone in chosen[:count]], step)
                    for count in range(min(width, self.need // step), 0, -1)
                )
                options = [*filter(None, stripes)] or [self._striped(chosen, step)]
                self.pool = min(options, key=lambda pool: sum(each * each for each in pool))
            return True
        return False

    def _striped(self, zones: list[int], step: int) -> list[int]:
        """The pool once `zones` have given the remainder in turns; empty if they cannot."""
        pool, need = self.pool.copy(), self.need
        if sum(pool[zone] // step for zone in zones) * step < need:
            return []
        while need:
            for zone in zones:
                if need and pool[zone] >= step:
                    pool[zone] -= step
                    need -= step
        return pool


@lru_cache(maxsize=4096)
def reusable_after(
    reusable: tuple[int, int], pool: int, taken: int, core: int, is_init: bool
) -> tuple[int, int]:
    """A zone's reusable CPUs, as (on its part-used core, on whole cores), after a container.

    Reusable CPUs merely rejoin the pool. A container takes whole cores before single threads, so
    it can pass over a thread that an init container had, which then stays held.
    """
    loose, whole = reusable
    of_loose = min(taken % core, pool % core)
    of_whole = taken - of_loose
    if is_init:
        return max(loose, of_loose), max(whole, of_whole)
    loose, whole = max(loose - of_loose, 0), max(whole - of_whole, 0)
    broken_off = min(whole, -of_whole % core)
    return loose + broken_off, whole - broken_off


def in_whole_cores(free: int, stranded: int, core: int) -> int:
    return max(free - stranded, 0) // core * core


def physical_cpus(free: Sequence[int], stranded: PerZone, core: int) -> int:
    """The node-wide figure that `full-pcpus-only` checks a container against."""
    return sum([in_whole_cores(*zone, core) for zone in zip(free, stranded, strict=True)])


def reserved_siblings(layout: Layout, settings: KubeletSettings) -> PerZone:
    """Each zone's allocatable threads whose core is partly reserved, where that is known.

    Without `full-pcpus-only` they are handed out like any other, so they count as none.
    """
    if settings.cpu_options.full_pcpus_only and settings.cpus.reserved_siblings:
        return settings.cpus.reserved_siblings
    if not (
        settings.cpu_options.full_pcpus_only and settings.cpus.reserved_cpus and CPU in layout.row
    ):
        return (0,) * len(layout.ids)
    row = layout.row[CPU]
    return _reserved_siblings(
        layout.capacity[row],
        layout.allocatable[row],
        settings.cpus.reserved_cpus,
        settings.cpus.threads_per_core,
        settings.cpus.adjacent_threads,
    )


@lru_cache(maxsize=1024)
def _reserved_siblings(
    capacity: PerZone, allocatable: PerZone, reserved: frozenset[int], threads: int, adjacent: bool
) -> PerZone:
    """Unless a core's threads are `adjacent`, every core's first comes before any second.

    Cores go zone by zone, or to the zones in turn. A numbering counts only if it explains what
    each zone has reserved.
    """
    count = len(capacity)
    cores = sum(capacity) // ONE_CPU // threads
    withheld = [(a - b) // ONE_CPU for a, b in zip(capacity, allocatable, strict=True)]
    if cores and not cores % count:
        for run in (cores // count, 1):
            by_zone: list[list[int]] = [[] for _ in capacity]
            for cpu in reserved:
                core = cpu // threads if adjacent else cpu % cores
                by_zone[core // run % count].append(core)
            if [len(each) for each in by_zone] == withheld:
                return tuple((len(set(each)) * threads - len(each)) * ONE_CPU for each in by_zone)
    return (0,) * count
