"""Has a refused pod tried again once it would fit.

The scheduler knows nothing of NRTs or of the allocatable cap, so left alone it waits five minutes.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple

from cachetools import LRUCache

from extender.errors import ClusterError
from extender.kube.client import ApiError, KubeClient
from extender.ledger.cluster import Cluster
from extender.objects.pods import RETRY_ANNOTATION, Pod
from extender.scheduling.claims import code_on
from extender.scheduling.metrics import Metrics
from policies.fit import Judge, Shape

log = logging.getLogger(__name__)

_MAX_SHAPES = 512
_TIMEOUT = 5.0
_PAUSE_AFTER_FAILURE = 2.0
# The longest that pods of lower priority wait for the scheduler to try a nudged pod, in seconds.
_HEAD_START = 1.5
# A refused pod that the watch has not brought by then does not exist.
_UNSEEN_LIMIT = 60.0
_ANY_NODE = -1  # every bit set
_POD_IS_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)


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
        """Finds the nodes that have opened up for a shape."""
        cluster, group = self._cluster, self._groups.get(shape)
        if group is None:
            return
        changed = None if group.position is None else cluster.changes.since(group.position)
        group.position = cluster.changes.end
        for name in set(cluster.views if changed is None else changed):
            view = cluster.views.get(name) if self._sets.holds(group.refused_on, name) else None
            if view and not (view.enforced and group.judge.refuses(view)):
                group.open_nodes.add(name)

    def most_deserving(self) -> Pod | None:
        """The pod that fits now and has the highest priority, then the longest wait."""
        groups = [group for group in self._groups.values() if group.open_nodes]
        return max(filter(None, map(self._first_that_fits, groups)), key=_rank, default=None)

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


class Nudger:
    """Each step nudges at most one pod, so the pace of the steps is the rate limit."""

    def __init__(
        self, cluster: Cluster, waiting: WaitingRoom, client: KubeClient, metrics: Metrics
    ) -> None:
        self._cluster = cluster
        self._waiting = waiting
        self._client = client
        self._metrics = metrics
        self._not_before = 0.0
        self._ahead: list[tuple[Pod, float]] = []  # nudged pods, and until when each goes first
        self._last_error = ""

    def step(self) -> None:
        cluster, waiting = self._cluster, self._waiting
        with cluster.lock:
            shapes = waiting.shapes()
        for shape in shapes:
            with cluster.lock:
                waiting.look_again(shape)
        with cluster.lock:
            now = cluster.now()
            pod = waiting.most_deserving() if now >= self._not_before else None
            if pod is None or self._must_give_way(pod, now):
                return
            waiting.nudged(pod.uid)
            self._ahead.append((pod, now + _HEAD_START))
        try:
            # The status subresource takes annotations too, and needs no right to change a spec.
            self._client.patch(
                f"{pod.path}/status",
                {"metadata": {"uid": pod.uid, "annotations": {RETRY_ANNOTATION: f"{now:.3f}"}}},
                _TIMEOUT,
            )
        except ClusterError as error:
            self._failed(pod, error)
        else:
            self._metrics.retries.labels("sent").inc()

    def _must_give_way(self, pod: Pod, now: float) -> bool:
        """Nudges sent in order do not make bookings in order: the scheduler backs pods off."""
        self._ahead = [
            (each, until)
            for each, until in self._ahead
            if now < until and self._waiting.is_being_tried(each.uid)
        ]
        return any(each.traits.priority > pod.traits.priority for each, _ in self._ahead)

    def _failed(self, pod: Pod, error: ClusterError) -> None:
        if isinstance(error, ApiError) and error.status in _POD_IS_GONE:
            return
        self._metrics.retries.labels("failed").inc()
        if str(error) != self._last_error:
            self._last_error = str(error)
            log.warning("cannot ask the scheduler to retry %s: %s", pod.full_name, error)
        with self._cluster.lock:
            self._not_before = self._cluster.now() + _PAUSE_AFTER_FAILURE
            if pod.uid in self._waiting.since:
                self._waiting.enter(pod, None)
