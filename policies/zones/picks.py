"""Which zones a misaligned pod's CPUs and devices are in is partly a guess, until an NRT tells.

The kubelet picks among equal devices at random, and its pick of CPUs depends on their ids.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from policies.admission import published
from policies.admission.splits import less
from policies.placement import Grant, Placement
from policies.resources import CPU, is_device
from policies.topology import Zones
from policies.zones.state import ZoneState

_MAX_MOVES, _MAX_TRIES = 4, 2  # in a row, and ways to make each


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
        for uid, placement in islice(((k, each) for k, each in moved if each), _MAX_TRIES):
            after = state.without_slot(uid, slots[uid], 0).with_pod(uid, placement)
            yield from repicked(after, uids, reported, moves - 1)


def has_other_cpus(state: ZoneState, before: ZoneState) -> bool:
    row = state.zones.layout.row.get(CPU)
    return row is not None and state.zones.free[row] != before.zones.free[row]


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
    grants = placement.lasting
    for grant in () if placement.aligned else grants:
        if (grant.resource, grant.zone) == (resource, source):
            taken = grant._replace(amount=-min(grant.amount, most))
            given = grant._replace(zone=target, amount=-taken.amount)
            return placement._replace(lasting=_merged((*grants, taken, given), resource))
    return None


def _merged(grants: Sequence[Grant], resource: str) -> tuple[Grant, ...]:
    """In the order of a prediction, so that equal placements are equal. Memory lists 0 too."""
    amounts = Counter[tuple[str, str, int]]()
    for each in grants:
        amounts[each[:3]] += each.amount
    order = [each[:2] for each in grants]
    keys = sorted(amounts, key=lambda each: (order.index(each[:2]), each[2]))
    return tuple(Grant(*key, amounts[key]) for key in keys if amounts[key] or key[1] != resource)
