"""Explains an NRT whose pods did not simply arrive one after another."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from policies.admission import occupy, shows
from policies.admission.requests import PodRequests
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
        hosts = {(each.pod, each.beside) for each in self._leftovers}

        def is_host(tenant: Tenant) -> bool:
            return any((tenant.pod, each.name) in hosts for each in tenant.containers)

        # Only where the hosts of leftovers sit can change the hidden state, so they go first.
        tenants = sorted(tenants_of(pods, reported.layout, settings), key=self._size, reverse=True)
        self._tenants = sorted(tenants, key=is_host, reverse=True)
        self._hosts = sum(map(is_host, tenants))

    def explanations(self) -> Iterator[Explanation]:
        """Those with the fewest grouped zones, and of those the ones that need no stray."""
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
        for links in range(len(layout.ids)):
            for strays in passes:
                found = False
                for groups in groupings.with_links(links):
                    seating = Seating(
                        tenants, groups, self._reported, self._settings, self._budget, strays=strays
                    )
                    for explanation in self._explain(seating):
                        found = True
                        yield explanation
                if found:
                    return

    def _size(self, tenant: Tenant) -> tuple[object, ...]:
        allocatable = self._reported.layout.allocatable
        needs = tenant.counted + tenant.memory
        share = sum(amount / (sum(allocatable[row]) or 1) for row, amount in needs)
        return tenant.width, share, needs

    def _adds_up(self, totals: dict[int, int]) -> bool:
        layout = self._reported.layout
        for row, free in enumerate(self._reported.free):
            excess = sum(layout.allocatable[row]) - sum(free) - totals.get(row, 0)
            if excess and row not in layout.memory_rows:
                return False
        return True

    def _explain(self, seating: Seating) -> Iterator[Explanation]:
        count = len(self._reported.layout.ids)
        for _ in seating.solutions(0, self._hosts):
            hosts, seats = self._tenants[: self._hosts], seating.seats
            self._budget.spend(len(self._leftovers))
            leftovers = [(each, whereabouts(each, hosts, seats, count)) for each in self._leftovers]
            running = None
            for held in hiding_places(leftovers, self._reported.free, self._budget):
                running = running or self._seat_the_rest(seating)
                if running is None:
                    break
                yield self._with_leftovers(running, held)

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
