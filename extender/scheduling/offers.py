"""Recognises the sets of nodes that the scheduler offers to pod after pod.

Looking up thousands of names is most of the cost of a call, and the set seldom changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from extender.scheduling.slots import NO_SLOT, Slots, pick

_MANY_NODES = 256
_REMEMBERED = 64


@dataclass(frozen=True, eq=False)
class Offered:
    """The nodes of a call, in the order in which this set was first seen."""

    names: list[str]
    slots: Sequence[int]


class Offers:
    """Use it under the lock of the tables."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._epoch = slots.epoch
        self._by_set: LRUCache[int, Offered] = LRUCache(_REMEMBERED)
        self._by_ends: LRUCache[tuple[int, str, str], Offered] = LRUCache(_REMEMBERED)

    def of(self, names: list[str]) -> Offered:
        if len(names) < _MANY_NODES:
            return Offered(names, self._slots.of(names))
        if self._epoch != self._slots.epoch:
            self._epoch = self._slots.epoch
            self._by_set.clear()
            self._by_ends.clear()
        # A prioritize call names the nodes in the order of the filter's reply.
        ends = len(names), names[0], names[-1]
        if (known := self._by_ends.get(ends)) and known.names == names:
            return known
        # A filter call has them shuffled. The hash has 64 bits and a secret key.
        key = hash((len(names), frozenset(names)))
        if known := self._by_set.get(key):
            return known
        slots = self._slots.of(names)
        if NO_SLOT in slots:
            return Offered(names, slots)
        known = Offered(list(pick(self._slots.names, slots)), slots)
        self._by_set[key] = self._by_ends[ends] = known
        return known
