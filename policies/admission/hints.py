"""Hint providers: which masks can serve a request now, and which of those are preferred.

The kubelet lists every mask. Here a provider is a test on masks, so that only those that can
matter are ever looked at.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import ClassVar

from policies.admission.masks import every_zone, masks_of_width, members, whole_sockets
from policies.admission.requests import Needs
from policies.topology import Mask, PerZone

Rows = Sequence[Sequence[int]]


class Hints:
    """The hints for CPUs, or for one kind of device."""

    __slots__ = ("free", "least_width", "needs", "preferred_widths", "required", "zone_count")

    # Whether any zones will do for an allocation. If only a listed mask will, the provider gives
    # no hints where it has none to list, and so has no opinion.
    takes_any_mask: ClassVar[bool] = True

    def __init__(self, needs: Needs, free: Rows, supply: tuple[PerZone, ...], required: Mask = 0):
        self.needs = needs
        self.free = free  # with what is reusable
        self.required = required  # the zones that hold something reusable
        self.zone_count = len(supply[0])
        self.least_width = least_width(needs, supply)
        self.preferred_widths = range(self.least_width, self.least_width + 1)

    def lists(self, mask: Mask) -> bool:
        return not self.required & ~mask and holds(self.free, self.needs, mask)

    def prefers(self, mask: Mask) -> bool:
        """`mask` has one of the preferred widths."""
        return self.lists(mask)

    def candidates(self, width: int) -> Mask:
        """The zones that may be part of a listed mask of this width."""
        return _candidates(self.free, self.needs, every_zone(self.zone_count), width)

    def listed(self, width: int, containing: Mask = 0) -> Iterator[Mask]:
        within = self.candidates(width) if width > 1 else every_zone(self.zone_count)
        return filter(self.lists, masks_between(containing | self.required, within, width))

    def narrowest(self, containing: Mask = 0) -> Mask:
        """The narrowest listed mask, or 0 if there is none."""
        for width in range(self.least_width, self.zone_count + 1):
            for mask in self.listed(width, containing):
                return mask
        return 0

    def family(self) -> int:
        """Every listed mask: bit m stands for mask m."""
        ((row, need),) = self.needs
        sums = [0]
        for amount in self.free[row]:
            sums += [total + amount for total in sums]
        required = self.required
        return sum(
            [1 << m for m, total in enumerate(sums) if total >= need and m and not required & ~m]
        )


class DeviceZoneHints(Hints):
    """A device's hints, from a kubelet that names only zones with such a device."""

    __slots__ = ("others",)

    def __init__(self, needs: Needs, free: Rows, supply: tuple[PerZone, ...], required: Mask):
        super().__init__(needs, free, supply, required)
        ((row, _),) = needs
        having = sum([1 << zone for zone, amount in enumerate(supply[row]) if amount])
        self.others = having and every_zone(self.zone_count) ^ having

    def lists(self, mask: Mask) -> bool:
        return not mask & self.others and super().lists(mask)

    def candidates(self, width: int) -> Mask:
        return super().candidates(width) & ~self.others

    def family(self) -> int:
        return super().family() & sum(
            [1 << mask for mask in range(1 << self.zone_count) if not mask & self.others]
        )


class SocketHints(Hints):
    """CPU hints under `align-by-socket`: masks on the fewest possible sockets are preferred too."""

    __slots__ = ("socket_width", "zones_per_socket")

    def __init__(
        self,
        needs: Needs,
        free: Rows,
        supply: tuple[PerZone, ...],
        required: Mask,
        zones_per_socket: int,
    ):
        super().__init__(needs, free, supply, required)
        self.zones_per_socket = zones_per_socket
        self.socket_width = -(-self.least_width // zones_per_socket) * zones_per_socket
        self.preferred_widths = range(self.least_width, min(self.socket_width, self.zone_count) + 1)

    def prefers(self, mask: Mask) -> bool:
        return self.lists(mask) and (
            mask.bit_count() == self.least_width
            or whole_sockets(mask, self.zones_per_socket).bit_count() == self.socket_width
        )


class MemoryHints(Hints):
    """The hints for memory and hugepages together, under the group rule."""

    __slots__ = ("groups", "reusable")

    takes_any_mask = False

    def __init__(
        self,
        needs: Needs,
        free: Rows,
        supply: tuple[PerZone, ...],
        groups: Sequence[Mask],
        reusable: Mapping[tuple[Mask, int], Sequence[int]],
    ):
        super().__init__(needs, free, supply)
        self.groups = groups
        self.reusable = reusable  # by mask and row; it counts under that very mask only

    def lists(self, mask: Mask) -> bool:
        if not group_allows(self.groups, mask):
            return False
        if not self.reusable:
            return holds(self.free, self.needs, mask)
        rest = [(row, need - sum(self.reusable.get((mask, row), ()))) for row, need in self.needs]
        return holds(self.free, rest, mask)

    def candidates(self, width: int) -> Mask:
        unused = grouped = 0
        for zone, group in enumerate(self.groups):
            if not group:
                unused |= 1 << zone
            elif group.bit_count() == width and self.lists(group):
                grouped |= group
        if unused.bit_count() < width:
            return grouped
        return grouped | _candidates(self.free, self.needs, unused, width)

    def family(self) -> int:
        widths = range(self.least_width, self.zone_count + 1)
        return sum(1 << mask for width in widths for mask in self.listed(width))


def group_allows(groups: Sequence[Mask], mask: Mask) -> bool:
    """Each zone of the mask must be unused, or pinned with exactly this mask."""
    for zone in members(mask):  # noqa: SIM110 - a generator costs three times as much
        if groups[zone] and groups[zone] != mask:
            return False
    return True


def holds(free: Rows, needs: Sequence[tuple[int, int]], mask: Mask) -> bool:
    zones = members(mask)
    for row, need in needs:
        amounts = free[row]
        for zone in zones:
            need -= amounts[zone]
        if need > 0:
            return False
    return True


def masks_between(required: Mask, within: Mask, width: int) -> Iterator[Mask]:
    """The masks of this width that contain `required` and lie `within`, by rising value."""
    rest = width - required.bit_count()
    if rest < 0 or required & ~within:
        return iter(())
    return map(required.__or__, masks_of_width(within ^ required, rest))


@lru_cache(maxsize=8192)
def least_width(needs: Needs, supply: tuple[PerZone, ...]) -> int:
    """The fewest zones that could serve `needs` on an empty node; all of them if none could."""
    count = len(supply[0])
    for width in range(1, count):
        masks = masks_of_width(_candidates(supply, needs, every_zone(count), width), width)
        # One resource has candidates only if its fullest zones are enough.
        if any(len(needs) == 1 or holds(supply, needs, mask) for mask in masks):
            return width
    return count


def _candidates(free: Rows, needs: Needs, within: Mask, width: int) -> Mask:
    """Drops each zone that falls short even with the fullest others beside it."""
    for row, need in needs:
        amounts, zones = free[row], members(within)
        if width > 1:
            fullest = sorted([amounts[zone] for zone in zones])[-width:]
            if len(fullest) < width or sum(fullest) < need:
                return 0
            need -= sum(fullest) - fullest[0]
        for zone in zones:
            if amounts[zone] < need:
                within ^= 1 << zone
    return within
