"""Averages a node's noisy samples over as many rounds as it takes."""

import math
from typing import NamedTuple

from extender.recommender.usage import NEGLIGIBLE_ERROR, USUAL_SWING, Sample

_INDEPENDENT_AFTER = 300  # samples that are closer share their data
_DRIFT = 0.02  # how far system use moves in that time, as a share of itself
_ODD, _CHANGE, _BEYOND_DOUBT = 2, 3, 10  # standard deviations between a sample and the average
_CONFIDENCE = 3.5  # of the bounds; high, because a figure that was once too high stays as the peak
_TOLERANCE = 0.2  # as a share of the use


class Average(NamedTuple):
    use: float
    error: float  # a standard deviation
    at: float
    rising_since: float = math.inf  # the samples since then were higher, and left out

    @property
    def bounds(self) -> tuple[float, float]:
        """They meet once the average is known well enough."""
        margin = max(0, _CONFIDENCE * self.error - _TOLERANCE * abs(self.use))
        return self.use - margin, self.use + margin


def averaged(before: Average | None, sample: Sample, *, may_wait: bool = False) -> Average:
    """A Kalman filter, which starts again when the use has clearly changed.

    With `may_wait`, an odd rise counts only once it has lasted.
    """
    if before is None or sample.error <= NEGLIGIBLE_ERROR * abs(sample.use):
        return Average(sample.use, sample.error, sample.at)
    periods = max(0, sample.at - before.at) / _INDEPENDENT_AFTER
    variance = before.error**2 + (_DRIFT * before.use) ** 2 * periods
    deviations = abs(sample.use - before.use) / math.sqrt(variance + sample.error**2)
    # If falls waited too, an average that is too high would hear only the samples that agree.
    rising = may_wait and sample.use > before.use
    since = min(before.rising_since, sample.at)
    if rising and _ODD < deviations < _BEYOND_DOUBT and sample.at - since < _INDEPENDENT_AFTER:
        # One reading whose error was put too low is in all rates of a period.
        return before._replace(rising_since=since)
    if deviations > _CHANGE:
        return Average(sample.use, USUAL_SWING * sample.error, sample.at)  # it may be an outlier
    weight = variance * min(1, periods)
    gain = weight / (weight + sample.error**2)
    use = before.use + gain * (sample.use - before.use)
    return Average(use, math.sqrt((1 - gain) * variance), sample.at)
