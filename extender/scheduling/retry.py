"""Has a refused pod tried again once it would fit.

The scheduler knows nothing of NRTs or of the allocatable cap, so left alone it waits five minutes.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from http import HTTPStatus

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
# A refused pod that the watch has not brought by then does not exist.
_UNSEEN_LIMIT = 60.0


@dataclass
class _Group:
    judge: Judge
    # Where numafit refused them. Nodes that the scheduler's own checks ruled out are of no use.
    # None after a restart, when that is not known.
    refused_on: tuple[str, ...] | None
    pods: dict[str, Pod] = field(default_factory=dict)
    open_nodes: set[str] = field(default_factory=set)  # those of them that may fit now
    position: int | None = None  # in the log of changes; None to look at every node


class WaitingRoom:
    """The refused pods, by shape. Use it under the cluster's lock."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._groups: LRUCache[Shape, _Group] = LRUCache(_MAX_SHAPES)
        self._shapes: dict[str, Shape] = {}
        self.since: dict[str, float] = {}  # by UID: when a pod was first refused, until it passes
        cluster.pod_observers.append(self._pod_changed)

    def enter(self, pod: Pod, refused_on: Iterable[str] | None) -> None:
        cluster = self._cluster
        shape = cluster.shape_of(pod)
        self._withdraw(pod.uid)
        group = self._groups.get(shape)
        if group is None:
            group = self._groups[shape] = _Group(Judge(shape), (), position=cluster.changes.end)
        if refused_on is None:
            group.refused_on, group.position = None, None
        elif group.refused_on is not None:
            names = {*group.refused_on, *refused_on}
            if len(names) > len(group.refused_on):
                group.refused_on = tuple(
                    cluster.views[n].name for n in names & cluster.views.keys()
                )
        group.pods[pod.uid], self._shapes[pod.uid] = pod, shape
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
        names = set(cluster.views if changed is None else changed)
        if names and group.refused_on is not None:
            names.intersection_update(group.refused_on)
        views = [cluster.views.get(name) for name in names]
        group.open_nodes.update(
            name
            for name, view in zip(names, views, strict=True)
            if view is None or not view.enforced or not group.judge.refuses(view)
        )

    def most_deserving(self) -> Pod | None:
        """The pod that fits now and has the highest priority, then the longest wait."""
        fitting = []
        for group in list(self._groups.values()):
            if group.open_nodes:
                pod = max(group.pods.values(), key=_rank)
                if self._fits(group, pod):
                    fitting.append(pod)
        return max(fitting, key=_rank, default=None)

    def nudged(self, uid: str) -> None:
        """It comes back in if it is refused again."""
        self._withdraw(uid)

    def forget_unseen(self) -> None:
        cluster = self._cluster
        long_ago = cluster.now() - _UNSEEN_LIMIT
        for uid in [uid for uid, since in self.since.items() if since < long_ago]:
            if uid not in cluster.pods:
                self.leave(uid)

    def _fits(self, group: _Group, pod: Pod) -> bool:
        for name in list(group.open_nodes):
            view = self._cluster.views.get(name)
            if view and (not view.enforced or not code_on(self._cluster, group.judge, pod, name)):
                return True
            group.open_nodes.discard(name)
        return False

    def _withdraw(self, uid: str) -> None:
        shape = self._shapes.pop(uid, None)
        if shape and (group := self._groups.get(shape)):
            group.pods.pop(uid, None)
            if not group.pods:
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
            if pod is None:
                return
            waiting.nudged(pod.uid)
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


_POD_IS_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)
