"""One node's system use, from the raw samples of node-exporter and cAdvisor.

PromQL cannot subtract the two. cAdvisor reads each cgroup at a moment of its own, and never reports
what a pod used after its last sample. On a busy node either error is many times the system's use.
So the pods' use is bounded at the moments at which the node was read.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from statistics import median_low
from typing import NamedTuple

from extender.recommender.bounds import (
    FEWEST_READINGS,
    USUAL_SWING,
    Between,
    Bounds,
    add_up,
    second_highest_low,
    sustained,
)

Points = Sequence[tuple[float, float]]  # time and value, oldest first

RATE_WINDOW = 300
SPAN = RATE_WINDOW + 120  # what to read: cAdvisor's samples must enclose the node's
_SHORTEST_RATE = 120
_MEMORY_READINGS = 10
_HOUSEKEEPING = 10  # cAdvisor's shortest interval
_CGROUP_LEAD = 2  # a pod has its cgroup before the kubelet counts it as started
_READ_DELAY = 0.1  # between a scrape's timestamp and the exporter's reading of the counters
# A pod that uses less has only its sandbox, so its samples say nothing of what it does next.
_IDLE_CORES, _IDLE_BYTES = 0.01, 4 * 2**20


@dataclass(frozen=True)
class Scrapes:
    node: Points  # busy seconds, or bytes in use
    cgroups: Sequence[Points]  # the same for each pod, or for the one cgroup that holds all
    each_pod: bool
    started: Points = ()  # the kubelet's count of the pods that it has started

    @cached_property
    def _gaps(self) -> list[float]:
        return [b[0] - a[0] for points in self.cgroups for a, b in pairwise(points)]

    @cached_property
    def gap(self) -> float:
        """The longest wait for a cgroup's next sample."""
        return max(self._gaps, default=math.inf)

    @cached_property
    def reach(self) -> float:
        """How long a pod can run without a sample: its last one may never have been scraped."""
        return self.gap + min(self.gap - min(self._gaps, default=0), _HOUSEKEEPING)

    @cached_property
    def lag(self) -> float:
        """How much older than its timestamp a value may be, if the scraper set the timestamps."""
        usual = median_low(self._gaps or [0])
        even = sum(abs(gap - usual) < usual / 100 for gap in self._gaps) > len(self._gaps) / 2
        return min(2 * _HOUSEKEEPING, 2 * self.gap) if even else 0

    @cached_property
    def enclosed(self) -> Points:
        """The node's samples for which every running pod has an earlier and a later one."""
        margin = self.gap if self.each_pod else 0
        first = min(points[0][0] for points in self.cgroups) + margin
        last = max(points[-1][0] for points in self.cgroups) - max(margin, self.lag)
        return [point for point in self.node if first <= point[0] <= last]

    @cached_property
    def starts(self) -> list[tuple[float, float, int]]:
        """The periods in which the kubelet started pods, and how many."""
        return [(a[0], b[0], int(b[1] - a[1])) for a, b in pairwise(self.started) if b[1] > a[1]]

    @cached_property
    def unseen_starts(self) -> list[tuple[float, float]]:
        """The periods in which a pod may have started that has no sample at all."""
        if not self.each_pod:
            return []
        firsts = sorted(points[0][0] for points in self.cgroups)
        taken = bisect_right(firsts, firsts[0] + self.gap)  # these pods may be old
        periods = []
        for begin, end, count in self.starts:
            taken = max(taken, bisect_left(firsts, begin - _CGROUP_LEAD))
            found = max(0, bisect_right(firsts, end + self.gap) - taken)
            taken += min(count, found)
            if found < count:  # or one of an earlier period, which took a series of this one
                periods.append((begin - self.gap, end))
        return periods

    def unseen_pod_near(self, begin: float, end: float) -> bool:
        return any(a <= end and begin <= b + self.reach for a, b in self.unseen_starts)


