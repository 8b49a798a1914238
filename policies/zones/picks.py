"""Which zones a misaligned pod's CPUs and devices are in is partly a guess, until an NRT tells.

The kubelet picks among equal devices at random, and its pick of CPUs depends on their ids.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from policies.admission import published
from policies.admission.splits import less
from policies.placement import Placement
from policies.resources import CPU, is_device
from policies.topology import Zones
from policies.zones.state import ZoneState

_MAX_MOVES, _MAX_SUSPECTS = 4, 2  # and pods that are tried for each move


def repicked(
    state: ZoneState, uids: Sequence[str], reported: Zones, moves: int = _MAX_MOVES
) -> Iterator[ZoneState]:
    """The state with CPUs and devices of these pods moved to where the figures show them."""
    if not (options := _next_moves(state, reported)):
        yield state
    elif moves:
        slots = dict(state.slots)
        held = ((uid, each) for uid in uids for each in slots.get(uid, ()))
        moved = ((uid, _moved(each, *move)) for uid, each in held for move in options)
        for uid, placement in islice(((k, each) for k, each in moved if each), _MAX_SUSPECTS):
            after = state.without_slot(uid, slots[uid], 0).with_pod(uid, placement)
            yield from repicked(after, uids, reported, moves - 1)


def _next_moves(state: ZoneState, reported: Zones) -> list[tuple[str, int, int, int]]:
    """A resource, each zone that is charged too much of it, one charged too little, and how much.

    Any of the former may only seem so, because the exporter has read in mid-admission.
    """
    layout = state.zones.layout
    shown = published(state.zones, state.placements()).pop()  # exporters differ only in memory
    for resource, row in layout.row.items():
        # A device that is attached to several zones has a grant in each, and none moves alone.
        if resource == CPU or (is_device(resource) and row not in dict(layout.shared)):
            excess = sorted(zip(less(shown[row], reported.free[row]), layout.ids, strict=True))
            most, target = excess[-1]
            if excess[0][0] < 0 < most:
                return [(resource, zone, target, min(-n, most)) for n, zone in excess if n < 0]
    return []


def _moved(
    placement: Placement, resource: str, source: int, target: int, most: int
) -> Placement | None:
    for grant in () if placement.aligned else placement.lasting:
        if (grant.resource, grant.zone) == (resource, source):
            moved = grant._replace(zone=target, amount=min(grant.amount, most))
            parts = grant._replace(amount=grant.amount - moved.amount), moved
            others = list(placement.lasting)
            others.remove(grant)
            return placement._replace(lasting=(*others, *(each for each in parts if each.amount)))
    return None
