"""What can be said of system use when the node and its pods are not read at the same moment."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_EXACT_WIDTH = 0.1
# System use moves by about this factor by itself. A larger jump may be a pod that was not seen.
USUAL_SWING = 1.3
FEWEST_READINGS = 3


class Bounds(NamedTuple):
    low: float  # -inf if a pod may have used any amount
    high: float

    def settled(self) -> "Bounds":
        """Bounds that are close become one value."""
        if self.high - self.low <= _EXACT_WIDTH * abs(self.high):
            middle = (self.low + self.high) / 2
            return Bounds(middle, middle)
        return self


class Between(NamedTuple):
    """A pod's figure at a moment between two of its samples."""

    likely: float
    by_earlier: float  # if it went on as before until that moment
    by_later: float  # if it had already changed


def add_up(pods: Iterable[Between]) -> Bounds:
    """The worst case for a few pods, or for many that move together. Noise in many cancels out."""
    total = earlier = later = 0.0
    above, below = [], []
    for likely, by_earlier, by_later in pods:
        total += likely
        first, second = by_earlier - likely, by_later - likely
        earlier += first
        later += second
        above.append(max(first, second, 0))
        below.append(-min(first, second, 0))
    return Bounds(
        total - min(sum(below), math.hypot(*below) - min(earlier, later, 0)),
        total + min(sum(above), math.hypot(*above) + max(earlier, later, 0)),
    )


def sustained(readings: Sequence[Bounds]) -> Bounds:
    """The use that lasted through all readings.

    A pod can go unseen and yet be in the node's figure, so no single reading is believed.
    """
    high = min(reading.high for reading in readings)
    return Bounds(min(high, second_highest_low(readings)), high)


def second_highest_low(readings: Sequence[Bounds]) -> float:
    return sorted(reading.low for reading in readings)[-2:][0]
