"""How much of one resource to hold back for the system on one node, from samples of its use.

Amounts are millicores or bytes, and times are seconds.
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from policies.resources import CPU, MEMORY

_MIB = 2**20
_PLAUSIBLE_SHARE = 0.9
# One sample may be a bad scrape, so alone it can multiply the remembered peak by this at most.
_UNCONFIRMED_GROWTH = 2
_RENEW_WITH_SHARE_LEFT = 1 / 3

DEFAULT_INTERVAL = 60
DEFAULT_LIFETIME = 30 * 60


class Fault(StrEnum):
    NOT_FINITE = "the sample is NaN or infinite"
    NEGATIVE = "the sample is negative: the pods seem to use more than the whole node"
    ABSURD = "the sample is absurd: no memory at all, or over 90% of the node's capacity"


class Size(NamedTuple):
    """A fixed amount plus a share of a node's capacity. Usually one of the two is 0."""

    amount: int = 0
    share: float = 0

    def on(self, capacity: int) -> int:
        return self.amount + int(self.share * capacity)


_DEFAULT_CEILING = Size(share=0.35)


@dataclass(frozen=True)
class Tuning:
    floor: Size
    dead_band: Size
    unit: int  # reservations are rounded up to this
    ceiling: Size = _DEFAULT_CEILING  # it wins over the floor
    margin: float = 0.1
    half_life: float = 6 * 3600


DEFAULT_TUNINGS = {
    CPU: Tuning(floor=Size(100), dead_band=Size(100), unit=10),
    MEMORY: Tuning(floor=Size(512 * _MIB), dead_band=Size(256 * _MIB), unit=_MIB),
}


class Estimate(NamedTuple):
    reserved: int  # what to hold back
    peak: float  # the highest recent use, fading towards the present one
    use: float  # the last sample
    at: float  # and its time


def find_fault(resource: str, use: float, capacity: int) -> Fault | None:
    if not math.isfinite(use):
        return Fault.NOT_FINITE
    if use < 0:
        return Fault.NEGATIVE
    if use > capacity * _PLAUSIBLE_SHARE or (resource == MEMORY and use == 0):
        return Fault.ABSURD
    return None


def use_within(before: Estimate | None, low: float, high: float) -> float:
    """Where pods' use is in doubt, the estimate moves only as far as the bounds force it."""
    return min(max(before.use if before else 0, low), high)


def observe(
    before: Estimate | None, use: float, at: float, capacity: int, tuning: Tuning
) -> Estimate:
    """The estimate after one more sample, which must have no fault."""
    ceiling = tuning.ceiling.on(capacity)
    floor = min(tuning.floor.on(capacity), ceiling)
    peak = min(use if before is None else _next_peak(before, use, at, tuning.half_life), ceiling)
    padded = math.ceil(max(peak, use) * (1 + tuning.margin) / tuning.unit) * tuning.unit
    wanted = min(max(padded, floor), ceiling)
    steady = (
        before is not None
        and max(use, floor) <= before.reserved <= ceiling
        and abs(wanted - before.reserved) <= tuning.dead_band.on(capacity)
    )
    return Estimate(before.reserved if before and steady else wanted, peak, use, at)


def _next_peak(before: Estimate, use: float, at: float, half_life: float) -> float:
    if use > before.peak:
        return min(use, max(before.use, before.peak * _UNCONFIRMED_GROWTH))
    return use + (before.peak - use) * math.exp2(-max(0, at - before.at) / half_life)


def capped_allocatable(allocatable: int, static: int, reserved: int) -> int:
    """Allocatable already lacks the static reservation, so only the excess is taken off."""
    return max(0, allocatable - max(0, reserved - static))


def renewal_due(expires: float | None, now: float, lifetime: float) -> bool:
    """Whether a cap is near its end, or would outlive by far the sample that it stands on."""
    return expires is None or not lifetime * _RENEW_WITH_SHARE_LEFT < expires - now <= 2 * lifetime
