"""The states that a node's zones may be in, and what they mean for one more pod."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from policies.admission import Admitter, occupy, release
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.refusal import Code
from policies.resources import Amounts
from policies.topology import Zones
from policies.zones.devices import without_unhealthy
from policies.zones.lifecycle import NEVER, Event, PodLifecycle
from policies.zones.machine import MachineType, admitter_for, predict, refusal_of
from policies.zones.replay import Replay
from policies.zones.state import ZoneState

# In seconds. A doubt about order or state keeps a pod waiting for so long,
HOLD = 3.0
# or for so long if the odds are below these and the node keeps changing.
LONGEST_HOLD = 8.0
_GOOD_ODDS = 0.8
_MAX_POSITIONS = 4  # among the arriving pods, at which a newcomer is tried
_MAX_LEAVING = 16
_MAX_DUE = 4
_NEGLIGIBLE = 0.01  # the share of the least likely states, for which no pod is held
_EVEN = 0.5 + 1e-9  # even odds refuse, whatever the rounding


class Possibility(NamedTuple):
    zones: Zones  # every assumed pod admitted; no terminating pod gone yet
    chance: float
    starting: Zones | None = None  # while init containers hold their memory, if any do


class ZoneEstimate(NamedTuple):
    machine: MachineType
    likely: Zones
    certain: bool = True  # whether that is the only state that the next pod can meet
    possibilities: tuple[Possibility, ...] = ()  # the likeliest first
    bounds: tuple[Zones, Zones] | None = None  # each zone's least and most free
    unhealthy: Amounts = ()  # devices that are shown as free, in zones unknown
    holds: bool = False  # whether the node has just changed, so that waiting may settle a doubt
    arriving: tuple[Demand, ...] = ()  # pods that the kubelet has yet to admit
    turns: tuple[Zones, ...] = ()  # the likeliest state that each of those meets, until one fails
    leaving: tuple[Placement, ...] = ()  # of pods that can go at any moment
    due: tuple[Zones, ...] = ()  # `likely` once pods whose containers have exited are gone
    only_shape: Demand | None = None  # if all pods there that pin something are identical


class Odds(NamedTuple):
    code: Code | None  # the likeliest verdict
    zones: Zones  # the likeliest state that gives it
    chance: float  # of admission
    doubt: Code | None = None  # why that verdict may be wrong
    starting: Zones | None = None  # `zones` as an admitted pod meets them, if init containers run

    @property
    def met(self) -> Zones:
        """The state in which the kubelet chooses the pod's zones."""
        return self.starting or self.zones

    def after(self, waited: float) -> Code | None:
        """The verdict for a pod that this doubt has held for so long."""
        is_close = not self.code and self.chance < _GOOD_ODDS
        return (waited < (LONGEST_HOLD if is_close else HOLD) and self.doubt) or self.code


