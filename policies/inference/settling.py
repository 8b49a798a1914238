"""Turns seated tenants into placements, zone by zone."""

from collections.abc import Iterator, Sequence

from policies.admission.masks import every_zone, members
from policies.admission.splits import in_turn, less
from policies.inference.budget import Budget
from policies.inference.seating import Seat
from policies.inference.tenants import Leftover, Tenant
from policies.placement import Grant
from policies.topology import Mask, Zones

# For each tenant, and each row of CPUs or devices, what it has in each zone.
Shares = list[dict[int, list[int]]]


def share_out(seats: Sequence[Seat], reported: Zones) -> Shares | None:
    """Splits every claim over its mask so that each zone's use is met; None if it cannot be."""
    layout = reported.layout
    left = [less(*row) for row in zip(layout.allocatable, reported.free, strict=True)]
    shares: Shares = [{} for _ in seats]
    settled: list[list[tuple[Mask, list[int]]]] = [[] for _ in left]
    claims = [(index, claim) for index, seat in enumerate(seats) for claim in seat.claims]
    claims.sort(key=lambda each: (each[1].mask.bit_count(), -each[1].amount))
    for index, (row, mask, amount) in claims:
        spare, home = left[row], seats[index].mask
        zones = sorted(members(mask), key=lambda z: (not home >> z & 1, spare[z] < amount))
        share = shares[index][row] = in_turn(spare, amount, zones)
        spare[:] = less(spare, share)
        while missing := amount - sum(share):
            zone, freed = _make_room(mask, missing, spare, settled[row], set())
            if not freed:
                return None
            share[zone] += freed
            spare[zone] -= freed
        if mask.bit_count() > 1:
            settled[row].append((mask, share))
    return shares


def _make_room(
    mask: Mask, wanted: int, spare: list[int], settled: list[tuple[Mask, list[int]]], seen: set[int]
) -> tuple[int, int]:
    """A zone of `mask` and an amount spare there, if need be by moving others along."""
    zones = [zone for zone in members(mask) if zone not in seen]
    seen.update(zones)
    for zone in zones:
        if spare[zone]:
            return zone, min(spare[zone], wanted)
    for zone in zones:
        for reach, share in settled:
            if share[zone]:
                target, moved = _make_room(reach, min(share[zone], wanted), spare, settled, seen)
                if moved:
                    share[target] += moved
                    spare[target] -= moved
                    share[zone] -= moved
                    spare[zone] += moved
                    return zone, moved
    return 0, 0


def lasting_grants(
    tenants: Sequence[Tenant], seats: Sequence[Seat], shares: Shares, reported: Zones, pods: int
) -> list[list[Grant]]:
    layout = reported.layout
    grants: list[list[Grant]] = [[] for _ in range(pods)]
    memory: list[Sequence[int]] = list(layout.allocatable)
    for tenant, seat, share in zip(tenants, seats, shares, strict=True):
        unspent = dict(share)
        for request in tenant.containers:
            for row, need in filter(lambda each: each[1], request.needs):
                if row in unspent:
                    taken = in_turn(unspent[row], need, range(len(layout.ids)))
                    unspent[row] = less(unspent[row], taken)
                    zones = tuple(zone for zone, amount in enumerate(taken) if amount)
                else:
                    zones = members(seat.mask)
                    taken = in_turn(memory[row], need, zones)
                    memory[row] = less(memory[row], taken)
                grants[tenant.pod] += [
                    Grant(request.name, layout.resources[row], layout.ids[zone], taken[zone])
                    for zone in zones
                ]
    return grants


def whereabouts(
    leftover: Leftover, tenants: Sequence[Tenant], seats: Sequence[Seat], count: int
) -> Mask:
    """The zones in which a leftover can be."""
    anywhere = every_zone(count)
    for tenant, seat in zip(tenants, seats, strict=True):
        if tenant.pod == leftover.pod and leftover.beside in [c.name for c in tenant.containers]:
            reach = [claim.mask for claim in seat.claims if claim.row == leftover.row]
            return reach[0] if reach else seat.mask if tenant.width else anywhere
    return anywhere


def hiding_places(
    leftovers: Sequence[tuple[Leftover, Mask]], free: Sequence[Sequence[int]], budget: Budget
) -> Iterator[list[list[int]]]:
    """Each way to fit the leftovers into what the NRT shows as free."""
    if not leftovers:
        yield []
        return
    budget.spend()
    (leftover, mask), rest = leftovers[0], leftovers[1:]
    spare, zones = free[leftover.row], members(mask)
    roomy: list[Sequence[int]] = [(zone,) for zone in zones if spare[zone] >= leftover.amount]
    for order in roomy or [zones]:
        held = in_turn(spare, leftover.amount, order)
        if sum(held) == leftover.amount:
            after = list(free)
            after[leftover.row] = less(spare, held)
            for others in hiding_places(rest, after, budget):
                yield [held, *others]
