"""Carries the possible states of a node through its pods' arrivals and departures.

Events are played in the order of the watch. Where a later one may have overtaken an arrival, and
that would have changed its zones, the state splits in two. Only the likeliest states are kept.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from policies.admission import force, release
from policies.placement import Placement, amount_of
from policies.pods.demand import Demand
from policies.pods.spec import Role
from policies.refusal import Refusal
from policies.resources import is_memory
from policies.topology import Policy
from policies.zones.lifecycle import (
    NEVER,
    Event,
    PodLifecycle,
    Pods,
    chance_admitted_first,
    chance_freed_first,
    chance_init_cpus_kept,
    chance_misreported,
)
from policies.zones.locating import locate
from policies.zones.machine import MachineType, predict
from policies.zones.state import LEAST_WEIGHT, MAX_STATES, States, ZoneState, likeliest

_MAX_OVERTAKERS, _LOOK_AHEAD = 3, 16  # so many of the next so many events
_CONTRADICTED = 0.01
# Seconds. An older pod is not suspected of keeping init CPUs, as no NRT would correct that guess.
_YOUNG = 60.0
_MANY_CONTAINERS = 16  # with more, a pod is too dear to be admitted in several orders
_AS_RECORDED = 4  # how much likelier a place is for having been predicted
# That an unsure annotation is wrong. So low that it takes a refusal to make this state count.
_ELSEWHERE = 0.005

_Weighted = Iterator[tuple[ZoneState, float]]
_Overtakers = Sequence[tuple[Event, float]]


class Step(NamedTuple):
    inputs: object  # all that the states depend on, beside those of the step before
    states: States


class _Beside(NamedTuple):
    """The pods whose init containers held memory while another pod was admitted."""

    uids: tuple[str, ...] = ()
    otherwise: tuple[str, ...] = ()  # if the likeliest of them was reported out of order,
    chance: float = 0.0  # and the chance of that


class Replay:
    """One node's `events`, played from `states` as they are known at `now`.

    Steps that are `known` from an earlier replay, and still hold, are not redone.
    """

    def __init__(
        self,
        states: States,
        pods: Pods,
        events: Sequence[Event],
        machine: MachineType,
        now: float,
        known: Sequence[Step] = (),
    ) -> None:
        self.steps, self._known = [Step(None, states)], known
        self.pods, self.events, self.machine, self.now = pods, events, machine, now
        self._searched: dict[str, set[object]] = defaultdict(set)  # for each leaving pod
        self._besides: dict[str, _Beside] = {}  # for each arriving pod
        started = (
            pod for pod in pods.values() if pod.initialised > pod.arrived and not pod.refused
        )
        self._starters = [pod for pod in started if _has_init_memory(pod.demand)]
        terminating = (uid for uid, pod in pods.items() if pod.terminating < pod.gone == NEVER)
        self._terminating = [Event(uid, departs=True) for uid in terminating]
        self._has_departures = True in [event.departs for event in events]

    def after(self, count: int) -> States:
        """The states after so many events."""
        if not self.steps[0].states:
            return {}
        while (index := len(self.steps) - 1) < count:
            event, states = self.events[index], self.steps[index].states
            pod = self.pods[event.uid]
            pins = self.machine.pins(pod.demand)
            overtakers = self._overtakers(pod, index) if pins and not event.departs else []
            inputs = event, overtakers, pod.admitted < NEVER, pod.refused, self._beside(pod)
            if index < len(self._known) and self._known[index].inputs == inputs:
                states = self._known[index].states
            else:
                self._known, states = (), self._play(states, event, overtakers) if pins else states
            self.steps.append(Step(inputs, states))
        return self.steps[count].states

    def ahead_of_turn(self, state: ZoneState, event: Event) -> _Weighted:
        if event in state.early or not self.machine.pins(self.pods[event.uid].demand):
            yield state, 1.0
            return
        for after, share in self._happen(state, event):
            yield after._replace(early=after.early | {event}), share

    def starting(self, moment: float) -> list[PodLifecycle]:
        """The pods whose init containers hold memory at this moment."""
        return [e for e in self._starters if e.arrived <= moment < min(e.initialised, e.gone)]

    def _beside(self, pod: PodLifecycle) -> _Beside:
        if pod.listed or not self._starters:
            return _Beside()
        if pod.uid not in self._besides:
            starting = {each.uid for each in self.starting(min(pod.answered, self.now))}
            earlier = [each for each in self._starters if each.arrived < pod.arrived]
            ended = (each for each in earlier if pod.bound < each.initialised < NEVER)
            chances = ((chance_misreported(each, pod, self.now), each.uid) for each in ended)
            chance, unsure = max(chances, default=(0.0, None))
            self._besides[pod.uid] = _Beside(
                tuple(e.uid for e in earlier if e.uid in starting),
                tuple(e.uid for e in earlier if (e.uid in starting) != (e.uid == unsure)),
                chance,
            )
        return self._besides[pod.uid]

    def _overtakers(self, pod: PodLifecycle, index: int) -> _Overtakers:
        """The later events that most likely came before this pod's admission, with that chance."""
        # An assumed pod is played anew at each event, so keep that cheap too.
        if pod.bound == NEVER or len(pod.demand.containers) > _MANY_CONTAINERS:
            return []
        if pod.listed and not (self._terminating or self._has_departures):
            return []
        later, chances = self.events[index + 1 :], {}
        pending = {event.uid for event in later if not event.departs} | {pod.uid}
        for event in (*later[:_LOOK_AHEAD], *self._terminating):
            other = self.pods[event.uid]
            if not event.departs:
                chance = chance_admitted_first(other, pod, self.now)
            else:
                chance = 0 if other.uid in pending else chance_freed_first(other, pod, self.now)
            if chance and self.machine.pins(other.demand):
                chances[event] = chance
        return sorted(chances.items(), key=lambda each: -each[1])[:_MAX_OVERTAKERS]

    def _play(self, states: States, event: Event, overtakers: _Overtakers) -> States:
        least = max(states.values()) * LEAST_WEIGHT
        if len(states) == MAX_STATES:
            least = max(least, min(states.values()) / 2)
        return likeliest(
            (after, weight * share)
            for state, weight in states.items()
            for after, share in self._in_turn(state, event, overtakers, least / weight)
        )

    def _in_turn(
        self, state: ZoneState, event: Event, overtakers: _Overtakers, least: float
    ) -> _Weighted:
        """Orders with a chance below `least` would not be kept, and so are not tried."""
        if event in state.early:
            yield state._replace(early=state.early - {event}), 1.0
            return
        orders, unchanged, pod = [(state, 1.0)], 1.0, self.pods[event.uid]
        if not overtakers:
            yield from self._happen(state, event)
            return
        if self._fit(pod, self._verdict(state, pod)) < 1:
            least = 0  # only another order can explain what the kubelet did
        for other, chance in overtakers:
            orders = [(each, weight * (1 - chance)) for each, weight in orders] + [
                (after, weight * chance * share)
                for each, weight in orders
                if weight * chance >= least
                for after, share in self.ahead_of_turn(each, other)
            ]
        outcome = self._outcome(state, pod) if len(orders) > 1 else None
        for before, weight in orders:
            if before is not state and self._outcome(before, pod) != outcome:
                unchanged -= weight
                yield from ((after, weight * share) for after, share in self._arrive(before, pod))
        yield from ((after, unchanged * share) for after, share in self._happen(state, event))

    def _happen(self, state: ZoneState, event: Event) -> _Weighted:
        pod = self.pods[event.uid]
        if not event.departs:
            return self._arrive(state, pod)
        return iter([(state, 1.0)]) if pod.refused else self._depart(state, pod)

    def _verdict(self, state: ZoneState, pod: PodLifecycle) -> Placement | Refusal:
        return self._verdict_beside(self._beside(pod).uids, state, pod)

    def _verdict_beside(
        self, starting: Sequence[str], state: ZoneState, pod: PodLifecycle
    ) -> Placement | Refusal:
        zones = state.while_starting(self.pods[uid] for uid in starting)
        return predict(self.machine, pod.demand, zones)

    def _placement(self, state: ZoneState, pod: PodLifecycle) -> Placement | None:
        verdict = self._verdict(state, pod)
        return verdict if isinstance(verdict, Placement) else None

    def _fit(self, pod: PodLifecycle, verdict: Placement | Refusal) -> float:
        """What is left of the weight of a state with this verdict, given the kubelet's answer."""
        if pod.admitted == NEVER:
            return 1.0
        reason = verdict.code if isinstance(verdict, Refusal) else ""
        if reason == (pod.failure if pod.refused else ""):
            return 1.0
        # Where pods spill over zones, a prediction can be wrong on the right state too.
        return _CONTRADICTED**2 if self.machine.settings.policy.aligns else _CONTRADICTED

    def _outcome(self, state: ZoneState, pod: PodLifecycle) -> object:
        """What later verdicts depend on. Under policy `none`, only memory has to keep to zones."""
        placement = self._placement(state, pod)
        if placement and self.machine.settings.policy is Policy.NONE:
            return [each for each in placement.lasting if is_memory(each.resource)]
        return placement

    def _arrive(self, state: ZoneState, pod: PodLifecycle) -> _Weighted:
        verdict, (_, otherwise, chance) = self._verdict(state, pod), self._beside(pod)
        other = self._verdict_beside(otherwise, state, pod) if chance else verdict
        verdicts = {verdict: 1.0} if other == verdict else {verdict: 1 - chance, other: chance}
        for each, weight in verdicts.items():
            yield from ((e, weight * share) for e, share in self._with_verdict(state, pod, each))

    def _with_verdict(
        self, state: ZoneState, pod: PodLifecycle, verdict: Placement | Refusal
    ) -> _Weighted:
        predicted = verdict if isinstance(verdict, Placement) else None
        share = self._fit(pod, verdict)
        if pod.refused:
            yield state, share
            for suspect in self._suspects(state, pod) if predicted and pod.may_lack_cpus else ():
                tighter = state.with_init_cpus_kept(suspect, self.machine.settings)
                if not self._placement(tighter, pod):
                    yield tighter, self._chances_init_cpus_kept[suspect.uid]
            return
        placement = predicted or force(pod.demand, state.zones, self.machine.settings)
        # The annotation's `aligned` also speaks of DRA devices.
        recorded, ids = pod.recorded if pod.listed else None, state.zones.layout.ids
        if recorded and recorded.aligned != placement.aligned:
            recorded = recorded._replace(aligned=placement.aligned)
        if recorded and recorded != placement and _can_be(recorded, placement, ids):
            # The process that bound it knew of pods that have been deleted since.
            odds = _AS_RECORDED**2 if pod.recorded_sure else _AS_RECORDED
            if state.has_room_for(recorded):
                yield state.with_pod(pod.uid, recorded), odds / (odds + 1)
            share /= odds + 1
        elif recorded == placement and not pod.recorded_sure:
            # The pods that it raced may be gone, so no replay could find the other order.
            other = self._placement(state.with_full(placement.zones), pod)
            if other:
                yield state.with_pod(pod.uid, other), share * _ELSEWHERE
                share *= 1 - _ELSEWHERE
        yield state.with_pod(pod.uid, placement), share

    def _suspects(self, state: ZoneState, pod: PodLifecycle) -> Iterator[PodLifecycle]:
        """The young pods that a refused one met. Any other would cast doubt on a replica's slot."""
        for each in self.pods.values():
            came_first = each.bound < pod.bound or Event(each.uid) in state.early
            is_young = not each.listed and pod.arrived < each.arrived + _YOUNG
            if came_first and is_young and not each.refused and pod.bound < each.gone:
                yield each

    @cached_property
    def _chances_init_cpus_kept(self) -> dict[str, float]:
        gone = (each for each in self.pods.values() if each.gone < NEVER and not each.refused)
        leavers = [each for each in gone if self.machine.pins(each.demand)]
        return {u: chance_init_cpus_kept(pod, leavers, self.now) for u, pod in self.pods.items()}

    def _depart(self, state: ZoneState, pod: PodLifecycle) -> _Weighted:
        if pod.uid not in state.unplaced:
            key, held = state.slots_of(pod)
            for placement, count in Counter(held).items():
                yield state.without_slot(key, held, held.index(placement)), count / len(held)
            if not held:
                yield state, 1.0
            return
        if kept := state.own_slot(pod.uid):
            state = state.without_slot(pod.uid, kept, 0)
        rest = state._replace(unplaced=tuple(uid for uid in state.unplaced if uid != pod.uid))
        others = [self.pods[uid].demand for uid in rest.unplaced if uid in self.pods]
        expected = pod.recorded and pod.recorded.zones
        found = locate(state, pod.demand, others, self.machine.settings, self._searched[pod.uid])
        places = [(e, n * (_AS_RECORDED if e.zones == expected else 1)) for e, n in found]
        total = sum(weight for _, weight in places)
        for place, weight in places:
            after = rest._replace(zones=release(state.zones, place))
            yield after, weight / total if total else _CONTRADICTED


@lru_cache(maxsize=1024)
def _has_init_memory(demand: Demand) -> bool:
    return any(
        each.role is Role.INIT and any(is_memory(name) for name, _ in each.pinned + each.own)
        for each in demand.containers
    )


@lru_cache(maxsize=1024)
def _can_be(recorded: Placement, predicted: Placement, zone_ids: tuple[int, ...]) -> bool:
    """A pod's owner can write its annotation, so that may choose the zones and nothing else."""

    def form(placement: Placement) -> list[tuple[str, str]]:
        return sorted(e[:2] for e in placement.lasting + placement.lingering + placement.startup)

    ours, theirs = (each.lasting + each.lingering for each in (predicted, recorded))
    beside = {*recorded.zones, *(each.zone for each in predicted.lingering)}
    return (
        form(recorded) == form(predicted)
        and all(each.zone in zone_ids and each.zone in beside for each in theirs)
        and all(amount_of(e.resource, theirs) == amount_of(e.resource, ours) for e in ours)
    )
