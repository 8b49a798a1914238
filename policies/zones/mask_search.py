"""The solver: a mask for each affinity unit, such that no zone is given more than it has in use."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from policies.admission.masks import CutOffError, every_zone, masks_of_width, members, whole_sockets
from policies.admission.splits import in_every_attached_zone, in_turn, less
from policies.placement import Grant, Placement
from policies.resources import CPU
from policies.topology import KubeletSettings, Mask, Zones
from policies.zones.units import AffinityUnit

# Each unit costs a level of recursion.
_MAX_UNITS = 400


class StepLimit:
    """Bounds a search in steps, so that its result never depends on the clock."""

    def __init__(self, steps: int) -> None:
        self._steps = steps

    def spend(self, steps: int = 1) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise CutOffError


def joined(parts: Sequence[Placement]) -> Placement:
    """A pod's placement, from those of its units."""
    return Placement(
        tuple(grant for each in parts for grant in each.lasting),
        lingering=tuple(grant for each in parts for grant in each.lingering),
    )


class _Choice(NamedTuple):
    mask: Mask  # where the unit's memory is
    takes: tuple[tuple[int, int], ...]  # a cell of `MaskSearch._left`, and an amount
    claims: tuple[tuple[int, Mask, int], ...]  # CPUs and devices: row, where they can be, amount
    spread: tuple[tuple[int, Mask, int], ...]  # the claims on several zones, split at the end
    lingering: tuple[Grant, ...]


