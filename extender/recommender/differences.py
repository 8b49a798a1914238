"""The node's use less its pods', and which such differences can be taken for the system's."""

import math
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from extender.recommender.usage import USUAL_SWING
from policies.resources import CPU, MEMORY

FEWEST_READINGS = 3
_STEADY, _STEADY_FOR = 0.15, 4  # so close together, so many differences in a row
_NOISE = {CPU: 0.5, MEMORY: 0.15}  # how far the lowest few of the system's own lie apart
# Shares of the node. Where pods go unseen, more than this is theirs, however steady it is.
_PLAUSIBLE = {CPU: 0.1, MEMORY: 0.25}


class Unseen(IntEnum):
    """Whether a difference holds use of pods that no sample shows."""

    NONE = 0
    POSSIBLE = 1  # a pod ended, or nothing counts the pods that start
    LIKELY = 2
    MANY = 3


class Difference(NamedTuple):
    """The node less its pods, from `begin` to `end`. Errors are standard deviations."""

    begin: float
    end: float
    use: float
    error: float
    unseen: Unseen = Unseen.NONE
    guessed: float = 0  # what was taken off for pods' use that no sample of that time shows
    # For the rate of a counter:
    edges: tuple[float, float] = (0, 0)  # errors that the neighbours have with the other sign
    shift: float = 0  # the error, with its sign, if the pods' timestamps are all off

    @property
    def whole_error(self) -> float:
        return math.hypot(self.error, *self.edges, self.shift)

    @property
    def most(self) -> float:
        return self.use + 2 * self.whole_error

    @property
    def least(self) -> float:
        return self.use - 2 * self.whole_error


class Believed(NamedTuple):
    differences: list[Difference]
    rough: bool  # what was left out may be the system's, or what stays may hold small pods


def believed(differences: Sequence[Difference], resource: str, capacity: int) -> Believed:
    """Leaves out those that are high while a pod may have gone unseen."""
    plausible = _PLAUSIBLE[resource] * capacity
    clear = [each for each in differences if each.unseen < Unseen.LIKELY]
    known = _known_level(differences, clear, resource, plausible)
    # No pod stays unseen for long.
    runs = _runs(clear, FEWEST_READINGS)
    lasting = max((min(each.least for each in run) for run in runs), default=0)
    limits = {
        Unseen.NONE: math.inf,
        Unseen.POSSIBLE: max(max(known, 0) + plausible / 2, USUAL_SWING * lasting),
        Unseen.LIKELY: USUAL_SWING * known,
        Unseen.MANY: -math.inf,
    }
    below = [each for each in differences if each.least <= limits[each.unseen]]
    # A guess that is in most of them does not average out.
    guessed = median(each.guessed - abs(each.use) / 10 for each in differences) > 0
    return Believed(
        # The error of a pod that was hardly seen is itself a guess, so it cannot excuse much.
        # A lower limit would cut off the swings of a jumpy system, which look the same.
        [each for each in below if each.unseen < Unseen.LIKELY or each.use <= 1.4 * known],
        rough=guessed or len(below) < len(differences) or len(clear) < 0.8 * len(differences),
    )


def _known_level(
    differences: Sequence[Difference], clear: Sequence[Difference], resource: str, plausible: float
) -> float:
    """The most that the system is known to use, or -inf."""
    # Large pods that come and go would scatter the differences, so steady ones hold none.
    levels = []
    changes = [abs(b.use - a.use) / max(a.use, b.use, 1) for a, b in pairwise(differences)]
    if changes and median(changes) < _STEADY / 2:  # else a run may be steady by chance
        steady = (run for run in _runs(differences, _STEADY_FOR) if _lie_within(_STEADY, run))
        levels = [median(each.use for each in run) for run in steady]
    # The lowest hold no pod either, unless some always run. Then they seldom lie close together.
    lowest = sorted(differences, key=lambda each: each.most)[:_STEADY_FOR]
    large_pods = max(each.least for each in differences) > plausible
    if _lie_within(_STEADY / 2 if large_pods else _NOISE[resource], lowest):
        levels.append(min(each.use for each in lowest))
    levels = [level for level in levels if level < plausible]
    if len(clear) >= min(FEWEST_READINGS, len(differences)):
        best = sorted(clear, key=lambda each: each.whole_error)
        del best[max(FEWEST_READINGS, len(best) // 2) :]
        levels.append(median(each.use - each.whole_error for each in best))
    return max(levels, default=-math.inf)


def _lie_within(share: float, run: Sequence[Difference]) -> bool:
    lowest = min(each.use for each in run)
    close = (max(each.use - lowest, each.whole_error) <= share * lowest for each in run)
    return len(run) == _STEADY_FOR and all(close)


def _runs(differences: Sequence[Difference], length: int) -> list[Sequence[Difference]]:
    return [differences[index : index + length] for index in range(len(differences) - length + 1)]
