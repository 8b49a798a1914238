"""The gangs that wait, and their members' calls."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from cachetools import LRUCache

from extender.cache.cache import Cache, PodChange
from extender.cache.holds import SHORT_HOLD, Rank, Tier
from extender.cache.node_info import NodeInfo
from extender.errors import NumafitError
from extender.objects.gangs import MAX_GANG, GangName
from extender.objects.pods import Pod
from extender.scheduling.calls import Call, HttpTimeout
from extender.scheduling.gangs.attempt import Arrival
from extender.scheduling.gangs.gang import DECLINED, TOO_SLOW, Gang
from extender.scheduling.gangs.roll import Wait, roll_of
from extender.scheduling.holding import rank_of
from extender.scheduling.metrics import Metrics
from extender.scheduling.node_sets import NodeSets
from extender.scheduling.requeuer import Requeuer
from policies.reasons import SENTENCES
from policies.refusal import Code

# Seconds of CPU. After a longer look at the gangs, calls leave it to the background for a while.
_QUICK = 0.005
_REST = 4
_REMEMBERED = 4096

Verdicts = Callable[[NodeInfo], Code | None]


class Turn(NamedTuple):
    """Of a member whose gang is being placed."""

    names: list[str]
    verdicts: Verdicts  # for the nodes where room is held


class NotPermittedError(NumafitError):
    """The message becomes the pod's."""


