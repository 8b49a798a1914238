"""Which of a node's events an NRT already shows.

The exporter looked at some point in the node's history, and nothing says how long ago. The pod
fingerprint names that point; failing that, the totals come nearest to it.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from itertools import combinations, islice
from typing import NamedTuple

from policies.admission.splits import added, less
from policies.zones.lifecycle import NEVER, Event, Pods
from policies.zones.machine import MachineType, PerResource, shown_total

# The kubelet may take a few events in another order than the watch brought them.
_OUT_OF_ORDER = 4
_MAX_REORDERINGS = 2048
_FURTHEST_APART = 5.0  # seconds between two such events, unless only they give the fingerprint


class CountedEvents(NamedTuple):
    """The first `length` events, and `early` ones from beyond them."""

    length: int
    early: tuple[Event, ...]
    present: frozenset[str]  # the UIDs of the pods on the node by then
    gap: PerResource  # what the counted pods pin, less what the NRT shows in use
    identified: bool  # whether these pods give the fingerprint


class Counting:
    """`events` lead on from the `counted` pods.

    `matches` tells whether the pods that are present after so many events give the fingerprint.
    """

    def __init__(
        self,
        pods: Pods,
        counted: Collection[str],
        events: Sequence[Event],
        use: PerResource,
        machine: MachineType,
        matches: Callable[[frozenset[str], int], bool] | None,
    ) -> None:
        self._pods, self._events, self._machine, self._matches = pods, events, machine, matches
        gap = [-amount for amount in use]
        for uid in counted:
            gap = added(gap, shown_total(machine, pods[uid].demand))
        # The pods on the node, and the gap, after each number of events.
        self._points = [(frozenset(counted), tuple(gap))]
        for event in events:
            self._points.append(self._after(self._points[-1], event))

    def candidates(
        self, is_possible: Callable[[CountedEvents], bool], *, thorough: bool
    ) -> list[CountedEvents]:
        """Those that give the fingerprint, or all the others if none does."""
        # As a rule the last gives the fingerprint, and then `matches` is quick about the others.
        in_order = [self._counted(length, ()) for length in reversed(range(len(self._points)))]
        found = list(filter(is_possible, reversed(in_order)))
        if not any(map(self._is_exact, found)):
            only_near = self._matches is None or any(each.identified for each in found)
            orders = self._reorderings(only_near=only_near)
            for length, early in islice(orders, _MAX_REORDERINGS if thorough else 64):
                counted = self._counted(length, early)
                if (counted.identified or self._totals_suffice(counted)) and is_possible(counted):
                    found.append(counted)
                    if self._is_exact(counted):
                        break
        return [each for each in found if each.identified] or found

    def _is_exact(self, counted: CountedEvents) -> bool:
        return not any(counted.gap) and (counted.identified or self._matches is None)

    def _totals_suffice(self, counted: CountedEvents) -> bool:
        """Totals can agree by chance, so they are no proof of a far reordering."""
        skipped = self._events[counted.length]
        return not any(counted.gap) and all(self._may_precede(e, skipped) for e in counted.early)

    def _counted(self, length: int, early: tuple[Event, ...]) -> CountedEvents:
        present, gap = reduce(self._after, early, self._points[length])
        identified = self._matches is not None and self._matches(present, length)
        return CountedEvents(length, early, present, gap, identified)

    def _reorderings(self, *, only_near: bool) -> Iterator[tuple[int, tuple[Event, ...]]]:
        """The newest first: an event is left out, and some of those just after it are not."""
        for length in range(len(self._events) - 2, -1, -1):
            skipped, *window = self._events[length : length + 1 + _OUT_OF_ORDER]
            is_old = self._pods[skipped.uid].listed and not skipped.departs
            if is_old and length + 2 * _OUT_OF_ORDER < len(self._events):
                return
            arriving = {each.uid for each in (skipped, *window) if not each.departs}
            window = [each for each in window if not only_near or self._may_precede(each, skipped)]
            for size in range(1, len(window) + 1):
                for early in combinations(window, size):
                    if all(e.uid not in arriving or Event(e.uid) in early for e in early):
                        yield length, early

    def _may_precede(self, later: Event, event: Event) -> bool:
        other, pod = self._pods[later.uid], self._pods[event.uid]
        earliest = other.leaving if later.departs else other.arrived
        return earliest < min(pod.gone, NEVER if event.departs else pod.admitted) + _FURTHEST_APART

    def _after(
        self, point: tuple[frozenset[str], PerResource], event: Event
    ) -> tuple[frozenset[str], PerResource]:
        (present, gap), pod = point, self._pods[event.uid]
        if pod.refused or event.departs != (pod.uid in present):
            return point
        total = shown_total(self._machine, pod.demand)
        if any(total):
            gap = tuple((less if event.departs else added)(gap, total))
        return present - {pod.uid} if event.departs else present | {pod.uid}, gap