def estimate_of(replay: Replay, unhealthy: Amounts, holds: bool, is_prompt: bool) -> ZoneEstimate:
    """After all of the replay's events. `is_prompt` if the next pod's zones will soon be told."""
    machine, pods, now = replay.machine, replay.pods, replay.now
    starting, states = replay.starting(now), replay.after(len(replay.events))
    chances: dict[tuple[Zones, Zones | None], float] = defaultdict(float)
    for state, weight in states.items():
        tight = state.while_starting(starting)
        chances[state.zones, None if tight == state.zones else tight] += weight
    ranked = sorted(chances.items(), key=lambda each: -each[1])
    totals = list(accumulate(chance for _, chance in ranked))
    kept = min(bisect(totals, 1 - _NEGLIGIBLE), len(totals) - 1)
    possibilities = tuple(
        Possibility(zones, chance / totals[kept], tight)
        for (zones, tight), chance in ranked[: kept + 1]
    )
    arriving = {
        index: pod.demand
        for index, (uid, departs) in enumerate(replay.events)
        if not departs
        and min((pod := pods[uid]).answered, pod.arrived + HOLD) > now
        and machine.pins(pod.demand)
    }
    likely = possibilities[0]
    pinning = (pod for pod in pods.values() if pod.gone == NEVER and pod.demand.pins_anything)
    leaving = [
        pod
        for pod in pods.values()
        if pod.leaving <= now and pod.gone == NEVER and pod.demand.pins_anything
    ]
    if len(possibilities) == 1 and not (likely.starting or arriving or leaving or unhealthy):
        return ZoneEstimate(machine, likely.zones)
    state = next(each for each in states if each.zones == likely.zones)
    before = next(iter(replay.after(min(arriving)))) if arriving else None
    # Only where the kubelet insists on alignment is a pod's zone worth a wait.
    is_worth_it = machine.settings.policy.aligns and not is_prompt
    due = [pod for pod in leaving if pod.exited < NEVER and is_worth_it]
    return ZoneEstimate(
        machine,
        likely.zones,
        certain=False,
        possibilities=possibilities,
        bounds=bounds_of([each.zones for each in possibilities]),
        unhealthy=unhealthy,
        holds=holds,
        arriving=tuple(arriving.values()),
        turns=_turns(machine, arriving.values(), before.while_starting(starting)) if before else (),
        leaving=tuple({e: None for pod in leaving for e in state.slots_of(pod)[1]})[:_MAX_LEAVING],
        due=_without(state, due[:_MAX_DUE], replay),
        only_shape=leaving[0].demand if leaving and len({e.demand for e in pinning}) == 1 else None,
    )


def weigh(estimate: ZoneEstimate, demand: Demand, admitter: Admitter) -> Odds:
    """What the kubelet would do with a pod, on a node that is not `certain`."""
    code, state, chance = _likeliest(estimate, admitter)
    if code:
        return Odds(code, state.zones, chance, Code.ZONES_UNCERTAIN if chance else None)
    # A few seconds settle neither of the next two, so they refuse for as long as they last.
    if waiting := [each for each in estimate.possibilities if _must_wait(each, admitter)]:
        chance -= sum(each.chance for each in waiting)
        if chance <= _EVEN:
            return Odds(Code.ADMISSION_ORDER, state.zones, 0)
        others = (each for each in estimate.possibilities if each not in waiting)
        state = next(each for each in others if not refusal_of(admitter, each.zones))
    zones, doubt = state.zones, Code.ZONES_UNCERTAIN if chance < 1 else None
    if estimate.unhealthy:
        codes = [admitter.refuses(each) for each in without_unhealthy(zones, estimate.unhealthy)]
        if any(codes):
            return Odds(codes[0] if all(codes) else Code.ZONES_UNCERTAIN, zones, 0)
        tight = without_unhealthy(state.starting, estimate.unhealthy) if state.starting else ()
        if any(map(admitter.refuses, tight)):
            return Odds(Code.ADMISSION_ORDER, zones, 0, starting=state.starting)
    if not doubt and (
        _may_be_overtaken(estimate, zones, demand, admitter)
        or may_displace(estimate, demand, admitter)
    ):
        doubt = Code.ADMISSION_ORDER
    return Odds(None, zones, chance, doubt, state.starting)


def _must_wait(state: Possibility, admitter: Admitter) -> bool:
    """Whether the pod fits this state, but only once its init containers are done."""
    if state.starting is None or not refusal_of(admitter, state.starting):
        return False
    return not refusal_of(admitter, state.zones)


def _may_be_overtaken(
    estimate: ZoneEstimate, zones: Zones, demand: Demand, admitter: Admitter
) -> bool:
    """Whether it matters if a pod leaves just before this one is admitted."""
    # More room can hurt a pod of several containers: its first may take the wrong zone.
    if not admitter.has_one_container and any(
        refusal_of(admitter, release(zones, placement)) for placement in estimate.leaving
    ):
        return True
    # Nothing would tell which zone it got. That is of no account among identical pods.
    if not estimate.due or estimate.only_shape == demand:
        return False
    placement = predict(estimate.machine, demand, zones)
    return any(predict(estimate.machine, demand, each) != placement for each in estimate.due)


