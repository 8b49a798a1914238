"""The pods that numafit has refused, and which of them gets the room that frees up."""

import heapq
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from extender.cache.cache import Cache, PodChange
from extender.cache.holds import SHORT_HOLD, Hold, Kind, Rank
from extender.objects.pods import Pod
from extender.scheduling.holding import code_on, held_against, matches_selector, rank_of
from extender.scheduling.node_sets import ANY_NODE, NodeSets
from extender.scheduling.requeuer import Requeuer
from policies.fit import Judge, Shape
from policies.reasons import BRIEF_DOUBTS
from policies.refusal import Code
from policies.zones.estimate import HOLD, LONGEST_HOLD
from policies.zones.lifecycle import NEVER

_STEP_TIME = 0.01  # seconds of CPU, after which the next step goes on
# A refused pod that the watch has not brought by then does not exist.
_UNSEEN_LIMIT = 60.0
_FIRST_SHAPES = 16  # those that are brought up to date before each call
_MANY_CONTAINERS = 16  # a shape with more is too dear for that
_LONGEST_WAIT = 0.05  # seconds, of a call for the background
_FOR_A_NUDGE = 0.05  # seconds


class Refused(NamedTuple):
    pod: Pod
    since: float
    nodes: int  # where, for `is_among`; ANY_NODE if that is not known


class _Waiter(NamedTuple):
    rank: Rank
    pod: Pod
    # Where numafit refused it. A node that the scheduler's own checks ruled out is of no use to
    # this pod, even if it is to another of the same shape.
    refused_on: int


@dataclass(eq=False)
class _Group:
    """The pods of one shape that have been refused, until they are bound."""

    judge: Judge
    position: int | None  # in the cache's log of changes; None to look at every node
    rank: Rank  # the best that any of them has had
    size: int = 0
    waiters: dict[str, _Waiter] = field(default_factory=dict)  # those that are not being tried
    refused_on: int = 0  # where any of them was
    changed: set[str] = field(default_factory=set)  # those of them that are yet to be judged
    open_nodes: set[str] = field(default_factory=set)  # those of them that may fit now
    doubted: dict[str, float] = field(default_factory=dict)  # since when a doubt has held them

    def waited(self, node: str, now: float) -> float:
        """A hold that is long over excuses no pod from the next doubt."""
        waited = now - self.doubted.get(node, now)
        return waited if waited < 2 * LONGEST_HOLD else 0


