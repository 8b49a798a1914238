"""The agent's exact state as a source of baselines. Holdings come by UID: nothing is inferred."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from policies.admission import release
from policies.admission.requests import requests_of
from policies.placement import Grant, Placement
from policies.pods.demand import Demand
from policies.resources import Amounts, is_memory
from policies.topology import Zones
from policies.zones.lifecycle import LONGEST_REPORT_LAG, NEVER, Event, PodLifecycle, Pods
from policies.zones.machine import MachineType
from policies.zones.source import Baseline, Counted, History
from policies.zones.state import ZoneState

NO_ZONE = -1  # of a grant of 0, for devices that have no zone or are unhealthy
_HASH_LENGTH = 32  # of a static pod's UID. The API server's have 36 characters


class Holder(NamedTuple):
    """What one pod holds. Nothing says which of its containers are init containers."""

    grants: tuple[Grant, ...]  # by container
    counted: tuple[Grant, ...]  # the pod's CPUs and devices, each counted once
    is_listed: bool = True  # False if the agent cannot tell that the kubelet still runs it

    @property
    def everything(self) -> Placement:
        return Placement((*self.counted, *(e for e in self.grants if is_memory(e.resource))))


class Holdings(NamedTuple):
    zones: Zones  # with every holder charged
    holders: Mapping[str, Holder]  # by UID


class ExactState(NamedTuple):
    holdings: Holdings
    machine: MachineType
    received: float
    period: float
    matches: Callable[[Iterable[int]], bool] | None = None  # the fingerprint of the listed pods
    written: float = NEVER  # by the API server's clock
    is_old: bool = False  # whether the watch must have brought all its pods by the time it came
    unhealthy: Amounts = ()
    is_prompt: bool = True

    def placement_of(self, uid: str, demand: Demand) -> Placement | None:
        """None until the pod has been given all that it asks for."""
        holder = self.holdings.holders.get(uid)
        return _placement(holder, demand, self.machine) if holder else None

    def first_count(self, history: History, now: float) -> Counted:
        (zones, holders), pods = self.holdings, history.pods
        events = self._shown(history)
        slots, static = [], _static_uids(pods)
        for uid, holder in holders.items():
            pod = None if Event(uid, departs=True) in events else pods.get(uid)
            if pod and (placement := self.placement_of(uid, pod.demand)):
                if pod.initialised <= now:  # a kubelet that restarts allocates it anew, for good
                    kept = placement.lingering + placement.startup
                    placement = placement._replace(lingering=kept, startup=())
                slots.append((uid, (placement,)))
                # That is held again for as long as the pod has not been initialised.
                freed = Placement(placement.startup)
            elif uid in pods or uid in history.finished or self._has_gone(uid, static):
                freed = holder.everything  # it has left, or is predicted until it is admitted
            else:
                continue  # a static pod, or one that the watch has yet to bring
            zones = release(zones, freed) if freed.lasting else zones
        state = ZoneState(zones, frozenset(slots))
        return Counted(events, Baseline({state: 1.0}, (0,) * len(zones.free)))

    def recount(self, history: History, now: float) -> Counted | None:
        events = self._shown(history)
        if any(event.uid in self.holdings.holders for event in events):
            return self.first_count(history, now)
        return Counted(events, history.baseline) if events and history.baseline else None

    def may_show(self, pod: PodLifecycle, baseline: Baseline, now: float) -> bool:
        return bool(pod.static_uid) or pod.uid in self.holdings.holders

    def lists_departed(self, pods: Pods, finished: Pods, long_ago: float) -> bool:
        """Whether it shows as running a pod that had left by then, or that nobody knows."""
        known = _static_uids(pods) | finished.keys()
        return any(
            (pods[uid].gone if uid in pods else self.written) < long_ago
            for uid, holder in self.holdings.holders.items()
            if holder.is_listed and uid not in known
        )

    def _shown(self, history: History) -> frozenset[Event]:
        pods, shown = history.pods, set[Event]()
        arriving = {event.uid for event in history.events if not event.departs}
        for event in history.events:
            pod, holder = pods[event.uid], self.holdings.holders.get(event.uid)
            if not event.departs:
                is_shown = self._shows_arrival(pod, history)
            elif pod.uid in arriving and Event(pod.uid) not in shown:
                is_shown = False
            elif holder is None:
                is_shown = pod.gone < NEVER or self.machine.pins(pod.demand)
            else:  # kubelets before 1.34 go on listing finished pods
                is_old = pod.uid in history.finished and self._has_settled(pod.gone)
                is_shown = pod.gone < NEVER and (is_old or not holder.is_listed)
            if is_shown:
                shown.add(event)
        return frozenset(shown)

    def _shows_arrival(self, pod: PodLifecycle, history: History) -> bool:
        if self.placement_of(pod.uid, pod.demand):
            return True
        if pod.static_uid or not self.machine.pins(pod.demand):
            return min(pod.bound, pod.gone) < NEVER
        if pod.gone < NEVER:
            return pod.gone <= self.received or pod.refused
        # A pod that was running before a manager was switched on holds nothing of it.
        if pod.uid in self.holdings.holders or not (pod.listed or self._has_settled(pod.admitted)):
            return False
        running = (e.token for e in history.pods.values() if e.admitted < e.gone == NEVER)
        return self.matches is not None and self.matches(running)

    def _has_gone(self, uid: str, static: Container[str]) -> bool:
        """For a holder that is no known pod. A static pod may lack its mirror."""
        is_deleted = self.is_old and len(uid) != _HASH_LENGTH
        return uid not in static and (is_deleted or not self.holdings.holders[uid].is_listed)

    def _has_settled(self, moment: float) -> bool:
        """Whether the agent must have looked since."""
        return moment + 2 * LONGEST_REPORT_LAG < self.received


def _static_uids(pods: Pods) -> set[str]:
    return {pod.static_uid for pod in pods.values() if pod.gone == NEVER}


@lru_cache(maxsize=8192)
def _placement(holder: Holder, demand: Demand, machine: MachineType) -> Placement | None:
    layout, has = machine.layout, {each[:2] for each in holder.grants}
    requests = requests_of(demand, layout, machine.settings).containers
    for request in requests:
        # An init container's memory goes once the next container has started.
        for row, _ in request.counted if request.is_init else request.needs:
            if (request.name, layout.resources[row]) not in has:
                return None
    inits = {request.name for request in requests if request.is_init}
    grants = [each for each in holder.grants if each.zone != NO_ZONE]
    lasting = tuple(each for each in grants if each.container not in inits)
    init = tuple(each for each in grants if each.container in inits)
    kept = Counter({(each.resource, each.zone): each.amount for each in holder.counted})
    for _, resource, zone, amount in lasting:
        kept[resource, zone] -= amount
    lingering = tuple(Grant("", *key, amount) for key, amount in (+kept).items())
    return Placement(lasting, init, lingering, tuple(e for e in init if is_memory(e.resource)))