def memory_use(scrapes: Scrapes) -> Bounds | None:
    """Bytes, or None if the series are too young."""
    readings = []
    for at, used in scrapes.enclosed[-_MEMORY_READINGS:]:
        pods = [add_up(_levels(scrapes, at + lag)) for lag in {0, scrapes.lag / 2, scrapes.lag}]
        least, most = min(each.low for each in pods), max(each.high for each in pods)
        unseen = math.inf if scrapes.unseen_pod_near(at, at) else _unsampled_bytes(scrapes, at)
        readings.append(Bounds(used - most - unseen, used - least))
    if len(readings) < FEWEST_READINGS:
        return None
    if not scrapes.starts and all(high <= low * USUAL_SWING for low, high in readings):
        readings = readings[-FEWEST_READINGS:]  # pods are calm, so a rise may show sooner
    lasting, reached = sustained(readings), second_highest_low(readings)
    if reached > lasting.high + abs(lasting.high) * (USUAL_SWING - 1):
        return Bounds(-math.inf, reached)  # use is changing, or pods went unseen
    return lasting.settled()


def needs_each_pod(memory: Scrapes) -> bool:
    """Whether the sum moves so much that one pod's rise and another's end may hide in it."""
    levels = [value for points in memory.cgroups for _, value in points]
    return max(levels) - min(levels) > (memory.node[-1][1] - levels[-1]) * (USUAL_SWING - 1)


def _levels(scrapes: Scrapes, at: float) -> Iterator[Between]:
    for points in scrapes.cgroups:
        index = bisect_left(points, (at,))
        if index == len(points):
            continue
        t1, after = points[index]
        if t1 == at:
            yield Between(after, after, after)
        elif index:
            t0, before = points[index - 1]
            yield Between(before + (after - before) * (at - t0) / (t1 - t0), before, after)
        elif t1 - at < scrapes.reach:
            yield Between(0, 0, after)


def _unsampled_bytes(scrapes: Scrapes, at: float) -> float:
    """The most that pods past their last sample may still hold."""
    total = 0.0
    for points in scrapes.cgroups:
        last = points[-1][0]
        if last - scrapes.lag < at < last + scrapes.reach:
            recent = [value for _, value in points[-3:]]
            if len(recent) < 3 or min(recent) < _IDLE_BYTES:
                return math.inf
            total += max(recent) + max(0, *_slopes(points[-3:])) * (at + scrapes.lag - last)
    return total


class _Stretch(NamedTuple):
    """The system's CPU seconds between two of the node's samples."""

    begin: float
    end: float
    low: float
    high: float

    @property
    def seconds(self) -> float:
        return self.end - self.begin

    @property
    def doubt(self) -> float:
        return (self.high - self.low) / self.seconds


def cpu_use(scrapes: Scrapes) -> Bounds | None:
    """Cores, over those parts of the window that are best known. None if series are too young."""
    node = [
        point for point in scrapes.enclosed if point[0] >= scrapes.enclosed[-1][0] - RATE_WINDOW
    ]
    if not node or node[-1][0] - node[0][0] < _SHORTEST_RATE:
        return None
    # A pod's counter covers its whole life, so only the two ends of a stretch are in doubt.
    outside = {}
    lag = scrapes.lag if scrapes.lag and _all_rates_jump(scrapes) else 0
    for at, busy in node:
        pods = add_up(_counts(scrapes, at))
        most = add_up(_counts(scrapes, at + lag)).high if lag else pods.high
        outside[at] = Bounds(busy - most, busy - pods.low)
    delay = _READ_DELAY * _slopes([node[0], node[-1]])[0]

    def stretch(begin: float, end: float, unseen: float) -> _Stretch:
        low, high = outside[end].low - outside[begin].high, outside[end].high - outside[begin].low
        return _Stretch(begin, end, low - unseen - delay, high + delay)

    unseen = {(a, b): _unsampled_seconds(scrapes, a, b + lag) for a, b in pairwise(outside)}
    steps = [stretch(*pair, seconds) for pair, seconds in unseen.items()]
    lowest = min(step.high / step.seconds for step in steps)
    for step in steps:
        pair = step.begin, step.end
        # A pod may have ended with a burst, or have gone unseen in spite of the kubelet's count.
        suspect = unseen[pair] or (scrapes.each_pod and (scrapes.starts or not scrapes.started))
        if suspect and step.low / step.seconds > lowest + abs(lowest) * (USUAL_SWING - 1):
            unseen[pair] = math.inf
    stretches = [
        stretch(begin, end, sum(each for (at, _), each in unseen.items() if begin <= at < end))
        for begin, end in combinations(outside, 2)
    ]
    return _best_known(stretches) or Bounds(-math.inf, max(0, lowest))