class UnschedulablePods:
    """Safe to use from any thread. No verdict is worked out under its lock."""

    def __init__(
        self, cache: Cache, requeuer: Requeuer, is_worth_a_try: Callable[[Pod], bool]
    ) -> None:
        """`is_worth_a_try` is asked about members of the scheduler's own gangs."""
        self._cache, self._requeuer, self._is_worth_a_try = cache, requeuer, is_worth_a_try
        self._lock = threading.Lock()
        self._turn = threading.Lock()  # one thread at a time hands out room
        self._first: list[_Group] | None = None  # the best of the groups, until that changes
        self._groups: dict[Shape, _Group] = {}
        self._members: dict[str, tuple[_Group, float]] = {}  # by UID, with the last refusal's time
        self._since: dict[str, float] = {}  # by UID: when a pod was first refused, until it passes
        self._sets = NodeSets()
        self._position: int | None = None  # up to which a pass over the groups has been begun
        self._unseen: list[_Group] = []  # the rest of that pass, the most deserving last
        # Doubts in order of their start, until they have lasted for so many seconds.
        self._doubts = {hold: deque[tuple[float, _Group, str]]() for hold in (HOLD, LONGEST_HOLD)}
        self._open: dict[_Group, None] = {}  # those with open nodes, in order for even ranks
        cache.observe(self._pod_changed)

    def enter(self, pod: Pod, refused: Mapping[str, Code] | None, position: int | None) -> None:
        """`refused` is as of this position in the log of changes; None where that is not known."""
        shape, now = self._cache.shape_of(pod), self._cache.now()
        place = rank_of(self._cache, pod)
        self._requeuer.discard(pod.uid)
        with self._lock:
            if pod.uid in self._members and self._members[pod.uid][0].judge.shape != shape:
                self._remove(pod.uid)
            since = self._since.setdefault(pod.uid, now)
            place = place._replace(since=since, name=pod.uid)
            group = self._groups.get(shape) or _Group(Judge(shape), position, place)
            if not group.waiters or place < group.rank:
                self._first = None
            self._groups[shape] = group
            group.size += pod.uid not in self._members
            self._members[pod.uid] = group, now
            nodes = ANY_NODE if refused is None else self._sets.of(refused)
            group.refused_on = nodes | (group.refused_on if group.waiters else 0)
            group.rank = min(group.rank, place) if group.waiters else place
            group.waiters[pod.uid] = _Waiter(place, pod, nodes)
            group.position = _earlier(group.position, position)
            self._position = _earlier(self._position, position)
            for name, code in (refused or {}).items():
                if code in BRIEF_DOUBTS or name in group.doubted:
                    self._note_doubt(group, name, code, now)

    def passed(self, uid: str) -> None:
        """It comes back in if it is refused again."""
        self._requeuer.discard(uid)
        if uid in self._members:
            with self._lock:
                self._since.pop(uid, None)
                self._stop_waiting(uid)

    def refused_on(self, uid: str) -> list[str]:
        """The nodes that the scheduler last offered to a pod that still waits."""
        with self._lock:
            waiter = self._members[uid][0].waiters.get(uid) if uid in self._members else None
            nodes = waiter.refused_on if waiter and waiter.refused_on != ANY_NODE else 0
            return [name for name in self._sets.names() if self._sets.holds(nodes, name)]

    def overdue(self, shape: Shape) -> dict[str, float]:
        """For how long doubts have held this shape off each node, where that is long enough."""
        now = self._cache.now()
        with self._lock:
            group = self._groups.get(shape)
            waits = {name: group.waited(name, now) for name in group.doubted} if group else {}
        return {name: waited for name, waited in waits.items() if waited >= HOLD}

    def waits(self) -> list[float]:
        """Since when each pod has waited."""
        with self._lock:
            return list(self._since.values())

    def refused(self) -> list[Refused]:
        """The pods of `waits`."""
        with self._lock:
            groups = [(uid, since, self._members[uid][0]) for uid, since in self._since.items()]
            waiters = [(uid, since, group.waiters.get(uid)) for uid, since, group in groups]
        return [
            Refused(pod, since, waiter.refused_on if waiter else ANY_NODE)
            for uid, since, waiter in waiters
            if (pod := waiter.pod if waiter else self._cache.pod(uid))
        ]

    def is_among(self, nodes: int, name: str) -> bool:
        return self._sets.holds(nodes, name)

    def settle(self) -> None:
        """Before a call: the first few shapes get the room that has just freed up."""
        if not (self._groups and self._turn.acquire(timeout=_LONGEST_WAIT)):
            return
        try:
            give_up = time.thread_time() + _STEP_TIME
            with self._lock:
                if self._first is None:
                    groups = filter(_is_quick, self._groups.values())
                    self._first = heapq.nsmallest(_FIRST_SHAPES, groups, key=lambda e: e.rank)
                first = self._first
            for group in first:
                if time.thread_time() < give_up:
                    self._look_at(group, give_up)
            self._hand_out(first, give_up + _STEP_TIME)
        finally:
            self._turn.release()

    def step(self) -> None:
        """In the background: every shape does, in turn."""
        with self._turn:
            self._look_again(time.thread_time() + _STEP_TIME)
            with self._lock:
                groups = list(self._open)
            self._hand_out(groups, time.thread_time() + _STEP_TIME)

    def forget_unseen(self) -> None:
        """Forgets pods that do not exist, and nodes that no longer do."""
        cache = self._cache
        long_ago = cache.now() - _UNSEEN_LIMIT
        with self._lock:
            for uid, (_, refused_at) in list(self._members.items()):
                pod = cache.pod(uid)
                if refused_at < long_ago and not (pod and pod.is_pending):
                    self._remove(uid)
            for name in self._sets.names():
                if cache.view(name) is None:
                    self._sets.retire(name)

    def _look_again(self, give_up: float) -> None:
        """Finds the nodes that have opened up. While nothing changes, there is nothing to do."""
        cache, now = self._cache, self._cache.now()
        with self._lock:
            for hold, doubts in self._doubts.items():
                while doubts and now - doubts[0][0] >= hold:
                    self._mark_open(*doubts.popleft()[1:])
            if not self._unseen and self._position != (end := cache.position()):
                waiting = (group for group in self._groups.values() if group.waiters)
                self._unseen = sorted(waiting, key=lambda each: each.rank, reverse=True)
                self._position = end
        while self._unseen and time.thread_time() < give_up:
            self._look_at(self._unseen.pop(), give_up)

    def _look_at(self, group: _Group, give_up: float) -> None:
        cache, now = self._cache, self._cache.now()
        with self._lock:
            changed, group.position = cache.changed_since(group.position)
            nodes = set(cache.nodes() if changed is None else changed)
            group.changed |= {e for e in nodes if self._sets.holds(group.refused_on, e)}
        codes: dict[str, Code | None] = {}
        while group.changed and not (codes and time.thread_time() > give_up):
            name = group.changed.pop()
            codes[name] = self._code(group, name, group.waited(name, now))
        with self._lock:
            if group.changed:  # the other shapes go first
                self._position = None
            for name, code in codes.items():
                if code is None:
                    self._mark_open(group, name)
                else:
                    self._note_doubt(group, name, code, now)

    def _hand_out(self, groups: Iterable[_Group], give_up: float) -> None:
        """Holds the open nodes' room for the pods that go first."""
        with self._lock:
            names = {each: set(each.open_nodes) for each in groups if each in self._open}
            queue = [(waiter, group) for group in names for waiter in group.waiters.values()]
            for group in names:
                group.open_nodes = set()
                del self._open[group]
        heapq.heapify(queue)
        while queue and any(names.values()):
            waiter, group = heapq.heappop(queue)
            if names[group]:
                self._give_room(waiter, group, names[group])
                if time.thread_time() > give_up:
                    break
        with self._lock:
            for group in {group for _, group in queue}:
                for name in names[group]:
                    self._mark_open(group, name)

    def _give_room(self, waiter: _Waiter, group: _Group, names: set[str]) -> None:
        """Takes out of `names` those that are of no use to later pods of this shape."""
        cache, now, pod = self._cache, self._cache.now(), waiter.pod
        if pod.traits.group and not self._is_worth_a_try(pod):
            return
        own, doubted = cache.hold_of(pod.uid), None
        first = [own.node] if own and own.node in names else []
        for name in (
            each for each in [*first, *names] if self._sets.holds(waiter.refused_on, each)
        ):
            info = cache.node(name)
            if info is None or (waiter.refused_on == ANY_NODE and not matches_selector(pod, info)):
                continue
            if self._code(group, name, LONGEST_HOLD) or held_against(cache, pod, waiter.rank, info):
                if group.waiters.keys().isdisjoint(info.holds):
                    names.discard(name)
            elif self._code(group, name, group.waited(name, now)):
                doubted = doubted or name
            else:
                self._fits(waiter, name, own)
                return
        if doubted and not (own or pod.traits.group):
            # It is not known to fit, so only pods of a lower priority wait with it.
            place, until = waiter.rank._replace(created=NEVER), now + LONGEST_HOLD
            cache.set_holds({pod.uid: Hold(pod, doubted, Kind.WAITING, place, until)})

    def _fits(self, waiter: _Waiter, name: str, own: Hold | None) -> None:
        cache, pod = self._cache, waiter.pod
        with self._lock:
            if pod.uid not in self._members or not self._stop_waiting(pod.uid):
                return
        if not pod.traits.group and (not own or own.kind is Kind.WAITING):
            until = cache.now() + SHORT_HOLD + _FOR_A_NUDGE * self._requeuer.backlog()
            cache.set_holds({pod.uid: Hold(pod, name, Kind.WAITING, waiter.rank, until)})
        self._requeuer.add(pod, waiter.rank)

    def _code(self, group: _Group, name: str, waited: float) -> Code | None:
        cache, info = self._cache, self._cache.node(name)
        if info is None or info.view is None:
            return Code.NODE_TOTAL
        return code_on(cache, group.judge, info, waited=waited) if info.view.enforced else None

    def _note_doubt(self, group: _Group, name: str, code: Code, now: float) -> None:
        if code not in BRIEF_DOUBTS:
            group.doubted.pop(name, None)
            return
        self._mark_open(group, name)
        if now - group.doubted.get(name, -math.inf) >= 2 * LONGEST_HOLD:
            group.doubted[name] = now
            for doubts in self._doubts.values():
                doubts.append((now, group, name))

    def _stop_waiting(self, uid: str) -> bool:
        group = self._members[uid][0] if uid in self._members else None
        if group is None or group.waiters.pop(uid, None) is None:
            return False
        if not group.waiters:
            self._first = None
        return True

    def _mark_open(self, group: _Group, name: str) -> None:
        if group.waiters:
            group.open_nodes.add(name)
            self._open[group] = None

    def _remove(self, uid: str) -> None:
        self._since.pop(uid, None)
        self._stop_waiting(uid)
        if member := self._members.pop(uid, None):
            group = member[0]
            group.size -= 1
            if not group.size:
                del self._groups[group.judge.shape]

    def _pod_changed(self, change: PodChange) -> None:
        old, pod = change.old, change.new
        if pod is None or not pod.is_pending:
            if (each := pod or old) and each.uid in self._members:
                self._requeuer.discard(each.uid)
                with self._lock:
                    self._remove(each.uid)
            return
        refused_before_restart = (
            change.listed and old is None and pod.progress.refused_by_numafit and not pod.gang
        )
        member = self._members.get(pod.uid)
        if refused_before_restart or (
            member and member[0].judge.shape != self._cache.shape_of(pod)
        ):
            self.enter(pod, None, None)


def _is_quick(group: _Group) -> bool:
    return bool(group.waiters) and len(group.judge.shape.demand.containers) <= _MANY_CONTAINERS


def _earlier(position: int | None, other: int | None) -> int | None:
    return None if position is None or other is None else min(position, other)