class MaskSearch:
    """A depth-first search on one true state of the zones, of which `use` is to be explained.

    A unit sits on a preferred mask with all that it has, or under `best-effort` in a wider group.
    With `strays` it may also have its memory in any group and the rest anywhere, as units with no
    preferred mask always may.
    """

    def __init__(
        self,
        units: Sequence[AffinityUnit],
        zones: Zones,
        use: Sequence[Sequence[int]],
        settings: KubeletSettings,
        limit: StepLimit,
        *,
        strays: bool,
    ) -> None:
        self._units, self._zones, self._use, self._limit = units, zones, use, limit
        self._layout = layout = zones.layout
        self._count = len(layout.ids)
        self._groups = sorted(set(zones.memory_groups) - {0})
        self._strays, self._aligns = strays, settings.policy.aligns
        self._cpu_reach = (
            settings.cpus.zones_per_socket if settings.cpu_options.align_by_socket else 1
        )
        # The use that nobody accounts for yet, row after row. A group's is in its lowest zone.
        self._left = [amount for row in use for amount in row]
        for row in layout.memory_rows:
            for mask in self._groups:
                self._left[self._cell(row, mask)] = sum(use[row][zone] for zone in members(mask))
        # After that comes what is free, where leftovers must find room.
        self._spare = len(self._left)
        self._left += [amount for row in zones.free for amount in row]
        self._choices: dict[object, list[_Choice]] = {}
        self._chosen: list[_Choice] = []
        self._dead_ends: set[object] = set()

    def placements(self, wanted: int) -> Iterator[list[Placement]]:
        """Each way to place the first `wanted` units that leaves some way for all the others."""
        if len(self._units) > _MAX_UNITS:
            raise CutOffError
        if not all(any(map(self._fits, self._choices_of(each))) for each in self._units):
            return
        for _ in self._solutions(0, wanted, sorts_twins=True):
            with closing(self._solutions(wanted, len(self._units))) as solutions:
                found = next(filter(None, (self._settle(wanted) for _ in solutions)), None)
            if found:
                yield found[0]

    def _solutions(
        self, index: int, stop: int, *, sorts_twins: bool = False
    ) -> Generator[None, None, None]:
        """Chooses for the units from `index` to `stop` in every way, leaving each in `_chosen`."""
        if index == stop:
            yield
            return
        left = self._left
        spread = sorted(claim for each in self._chosen for claim in each.spread)
        state = (index, stop, *left, *spread)
        if state in self._dead_ends:
            return
        choices = self._choices_of(self._units[index])
        if sorts_twins:  # alike units that have only changed places say nothing new
            earlier = zip(self._units, self._chosen, strict=False)
            twins = [choice for unit, choice in earlier if unit[1:] == self._units[index][1:]]
            choices = choices[choices.index(twins[-1]) :] if twins else choices
        self._limit.spend(1 + (len(choices) + len(spread)) // 4)
        found = False
        for choice in filter(self._fits, choices):
            for cell, amount in choice.takes:
                left[cell] -= amount
            self._chosen.append(choice)
            try:
                for _ in self._solutions(index + 1, stop, sorts_twins=sorts_twins):
                    found = True
                    yield
            finally:
                self._chosen.pop()
                for cell, amount in choice.takes:
                    left[cell] += amount
        if not (found or sorts_twins):
            self._dead_ends.add(state)

    def _fits(self, choice: _Choice) -> bool:
        left = self._left
        for cell, amount in choice.takes:
            if left[cell] < amount:
                return False
        return not choice.spread or all(
            sum([left[row * self._count + zone] for zone in members(mask)]) >= amount
            for row, mask, amount in choice.spread
            if row not in self._layout.zoneless
        )

    def _settle(self, wanted: int) -> tuple[list[Placement]] | None:
        """Splits every claim over its mask, the narrowest first. None if one falls short."""
        self._limit.spend(len(self._chosen) // 2)
        left, shares = list(self._use), {}
        claims = [(i, *claim) for i, each in enumerate(self._chosen) for claim in each.claims]
        for index, row, mask, amount in sorted(claims, key=lambda c: (c[2].bit_count(), -c[3])):
            spare, home = left[row], self._chosen[index].mask
            zones = sorted(members(mask), key=lambda z: (not home >> z & 1, spare[z] < amount))
            share = in_turn(spare, amount, zones)
            if sum(share) < amount and row not in self._layout.zoneless:
                return None
            left[row] = less(spare, share)
            shares[index, row] = in_every_attached_zone(share, self._use[row], row, self._layout)
        return ([self._placement(index, shares) for index in range(wanted)],)

    def _placement(self, index: int, shares: dict[tuple[int, int], list[int]]) -> Placement:
        unit, choice, layout = self._units[index], self._chosen[index], self._layout
        name, grants = unit.containers[0].name if unit.containers else "", []
        for row, _ in unit.counted:
            share = zip(layout.ids, shares[index, row], strict=True)
            grants += [Grant(name, layout.resources[row], zone, n) for zone, n in share if n]
        for row, amount in unit.memory:
            zones = members(choice.mask)
            taken = in_turn(layout.allocatable[row], amount, zones)
            grants += [Grant(name, layout.resources[row], layout.ids[z], taken[z]) for z in zones]
        return Placement(tuple(grants), lingering=choice.lingering)

    def _cell(self, row: int, mask: Mask) -> int:
        return row * self._count + members(mask)[0]

    def _choices_of(self, unit: AffinityUnit) -> list[_Choice]:
        if (shape := unit[1:]) not in self._choices:
            choices = (each for masks in self._masks(unit) for each in self._choose(unit, *masks))
            self._choices[shape] = list(dict.fromkeys(choices))
        return self._choices[shape]

    def _masks(self, unit: AffinityUnit) -> Iterator[tuple[Mask, Mask]]:
        """Pairs of a mask for memory and a mask for the rest, the likeliest first."""
        anywhere = every_zone(self._count)
        if unit.width:
            masks = self._groups if unit.memory else masks_of_width(anywhere, unit.width)
            widest = unit.width if self._aligns else self._count
            yield from ((mask, mask) for mask in masks if unit.width <= mask.bit_count() <= widest)
        if self._strays or not unit.width:
            yield from ((mask, anywhere) for mask in (self._groups if unit.memory else [anywhere]))

    def _choose(self, unit: AffinityUnit, mask: Mask, reach: Mask) -> Iterator[_Choice]:
        """One choice for each zone that the unit's leftovers could be in."""
        self._limit.spend()
        layout = self._layout
        of_cpus = whole_sockets(reach, self._cpu_reach) & every_zone(self._count)
        claims = tuple(
            (row, of_cpus if layout.resources[row] == CPU else reach, amount)
            for row, amount in unit.counted
        )
        spread = tuple(c for c in claims if c[1].bit_count() > 1 or c[0] in layout.zoneless)
        takes = [(self._cell(row, mask), amount) for row, amount in unit.memory]
        takes += [(self._cell(*c[:2]), c[2]) for c in claims if c not in spread]
        zones, free = members(of_cpus), self._zones.free
        roomy = [(z,) for z in zones if all(free[e.row][z] >= e.amount for e in unit.leftovers)]
        for order in roomy if unit.leftovers and roomy else [zones]:
            held = [(e, in_turn(free[e.row], e.amount, order)) for e in unit.leftovers]
            if all(sum(amounts) == each.amount for each, amounts in held):
                kept = [(e, z, n) for e, amounts in held for z, n in enumerate(amounts) if n]
                room = [(self._spare + self._cell(e.row, 1 << z), n) for e, z, n in kept]
                lingering = tuple(
                    Grant(e.container, layout.resources[e.row], layout.ids[z], n)
                    for e, z, n in kept
                )
                yield _Choice(mask, (*takes, *room), claims, spread, lingering)
