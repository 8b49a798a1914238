"""Which arrivals and departures an NRT already shows.

The evidence, strongest first: the pod fingerprint; the NRT's totals; the time it was written.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from policies.ledger.models import Model, shown_total
from policies.ledger.stays import NEVER, Stay
from policies.topology import Zones

# The kubelet may take a few moves in another order than numafit heard of them.
_SHUFFLE_DEPTH = 12
_SHUFFLE_WIDTH = 5


class Reading(NamedTuple):
    """An NRT, and what is known of how it was made."""

    zones: Zones
    earliest: float  # the exporter looked at some time between these two
    latest: float
    # Whether pods with these tokens give the fingerprint; None if there is none.
    matches: Callable[[list[int]], bool] | None = None
    exclusive_only: bool = False
    # False while pods that numafit has lost sight of may be in the totals, and pass for others.
    totals_tell: bool = True
    # True where fingerprints do match as a rule: one that does not may be from any time.
    may_be_late: bool = False
    finished: Sequence[int] = ()  # tokens of finished pods, which kubelets before 1.34 still list


class Cut(NamedTuple):
    """The moves that an NRT shows, beyond those that the one before it showed."""

    arrived: frozenset[str]
    departed: frozenset[str]

    def includes(self, other: "Cut") -> bool:
        return self.arrived >= other.arrived and self.departed >= other.departed

    def overlaps(self, other: "Cut") -> bool:
        return bool(self.arrived & other.arrived or self.departed & other.departed)

    def holds(self, stay: Stay) -> bool:
        return (stay.counted or stay.uid in self.arrived) and stay.uid not in self.departed


NOTHING = Cut(frozenset(), frozenset())


def possible_cuts(
    stays: Sequence[Stay], reading: Reading, model: Model, overdue: float
) -> list[Cut]:
    """At least one cut, the one to try first at the front.

    An exporter that writes nothing new raises no event. So a move from before `overdue` may be
    in an NRT that is older than it: a live exporter has looked again since.
    """
    impossible = {stay.uid for stay in stays if stay.earliest > max(reading.latest, overdue)}

    def plausible(cuts: Iterable[Cut]) -> Iterator[Cut]:
        return (cut for cut in cuts if impossible.isdisjoint(cut.arrived))

    def adding_up(cuts: Iterable[Cut]) -> list[Cut]:
        return [cut for cut in cuts if not any(_shortfall(cut, stays, reading, model))]

    cuts = _by_fingerprint(stays, reading, model, plausible)
    if cuts:
        cuts = adding_up(cuts) or [_without_latecomers(cut, stays, reading, model) for cut in cuts]
    else:
        timed = _by_time(stays, reading, overdue)
        cuts = adding_up(_proven(plausible(_prefixes(stays)), stays)) if reading.totals_tell else []
        cuts = [cut for cut in cuts if timed.arrived <= cut.arrived] or cuts or [timed]
        cuts = [_with_bystanders(cut, timed, stays, model) for cut in cuts]
    present = frozenset(stay.uid for stay in stays if stay.gone == NEVER)
    cuts = sorted(
        {_without_passers(cut, present) for cut in cuts},
        key=lambda cut: (len(cut.arrived) + len(cut.departed), *map(sorted, cut)),
    )
    recent = _moves_after(stays, overdue)
    old = [cut for cut in cuts if not cut.overlaps(recent)]
    return list(dict.fromkeys([*old[-1:], *cuts]))


def cautious(cuts: Sequence[Cut]) -> Cut:
    """Charges every pod that may be missing from the NRT, and frees none that it may have freed."""
    return Cut(
        frozenset.intersection(*(cut.arrived for cut in cuts)),
        frozenset.union(*(cut.departed for cut in cuts)),
    )


def is_identified(stays: Sequence[Stay], reading: Reading, model: Model) -> bool:
    """Whether the NRT's fingerprint is that of the counted pods."""
    counted = [stay for stay in stays if stay.counted and _is_listed(stay, reading, model)]
    return _matches([stay.token for stay in counted], reading)


def adds_up(stays: Sequence[Stay], reading: Reading, model: Model) -> bool:
    """Whether the NRT's totals are those of the counted pods."""
    return reading.totals_tell and not any(_shortfall(NOTHING, stays, reading, model))


def _is_listed(stay: Stay, reading: Reading, model: Model) -> bool:
    return not reading.exclusive_only or any(shown_total(model, stay.demand))


def _matches(tokens: list[int], reading: Reading) -> bool:
    if reading.matches is None:
        return False
    return reading.matches(tokens) or (
        bool(reading.finished) and reading.matches([*{*tokens, *reading.finished}])
    )


def _by_fingerprint(
    stays: Sequence[Stay],
    reading: Reading,
    model: Model,
    plausible: Callable[[Iterable[Cut]], Iterator[Cut]],
) -> list[Cut]:
    if reading.matches is None:
        return []
    listed: list[Stay] = []
    unlisted: list[Stay] = []
    for stay in stays:
        (listed if _is_listed(stay, reading, model) else unlisted).append(stay)
    # Without departures, no two cuts hold the same names.
    unique = not any(stay.departs for stay in listed)
    found = []
    for candidates in (_prefixes(listed), _shuffles(listed), _early_leavers(listed)):
        for cut in plausible(candidates):
            if _matches([stay.token for stay in listed if cut.holds(stay)], reading):
                found.append(cut)
                if unique:
                    break
        # A reused name can make the wrong pods match.
        if any(unique or not any(_shortfall(cut, stays, reading, model)) for cut in found):
            break
    return [_plus(cut, _moves_before(unlisted, reading.latest)) for cut in found]


