"""The ways in which zones' memory may be grouped, given what an exporter published."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from policies.admission.masks import every_zone, masks_of_width, members
from policies.admission.splits import in_turn, less
from policies.topology import Mask, Zones
from policies.zones.mask_search import StepLimit


class _Group(NamedTuple):
    mask: Mask
    use: Mapping[int, tuple[int, int]]  # by row, the least and the most that it can hold


class Groupings:
    """`totals` has, for each row of memory, what the running pods ask for."""

    def __init__(
        self, reported: Zones, totals: Mapping[int, int], widths: Collection[int], limit: StepLimit
    ) -> None:
        self._reported = reported
        self._allocatable = reported.layout.allocatable
        self._used = {row: less(self._allocatable[row], reported.free[row]) for row in totals}
        self._count = len(reported.layout.ids)
        self._totals = totals
        self._widths = widths  # those that a group of several zones can have
        self._limit = limit
        self._in_use = sum(
            1 << zone for zone in range(self._count) if any(u[zone] for u in self._used.values())
        )
        # Only an exporter that charges a group in full to each zone shows more than is asked for.
        self._in_full = any(sum(self._used[row]) > total for row, total in totals.items())
        self._wide: dict[int, list[_Group]] = {}

    def batches(self, expected: Sequence[Mask]) -> Iterator[Callable[[], Iterable[Zones]]]:
        """True states, the likeliest first: with the `expected` groups, and few others."""
        known: list[_Group] = []
        for mask in expected:
            is_new = mask & self._in_use and not any(mask & each.mask for each in known)
            if is_new and mask.bit_count() in self._widths and (group := self._group(mask)):
                known.append(group)
        for start in (known, []) if known else ([],):
            yield from (partial(self._with_links, start, links) for links in range(self._count))
        yield lambda: [self._reported]  # memory that no pod accounts for fits no grouping

    def _with_links(self, known: list[_Group], links: int) -> Iterator[Zones]:
        """Every zone in use has a group. The new wide ones have `links` more zones than groups."""
        for more in self._disjoint(links, sum(group.mask for group in known), 0):
            wide = known + more
            alone = self._in_use & ~sum(group.mask for group in wide)
            groups = [*wide, *filter(None, (self._group(1 << zone) for zone in members(alone)))]
            if all(
                sum(group.use[row][0] for group in groups)
                <= total
                <= sum(group.use[row][1] for group in groups)
                for row, total in self._totals.items()
            ):
                yield self._state(groups)

    def _state(self, groups: list[_Group]) -> Zones:
        layout, rows, *_ = self._reported
        free, pinned = [list(row) for row in rows], [0] * self._count
        for row, total in self._totals.items():
            beyond_least = total - sum(group.use[row][0] for group in groups)
            for mask, use in groups:
                least, most = use[row]
                more = min(most - least, beyond_least)
                beyond_least -= more
                taken = in_turn(self._allocatable[row], least + more, members(mask))
                for zone in members(mask):
                    free[row][zone], pinned[zone] = self._allocatable[row][zone] - taken[zone], mask
        return Zones(layout, tuple(map(tuple, free)), tuple(pinned))

    def _disjoint(self, links: int, taken: Mask, after: Mask) -> Iterator[list[_Group]]:
        if not links:
            yield []
        for width in range(2, links + 2):
            for group in self._of_width(width):
                self._limit.spend()
                if group.mask > after and not group.mask & taken:
                    for rest in self._disjoint(links - width + 1, taken | group.mask, group.mask):
                        yield [group, *rest]

    def _of_width(self, width: int) -> list[_Group]:
        if width not in self._wide:
            within = self._in_use if self._in_full else every_zone(self._count)
            masks = masks_of_width(within, width) if width in self._widths else ()
            groups = (self._group(mask) for mask in masks if mask & self._in_use)
            self._wide[width] = [group for group in groups if group]
        return self._wide[width]

    def _group(self, mask: Mask) -> _Group | None:
        """None unless the figures are what the exporter would charge to such a group."""
        self._limit.spend()
        zones, use = members(mask), {}
        for row, used in self._used.items():
            sizes, shown = [self._allocatable[row][z] for z in zones], [used[z] for z in zones]
            total = max(shown) if self._in_full else sum(shown)
            in_full = [min(total, size) for size in sizes]
            if shown != (in_full if self._in_full else in_turn(sizes, total, range(len(zones)))):
                return None
            use[row] = total, sum(sizes) if shown == sizes else total
        return _Group(mask, use)
