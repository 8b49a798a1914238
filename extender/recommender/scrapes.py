"""A node's use less its pods', from the raw samples of node-exporter and cAdvisor.

PromQL cannot subtract the two. cAdvisor reads each cgroup at a moment of its own, and never reports
what a pod used after its last sample. On a busy node either error is many times the system's use.
So the pods' use is worked out for the moments at which the node was read, with its likely error.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import fmean

from extender.recommender.cgroups import IDLE_CORES, USUAL_AGE, Cgroup, Cgroups, Period, Points
from extender.recommender.differences import FEWEST_READINGS, Difference, Unseen
from extender.recommender.summaries import RATE_WINDOW, latest_level, mean_rate
from extender.recommender.usage import USUAL_SWING, Sample, Unknown
from policies.resources import CPU, ONE_CPU

SPAN = RATE_WINDOW + 120  # what to read: cAdvisor's samples must enclose the node's
STARTS_SPAN = SPAN + 90  # a pod that started earlier may still have been running
STEP = 30  # node-exporter's samples are needed no more often

_SHORTEST_RATE = 120
_FLOOD = SPAN // 10  # with more unseen pods than this, some are always running
_READ_JITTER = 0.05  # between a scrape's timestamp and node-exporter's reading
_AGE_JITTER = 5  # around USUAL_AGE
_SANDBOX_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Scrapes:
    resource: str
    node: Points  # busy seconds, or bytes in use
    series: Sequence[Points]  # the same for each pod, or for the one cgroup that holds all
    each_pod: bool
    started: Points = ()  # the kubelet's count of the pods that it has started

    def system_use(self, capacity: int, now: float) -> Sample | Unknown:
        moments = self._enclosed(now)
        if self.resource != CPU and len(moments) >= FEWEST_READINGS:
            differences = self._memory(moments)
            sample = latest_level(differences, self.resource, capacity, now)
        elif self.resource == CPU and moments and moments[-1][0] - moments[0][0] >= _SHORTEST_RATE:
            differences = self._cpu(moments)
            sample = mean_rate(differences, capacity, now)
        else:
            return Unknown("the series are too young, or have too few samples")
        # Without the kubelet's count, pods that are never sampled leave no trace.
        uncounted = self.each_pod and not self._counted
        # Pods that vary can hide a change between rare samples, and then no error shows it.
        varying = max(each.whole_error for each in differences) > (USUAL_SWING - 1) * sample.use
        rare = self._cgroups.usual_gap > 1.5 * STEP
        return sample._replace(rough=True) if uncounted or (rare and varying) else sample

    def _memory(self, node: Points) -> list[Difference]:
        """Bytes at each of the node's samples."""
        cgroups, differences = self._cgroups, []
        periods = self._unseen_periods(_shows_size)
        for at, used in node:
            pods = cgroups.total(at)
            # Under the scraper's timestamps, what a pod holds now may only show a little later.
            later = cgroups.total(min(at + USUAL_AGE, cgroups.end)) if cgroups.even else pods
            guess, guess_error = self._held_after_last_samples(at)
            ahead = max(0, later.value - pods.value)
            use, unseen = used - pods.value - ahead - guess, self._unseen(periods, at, at)
            shift = abs(pods.slope) * cgroups.skew + abs(later.value - pods.value)
            error = math.hypot(pods.error, shift, guess_error)
            differences.append(Difference(at, at, use, error, unseen, guessed=ahead))
        return differences

    def _cpu(self, node: Points) -> list[Difference]:
        """Millicores from each of the node's samples to the next."""
        cgroups, differences = self._cgroups, []
        periods = self._unseen_periods(_shows_rate)
        moments = [(at, *self._outside(at, busy)) for at, busy in node]
        skew = _AGE_JITTER if cgroups.aged else cgroups.skew
        for (begin, before, cores0, error0), (end, after, cores1, error1) in pairwise(moments):
            unit = ONE_CPU / (end - begin)
            guess, error = self._used_after_last_samples(begin, end)
            differences.append(
                Difference(
                    begin,
                    end,
                    use=(after - before - guess) * unit,
                    error=error * unit,
                    # The counter of all pods misses none.
                    unseen=self._unseen(periods, begin, end) if self.each_pod else Unseen.NONE,
                    edges=(error0 * unit, error1 * unit),
                    shift=skew * (cores1 - cores0) * unit,
                    guessed=guess * unit,
                )
            )
        return differences

    def _outside(self, at: float, busy: float) -> tuple[float, float, float]:
        """The node's CPU seconds less the pods', the pods' cores, and the error of the first."""
        cgroups = self._cgroups
        pods = cgroups.total(at)
        ended = sum(each.points[-1][1] for each in cgroups.ended if each.last < at)
        errors = [pods.error, pods.slope * _READ_JITTER]
        if cgroups.aged:
            running = (each for each in cgroups.each if each.first < at <= each.last)
            errors += [fmean(each.slopes) * _AGE_JITTER for each in running]
        return busy - pods.value - ended, pods.slope, math.hypot(*errors)

    def _held_after_last_samples(self, at: float) -> tuple[float, float]:
        """The bytes of pods that probably still run, and their error."""
        cgroups = self._cgroups
        guess = error = 0.0
        for each in cgroups.ended:
            if each.last < at < each.last + cgroups.reach:
                gone = min(max((at - each.last) / cgroups.tail, 0.05), 0.95)  # a probability
                guess += each.points[-1][1] if gone < 0.5 else 0
                error += max(size for _, size in each.points[-3:]) * math.sqrt(gone * (1 - gone))
        return guess, error

    def _used_after_last_samples(self, begin: float, end: float) -> tuple[float, float]:
        """The CPU seconds that no sample holds, and their error."""
        cgroups = self._cgroups

        def expected_run(since: float) -> float:
            since = min(max(since, 0), cgroups.tail)
            return since - since**2 / cgroups.tail / 2

        guess, errors = 0.0, []
        for each in cgroups.ended:
            overlap = min(end, each.last + cgroups.reach) - max(begin, each.last)
            if overlap > 0:
                rates = each.slopes or each.lines[1:2]
                seconds = expected_run(end - each.last) - expected_run(begin - each.last)
                guess += rates[-1] * seconds
                errors.append(max(rates) * overlap / math.sqrt(12))  # as of a uniform variable
        # Pods that end together are off together, the more so if they are sampled together.
        return guess, max(math.hypot(*errors), sum(errors) * (1 if cgroups.even else 0.5))

    @cached_property
    def _cgroups(self) -> Cgroups:
        return Cgroups(self.series, counters=self.resource == CPU)

    @cached_property
    def _counted(self) -> bool:
        return len(self.started) > 1 and self._cgroups.end - self.started[-1][0] < 3 * STEP

    def _enclosed(self, now: float) -> Points:
        """The node's samples for which the pods' samples and the kubelet's count are in."""
        begin, end = self._cgroups.begin, self._cgroups.end
        if self.each_pod and self.resource == CPU:
            # A pod whose last sample is too old to be read may have run on.
            begin = max(begin, now - SPAN + self._cgroups.reach)
        if self._counted:
            end = min(end, self.started[-1][0])
        apart = 0.9 * min(STEP, 2 * self._cgroups.gap)  # closer ones would share their errors
        points: list[tuple[float, float]] = []
        for point in reversed(self.node):
            if begin <= point[0] <= end and (not points or points[-1][0] - point[0] > apart):
                points.append(point)
        return points[::-1]

    def _unseen_periods(self, shows_use: Callable[[Cgroup], bool]) -> list[Period]:
        """When pods may have run whose use no sample shows."""
        if not self.each_pod:
            return []
        cgroups = self._cgroups
        brief = [each for each in cgroups.ended if each.new and not shows_use(each)]
        tails = [(each.last - 2 * cgroups.skew, each.last + cgroups.reach) for each in brief]
        # With nothing to count them, others like them may have no sample at all.
        others = [(-math.inf, math.inf)] if brief and not self._counted else []
        return [*tails, *others, *cgroups.outages(), *cgroups.unsampled(self.started)]

    def _unseen(self, periods: list[Period], begin: float, end: float) -> Unseen:
        if any(since < end and begin < until for since, until in periods):
            return Unseen.MANY if len(periods) > _FLOOD else Unseen.LIKELY
        cgroups = self._cgroups
        ending = any(
            each.last < end and begin < each.last + cgroups.reach for each in cgroups.ended
        )
        return Unseen.POSSIBLE if ending or not self._counted else Unseen.NONE


def _shows_rate(pod: Cgroup) -> bool:
    """Whether it had done starting. An idle sandbox says nothing of what it does next."""
    return len(pod.slopes) > 1 and pod.slopes[-2] > max(IDLE_CORES, pod.slopes[-1] / 2)


def _shows_size(pod: Cgroup) -> bool:
    return len(pod.slopes) > 1 and min(size for _, size in pod.points[-3:-1]) > _SANDBOX_BYTES


def needs_each_pod(memory: Scrapes) -> bool:
    """Whether the sum moves so much that one pod's rise and another's end may hide in it."""
    levels = [value for points in memory.series for _, value in points]
    return max(levels) - min(levels) > (memory.node[-1][1] - levels[-1]) / 4
