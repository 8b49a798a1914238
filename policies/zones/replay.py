"""Carries the possible states of a node through its pods' arrivals and departures.

Events are played in the order of the watch. Where a later one may have overtaken an arrival, and
that would have changed its zones, the state splits in two. Only the likeliest states are kept.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from policies.admission import force, occupy, release
from policies.admission.splits import in_turn
from policies.placement import Grant, Placement
from policies.pods.demand import Demand
from policies.pods.spec import Role
from policies.refusal import Refusal
from policies.resources import CPU, is_memory
from policies.topology import Layout, Policy
from policies.zones.inference import locate
from policies.zones.lifecycle import (
    LONGEST_REPORT_LAG,
    NEVER,
    Event,
    PodLifecycle,
    chance_admitted_first,
    chance_freed_first,
)
from policies.zones.machine import MachineType, predict
from policies.zones.state import LEAST_WEIGHT, MAX_STATES, States, ZoneState, likeliest

_MAX_OVERTAKERS = 3
# What is left of a state's weight when the kubelet has done what it rules out.
_CONTRADICTED = 0.01
_PASSED_OVER = 0.05
_AS_RECORDED = 4  # how much likelier a place is for having been predicted

_Weighted = Iterator[tuple[ZoneState, float]]


class Step(NamedTuple):
    inputs: object  # all that the states depend on, beside those of the step before
    states: States


class Replay:
    """One node's pods and their events, as known at `now`."""

    def __init__(
        self,
        pods: Mapping[str, PodLifecycle],
        events: Sequence[Event],
        machine: MachineType,
        now: float,
    ) -> None:
        self._pods, self._events, self._machine, self._now = pods, events, machine, now
        self._besides: dict[str, list[list[str]]] = {}

    def steps(self, states: States, start: int = 0, known: Sequence[Step] = ()) -> Iterator[Step]:
        """One for each event from `start`. Those that are `known` and still hold are not redone."""
        for index, event in enumerate(self._events[start:]):
            pod = self._pods[event.uid]
            pins = self._machine.pins(pod.demand)
            overtakers = self._overtakers(pod, start + index) if pins and not event.departs else []
            inputs = event, overtakers, pod.admitted < NEVER, pod.refused, self._beside(pod)
            if index < len(known) and known[index].inputs == inputs:
                states = known[index].states
            else:
                known, states = (), self._play(states, event, overtakers) if pins else states
            yield Step(inputs, states)

    def ahead_of_turn(self, state: ZoneState, event: Event) -> _Weighted:
        if event in state.early or not self._machine.pins(self._pods[event.uid].demand):
            yield state, 1.0
            return
        for after, share in self._happen(state, event):
            yield after._replace(early=after.early | {event}), share

    def starting(self, moment: float) -> list[PodLifecycle]:
        """The pods whose init containers may hold memory at this moment."""
        return [pod for pod in self._starters if min(pod.initialised, pod.gone) > moment]

    def _beside(self, pod: PodLifecycle) -> list[list[str]]:
        """The most and the fewest pods that were starting when this one was admitted."""
        if pod.listed or not self._starters:
            return [[]]
        if pod.uid not in self._besides:
            most, fewest = (
                [e.uid for e in self.starting(moment) if e.arrived <= pod.arrived and e is not pod]
                for moment in (pod.arrived, pod.answered + LONGEST_REPORT_LAG)
            )
            self._besides[pod.uid] = [most] if most == fewest else [most, fewest]
        return self._besides[pod.uid]

    @cached_property
    def _starters(self) -> list[PodLifecycle]:
        if not self._machine.settings.static_memory:
            return []
        since = min(
            (self._pods[e.uid].arrived for e in self._events if not e.departs), default=self._now
        )
        pods = (pod for pod in self._pods.values() if pod.initialised > since and not pod.refused)
        return [pod for pod in pods if _has_init_memory(pod.demand)]

    @cached_property
    def _terminating(self) -> list[Event]:
        pods = self._pods.values()
        return [Event(pod.uid, departs=True) for pod in pods if pod.terminating < NEVER]

    def _overtakers(self, pod: PodLifecycle, index: int) -> list[tuple[Event, float]]:
        """The later events that most likely came before this pod's admission, with that chance."""
        if pod.listed:
            return []
        later, chances = self._events[index + 1 :], {}
        horizon = pod.answered + LONGEST_REPORT_LAG
        pending = {event.uid for event in later if not event.departs} | {pod.uid}
        for event in later:
            other = self._pods[event.uid]
            if (other.gone if event.departs else other.arrived) > horizon:
                break
            if not event.departs:
                chances[event] = chance_admitted_first(other, pod, self._now)
            elif event.departs and other.uid not in pending:
                chances[event] = chance_freed_first(other, pod, self._now)
        for event in self._terminating:
            other = self._pods[event.uid]
            if other.uid not in pending and (other.gone == NEVER or event in later):
                chances[event] = chance_freed_first(other, pod, self._now)
        possible = [
            e for e in chances.items() if e[1] and self._machine.pins(self._pods[e[0].uid].demand)
        ]
        return sorted(possible, key=lambda each: -each[1])[:_MAX_OVERTAKERS]

    def _play(
        self, states: States, event: Event, overtakers: Sequence[tuple[Event, float]]
    ) -> States:
        least = max(states.values()) * LEAST_WEIGHT
        if len(states) == MAX_STATES:
            least = max(least, min(states.values()) / 2)
        return likeliest(
            (after, weight * share)
            for state, weight in states.items()
            for after, share in self._in_turn(state, event, overtakers, least / weight)
        )

    def _in_turn(
        self,
        state: ZoneState,
        event: Event,
        overtakers: Sequence[tuple[Event, float]],
        least: float,
    ) -> _Weighted:
        """Orders with a chance below `least` would not be kept, and so are not tried."""
        if event in state.early:
            yield state._replace(early=state.early - {event}), 1.0
            return
        orders, unchanged, pod = [(state, 1.0)], 1.0, self._pods[event.uid]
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
        pod = self._pods[event.uid]
        if not event.departs:
            return self._arrive(state, pod)
        return iter([(state, 1.0)]) if pod.refused else self._depart(state, pod)

    def _outcome(self, state: ZoneState, pod: PodLifecycle) -> object:
        """What later verdicts depend on. Under policy `none`, only memory has to keep to zones."""
        verdicts = self._verdicts(state, pod)
        if self._machine.settings.policy is not Policy.NONE:
            return verdicts
        return [
            isinstance(each, Placement) and [g for g in each.lasting if is_memory(g.resource)]
            for each in verdicts
        ]

    def _verdicts(self, state: ZoneState, pod: PodLifecycle) -> list[Placement | Refusal]:
        """One, or two if init containers' memory may or may not have been held."""
        views = [
            state.while_starting(self._pods[uid] for uid in each) for each in self._beside(pod)
        ]
        verdicts = (predict(self._machine, pod.demand, zones) for zones in dict.fromkeys(views))
        # A refusal's figures are of no account.
        return [each if isinstance(each, Placement) else Refusal(each.code) for each in verdicts]

    def _arrive(self, state: ZoneState, pod: PodLifecycle) -> _Weighted:
        verdicts = self._verdicts(state, pod)
        for verdict in verdicts:
            fits, share = isinstance(verdict, Placement), 1 / len(verdicts)
            if pod.admitted < NEVER and fits == pod.refused:
                share *= _CONTRADICTED
            if pod.refused:
                yield state, share
                continue
            placement = (
                verdict
                if isinstance(verdict, Placement)
                else force(pod.demand, state.zones, self._machine.settings)
            )
            recorded = pod.recorded if pod.listed else None
            if (
                recorded
                and recorded != placement
                and _can_be(recorded, placement, state.zones.layout)
            ):
                # The process that bound it knew of pods that have been deleted since.
                odds = _AS_RECORDED ** (2 if pod.recorded_sure else 0.5)
                yield state.with_pod(pod.uid, recorded), odds / (odds + 1) / len(verdicts)
                share /= odds + 1
            if passed_over := self._passing_over(state, pod, placement):
                yield state.with_pod(pod.uid, passed_over), share * _PASSED_OVER
            yield state.with_pod(pod.uid, placement), share * (1 - _PASSED_OVER * bool(passed_over))

    def _passing_over(
        self, state: ZoneState, pod: PodLifecycle, placement: Placement
    ) -> Placement | None:
        """The placement if the app containers reuse none of the init containers' CPUs.

        Under policy `none` that turns on sockets and cores, of which an NRT says nothing.
        """
        if self._machine.settings.policy is not Policy.NONE:
            return None
        init, lasting, lingering = (
            sum(each.amount for each in grants if each.resource == CPU)
            for grants in (placement.init, placement.lasting, placement.lingering)
        )
        if init in (lasting, lingering):  # requests of one size get the same CPUs
            return None
        layout, free, _ = occupy(state.zones, placement)
        taken = in_turn(free[layout.row[CPU]], init - lingering, range(len(layout.ids)))
        more = (Grant("", CPU, zone, n) for zone, n in zip(layout.ids, taken, strict=True) if n)
        return placement._replace(lingering=(*placement.lingering, *more))

    def _depart(self, state: ZoneState, pod: PodLifecycle) -> _Weighted:
        if pod.uid not in state.unplaced:
            key, held = state.slots_of(pod)
            for placement, count in Counter(held).items():
                yield state.without_slot(key, held, held.index(placement)), count / len(held)
            if not held:
                yield state, 1.0
            return
        rest = state._replace(unplaced=tuple(uid for uid in state.unplaced if uid != pod.uid))
        others = [self._pods[uid].demand for uid in rest.unplaced if uid in self._pods]
        expected = pod.recorded and _zones_of(pod.recorded)
        places = [
            (place, weight * (_AS_RECORDED if _zones_of(place) == expected else 1))
            for place, weight in locate(state, pod.demand, others, self._machine)
        ]
        total = sum(weight for _, weight in places)
        for place, weight in places:
            yield rest._replace(zones=release(state.zones, place)), weight / total
        if not places:
            yield rest, _CONTRADICTED


@lru_cache(maxsize=1024)
def _has_init_memory(demand: Demand) -> bool:
    return any(
        container.role is Role.INIT and any(is_memory(name) for name, _ in container.pinned)
        for container in demand.containers
    )


def _zones_of(placement: Placement) -> set[int]:
    return {grant.zone for grant in placement.lasting}


def _can_be(recorded: Placement, predicted: Placement, layout: Layout) -> bool:
    """A pod's owner can write its annotation, so that may choose the zones but not the amounts."""

    def totals(grants: Iterable[Grant]) -> Counter[str]:
        amounts: Counter[str] = Counter()
        for grant in grants:
            amounts[grant.resource] += grant.amount if grant.zone in layout.ids else 0
        return amounts

    return totals(recorded.lasting + recorded.lingering) >= totals(
        predicted.lasting + predicted.lingering
    )