class Gangs:
    """Safe to use from any thread."""

    def __init__(self, cache: Cache, requeuer: Requeuer, metrics: Metrics) -> None:
        self._cache, self._requeuer, self._metrics = cache, requeuer, metrics
        self.timeout = HttpTimeout(cache.config.http_timeout)
        self._longest = self.timeout.longest + SHORT_HOLD  # of an attempt
        self._lock = threading.RLock()
        self._gangs: dict[GangName, Gang] = {}
        self._sets = NodeSets()
        self._deleted: LRUCache[str, None] = LRUCache(_REMEMBERED)
        self._rests_until = 0.0
        cache.observe(self._pod_changed)

    def loaded(self) -> None:
        """The last process may have died between a gang's leaders and the rest."""
        names = {pod.gang for pod in self._cache.pods() if pod.gang and pod.is_pending}
        with self._lock:
            for name in (each for each in names if roll_of(self._cache, each).ahead):
                self._gangs[name] = self._gangs.get(name) or self._new(name)

    def filter(self, pod: Pod, names: list[str]) -> Wait | Turn | None:
        """What a member waits for, or its turn; None for a pod that is placed alone."""
        with self._lock:
            gang = self._gang_of(pod)
            if gang is None:
                return None
            if not gang.attempt:
                gang.offers.note(pod, names, is_all=not _is_first_look(pod, names))
                self.settle()
                self._consider(gang)
            attempt = gang.attempt
            if attempt is None or pod.uid not in attempt.members:
                return gang.tell(pod)
            self._requeuer.discard(pod.uid)
            return Turn(attempt.narrowed(pod, names), lambda info: attempt.code_on(pod, info))

    def refused(self, pod: Pod, names: Sequence[str]) -> None:
        """No node has passed for a member of an attempt. That is planned again, or given up."""
        with self._lock:
            gang = self._gang_of(pod)
            if gang and gang.attempt and not _is_first_look(pod, names):
                has_lost_room = not gang.attempt.still_fits()
                before = gang.offers.nodes([pod])[0]
                gang.offers.note(pod, names)
                if not gang.attempt.plan_again():
                    gang.offers.note(pod, before)  # other members had narrowed its choice
                    gang.abort("" if has_lost_room else DECLINED)

    @contextmanager
    def permit(
        self, pod: Pod, node: str, call: Call, arrived: Callable[[], None]
    ) -> Iterator[bool]:
        """Waits until the pod is to be assumed, and says whether that is with its gang."""
        arrival = self._arrive(pod, node, call) if pod.gang else None
        if arrival is None:
            yield False
            return
        arrived()
        try:
            if not arrival.decided.wait(call.left_at_most()):
                raise NotPermittedError(Wait(Code.GANG_BACKOFF, TOO_SLOW).sentence)
            if arrival.error:
                raise NotPermittedError(arrival.error)
            if arrival.after:
                arrival.after.assumed.wait(call.left())
            yield True
        finally:
            arrival.assumed.set()

    def is_waiting(self, pod: Pod, also_on: Sequence[str] = ()) -> bool:
        """Whether the pod is placed with its gang. `also_on` would do after evictions."""
        with self._lock:
            gang = self._gang_of(pod)
            if gang and also_on and not gang.attempt:
                gang.offers.note_candidates(pod, also_on)
            return gang is not None

    def give_way(self, members: Sequence[Pod]) -> bool:
        """Ends the attempts in which one of these waits in its bind call. False if none does."""
        with self._lock:
            gangs = {pod.uid: self._gangs.get(pod.gang) for pod in members if pod.gang}
            ended = {e for uid, e in gangs.items() if e and e.attempt and uid in e.attempt.arrivals}
            for gang in ended:
                gang.abort()
            return bool(ended)

    def lacking_room(self, name: GangName) -> tuple[Rank, dict[Pod, Sequence[str]]] | None:
        """The gang's rank and its members' nodes, if room is all that it waits for."""
        with self._lock:
            gang = self._gangs.get(name)
            if gang is None or gang.has_started:  # or none of its members is left
                return None
            self._consider(gang)
            if not (gang.wait and gang.wait.code is Code.GANG_DOES_NOT_FIT):
                return None
            if gang.was_declined:  # by rules that no plan knows, so victims might die for nothing
                return None
            pods = gang.roll.first
            return gang.rank, dict(zip(pods, gang.offers.nodes(pods, to_evict=True), strict=True))

    def waits(self) -> list[tuple[GangName, float, Wait]]:
        """Each gang that waits, since when, and for what."""
        with self._lock:
            return [(name, e.since, e.wait) for name, e in self._gangs.items() if e.wait]

    def settle(self) -> None:
        """Gives room to the gangs that fit by now, before a pod that came later can take it."""
        if not self._gangs or time.monotonic() < self._rests_until:
            return
        with self._lock:
            before = time.thread_time()
            for gang in sorted(self._gangs.values(), key=lambda each: each.rank):
                self._consider(gang)
                if (spent := time.thread_time() - before) > _QUICK:
                    self._rests_until = time.monotonic() + _REST * spent
                    return

    def step(self) -> None:
        """What time alone changes, and what `settle` has left."""
        with self._lock:
            gangs = sorted(self._gangs.values(), key=lambda each: each.rank)
        for gang in gangs:
            with self._lock:
                gang.advance()
                self._consider(gang)
                gang.tidy()
                if gang.has_started and self._gangs.get(gang.name) is gang:
                    self._drop(gang)

    def _consider(self, gang: Gang) -> None:
        """Each member of an attempt takes a thread, so there is a limit for them all."""
        attempts = (each.attempt for each in self._gangs.values() if each.attempt)
        gang.consider(lambda: MAX_GANG - sum(len(e.members) for e in attempts), self._longest)

    def _arrive(self, pod: Pod, node: str, call: Call) -> Arrival | None:
        view = self._cache.view(node)
        with self._lock:
            gang = None if view and not view.enforced else self._gang_of(pod)
            if gang is None:
                return None
            self._consider(gang)
            attempt = gang.attempt
            if attempt is None or pod.uid not in attempt.members:
                raise NotPermittedError(gang.tell(pod).sentence)
            gang.is_called = True
            arrival = attempt.arrive(pod, node, call)
            if isinstance(arrival, Code):
                if not attempt.plan_again():
                    gang.abort()
                raise NotPermittedError(SENTENCES[arrival])
            if attempt.is_complete:
                gang.advance()
            return arrival

    def _gang_of(self, pod: Pod) -> Gang | None:
        """None for a pod that is placed alone."""
        if pod.gang is None:
            return None
        gang = self._gangs.get(pod.gang) or self._new(pod.gang)
        if pod.uid not in self._deleted:
            gang.meet(pod)
        if pod.uid in gang.roll.ahead or (gang.attempt is None and gang.roll.goes_alone(pod)):
            return None
        return self._gangs.setdefault(pod.gang, gang)

    def _new(self, name: GangName) -> Gang:
        if not self._gangs:
            self._sets = NodeSets()  # so that it forgets deleted nodes
        return Gang(name, self._cache, self._sets, self._requeuer, self._metrics)

    def _drop(self, gang: Gang) -> None:
        """Members beyond its size, which had to wait, now go alone."""
        del self._gangs[gang.name]
        for pod in roll_of(self._cache, gang.name).waiting:
            self._requeuer.add(pod, rank_of(self._cache, pod, Tier.WAITING))

    def _pod_changed(self, change: PodChange) -> None:
        old, pod = change.old, change.new
        for name in {each.gang for each in (old, pod) if each and each.gang}:
            with self._lock:
                uid = next(each.uid for each in (pod, old) if each)
                if pod is None:
                    self._deleted[uid] = None
                # After a restart, the scheduler would not call about these for a while.
                is_left_over = change.listed and pod and pod.progress.refused_by_numafit
                if is_left_over and name not in self._gangs:
                    self._gangs[name] = self._new(name)
                if gang := self._gangs.get(name):
                    gang.forget(uid)
                    gang.has_changed |= _standing(old) != _standing(pod)
                    if pod and _is_declined(change):
                        gang.declined(pod)
                    elif pod and pod.node and old and not (old.node or change.was_assumed):
                        gang.advance()  # before another pod's filter call can take the rest's room


def _is_first_look(pod: Pod, names: Sequence[str]) -> bool:
    """The scheduler asks about a pod's nominated node alone, and then about all."""
    return list(names) == [pod.progress.nominated_node]


def _standing(pod: Pod | None) -> object:
    """All that a count of the members, or a plan, depends on."""
    return pod and (
        pod.node,
        pod.traits,
        pod.progress.finished,
        pod.is_leaving,
        pod.pending._replace(version=""),
    )


def _is_declined(change: PodChange) -> bool:
    """Anew, or now for another cause than its affinity."""
    old, new = (each and each.pending for each in (change.old, change.new))
    if not (new and new.is_declined):
        return False
    return not (old and old.is_declined) or old.lacks_affinity > new.lacks_affinity