def _timelines(stays: Sequence[Stay]) -> Iterator[list[tuple[str, bool]]]:
    """The uncounted moves as (uid, departs): in the order of their proof, then of first word."""
    moves = [(min(s.admitted, s.gone), s.arrived, s.uid, False) for s in stays if not s.counted]
    moves += [(stay.gone, stay.leaving, stay.uid, True) for stay in stays if stay.departs]
    by_proof = sorted(moves, key=lambda move: move[:2])
    yield [move[2:] for move in by_proof]
    by_first_word = sorted(moves, key=lambda move: move[1])
    if by_first_word != by_proof:
        yield [move[2:] for move in by_first_word]


def _cut_of(moves: Sequence[tuple[str, bool]]) -> Cut:
    return Cut(
        frozenset(uid for uid, departs in moves if not departs),
        frozenset(uid for uid, departs in moves if departs),
    )


def _prefixes(stays: Sequence[Stay]) -> Iterator[Cut]:
    for moves in _timelines(stays):
        for length in range(len(moves), -1, -1):
            yield _cut_of(moves[:length])


def _shuffles(stays: Sequence[Stay]) -> Iterator[Cut]:
    """Prefixes that lack some of the moves just before their last."""
    for moves in _timelines(stays):
        for last in range(len(moves) - 1, max(0, len(moves) - 1 - _SHUFFLE_DEPTH), -1):
            start = max(0, last - _SHUFFLE_WIDTH)
            for size in range(last - start):
                for kept in combinations(moves[start:last], size):
                    yield _cut_of([*moves[:start], *kept, moves[last]])


def _early_leavers(stays: Sequence[Stay]) -> Iterator[Cut]:
    """Any of the first departures, however many pods came in between: each takes its own time."""
    moves = next(_timelines(stays))
    arrivals = [move for move in moves if not move[1]]
    departures = [move for move in moves if move[1]][:_SHUFFLE_WIDTH]
    for length in range(min(len(arrivals), _SHUFFLE_DEPTH) + 1):
        for size in range(1, len(departures) + 1):
            for left in combinations(departures, size):
                yield _cut_of([*arrivals[:length], *left])


def _shortfall(cut: Cut, stays: Sequence[Stay], reading: Reading, model: Model) -> list[int]:
    """For each resource, what the cut's pods pin less what the NRT shows in use."""
    pinned = [shown_total(model, stay.demand) for stay in stays if cut.holds(stay)]
    layout = reading.zones.layout
    return [
        sum(each[row] for each in pinned) - sum(layout.allocatable[row]) + sum(free)
        for row, free in enumerate(reading.zones.free)
        if layout.resources[row] in model.managed
    ]


def _without_passers(cut: Cut, present: frozenset[str]) -> Cut:
    """A pod that has come and gone looks just like one that is yet to come."""
    passers = cut.arrived & cut.departed & present
    return Cut(cut.arrived - passers, cut.departed - passers)


def _without_latecomers(cut: Cut, stays: Sequence[Stay], reading: Reading, model: Model) -> Cut:
    """The kubelet lists a pod a moment before it gives it anything."""
    if max(_shortfall(cut, stays, reading, model), default=0) <= 0:
        return cut
    late = {stay.uid for stay in stays if stay.admitted > reading.earliest and cut.holds(stay)}
    return cut._replace(arrived=cut.arrived - late)


def _by_time(stays: Sequence[Stay], reading: Reading, overdue: float) -> Cut:
    arrived = frozenset(
        stay.uid
        for stay in stays
        if not stay.counted
        and stay.arrived <= reading.latest
        and stay.admitted <= (overdue if reading.may_be_late else max(reading.earliest, overdue))
    )
    departed = frozenset(
        stay.uid
        for stay in stays
        if stay.gone <= reading.latest
        or (stay.leaving <= reading.latest and (stay.counted or stay.uid in arrived))
    )
    return Cut(arrived, departed)


def _proven(cuts: Iterable[Cut], stays: Sequence[Stay]) -> Iterator[Cut]:
    """In the totals, a pod that comes can pass for one that goes, so take no move on trust."""
    pinning = [stay for stay in stays if stay.demand.pins_anything]
    if not any(stay.departs for stay in pinning):
        return iter(cuts)
    unproven = Cut(
        frozenset(stay.uid for stay in pinning if min(stay.admitted, stay.gone) == NEVER),
        frozenset(stay.uid for stay in pinning if stay.gone == NEVER),
    )
    return (cut for cut in cuts if not cut.overlaps(unproven))


def _with_bystanders(cut: Cut, timed: Cut, stays: Sequence[Stay], model: Model) -> Cut:
    """Totals say nothing of pods that pin nothing, so those go by time."""
    idle = {stay.uid for stay in stays if not any(shown_total(model, stay.demand))}
    return Cut(
        *(
            (by_totals - idle) | (by_time & idle)
            for by_totals, by_time in zip(cut, timed, strict=True)
        )
    )


def _moves_before(stays: Sequence[Stay], moment: float) -> Cut:
    return Cut(
        frozenset(stay.uid for stay in stays if not stay.counted and stay.settled <= moment),
        frozenset(stay.uid for stay in stays if stay.gone <= moment),
    )


def _moves_after(stays: Sequence[Stay], moment: float) -> Cut:
    return Cut(
        frozenset(stay.uid for stay in stays if stay.settled > moment),
        frozenset(stay.uid for stay in stays if stay.gone > moment),
    )


def _plus(cut: Cut, more: Cut) -> Cut:
    return Cut(cut.arrived | more.arrived, cut.departed | more.departed)
