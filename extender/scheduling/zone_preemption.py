"""Decides when to evict for a pod that only the zones keep out, or for a gang."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from extender.cache.cache import Cache
from extender.cache.holds import Kind, Rank
from extender.cache.node_info import NodeInfo
from extender.kube.client import KubeClient
from extender.objects.gangs import GangName
from extender.objects.pods import Pod
from extender.scheduling.evictions import Evictions
from extender.scheduling.gangs.queue import Gangs
from extender.scheduling.gangs.rules import Choices, Rules
from extender.scheduling.holding import leaving, rank_of
from extender.scheduling.requeuer import Requeuer
from extender.scheduling.unschedulable import UnschedulablePods
from extender.scheduling.victims import Plan, VictimSearch, is_alone

# In seconds. A preemption that the scheduler begins itself goes first,
_HEAD_START = 0.1
# and takes so long to show.
_UNTIL_NOMINATED = 5.0
_FRESH = 2.0  # an older filter call does not prove that the scheduler still calls this replica
_LEASE = 15.0  # the scheduler's. For a gang that no nudge can reach, any call this recent will do
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8.0  # between searches for one pod
_FOR_LEAVERS = 60.0  # the hold of a pod that needs no victims, since others are leaving
_STEP_TIME, _FOR_ALL_RACKS = 0.05, 0.5  # of CPU
_REMEMBERED = 4096
_OBSERVED = 16

Wanted = tuple[Rank, Mapping[Pod, Sequence[str]]]


@dataclass(eq=False)
class _Preemptor:
    pod: Pod  # of a gang, the member that was last refused
    rank: Rank
    called_at: float
    due: float
    pause: float = _FIRST_PAUSE
    searched_at: object = None  # the state of the cluster at the last search


class ZonePreemption:
    """`step` is for one thread, and the rest for any."""

    def __init__(
        self,
        cache: Cache,
        waiting: UnschedulablePods,
        gangs: Gangs,
        evictions: Evictions,
        requeuer: Requeuer,
        sees_budgets: Callable[[], bool],
    ) -> None:
        self._cache, self._waiting, self._gangs = cache, waiting, gangs
        self._evictions, self._requeuer, self._sees_budgets = evictions, requeuer, sees_budgets
        self.called_at = 0.0  # when the scheduler last asked about any pod
        self.is_on = cache.config.preempts_anywhere
        self._lock = threading.Lock()
        self._preemptors: dict[str | GangName, _Preemptor] = {}
        self._left_to_scheduler: LRUCache[str | GangName, float] = LRUCache(_REMEMBERED)
        self._observed: deque[tuple[Pod, dict[str, NodeInfo]]] = deque(maxlen=_OBSERVED)

    def refused(self, pod: Pod, gang: GangName | None = None) -> None:
        """The scheduler has called, and no node has passed."""
        if not (self.is_on and pod.traits.may_preempt):
            return
        now, place = self._cache.now(), rank_of(self._cache, pod)
        with self._lock:
            new = _Preemptor(pod, place, now, now + _HEAD_START)
            each = self._preemptors.setdefault(gang or pod.uid, new)
            each.pod, each.called_at, each.searched_at = pod, now, None
            self.called_at = now

    def observed(self, pod: Pod, names: Sequence[str]) -> None:
        """Only observe mode has let these nodes pass. The pod will soon be on one of them."""
        if pod.traits.may_preempt:
            self._observed.append((pod, {e: info for e in names if (info := self._cache.node(e))}))

    def is_making_room(self, pod: Pod) -> bool:
        hold = self._cache.hold_of(pod.uid)
        return bool(
            hold and hold.kind is Kind.PREEMPTOR and hold.victims and self._has_leavers(hold.node)
        ) or self._evictions.is_under_way(pod)

    def leave_to_scheduler(self, pod: Pod) -> bool:
        """For a pod that the scheduler is about to evict for. False if that comes too late."""
        with self._lock:
            if self.is_making_room(pod):
                return False
            self._left_to_scheduler[pod.uid] = self._cache.now() + _UNTIL_NOMINATED
            return True

    def is_on_for(self, info: NodeInfo) -> bool:
        return info.node is not None and self._cache.config.preempts_in(info.node.pool)

    def search(
        self,
        wanted: Wanted,
        allows: Callable[[NodeInfo], bool],
        pause: Callable[[], None] = lambda: None,
    ) -> Plan | None:
        """Victims on the nodes that `allows` is true of."""
        place, pods = wanted
        if not (self._sees_budgets() and all(pod.traits.may_preempt for pod in pods)):
            return None

        def enforced(name: str) -> NodeInfo | None:
            info = self._cache.node(name)
            return info if info and info.view and info.view.enforced else None

        def plan_for(
            choices: Choices, among: Callable[[Pod], bool] = lambda _: True
        ) -> Plan | None:
            def may_evict(info: NodeInfo, victim: Pod) -> bool:
                return among(victim) and allows(info) and not self._evictions.is_spared(victim)

            return VictimSearch(self._cache, choices, place, enforced, may_evict, pause).plan()

        plans, give_up = [], time.thread_time() + _FOR_ALL_RACKS
        domains = Rules(self._cache, pods).by_domain(
            pods,
            lambda some: bool(plan_for(some, among=lambda _: False)),
            lambda some: bool(plan_for(some, among=is_alone)),
            lambda some: bool(plan_for(some)),
        )
        for choices in domains if len(pods) > 1 else [pods]:
            if plan := plan_for(choices):
                plans.append(plan)
            if plans and time.thread_time() > give_up:
                break
        return min(plans, key=lambda each: each.cost, default=None)

    def step(self, client: KubeClient, pause: Callable[[], None] = lambda: None) -> None:
        """Sees to the pods and gangs that are due, in order, for a short while."""
        cache, now = self._cache, self._cache.now()
        if self._observed:
            self._report(*self._observed.popleft())
        if not self._preemptors:
            return
        # Time alone ends a refused eviction, and a wait for a second round.
        state = cache.position(), cache.budgets(), now // (4 * _LONGEST_PAUSE)
        with self._lock:
            entries = self._preemptors.items()
            due = [e for e in entries if e[1].due <= now and e[1].searched_at != state]
        give_up = time.thread_time() + _STEP_TIME
        for key, preemptor in sorted(due, key=lambda each: each[1].rank):
            if now < self._evictions.not_before or time.thread_time() > give_up:
                return
            preemptor.due, preemptor.searched_at = now + preemptor.pause, state
            preemptor.pause = min(2 * preemptor.pause, _LONGEST_PAUSE)
            called_at, wanted = preemptor.called_at, self._wanted(key, preemptor.pod)
            if wanted is None or self._preempt(client, key, wanted, preemptor, pause):
                with self._lock:
                    if preemptor.called_at == called_at:
                        del self._preemptors[key]

    def _wanted(self, key: str | GangName, pod: Pod) -> Wanted | None:
        if isinstance(key, GangName):
            return self._gangs.lacking_room(key)
        names = self._waiting.refused_on(pod.uid)
        return (rank_of(self._cache, pod), {pod: names}) if names and self._cache.pod(key) else None

    def _preempt(
        self,
        client: KubeClient,
        key: str | GangName,
        wanted: Wanted,
        preemptor: _Preemptor,
        pause: Callable[[], None],
    ) -> bool:
        """True if nothing more is to be done until the scheduler calls again."""
        evictions, pods = self._evictions, list(wanted[1])
        # The scheduler ignores a nudge for members that its own checks have refused.
        can_be_tried = [pod for pod in pods if not pod.pending.is_declined]
        until = self.called_at + _LEASE if isinstance(key, GangName) and not can_be_tried else 0
        is_called = self._cache.now() < max(preemptor.called_at + _FRESH, until)
        is_under_way = any(map(evictions.is_under_way, pods))
        if not is_under_way and any(map(self._awaits_scheduler, pods)):
            return False
        plan = (
            evictions.unfinished(pods)
            if is_under_way
            else self.search(wanted, self.is_on_for, pause)
        )
        if plan is None:
            holds = [] if is_under_way else [self._cache.hold_of(pod.uid) for pod in pods]
            self._cache.set_holds(
                {e.pod.uid: None for e in holds if e and e.kind is Kind.PREEMPTOR}
            )
            return False
        if not plan.victims:
            if any(map(self._has_leavers, plan.nodes.values())):
                evictions.hold(plan, _FOR_LEAVERS)
        elif not is_called:
            if isinstance(key, GangName):
                self._requeuer.add_members(can_be_tried)
            self._requeuer.add(preemptor.pod, preemptor.rank)
            return True
        elif is_under_way:
            evictions.finish(client, plan)
        elif self._claim(key, plan):
            evictions.begin(client, plan)
        return False

    def _claim(self, key: str | GangName, plan: Plan) -> bool:
        """Holds the room, unless the search has been overtaken."""
        if self._wanted(key, next(iter(plan.nodes))) is None:
            return False
        with self._lock:
            if any(map(self._is_left_to_scheduler, plan.nodes)):
                return False
            self._evictions.hold(plan)
            return True

    def _awaits_scheduler(self, pod: Pod) -> bool:
        hold = self._cache.hold_of(pod.uid)
        with self._lock:
            is_recent = self._is_left_to_scheduler(pod)
        return is_recent or bool(
            hold and hold.kind is Kind.NOMINATED and self._has_leavers(hold.node)
        )

    def _is_left_to_scheduler(self, pod: Pod) -> bool:
        return self._cache.now() < self._left_to_scheduler.get(pod.uid, 0)

    def _has_leavers(self, name: str) -> bool:
        info = self._cache.node(name)
        return info is not None and bool(leaving(info, self._cache.now()))

    def _report(self, pod: Pod, infos: Mapping[str, NodeInfo]) -> None:
        place, wanted = rank_of(self._cache, pod), {pod: list(infos)}
        search = VictimSearch(self._cache, wanted, place, infos.get, lambda e, _: self.is_on_for(e))
        if plan := search.plan():
            self._evictions.report(plan)
