"""A plain NRT as a source of baselines. Its figures are the base, and the pods check them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, islice, product
from typing import NamedTuple

from policies.admission.splits import added, less
from policies.resources import Amounts
from policies.topology import Zones, vacant
from policies.zones.counting import CountedEvents, Counting
from policies.zones.inference import Resident, at_its_word, infer
from policies.zones.lifecycle import NEVER, Event, PodLifecycle
from policies.zones.machine import MachineType, PerResource, shown_total, shown_use
from policies.zones.picks import has_other_cpus, repicked
from policies.zones.replay import Replay
from policies.zones.source import Baseline, Counted, History
from policies.zones.state import States, ZoneState, either, likeliest

_MAX_TRIES = 16  # points in the history at which predictions are set against the figures
_MAX_SUBSETS = 32
_UNLIKELY = 0.04  # the chance below which a predicted state is no guide to the inference
_OUTDATED = 0.9  # the chance that figures which do not add up count pods gone before a restart
_MISPICKED = 0.9  # that CPUs which fit the figures once they are moved were only picked otherwise
_WATCH_LAG = 5.0  # how far the watch of pods may trail that of NRTs
_ROUNDING = 1.0  # of the API server's times


class NrtSample(NamedTuple):
    zones: Zones
    machine: MachineType
    received: float
    period: float  # a live exporter looks this often, though it writes only what has changed
    written: float | None = None  # by the API server's clock
    # Whether pods with these tokens give the fingerprint; None if there is none.
    matches: Callable[[Iterable[int]], bool] | None = None
    exclusive_only: bool = False  # whether that covers only pods that hold something
    unhealthy: Amounts = ()
    infers: bool = True  # False takes the figures at face value
    suspect_until: float = -NEVER  # of having been read before this process listed the pods
    is_prompt: bool = False

    def first_count(self, history: History, now: float) -> Counted:
        history = self._shown_at_most(history, now)
        before = history.baseline.gap if history.baseline else ()

        def rank(counted: CountedEvents) -> tuple[float, int, int]:
            events = _events(history, counted)
            unproven = sum(_proven_at(each, history) == NEVER for each in events)
            return self._distance(counted.gap, before), unproven, -len(events)

        candidates, replay = self._candidates(history), self._replay(history, now)
        # The earliest point is the safe one: it takes no later pod's zones for granted.
        candidates.sort(key=lambda e: (self._distance(e.gap, before), bool(e.early), e.length))
        nearest = min(candidates, key=rank)
        if now < self.suspect_until and self._seems_outdated(history, nearest):
            # Its totals are then no evidence that the kubelet took events in another order.
            point = min((each for each in candidates if not each.early), key=rank, default=nearest)
            if counted := self._doubted(history, point, replay):
                return counted
        # The figures of an exporter that skips pods can add up by chance.
        may_overlook = any(nearest.gap) or max(before, default=0) > 0
        return (
            self._confirm(history, candidates, replay, may_overlook=may_overlook)
            or self._confirm_but_for_picks(history, nearest, replay)
            or self._infer(history, nearest, replay)
        )

    def recount(self, history: History, now: float) -> Counted | None:
        """The watch of pods may have been behind, or the pods may have changed no figure."""
        baseline, pods = history.baseline, history.pods
        assert baseline
        history = history.while_(
            lambda e: (pods[e.uid].gone if e.departs else pods[e.uid].bound) < NEVER
        )
        found = [] if baseline.identified else self._candidates(history, thorough=False)
        if named := [each for each in found if each.identified]:
            nearest = min(named, key=lambda each: self._distance(each.gap, ()))
            return self._infer(history, nearest, self._replay(history, now))
        history = self._shown_at_most(history, now)
        found, replay = self._candidates(history, thorough=False), self._replay(history, now)
        exact = [each for each in reversed(found) if _events(history, each) and not any(each.gap)]
        # A shortfall among pods that a fingerprint has named is the exporter's, whoever leaves,
        # and a pod that was bound later would have changed the fingerprint.
        is_named = baseline.identified and min(baseline.gap, default=0) >= 0
        present = [pods[uid] for uid in exact[0].present] if exact else []
        is_later = any(pod.assumed and pod.arrived > self.received for pod in present)
        if exact and any(baseline.gap) and not (self.matches and (is_named or is_later)):
            return self._infer(history, exact[0], replay)
        if baseline.then and now < self.received + self.period:
            return None  # the doubted figures would only confirm themselves
        return self._confirm(history, exact, replay)

    def may_show(self, pod: PodLifecycle, baseline: Baseline, now: float) -> bool:
        if pod.gone == NEVER and pod.bound == NEVER:
            return False  # it has only just been assumed
        is_near = now <= self.received + _WATCH_LAG or pod.listed
        return not baseline.identified or (is_near and not baseline.adds_up)

    def _seems_outdated(self, history: History, counted: CountedEvents) -> bool:
        """Whether it may count pods that were deleted before this process listed the others."""
        if not (self.infers and self.matches) or counted.identified:
            return False
        # Other pods may come nearest to those figures, so they can seem short as well as over.
        # A pod of the same size even makes them add up: a later one, or a listed one beside
        # which another is left over.
        pinning = [pod for pod in history.pods.values() if self.machine.pins(pod.demand)]
        is_off = not self._adds_up(counted.gap) or any(
            pod.listed != (pod.uid in counted.present) for pod in pinning
        )
        # Without their annotations, nothing tells better than the figures where those pods are.
        is_recorded = all(pod.recorded for pod in pinning if pod.listed)
        return is_off and is_recorded and any(pod.listed for pod in history.pods.values())

    def _doubted(self, history: History, point: CountedEvents, replay: Replay) -> Counted | None:
        """The predicted states beside that of the figures. None if there is no prediction."""
        if not (predicted := _states_at(point, replay)):
            return None
        confirmed = self._confirm(history, [point], replay)
        if confirmed and history.baseline and not any(point.gap):
            return confirmed
        events, figures = confirmed or self._infer(history, point, replay)
        states = either(predicted, figures.states.items(), _OUTDATED)
        doubted = figures._replace(states=states, until=self.suspect_until, then=figures)
        return Counted(events, doubted)

    def _shown_at_most(self, history: History, now: float) -> History:
        """Without the events that came too late to be in these figures."""
        looked = max(self.received, now - self.period)

        def in_time(event: Event) -> bool:
            pod = history.pods[event.uid]
            if event.departs:
                return pod.leaving <= looked + _WATCH_LAG
            return pod.listed or pod.arrived <= looked + (0 if pod.assumed else _WATCH_LAG)

        return history.while_(in_time)

    def _candidates(self, history: History, *, thorough: bool = True) -> list[CountedEvents]:
        pods, events = history.pods, history.events
        arrivals = {event.uid: index for index, event in enumerate(events) if not event.departs}
        tokens = {uid: pod.token for uid, pod in pods.items() if self._is_listed(pod)}
        finished = {u: pod.token for u, pod in history.finished.items() if self._is_listed(pod)}
        unsure = [
            uid for uid, pod in pods.items() if uid not in tokens and self._may_be_listed(pod)
        ]
        fingerprint = self.matches
        named = 0  # how many tokens give the fingerprint, once some have

        def matches(present: frozenset[str], length: int) -> bool:
            nonlocal named
            if fingerprint is None or len(present) + len(finished) < named:
                return False
            listed = [tokens[uid] for uid in present if uid in tokens]
            # Kubelets before 1.34 list finished pods too.
            ended = [token for uid, token in finished.items() if arrivals.get(uid, -1) < length]
            for more in _subsets([pods[uid].token for uid in unsure if uid in present]):
                running = [*listed, *more]
                for each in (running, {*running, *ended}) if ended else (running,):
                    if fingerprint(each):
                        named = len(each)
                        return True
            return False

        use, counted = shown_use(self.machine, self.zones), pods.keys() - arrivals.keys()
        counting = Counting(pods, counted, events, use, self.machine, fingerprint and matches)
        # A pod that was bound after the write can be in it only if it changed nothing, not even
        # the fingerprint.
        written = NEVER if self.written is None else self.written + _ROUNDING
        newer = {uid for uid in arrivals if (pods[uid].scheduled or 0) > written}
        return counting.candidates(
            lambda e: (
                newer.isdisjoint(e.present)
                or (self._adds_up(e.gap) and (e.identified or not fingerprint))
            ),
            thorough=thorough,
        )

    def _is_listed(self, pod: PodLifecycle) -> bool:
        return not self.exclusive_only or (
            not pod.refused and any(shown_total(self.machine, pod.demand))
        )

    def _may_be_listed(self, pod: PodLifecycle) -> bool:
        """It is not if its device is one of those with no zone."""
        return bool(self.zones.layout.zoneless) and self.machine.pins(pod.demand)

    def _adds_up(self, gap: PerResource) -> bool:
        """One exporter charges memory that spans zones in full to each."""
        twice = self.zones.layout.memory_rows
        return all(not n or (n < 0 and row in twice) for row, n in enumerate(gap))

    def _distance(self, gap: PerResource, before: PerResource) -> float:
        """From adding up, or from the gap that the last NRT left, which may be a lasting one."""
        sizes = [sum(row) or 1 for row in self.zones.layout.allocatable]
        return min(
            sum(abs(amount) / size for amount, size in zip(each, sizes, strict=True))
            for each in ((gap, less(gap, before)) if before else (gap,))
        )

    def _replay(self, history: History, now: float) -> Replay:
        """With no baseline, only pods that numafit has bound can be followed from an empty node."""
        states: States = {}
        if history.baseline:
            states = history.baseline.states
        elif all(pod.recorded for pod in history.pods.values() if self.machine.pins(pod.demand)):
            states = {ZoneState(vacant(self.zones.layout)): 1.0}
        return Replay(states, history.pods, history.events, self.machine, now)

    def _confirm(
        self,
        history: History,
        candidates: Sequence[CountedEvents],
        replay: Replay,
        *,
        may_overlook: bool = True,
    ) -> Counted | None:
        """The first candidate at which the figures bear out a predicted state.

        Figures that lack just the end of one admission come before those that lack anything else,
        which they do only if the exporter `may_overlook` pods.
        """
        passes = (True, False) if may_overlook else (True,)
        for is_strict, counted in product(passes, candidates[:_MAX_TRIES]):
            newest = _newest(history, counted) if is_strict and any(counted.gap) else None
            gap = (0,) * len(counted.gap) if is_strict else counted.gap
            agreeing = [
                (state, weight)
                for state, weight in _states_at(counted, replay)
                if any(each.agrees_with(self.zones, gap) for each in state.in_admission(newest))
            ]
            if agreeing:
                return self._counted(history, counted, likeliest(agreeing))
        return None

    def _confirm_but_for_picks(
        self, history: History, counted: CountedEvents, replay: Replay
    ) -> Counted | None:
        """One wrong guess at CPUs or a device must not cost all that is known of the pods."""
        if self.machine.settings.policy.aligns:
            return None  # its kubelet admits no misaligned pod, so a state with one is wrong
        newest_first = [uid for uid in reversed([*history.pods]) if uid in counted.present]
        predicted = likeliest(_states_at(counted, replay))
        agreeing = [
            (each, state)
            for state in predicted
            for each in repicked(state, newest_first, self.zones)
            if each.agrees_with(self.zones, counted.gap)
        ]
        if not agreeing:
            return None
        states = likeliest((each, predicted[state]) for each, state in agreeing)
        if any(has_other_cpus(*each) for each in agreeing):
            # No pick of CPUs is random. The cause may be another order, or unreused init CPUs.
            inferred = self._infer(history, counted, replay).baseline.states
            share = sum(predicted[state] for state in {state for _, state in agreeing})
            states = either(states.items(), inferred.items(), _MISPICKED * share)
        return self._counted(history, counted, states)

    def _infer(self, history: History, counted: CountedEvents, replay: Replay) -> Counted:
        ended = self._still_shown(history, counted)
        pods = {uid: pod for uid, pod in history.pods.items() if uid in counted.present} | ended
        states_then = (*replay.after(counted.length).items(), *replay.after(0).items())
        predicted = [state for state, chance in states_then if chance > _UNLIKELY]
        placed = dict(predicted[0].slots) if predicted else {}
        residents = [
            Resident(pod.uid, pod.demand, placed.get(pod.uid, [pod.recorded])[0])
            for pod in sorted(pods.values(), key=_age)
            if self.machine.pins(pod.demand)
        ]
        states: States = {at_its_word(residents, self.zones): 1.0}
        if self.infers:
            masks = dict.fromkeys(mask for each in predicted for mask in each.zones.wide_groups)
            states = infer(residents, self.zones, self.machine, list(masks))
        if ended:
            departures = [Event(uid, departs=True) for uid in ended]
            states = Replay(states, pods, departures, self.machine, self.received).after(len(ended))
            counted = counted._replace(gap=(0,) * len(counted.gap))
        return self._counted(history, counted, states)

    def _still_shown(self, history: History, counted: CountedEvents) -> dict[str, PodLifecycle]:
        """The newest finished pods, if they are just what the figures show beyond the others."""
        gap, ended = list(counted.gap), {}
        for pod in sorted(history.finished.values(), key=_age, reverse=True):
            after = added(gap, shown_total(self.machine, pod.demand))
            if after != gap and max(after) <= 0 and not (pod.refused or pod.uid in counted.present):
                gap, ended[pod.uid] = after, pod
        return {} if any(gap) else ended

    def _counted(self, history: History, counted: CountedEvents, states: States) -> Counted:
        pod = _newest(history, counted)
        newest = shown_total(self.machine, pod.demand) if pod else ()
        baseline = Baseline(
            states,
            counted.gap,
            self._adds_up(counted.gap),
            bool(newest) and all(0 <= a <= b for a, b in zip(counted.gap, newest, strict=True)),
            counted.identified or self.matches is None,
        )
        return Counted(_events(history, counted), baseline)


def _events(history: History, counted: CountedEvents) -> frozenset[Event]:
    return frozenset((*history.events[: counted.length], *counted.early))


def _newest(history: History, counted: CountedEvents) -> PodLifecycle | None:
    arrived = [e.uid for e in history.events[: counted.length] if e.uid in counted.present]
    return history.pods[arrived[-1]] if arrived else None


def _states_at(counted: CountedEvents, replay: Replay) -> list[tuple[ZoneState, float]]:
    states = replay.after(counted.length)
    weighted = [each for each in states.items() if each[0].early.issubset(counted.early)]
    for event in counted.early:
        weighted = [
            (after, weight * share)
            for state, weight in weighted
            for after, share in replay.ahead_of_turn(state, event)
        ]
    return [(state._replace(early=frozenset()), weight) for state, weight in weighted]


def _subsets(tokens: list[int]) -> Iterator[tuple[int, ...]]:
    subsets = (each for size in range(len(tokens) + 1) for each in combinations(tokens, size))
    return islice(subsets, _MAX_SUBSETS)


def _age(pod: PodLifecycle) -> tuple[float, float]:
    return pod.scheduled or NEVER, pod.created


def _proven_at(event: Event, history: History) -> float:
    pod = history.pods[event.uid]
    return pod.gone if event.departs else min(pod.admitted, pod.gone)
