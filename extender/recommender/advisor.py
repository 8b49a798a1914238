"""Turns each round of measurements into advice for each node."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from extender.errors import ClusterError, FieldError
from extender.objects.cap_annotation import STATE_ANNOTATION
from extender.recommender.average import Average, averaged
from extender.recommender.nodes import RESOURCES, Node
from extender.recommender.state import parse_state
from extender.recommender.usage import Key, Sample, Unknown, UsageSource
from policies.reservation import (
    Estimate,
    Tuning,
    capped_allocatable,
    find_fault,
    observe,
    use_within,
)
from policies.resources import CPU

# For this long an estimate stands on samples that do not contradict it, but say little.
_UNCONFIRMED_FOR = 2 * 3600
_ROUGH = 1.1  # the upper bound over the lower
_IN_DOUBT = "pods change too fast to tell their use from the system's"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Advice:
    node: Node
    estimates: Mapping[str, Estimate]  # old ones too, for resources that have a problem now
    problems: Mapping[str, str]  # why a resource was not measured in this round
    rough: frozenset[str] = frozenset()  # resources whose use is not well known

    @property
    def measured(self) -> dict[str, Estimate]:
        return {name: self.estimates[name] for name in RESOURCES if name not in self.problems}

    def cap(self, resource: str) -> int:
        node, reserved = self.node, self.estimates[resource].reserved
        return capped_allocatable(node.allocatable[resource], node.static(resource), reserved)


@dataclass
class _Track:
    """What earlier rounds showed of one resource of a node. A restart forgets it."""

    confirmed: float  # when a reading last bore the estimate out
    average: Average | None = None
    rough_peak: bool = False


class Advisor:
    def __init__(self, source: UsageSource, tunings: Mapping[str, Tuning]) -> None:
        self._source = source
        self._tunings = tunings
        self._estimates: dict[str, dict[str, Estimate]] = {}
        self._tracks: dict[Key, _Track] = {}
        self._history_read = False

    def advise(self, nodes: Sequence[Node], now: float) -> list[Advice]:
        readings = self._source.read(nodes, now)
        self._estimates = {
            node.name: self._estimates[node.name]
            if node.name in self._estimates
            else _remembered(node, now)
            for node in nodes
        }
        self._tracks = {key: self._tracks.get(key) or self._new_track(*key) for key in readings}
        if not self._history_read:
            self._replay_history(nodes, now)
        advice = []
        for node in sorted(nodes, key=lambda node: node.name):
            # Memory does not wait: that would hold back some true rises for half an hour.
            taken = {
                name: self._averaged(node, name, readings[node.name, name], may_wait=name == CPU)
                for name in RESOURCES
            }
            causes = {name: self._take(node, name, taken[name]) for name in RESOURCES}
            problems = {name: cause for name, cause in causes.items() if cause}
            rough = frozenset(
                name
                for name in RESOURCES
                if name not in problems
                and (_is_rough(taken[name]) or self._tracks[node.name, name].rough_peak)
            )
            advice.append(Advice(node, dict(self._estimates[node.name]), problems, rough))
        return advice

    def _new_track(self, node: str, resource: str) -> _Track:
        stored = self._estimates[node].get(resource)
        return _Track(confirmed=stored.at if stored else -math.inf)

    def _replay_history(self, nodes: Sequence[Node], now: float) -> None:
        """Catch up on the time before the start. One try: the queries are heavy, and optional."""
        self._history_read = True
        by_name = {node.name: node for node in nodes}
        try:
            for (name, resource), samples in self._source.history(nodes, now):
                node, known = by_name[name], self._estimates[name].get(resource)
                for sample in samples:
                    if known is None or sample.at > known.at:
                        # These lie too far apart to share a reading, so a rise need not wait.
                        self._take(node, resource, self._averaged(node, resource, sample))
        except ClusterError as error:
            log.warning("going on without history: %s", error)

    def _averaged(
        self, node: Node, resource: str, reading: Sample | Unknown, *, may_wait: bool = False
    ) -> Sample | Unknown:
        """A sample with an error becomes the bounds of its average with the earlier ones."""
        if isinstance(reading, Unknown) or not math.isfinite(reading.use):
            return reading
        track = self._tracks[node.name, resource]
        average = track.average = averaged(track.average, reading, may_wait=may_wait)
        low, high = average.bounds
        rough = reading.rough or average.at < reading.at  # the average left it out
        return reading._replace(use=low, most=high if low < high else reading.most, rough=rough)

    def _take(self, node: Node, resource: str, reading: Sample | Unknown) -> str | None:
        """Add a reading to the node's estimate, or say why not."""
        if isinstance(reading, Unknown):
            return reading.cause
        capacity, estimates = node.capacity[resource], self._estimates[node.name]
        before, use, confirmed = estimates.get(resource), reading.use, reading.at
        track = self._tracks[node.name, resource]
        if reading.most is not None:
            use = use_within(before, reading.use, reading.most)
            harmless = max(node.static(resource), self._tunings[resource].floor.on(capacity))
            if reading.use <= use / 2 and reading.most > harmless:
                confirmed = track.confirmed
            if use >= 0 and reading.at - confirmed > _UNCONFIRMED_FOR:
                return _IN_DOUBT
        if fault := find_fault(resource, use, capacity):
            return fault.value
        track.confirmed = confirmed
        estimates[resource] = observe(before, use, reading.at, capacity, self._tunings[resource])
        if use * _ROUGH >= estimates[resource].peak:  # a peak is as rough as what last showed it
            track.rough_peak = _is_rough(reading)
        return None


def _is_rough(reading: Sample | Unknown) -> bool:
    if isinstance(reading, Unknown):
        return False
    return reading.rough or (reading.most is not None and reading.most > reading.use * _ROUGH)


def _remembered(node: Node, now: float) -> dict[str, Estimate]:
    try:
        estimates = parse_state(node.state_text)
    except FieldError as error:
        log.warning("node %s: ignored annotation %s: %s", node.name, STATE_ANNOTATION, error)
        return {}
    return {name: each._replace(at=min(each.at, now)) for name, each in estimates.items()}
