"""The kubelet picks a misaligned pod's devices at random, so only an NRT tells their zones."""

from collections.abc import Iterator, Sequence
from itertools import islice

from policies.admission.splits import less
from policies.placement import Placement
from policies.resources import is_device
from policies.topology import Zones
from policies.zones.state import ZoneState

_MAX_MOVES, _MAX_SUSPECTS = 4, 2  # devices, and pods that may have each


def repicked(
    state: ZoneState, uids: Sequence[str], reported: Zones, moves: int = _MAX_MOVES
) -> Iterator[ZoneState]:
    """The state with devices of these pods moved to the zones in which the figures show them."""
    if not (options := _next_moves(state.zones, reported)):
        yield state
    elif moves:
        slots = dict(state.slots)
        held = ((uid, each) for uid in uids for each in slots.get(uid, ()))
        moved = ((uid, _moved(each, *move)) for uid, each in held for move in options)
        for uid, placement in islice(((k, each) for k, each in moved if each), _MAX_SUSPECTS):
            after = state.without_slot(uid, slots[uid], 0).with_pod(uid, placement)
            yield from repicked(after, uids, reported, moves - 1)


def _next_moves(ours: Zones, reported: Zones) -> list[tuple[str, int, int]]:
    """A resource, each zone that is charged too much of it, and one that is charged too little.

    Any of the former may only seem so, because the exporter read before a pod had its devices.
    """
    layout = ours.layout
    for resource in filter(is_device, layout.resources):
        row = layout.row[resource]
        if row in dict(layout.shared):
            continue  # such a device has a grant in each of its zones, and none moves alone
        excess = sorted(zip(less(ours.free[row], reported.free[row]), layout.ids, strict=True))
        if excess[0][0] < 0 < excess[-1][0]:
            return [(resource, zone, excess[-1][1]) for amount, zone in excess if amount < 0]
    return []


def _moved(placement: Placement, resource: str, source: int, target: int) -> Placement | None:
    for grant in () if placement.aligned else placement.lasting:
        if (grant.resource, grant.zone) == (resource, source):
            parts = grant._replace(amount=grant.amount - 1), grant._replace(zone=target, amount=1)
            others = list(placement.lasting)
            others.remove(grant)
            return placement._replace(lasting=(*others, *(each for each in parts if each.amount)))
    return None
