"""The pods that numafit has refused, and which of them would fit by now."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from extender.ledger.cluster import Cluster
from extender.objects.pods import Pod
from extender.scheduling.claims import code_on
from policies.fit import UNPROVEN, Judge, Shape

_MAX_SHAPES = 512
_SEARCH_TIME = 0.01  # seconds of CPU in one step, under the cluster's lock
# A refused pod that the watch has not brought by then does not exist.
_UNSEEN_LIMIT = 60.0
_ANY_NODE = -1  # every bit set


class _NodeSets:
    """Sets of nodes as the bits of an int, so that each waiting pod can afford its own."""

    def __init__(self) -> None:
        self._bits: dict[str, int] = {}

    def of(self, names: Iterable[str]) -> int:
        indexes = [self._bits.setdefault(name, len(self._bits)) for name in names]
        flags = bytearray(len(self._bits) // 8 + 1)
        for index in indexes:
            flags[index >> 3] |= 1 << (index & 7)
        return int.from_bytes(flags, "little")

    def holds(self, nodes: int, name: str) -> bool:
        index = self._bits.get(name)
        return nodes == _ANY_NODE or (index is not None and bool(nodes >> index & 1))


class _Waiter(NamedTuple):
    pod: Pod
    # Where numafit refused it. A node that the scheduler's own checks ruled out is of no use to
    # this pod, even if it is to another of the same shape.
    refused_on: int


@dataclass
class _Group:
    judge: Judge
    position: int | None  # in the log of changes; None to look at every node
    waiters: dict[str, _Waiter] = field(default_factory=dict)
    refused_on: int = 0  # where any of them was
    open_nodes: set[str] = field(default_factory=set)  # those of them that may fit now


class WaitingRoom:
    """The refused pods, by shape. Use it under the cluster's lock."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._groups: LRUCache[Shape, _Group] = LRUCache(_MAX_SHAPES)
        self._shapes: dict[str, Shape] = {}
        self._sets = _NodeSets()
        self.since: dict[str, float] = {}  # by UID: when a pod was first refused, until it passes
        cluster.pod_observers.append(self._pod_changed)

    def enter(self, pod: Pod, refused_on: Iterable[str] | None) -> None:
        """None for nodes that are not known, as after a restart."""
        cluster = self._cluster
        shape = cluster.shape_of(pod)
        self._withdraw(pod.uid)
        if not self._groups:
            self._sets = _NodeSets()  # forget the nodes that have gone
        group = self._groups.get(shape)
        if group is None:
            group = self._groups[shape] = _Group(Judge(shape), cluster.changes.end)
        if refused_on is None:
            nodes, group.position = _ANY_NODE, None
        else:
            nodes = self._sets.of(filter(cluster.views.__contains__, refused_on))
        group.refused_on |= nodes
        group.waiters[pod.uid], self._shapes[pod.uid] = _Waiter(pod, nodes), shape
        self.since.setdefault(pod.uid, cluster.now())

    def leave(self, uid: str) -> None:
        self._withdraw(uid)
        self.since.pop(uid, None)

    def shapes(self) -> list[Shape]:
        return list(self._groups)

    def look_again(self, shape: Shape) -> None:
        """Finds the nodes that may have opened up for a shape."""
        cluster, group = self._cluster, self._groups.get(shape)
        if group is None:
            return
        changed = None if group.position is None else cluster.changes.since(group.position)
        group.position = cluster.changes.end
        for name in set(cluster.views if changed is None else changed):
            view = cluster.views.get(name) if self._sets.holds(group.refused_on, name) else None
            if view and (
                not view.enforced or group.judge.refuses(view, search=False) in (None, UNPROVEN)
            ):
                group.open_nodes.add(name)

    def most_deserving(self) -> Pod | None:
        """The pod that fits now and has the highest priority, then the longest wait."""
        groups = [
            (max(_rank(each.pod) for each in group.waiters.values()), group)
            for group in self._groups.values()
            if group.open_nodes
        ]
        best, give_up = None, time.thread_time() + _SEARCH_TIME
        for rank, group in sorted(groups, key=lambda each: each[0], reverse=True):
            if best and rank <= _rank(best):
                break
            best = max(filter(None, (best, self._first_that_fits(group))), key=_rank, default=None)
            if time.thread_time() > give_up:
                break  # the next step goes on from here
        return best

    def nudged(self, uid: str) -> None:
        """It comes back in if it is refused again."""
        self._withdraw(uid)

    def is_being_tried(self, uid: str) -> bool:
        """Whether a nudged pod has yet to be booked, or refused again."""
        pod = self._cluster.pods.get(uid)
        if pod is None or pod.node or pod.progress.terminating:
            return False
        return uid not in self._shapes and uid not in self._cluster.bookings

    def forget_unseen(self) -> None:
        cluster = self._cluster
        long_ago = cluster.now() - _UNSEEN_LIMIT
        for uid in [uid for uid, since in self.since.items() if since < long_ago]:
            if uid not in cluster.pods:
                self.leave(uid)

    def _first_that_fits(self, group: _Group) -> Pod | None:
        cluster, open_nodes = self._cluster, self._sets.of(group.open_nodes)
        hopeful = [each for each in group.waiters.values() if each.refused_on & open_nodes]
        for pod, refused_on in sorted(hopeful, key=lambda each: _rank(each.pod), reverse=True):
            for name in list(group.open_nodes):
                if self._sets.holds(refused_on, name):
                    view = cluster.views.get(name)
                    if view and not (view.enforced and code_on(cluster, group.judge, pod, name)):
                        return pod
                    group.open_nodes.discard(name)
        group.open_nodes.clear()
        return None

    def _withdraw(self, uid: str) -> None:
        shape = self._shapes.pop(uid, None)
        if shape and (group := self._groups.get(shape)):
            group.waiters.pop(uid, None)
            if not group.waiters:
                del self._groups[shape]

    def _pod_changed(self, old: Pod | None, pod: Pod | None, listed: bool) -> None:
        if pod is None or pod.node or pod.progress.terminating or pod.progress.finished:
            if each := pod or old:
                self.leave(each.uid)
            return
        refused_before_restart = listed and old is None and pod.progress.refused_by_numafit
        shape = self._shapes.get(pod.uid)
        if refused_before_restart or (shape and shape != self._cluster.shape_of(pod)):
            self.enter(pod, None)


def _rank(pod: Pod) -> tuple[int, bool, float]:
    return pod.traits.priority, bool(pod.progress.nominated_node), -pod.created
