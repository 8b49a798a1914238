"""Explains an NRT whose pods did not simply arrive one after another."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import product

from policies.admission import occupy, shows
from policies.admission.masks import members
from policies.admission.requests import Needs, PodRequests
from policies.admission.splits import in_turn, less
from policies.inference.budget import Budget
from policies.inference.explanation import Explanation, vacant
from policies.inference.groupings import Groupings
from policies.inference.seating import Seat, Seating
from policies.inference.settling import hiding_places, lasting_grants, share_out, whereabouts
from policies.inference.tenants import Tenant, leftovers_of, summed, tenants_of
from policies.placement import Grant, Placement
from policies.topology import KubeletSettings, Policy, Zones

# Each tenant and each leftover costs a level of recursion.
_MAX_DEPTH = 400

# Given the hosts' seats, the state before leftovers; None if the others find no seats.
_Completion = Callable[[Seating], Explanation | None]


class Search:
    def __init__(
        self,
        pods: Sequence[PodRequests],
        reported: Zones,
        settings: KubeletSettings,
        budget: Budget,
    ) -> None:
        self._pod_count = len(pods)
        self._reported = reported
        self._settings = settings
        self._budget = budget
        self._leftovers = [
            each for index, pod in enumerate(pods) for each in leftovers_of(index, pod, settings)
        ]
        beside: dict[tuple[int, str | None], Needs] = defaultdict(tuple)
        for each in self._leftovers:
            beside[each.pod, each.beside] += ((each.row, each.amount),)
        tenants = (
            tenant._replace(leaves=summed(beside[tenant.pod, c.name] for c in tenant.containers))
            for tenant in tenants_of(pods, reported.layout, settings)
        )
        # Only where the hosts of leftovers sit can change the hidden state, so they go first.
        self._tenants = sorted(tenants, key=self._priority, reverse=True)
        self._hosts = sum(bool(each.leaves) for each in self._tenants)

    def explanations(self) -> Iterator[Explanation]:
        """Those with the fewest grouped zones, and of those the ones that need no stray."""
        return self._first_tier(self._seat_the_rest)

    def outlines(self) -> Iterator[Explanation]:
        """The same, but only the hosts of leftovers are seated; no pod's own zones are told.

        On a node with many small pods an exact seating is hard to find, and there are so many
        that it would say little.
        """
        return self._first_tier(self._outline)

    def _first_tier(self, complete: _Completion) -> Iterator[Explanation]:
        layout, tenants = self._reported.layout, self._tenants
        totals = dict(summed(each.counted + each.memory for each in tenants))
        if len(tenants) + len(self._leftovers) > _MAX_DEPTH or not self._adds_up(totals):
            return
        widths = {each.width for each in tenants if each.memory}
        lax = self._settings.policy in (Policy.BEST_EFFORT, Policy.NONE)
        groupings = Groupings(
            self._reported,
            {row: totals.get(row, 0) for row in layout.memory_rows if widths},
            range(len(layout.ids) + 1) if lax else widths,
            self._budget,
        )
        passes = (False, True) if self._settings.policy is Policy.BEST_EFFORT else (False,)
        for links, strays in product(range(len(layout.ids)), passes):
            found = False
            for groups in groupings.with_links(links):
                seating = Seating(
                    tenants, groups, self._reported, self._settings, self._budget, strays=strays
                )
                for explanation in self._explain(seating, complete):
                    found = True
                    yield explanation
            if found:
                return

    def _priority(self, tenant: Tenant) -> tuple[object, ...]:
        allocatable = self._reported.layout.allocatable
        needs = tenant.counted + tenant.memory
        share = sum(amount / (sum(allocatable[row]) or 1) for row, amount in needs)
        return bool(tenant.leaves), tenant.width, share, needs

    def _adds_up(self, totals: dict[int, int]) -> bool:
        layout = self._reported.layout
        for row, free in enumerate(self._reported.free):
            excess = sum(layout.allocatable[row]) - sum(free) - totals.get(row, 0)
            if excess and row not in layout.memory_rows:
                return False
        return True

    def _explain(self, seating: Seating, complete: _Completion) -> Iterator[Explanation]:
        if not seating.has_seats_for_all():
            return
        count = len(self._reported.layout.ids)
        for _ in seating.solutions(0, self._hosts):
            hosts, seats = self._tenants[: self._hosts], seating.seats
            self._budget.spend(len(self._leftovers))
            leftovers = [(each, whereabouts(each, hosts, seats, count)) for each in self._leftovers]
            running = None
            for held in hiding_places(leftovers, self._reported.free, self._budget):
                running = running or complete(seating)
                if running is None:
                    break
                yield self._with_leftovers(running, held)

    def _outline(self, seating: Seating) -> Explanation:
        layout, rows, _ = self._reported
        free, pinned = list(rows), [0] * len(layout.ids)
        for mask, use in seating.groups:
            for row, (_, most) in use.items():
                left = less(
                    layout.allocatable[row], in_turn(layout.allocatable[row], most, members(mask))
                )
                free[row] = tuple(left[z] if mask >> z & 1 else n for z, n in enumerate(free[row]))
            for zone in members(mask):
                pinned[zone] = mask
        zones = Zones(layout, tuple(free), tuple(pinned))
        return Explanation(zones, (Placement(),) * self._pod_count)

    def _seat_the_rest(self, seating: Seating) -> Explanation | None:
        with closing(seating.solutions(self._hosts, len(self._tenants))) as solutions:
            return next(filter(None, (self._settle(seating.seats) for _ in solutions)), None)

    def _settle(self, seats: Sequence[Seat]) -> Explanation | None:
        self._budget.spend(2 * len(seats))
        shares = share_out(seats, self._reported)
        if shares is None:
            return None
        self._budget.spend(6 * len(seats))
        grants = lasting_grants(self._tenants, seats, shares, self._reported, self._pod_count)
        placements = tuple(Placement(tuple(each)) for each in grants)
        zones = vacant(self._reported.layout)
        for placement in placements:
            zones = occupy(zones, placement)
        return Explanation(zones, placements) if shows(zones, placements, self._reported) else None

    def _with_leftovers(self, running: Explanation, held: list[list[int]]) -> Explanation:
        self._budget.spend(2 * len(held))
        layout = self._reported.layout
        zones, placements = running.zones, list(running.placements)
        for (pod, container, row, _, _), amounts in zip(self._leftovers, held, strict=True):
            grants = tuple(
                Grant(container, layout.resources[row], zone, amount)
                for zone, amount in zip(layout.ids, amounts, strict=True)
                if amount
            )
            zones = occupy(zones, Placement(lingering=grants))
            placements[pod] = placements[pod]._replace(lingering=placements[pod].lingering + grants)
        return Explanation(zones, tuple(placements))
