"""The pods that numafit has refused, and which of them would fit by now."""

import math
import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from extender.cache.cache import Cache, PodChange
from extender.objects.pods import Pod
from extender.scheduling.node_sets import ANY_NODE, NodeSets
from extender.scheduling.nominations import code_on
from policies.fit import Judge, Shape
from policies.reasons import BRIEF_DOUBTS
from policies.refusal import Code
from policies.zones.estimate import HOLD, LONGEST_HOLD

_STEP_TIME = 0.01  # seconds of CPU, after which the next step goes on
# A refused pod that the watch has not brought by then does not exist.
_UNSEEN_LIMIT = 60.0

_Rank = tuple[int, bool, float]


class _Waiter(NamedTuple):
    pod: Pod
    # Where numafit refused it. A node that the scheduler's own checks ruled out is of no use to
    # this pod, even if it is to another of the same shape.
    refused_on: int


@dataclass(eq=False)
class _Group:
    """The pods of one shape that have been refused, until they are bound."""

    judge: Judge
    position: int | None  # in the cache's log of changes; None to look at every node
    rank: _Rank  # the highest that any of them has had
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

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._lock = threading.Lock()
        self._groups: dict[Shape, _Group] = {}
        self._members: dict[str, tuple[_Group, float]] = {}  # by UID, with the last refusal's time
        self._since: dict[str, float] = {}  # by UID: when a pod was first refused, until it passes
        self._sets = NodeSets()
        self._position: int | None = None  # up to which a pass over the groups has been begun
        self._unseen: list[_Group] = []  # the rest of that pass, the most deserving last
        # Doubts in order of their start, until they have lasted for so many seconds.
        self._holds = {hold: deque[tuple[float, _Group, str]]() for hold in (HOLD, LONGEST_HOLD)}
        self._open: dict[_Group, None] = {}  # those with open nodes, in order for even ranks
        cache.observe(self._pod_changed)

    def enter(self, pod: Pod, refused: Mapping[str, Code] | None, position: int | None) -> None:
        """`refused` is as of this position in the log of changes; None where that is not known."""
        shape, now = self._cache.shape_of(pod), self._cache.now()
        with self._lock:
            if pod.uid in self._members and self._members[pod.uid][0].judge.shape != shape:
                self._remove(pod.uid)
            group = self._groups.get(shape) or _Group(Judge(shape), position, _rank(pod))
            self._groups[shape] = group
            group.size += pod.uid not in self._members
            self._members[pod.uid] = group, now
            self._since.setdefault(pod.uid, now)
            nodes = ANY_NODE if refused is None else self._sets.of(refused)
            group.refused_on = nodes | (group.refused_on if group.waiters else 0)
            group.waiters[pod.uid], group.rank = _Waiter(pod, nodes), max(group.rank, _rank(pod))
            group.position = _earlier(group.position, position)
            self._position = _earlier(self._position, position)
            for name, code in (refused or {}).items():
                if code in BRIEF_DOUBTS or name in group.doubted:
                    self._note_doubt(group, name, code, now)

    def passed(self, uid: str) -> None:
        with self._lock:
            self._since.pop(uid, None)
        self.nudged(uid)

    def nudged(self, uid: str) -> None:
        """It comes back in if it is refused again."""
        with self._lock:
            if uid in self._members:
                self._members[uid][0].waiters.pop(uid, None)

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

    def is_being_tried(self, uid: str) -> bool:
        """Whether a nudged pod has yet to be assumed, or refused again."""
        with self._lock:
            is_out = uid in self._members and uid not in self._members[uid][0].waiters
        return is_out and not self._cache.is_assumed(uid)

    def most_deserving(self) -> Pod | None:
        """The pod that fits now and has the highest priority, then the longest wait."""
        self._look_again(time.thread_time() + _STEP_TIME)
        with self._lock:
            groups = sorted(self._open, key=lambda each: each.rank, reverse=True)
        best, give_up = None, time.thread_time() + _STEP_TIME
        for group in groups:
            if (best and group.rank <= _rank(best)) or time.thread_time() > give_up:
                break
            best = max(filter(None, (best, self._first_that_fits(group))), key=_rank, default=None)
        return best

    def forget_unseen(self) -> None:
        """Forgets pods that do not exist, and nodes that no longer do."""
        cache = self._cache
        long_ago = cache.now() - _UNSEEN_LIMIT
        with self._lock:
            for uid, (_, refused_at) in list(self._members.items()):
                pod = cache.pod(uid)
                if refused_at < long_ago and not (pod and _is_pending(pod)):
                    self._remove(uid)
            for name in self._sets.names():
                if cache.view(name) is None:
                    self._sets.retire(name)

    def _look_again(self, give_up: float) -> None:
        """Finds the nodes that have opened up. While nothing changes, there is nothing to do."""
        cache, now = self._cache, self._cache.now()
        with self._lock:
            for hold, doubts in self._holds.items():
                while doubts and now - doubts[0][0] >= hold:
                    self._mark_open(*doubts.popleft()[1:])
            if not self._unseen and self._position != (end := cache.position()):
                waiting = (group for group in self._groups.values() if group.waiters)
                self._unseen, self._position = sorted(waiting, key=lambda each: each.rank), end
        while self._unseen and time.thread_time() < give_up:
            with self._lock:
                group = self._unseen.pop()
                changed, group.position = cache.changed_since(group.position)
                nodes = set(cache.nodes() if changed is None else changed)
                group.changed |= {e for e in nodes if self._sets.holds(group.refused_on, e)}
            codes: dict[str, Code | None] = {}
            while group.changed and not (codes and time.thread_time() > give_up):
                name = group.changed.pop()
                codes[name] = self._code(group, None, name)
            with self._lock:
                if group.changed:  # the other shapes go first
                    self._position = None
                for name, code in codes.items():
                    if code is None:
                        self._mark_open(group, name)
                    else:
                        self._note_doubt(group, name, code, now)

    def _first_that_fits(self, group: _Group) -> Pod | None:
        with self._lock:
            names, group.open_nodes = group.open_nodes, set()
            self._open.pop(group, None)
            waiters = sorted(group.waiters.values(), key=lambda e: _rank(e.pod), reverse=True)
        pod = None
        for waiter in waiters:
            for name in [each for each in names if self._sets.holds(waiter.refused_on, each)]:
                if not self._code(group, waiter.pod, name):
                    pod = waiter.pod
                    break
                if self._code(group, None, name):  # else a nominee keeps only this pod out
                    names.discard(name)
            if pod or not names:
                break
        if pod:
            with self._lock:
                group.open_nodes |= names
                self._open[group] = None
        return pod

    def _code(self, group: _Group, pod: Pod | None, name: str) -> Code | None:
        """The verdict for one pod, or for the shape."""
        cache, info = self._cache, self._cache.node(name)
        if info is None or info.view is None:
            return Code.NODE_TOTAL
        waited = group.waited(name, cache.now())
        return code_on(cache, group.judge, pod, info, waited=waited) if info.view.enforced else None

    def _note_doubt(self, group: _Group, name: str, code: Code, now: float) -> None:
        if code not in BRIEF_DOUBTS:
            group.doubted.pop(name, None)
        elif now - group.doubted.get(name, -math.inf) >= 2 * LONGEST_HOLD:
            group.doubted[name] = now
            for doubts in self._holds.values():
                doubts.append((now, group, name))

    def _mark_open(self, group: _Group, name: str) -> None:
        if group.waiters:
            group.open_nodes.add(name)
            self._open[group] = None

    def _remove(self, uid: str) -> None:
        self._since.pop(uid, None)
        if member := self._members.pop(uid, None):
            group = member[0]
            group.waiters.pop(uid, None)
            group.size -= 1
            if not group.size:
                del self._groups[group.judge.shape]

    def _pod_changed(self, change: PodChange) -> None:
        old, pod = change.old, change.new
        if pod is None or not _is_pending(pod):
            if (each := pod or old) and each.uid in self._members:
                with self._lock:
                    self._remove(each.uid)
            return
        refused_before_restart = change.listed and old is None and pod.progress.refused_by_numafit
        member = self._members.get(pod.uid)
        if refused_before_restart or (
            member and member[0].judge.shape != self._cache.shape_of(pod)
        ):
            self.enter(pod, None, None)


def _is_pending(pod: Pod) -> bool:
    return not (pod.node or pod.progress.terminating or pod.progress.finished)


def _earlier(position: int | None, other: int | None) -> int | None:
    return None if position is None or other is None else min(position, other)


def _rank(pod: Pod) -> _Rank:
    return pod.traits.priority, bool(pod.progress.nominated_node), -pod.created
