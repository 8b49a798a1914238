"""How devices and memory divide over the zones of a mask."""

from collections.abc import Iterable, Sequence
from operator import add, sub

from policies.admission.masks import members
from policies.topology import Layout, Mask


def in_turn(offered: Sequence[int], need: int, zones: Iterable[int]) -> list[int]:
    """Empties one zone before the next, as the memory manager does. It may fall short."""
    taken = [0] * len(offered)
    for zone in zones:
        taken[zone] = min(offered[zone], need)
        need -= taken[zone]
    return taken


def split_devices(pool: Sequence[int], reusable: Sequence[int], need: int, mask: Mask) -> list[int]:
    """Reusable devices first, then those in the mask, then any. The pool is enough."""
    if mask.bit_count() == 1 and not any(reusable) and pool[mask.bit_length() - 1] >= need:
        return in_turn(pool, need, members(mask))
    taken = _likeliest(reusable, need)
    for part in (mask, ~mask):
        left = [each - taken[zone] if part >> zone & 1 else 0 for zone, each in enumerate(pool)]
        taken = added(taken, _likeliest(left, need - sum(taken)))
    return taken


def in_every_attached_zone(
    taken: list[int], offered: Sequence[int], row: int, layout: Layout
) -> list[int]:
    """A device that is attached to several zones is gone from them all."""
    for mask in dict(layout.shared).get(row, ()):
        total = sum(taken[zone] for zone in members(mask))
        taken = [min(total, offered[z]) if mask >> z & 1 else n for z, n in enumerate(taken)]
    return taken


def _likeliest(offered: Sequence[int], need: int) -> list[int]:
    """The kubelet picks among equal devices at random; this is the most probable outcome."""
    total = sum(offered)
    if total <= need:
        return list(offered)
    taken = [amount * need // total for amount in offered]
    for _ in range(need - sum(taken)):
        taken[max(range(len(taken)), key=lambda z: (offered[z] - taken[z]) / (taken[z] + 1))] += 1
    return taken


def added(ours: Sequence[int], theirs: Sequence[int]) -> list[int]:
    return list(map(add, ours, theirs))


def less(ours: Sequence[int], theirs: Sequence[int]) -> list[int]:
    return list(map(sub, ours, theirs))