def may_displace(estimate: ZoneEstimate, demand: Demand, admitter: Admitter) -> bool:
    """Whether an arriving pod would be refused, if the kubelet took this one before it."""
    turns, arriving = estimate.turns, estimate.arriving
    if not turns or all(each == demand for each in arriving):
        return False
    if admitter.in_any_order(turns[0], [admitter_for(estimate.machine, each) for each in arriving]):
        return False
    for position, zones in enumerate(turns):
        if position == 0 or position >= len(arriving) - _MAX_POSITIONS:
            placement = admitter.admit(zones)
            if isinstance(placement, Placement) and not _admits_all(
                estimate.machine, arriving[position:], occupy(zones, placement)
            ):
                return True
    return False


def is_sure(estimate: ZoneEstimate, demand: Demand, placement: Placement) -> bool:
    """Whether no other state, and no other order of events, would give the pod other zones."""
    states = [zones for e in estimate.possibilities for zones in (e.zones, e.starting) if zones]
    if any(each != demand for each in estimate.arriving):
        states += estimate.turns[:1]
    if estimate.only_shape != demand:
        states += (release(estimate.likely, each) for each in estimate.leaving)
    return all(predict(estimate.machine, demand, zones) == placement for zones in states)


def _turns(machine: MachineType, demands: Iterable[Demand], zones: Zones) -> tuple[Zones, ...]:
    """The state that each pod meets, up to the first that is refused."""
    turns = [zones]
    for demand in [*demands][:-1]:
        placement = predict(machine, demand, turns[-1])
        if not isinstance(placement, Placement):
            break
        turns.append(occupy(turns[-1], placement))
    return tuple(turns)


def _admits_all(machine: MachineType, demands: Sequence[Demand], zones: Zones) -> bool:
    turns = _turns(machine, demands, zones)
    return len(turns) == len(demands) and not admitter_for(machine, demands[-1]).refuses(turns[-1])


def _likeliest(
    estimate: ZoneEstimate, admitter: Admitter
) -> tuple[Code | None, Possibility, float]:
    first = estimate.possibilities[0]
    if len(estimate.possibilities) == 1:
        code = admitter.refuses(first.zones)
        return code, first, 0.0 if code else 1.0
    # A pod of one container is not hurt by more room, so the bounds settle most verdicts.
    if estimate.bounds and admitter.has_one_container:
        least, most = estimate.bounds
        if not refusal_of(admitter, least):
            return None, first, 1.0
        if refusal_of(admitter, most):
            return refusal_of(admitter, first.zones), first, 0.0
    verdicts = [(refusal_of(admitter, each.zones), each) for each in estimate.possibilities]
    chance = 1.0 - sum(each.chance for code, each in verdicts if code)
    if all(code for code, _ in verdicts):
        chance = 0.0
    admits = chance > _EVEN
    return next((code, each, chance) for code, each in verdicts if (code is None) == admits)


def bounds_of(states: Sequence[Zones]) -> tuple[Zones, Zones] | None:
    """None where memory spans zones, since then less room can mean another grouping."""
    if len(states) == 1 or any(each.wide_groups for each in states):
        return None
    groups = list(zip(*(each.memory_groups for each in states), strict=True))

    def bound(of_free: Callable[..., int], of_groups: Callable[..., int]) -> Zones:
        rows = zip(*(each.free for each in states), strict=True)
        free = tuple(tuple(map(of_free, *amounts)) for amounts in rows)
        return Zones(states[0].layout, free, tuple(map(of_groups, groups)))

    return bound(min, max), bound(max, min)


def _without(state: ZoneState, pods: Iterable[PodLifecycle], replay: Replay) -> tuple[Zones, ...]:
    """The zones after each departure in turn, in the likeliest place."""
    zones = []
    for pod in pods:
        outcomes = replay.ahead_of_turn(state, Event(pod.uid, departs=True))
        state, _ = max(outcomes, key=lambda each: each[1])
        zones.append(state.zones)
    return tuple(zones)
