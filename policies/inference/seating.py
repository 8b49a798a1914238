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
    strays: bool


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
        self.groups = groups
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
        starts = range(0, len(self._left), self._count)
        totals = [sum(self._left[start : start + self._count]) for start in starts]
        self._weights = [(total or 1) ** -2.0 for total in totals for _ in layout.ids]
        # After that comes what the NRT shows as free, where leftovers must find room.
        self._spare = len(self._left)
        self._left += [amount for row in reported.free for amount in row]
        self._weights += [0.0] * self._spare
        self._tenants = tenants
        self._spread: list[Claim] = []
        self._seated: set[tuple[int, ...]] = set()
        self._options: dict[object, list[_Option]] = {}
        self._chosen: list[_Option] = []
        self._dead_ends: set[object] = set()

    def solutions(self, index: int, stop: int) -> Generator[None, None, None]:
        """Seats the tenants from `index` to `stop` in every way; `seats` is valid at each yield."""
        if index == stop:
            yield
            return
        left = self._left
        state = (index, stop, *left, *sorted(self._spread))
        if state in self._dead_ends:
            return
        options = self._options_of(self._tenants[index])
        self._budget.spend(1 + (len(options) + len(self._spread)) // 4)
        found = False
        for option in sorted(filter(self._fits, options), key=self._rank):
            for slot, amount in option.takes:
                left[slot] -= amount
            self._chosen.append(option)
            self._spread += option.spread
            try:
                if self._is_repeat():
                    found = True  # perhaps; so this is no dead end
                    continue
                for _ in self.solutions(index + 1, stop):
                    found = True
                    yield
            finally:
                self._chosen.pop()
                del self._spread[len(self._spread) - len(option.spread) :]
                for slot, amount in option.takes:
                    left[slot] += amount
        if not found:
            self._dead_ends.add(state)

    def has_seats_for_all(self) -> bool:
        """Whether each tenant could be seated if it were the only one."""
        return all(any(map(self._fits, self._options_of(each))) for each in self._tenants)

    def _is_repeat(self) -> bool:
        """Whether alike hosts of leftovers have sat like this before, in another order."""
        if not self._tenants[len(self._chosen) - 1].leaves:
            return False
        seated = tuple(sorted(map(id, self._chosen)))
        repeat = seated in self._seated
        self._seated.add(seated)
        return repeat

    def _rank(self, option: _Option) -> tuple[bool, float]:
        """Where most is unaccounted for goes first, so that all zones come out even together."""
        pull = 0.0
        for slot, amount in option.takes:
            pull += amount * self._left[slot] * self._weights[slot]
        return option.strays, -pull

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
        shape = tenant.counted, tenant.memory, tenant.width, tenant.leaves
        if shape not in self._options:
            options = (self._option(tenant, *each) for each in self._masks(tenant))
            self._options[shape] = list(dict.fromkeys(options))
        return self._options[shape]

    def _masks(self, tenant: Tenant) -> Iterator[tuple[Mask, Mask]]:
        """Pairs of a mask for memory and a mask for the rest, the likeliest first."""
        anywhere = every_zone(self._count)
        grouped = [group.mask for group in self.groups]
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
        if of_cpus.bit_count() == 1:
            takes += [(self._spare + self._slot(row, reach), n) for row, n in tenant.leaves]
        spread = tuple(claim for claim in claims if claim.mask.bit_count() > 1)
        return _Option(Seat(mask, claims), tuple(takes), spread, strays=mask != reach)
