"""One sample of a node's system use, from a few minutes of differences."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, harmonic_mean, median, median_low

from extender.recommender.differences import FEWEST_READINGS, Difference, Unseen, believed
from extender.recommender.usage import NEGLIGIBLE_ERROR, USUAL_SWING, Sample
from policies.resources import CPU

RATE_WINDOW = 300
_USUAL_SPREAD = 0.2  # of the system's use from step to step, as a share of it
_MEDIAN_ERROR = 1.25  # times that of a mean
_LARGEST_ERROR = 0.025  # of the node. With more, even a small bias would outweigh the system


def latest_level(
    differences: Sequence[Difference], resource: str, capacity: int, at: float
) -> Sample:
    """The middle one of the last few that are well known, so that no single one is believed."""
    kept, rough = believed(differences, resource, capacity)
    if not (exact := _within(NEGLIGIBLE_ERROR, kept)):
        return usual_level(differences, resource, capacity, at)
    # Small pods can be in three readings in a row by chance.
    doubtful = all(each.unseen >= Unseen.LIKELY for each in exact[-FEWEST_READINGS:])
    del exact[: -FEWEST_READINGS * (2 if doubtful else 1)]
    use = min(median_low(each.use for each in exact), _most_that_lasted(differences, exact))
    return Sample(use, at, rough=rough)


def usual_level(
    differences: Sequence[Difference], resource: str, capacity: int, at: float
) -> Sample:
    """The median of those that are fairly well known, or else of all."""
    kept, rough = believed(differences, resource, capacity)
    good = _within(USUAL_SWING - 1, kept) if resource == CPU else []
    at_most = Sample(-math.inf, at, most=_most_that_lasted(differences, differences))
    if not good and len(kept) < min(FEWEST_READINGS, len(differences)):
        return at_most
    kept = good or kept
    use = median(each.use for each in kept)
    spread = 2 * median(abs(each.use - use) for each in kept)
    # A few may lie close together by chance, so their own errors count too.
    own = sorted(each.error for each in kept)[:FEWEST_READINGS]
    if _says_nothing(use, own[-1], capacity):
        return at_most
    # All of them are counted below, so the best few must not stand for the error of all.
    # One exact reading takes this mean to 0. Allowing for that leaves more figures too low.
    usual = max(median(own), harmonic_mean([each.error for each in kept]))
    error = max(spread, _MEDIAN_ERROR * usual) / math.sqrt(len(kept))
    return Sample(min(use, _most_that_lasted(differences, kept)), at, error=error, rough=rough)


def _most_that_lasted(differences: Sequence[Difference], chosen: Sequence[Difference]) -> float:
    since = (each.most + each.error for each in differences if each.end >= chosen[0].end)
    # A pod whose use has just fallen can outweigh the node. That bounds nothing.
    return min((most for most in since if most > 0), default=math.inf)


def _says_nothing(use: float, error: float, capacity: int) -> bool:
    return error > max(_LARGEST_ERROR * capacity, _USUAL_SPREAD * use)


def _within(share: float, differences: Sequence[Difference]) -> list[Difference]:
    """Those whose error is at most this share of the use, if there are two or more."""
    best = sorted(differences, key=lambda each: each.error)[:FEWEST_READINGS]
    use = abs(median_low([each.use for each in best] or [0]))
    # Else two that are far too high would make their own errors look small.
    limit = share * min([use, *(abs(each.use) + each.error for each in best)])
    found = [each for each in differences if each.error <= limit]
    return found if len(found) > 1 else []


def mean_rate(differences: Sequence[Difference], capacity: int, at: float) -> Sample:
    """The mean over the rate's window, in which each step counts by how well it is known."""
    window = [each for each in differences if each.begin > differences[-1].end - RATE_WINDOW - 1]
    window = window or [differences[-1]]
    kept, rough = believed(differences, CPU, capacity)
    steps = [each for each in kept if each.begin >= window[0].begin]
    at_most = Sample(-math.inf, at, most=max(0, fmean(each.most for each in window)))
    if not steps:
        return at_most
    shares = _shares(steps)
    use = fmean([each.use for each in steps], shares)
    errors = [fmean([each.shift for each in steps], shares)]
    edges: dict[float, float] = {}
    for share, each in zip(shares, steps, strict=True):
        edges[each.begin] = edges.get(each.begin, 0) - share * each.edges[0]
        edges[each.end] = share * each.edges[1]
        # A burst of the system's counts for too much if the other steps count for little.
        burst = (share - 1 / len(window)) * max(0, each.least - use)
        errors += [share * each.error, share * each.shift / 2, burst]
    rough |= fmean([each.guessed for each in steps], shares) > abs(use) / 2
    error = math.hypot(*errors, *edges.values())
    if _says_nothing(use, error, capacity):
        return at_most
    return Sample(use, at, error=error, rough=rough)


def _shares(steps: Sequence[Difference]) -> list[float]:
    """The weights that give the mean with the least error. Without errors, it is the plain mean.

    This is generalised least squares. Only neighbours share an error, so the Thomas algorithm
    solves it.
    """
    small = max(NEGLIGIBLE_ERROR * min(abs(each.use) for each in steps), 1)
    level = fmean([s.use for s in steps], [max(s.whole_error, small) ** -2 for s in steps])
    own = max(_USUAL_SPREAD * abs(level), 1) ** 2  # the variance of the system's use
    links = [a.edges[1] * b.edges[0] if a.end == b.begin else 0 for a, b in pairwise(steps)]
    pivots, weights = [own + steps[0].whole_error ** 2], [1.0]
    for each, link in zip(steps[1:], links, strict=True):
        weights.append(1 + link / pivots[-1] * weights[-1])
        # Only rounding can make the difference too small, after a counter's absurd jump.
        pivots.append(own + max(each.whole_error**2 - link**2 / pivots[-1], each.edges[1] ** 2))
    weights[-1] /= pivots[-1]
    for index in reversed(range(len(links))):
        weights[index] = (weights[index] + links[index] * weights[index + 1]) / pivots[index]
    return [weight / sum(weights) for weight in weights]