def _all_rates_jump(scrapes: Scrapes) -> bool:
    """Values of uneven age under even timestamps make even a steady pod's rate jump."""
    busy = [rates for rates in map(_slopes, scrapes.cgroups) if sum(rates[4:]) > _IDLE_CORES]
    return bool(busy) and all(
        median_low(abs(b - a) for a, b in pairwise(rates)) > median_low(rates) / 50
        for rates in busy
    )


def _best_known(stretches: list[_Stretch]) -> Bounds | None:
    ranked = sorted((each for each in stretches if each.low > -math.inf), key=lambda s: s.doubt)
    chosen: list[_Stretch] = []
    for each in ranked:
        apart = all(each.end <= other.begin or other.end <= each.begin for other in chosen)
        if apart and each.doubt <= 2 * ranked[0].doubt:
            chosen.append(each)
    if not chosen:
        return None
    seconds = sum(each.seconds for each in chosen)
    low, high = sum(each.low for each in chosen), sum(each.high for each in chosen)
    return Bounds(low / seconds, high / seconds).settled()


def _counts(scrapes: Scrapes, at: float) -> Iterator[Between]:
    for points in scrapes.cgroups:
        index = bisect_right(points, (at, math.inf))
        if not index:
            yield Between(0, 0, points[0][1] if points[0][0] - at < scrapes.reach else 0)
            continue
        t0, before = points[index - 1]
        if index == len(points) or t0 == at:
            yield Between(before, before, before)
            continue
        t1, after = points[index]
        likely = before + (after - before) * (at - t0) / (t1 - t0)
        if not scrapes.each_pod:  # many pods may have started and ended between two samples
            rates = _slopes(points[max(0, index - 3) : index + 3])
            most = max(0, *(abs(rate - (after - before) / (t1 - t0)) for rate in rates))
            doubt = 2 * most * min(at - t0, t1 - at)  # each rate is a mean, which hides swings
            yield Between(likely, max(before, likely - doubt), min(after, likely + doubt))
            continue
        # With no sample beyond, a pod may have been about to start, or have stopped.
        earlier = _slopes(points[index - 2 : index])[0] if index > 1 else 0
        later = _slopes(points[index : index + 2])[0] if index + 1 < len(points) else 0
        yield Between(
            likely,
            min(after, before + earlier * (at - t0)),
            max(before, after - later * (t1 - at)),
        )


def _unsampled_seconds(scrapes: Scrapes, begin: float, end: float) -> float:
    """The most that pods may have used in this time after their last sample."""
    if scrapes.unseen_pod_near(begin, end):
        return math.inf
    total = 0.0
    for points in scrapes.cgroups:
        last = points[-1][0]
        if (overlap := min(end, last + scrapes.reach) - max(begin, last)) > 0:
            rates = _slopes(points)
            if len(rates) < 2 or rates[-2] < max(_IDLE_CORES, rates[-1] / 2):  # still starting
                return math.inf
            total += max(rates) * overlap
    return total


def _slopes(points: Points) -> list[float]:
    return [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(points)]
