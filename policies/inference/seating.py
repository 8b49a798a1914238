"""Searches for a mask for each tenant, such that each zone's use comes out as published."""

from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from policies.admission.masks import every_zone, masks_of_width, members, whole_sockets
from policies.admission.splits import less
from policies.inference.budget import Budget
from policies.inference.groupings import Group
from policies.inference.tenants import Tenant
from policies.resources import CPU
from policies.topology import KubeletSettings, Mask, Zones


class Claim(NamedTuple):
    """CPUs or devices somewhere in a mask. The split is settled once everyone is seated."""

    row: int
    mask: Mask
    amount: int


class Seat(NamedTuple):
    mask: Mask  # where the tenant's memory is; its affinity, if it has none
    claims: tuple[Claim, ...]


class _Option(NamedTuple):
    seat: Seat
    takes: tuple[tuple[int, int], ...]  # a slot of `Seating._left`, and an amount
    spread: tuple[Claim, ...]  # the claims on more than one zone


class Seating:
    """A depth-first search under one grouping of memory.

    A tenant sits on a preferred mask, with all that it has. With `strays` it may also have its
    memory in any group and the rest anywhere, as tenants with no preferred mask always may.
    """

    def __init__(
        self,
        tenants: Sequence[Tenant],
        groups: Sequence[Group],
        reported: Zones,
        settings: KubeletSettings,
        budget: Budget,
        *,
        strays: bool,
    ) -> None:
        layout = reported.layout
        self._count = len(layout.ids)
        self._budget = budget
        self._groups = groups
        self._strays = strays
        self._cpu_row = layout.row.get(CPU)
        self._cpu_reach = settings.zones_per_socket if settings.align_by_socket else 1
        # The use that nobody accounts for yet, row after row. A group's is in its lowest zone.
        self._left = [
            used
            for row in zip(layout.allocatable, reported.free, strict=True)
            for used in less(*row)
        ]
        for group in groups:
            for row, (_, most) in group.use.items():
                self._left[self._slot(row, group.mask)] = most
        self._tenants = tenants
        self._options: dict[object, list[_Option]] = {}
        self._chosen: list[_Option] = []
        self._dead_ends: set[object] = set()

    def solutions(self, index: int, stop: int, first: int = 0) -> Generator[None, None, None]:
        """Seats the tenants from `index` to `stop` in every way; `seats` is valid at each yield."""
        if index == stop:
            yield
            return
        spread = sorted(claim for option in self._chosen for claim in option.spread)
        state = (index, stop, first, *self._left, *spread)
        if state in self._dead_ends:
            return
        found = False
        options, left = self._options_of(self._tenants[index]), self._left
        # Alike tenants sit in order, since swapping them changes nothing.
        alike = index + 1 < stop and self._options_of(self._tenants[index + 1]) is options
        self._budget.spend(1 + (len(options) + len(spread)) // 4)
        for place in range(first, len(options)):
            option = options[place]
            if not self._fits(option):
                continue
            for slot, amount in option.takes:
                left[slot] -= amount
            self._chosen.append(option)
            try:
                for _ in self.solutions(index + 1, stop, place if alike else 0):
                    found = True
                    yield
            finally:
                self._chosen.pop()
                for slot, amount in option.takes:
                    left[slot] += amount
        if not found:
            self._dead_ends.add(state)

    @property
    def seats(self) -> list[Seat]:
        return [option.seat for option in self._chosen]

    def _fits(self, option: _Option) -> bool:
        left = self._left
        for slot, amount in option.takes:
            if left[slot] < amount:
                return False
        return not option.spread or all(
            sum([left[row * self._count + zone] for zone in members(mask)]) >= amount
            for row, mask, amount in option.spread
        )

    def _slot(self, row: int, mask: Mask) -> int:
        return row * self._count + members(mask)[0]

    def _options_of(self, tenant: Tenant) -> list[_Option]:
        shape = tenant.counted, tenant.memory, tenant.width
        if shape not in self._options:
            options = (self._option(tenant, *each) for each in self._masks(tenant))
            self._options[shape] = list(dict.fromkeys(options))
        return self._options[shape]

    def _masks(self, tenant: Tenant) -> Iterator[tuple[Mask, Mask]]:
        """Pairs of a mask for memory and a mask for the rest, the likeliest first."""
        anywhere = every_zone(self._count)
        grouped = [group.mask for group in self._groups]
        if tenant.width:
            masks = grouped if tenant.memory else masks_of_width(anywhere, tenant.width)
            yield from ((mask, mask) for mask in masks if mask.bit_count() == tenant.width)
        if self._strays or not tenant.width:
            yield from ((mask, anywhere) for mask in (grouped if tenant.memory else [anywhere]))

    def _option(self, tenant: Tenant, mask: Mask, reach: Mask) -> _Option:
        self._budget.spend()
        of_cpus = whole_sockets(reach, self._cpu_reach) & every_zone(self._count)
        claims = tuple(
            Claim(row, of_cpus if row == self._cpu_row else reach, amount)
            for row, amount in tenant.counted
        )
        takes = [(self._slot(row, mask), amount) for row, amount in tenant.memory]
        takes += [(self._slot(c.row, c.mask), c.amount) for c in claims if c.mask.bit_count() == 1]
        spread = tuple(claim for claim in claims if claim.mask.bit_count() > 1)
        return _Option(Seat(mask, claims), tuple(takes), spread)
