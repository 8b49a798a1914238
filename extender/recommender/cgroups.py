"""What cAdvisor's samples of one node's cgroups tell about the times between them."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median_low
from typing import NamedTuple

Points = Sequence[tuple[float, float]]  # time and value, oldest first
Period = tuple[float, float]

USUAL_AGE = 8  # of cAdvisor's reading, when it is scraped
IDLE_CORES = 0.01
_HOUSEKEEPING = 10  # cAdvisor reads a cgroup every 10 to 20 seconds
_CLOCK_SKEW = 1.5  # between the node and the scraper
_CGROUP_LEAD = 4  # a pod has its cgroup before the kubelet counts it, and their clocks may differ
_CHANCE = 20  # a line that fits so many times better than usual does not do so by chance
_MOST_STARTS = 1000  # between two scrapes; a counter can be wrong


class Total(NamedTuple):
    """The sum of the cgroups at one moment."""

    value: float
    slope: float
    error: float  # a standard deviation


class Cgroup:
    def __init__(self, points: Points, gap: float, new: bool) -> None:
        (self.first, start), self.last = points[0], points[-1][0]
        self.new = new
        self.highest = max(value for _, value in points)
        self.slopes = _slopes(points)
        self.usual_turn = median_low([abs(b - a) for a, b in pairwise(self.slopes)] or [0])
        # One more line leads up to the first sample. That of a new pod starts at nothing.
        # Another's copies the second line, as a copy of the first would seem to confirm that one.
        lead = self.slopes[:2][-1] if self.slopes and not new else start / gap
        self.points = [(self.first - gap, start - lead * gap), *points]
        self.lines = [0, lead, *self.slopes, 0]


class Cgroups:
    def __init__(self, series: Sequence[Points], counters: bool) -> None:
        self._counters = counters
        gaps = [b[0] - a[0] for points in series for a, b in pairwise(points)] or [math.inf]
        usual = self.usual_gap = median_low(gaps)
        gaps = [gap for gap in gaps if gap <= 1.5 * usual + _HOUSEKEEPING]  # the rest are outages
        # cAdvisor's own timestamps are uneven. Even ones are the scraper's, often on older values.
        self.even = sum(abs(gap - usual) < usual / 100 for gap in gaps) > len(gaps) / 2
        self.aged = counters and self.even and _rates_jump(series)
        if self.aged:
            series = [[(at - USUAL_AGE, value) for at, value in points] for points in series]
        self.skew = 0 if self.even else _CLOCK_SKEW
        self.gap = usual if self.even else max(gaps)
        # A pod runs on after its last sample for any time up to `tail`, and never beyond `reach`.
        late = self.aged or not self.even  # its last reading may not have been scraped
        self.tail = fmean(gaps) * (1.5 if late else 1)
        self.reach = self.gap + _HOUSEKEEPING * (late + self.aged)
        # From `begin` to `end`, every running pod has an earlier and a later sample.
        firsts, lasts = [points[0][0] for points in series], [points[-1][0] for points in series]
        oldest, newest, slack = min(firsts), max(lasts), 0.98 * self.gap
        self.begin = max(first for first in firsts if first <= oldest + slack)
        self.end = min(last for last in lasts if last >= newest - slack) - 2 * self.skew
        self.each = [Cgroup(points, self.gap, new=points[0][0] > self.begin) for points in series]
        self.ended = [each for each in self.each if each.last < self.end]

    def total(self, at: float) -> Total:
        """By a line between each cgroup's samples. Those past their last one are left out."""
        value = slope = squares = from_earlier = from_later = from_flat = 0.0
        for each in self.each:
            if not each.points[0][0] < at <= each.last:
                continue
            index = bisect_left(each.points, (at,)) - 1
            (begin, start), (end, _) = each.points[index : index + 2]
            earlier, own, later = each.lines[index : index + 3]
            value += start + own * (at - begin)
            slope += own
            # The line is about right if it continues the one before or after it, or is flat.
            turns = abs(own - earlier), abs(own - later)
            hidden = max(turns) if self._counters else abs(own)  # it may only seem to
            least = min(*turns, abs(own))
            turn = max(least, hidden / 4, each.usual_turn)
            # Between two low levels, a container may have run and ended.
            if self._counters or start > each.highest / 2:
                turn = min(turn, _CHANCE * least)
            distance = math.sqrt((at - begin) * (end - at)) + self.skew
            squares += (turn * distance) ** 2
            from_earlier += (own - earlier) * distance
            from_later += (own - later) * distance
            from_flat += own * distance
        # Errors partly cancel, unless the pods move together.
        together = min(abs(from_earlier), abs(from_later), abs(from_flat))
        return Total(value, slope, max(math.sqrt(squares), together))

    def outages(self) -> list[Period]:
        stamps = sorted({at for each in self.each for at, _ in each.points[1:]})
        return [(a, b) for a, b in pairwise(stamps) if b - a > 1.5 * self.gap]

    def unsampled(self, started: Points) -> list[Period]:
        """When each pod may have run that the kubelet counted, and that has no series."""
        firsts = sorted(each.first + USUAL_AGE * self.aged for each in self.each)
        taken = sum(not each.new for each in self.each)
        periods = []
        for (begin, before), (end, after) in pairwise(started):
            count = max(0, int(after - before))
            taken = max(taken, bisect_left(firsts, begin - _CGROUP_LEAD))
            latest = min(end + self.gap, started[-1][0])  # a later pod may not be counted yet
            found = max(0, bisect_right(firsts, latest) - taken)
            taken += min(count, found)
            # It may be one of an earlier period, which took a series of this one.
            periods += [(begin - self.gap, end + self.reach)] * min(count - found, _MOST_STARTS)
        return periods


def _slopes(points: Points) -> list[float]:
    return [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(points)]


def _rates_jump(series: Sequence[Points]) -> bool:
    """Values of uneven age under even timestamps make even a steady pod's rate jump."""
    busy = ([rate for rate in _slopes(points) if rate > IDLE_CORES] for points in series)
    jumps = sorted(abs(b - a) / a for rates in busy for a, b in pairwise(rates))
    return len(jumps) > 2 and jumps[1] > 1e-4 and median_low(jumps) > 0.02
