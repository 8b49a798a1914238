"""Has the scheduler try a refused pod again.

The scheduler knows nothing of NRTs, caps or gangs, so left alone it may wait five minutes.
"""

import logging
import threading
from collections.abc import Iterable
from http import HTTPStatus

from extender.cache.cache import Cache
from extender.cache.holds import Rank
from extender.errors import ClusterError
from extender.fields import Json
from extender.kube.client import ApiError, KubeClient
from extender.objects.pods import RETRY_ANNOTATION, Pod
from extender.scheduling.metrics import Metrics

log = logging.getLogger(__name__)

_TIMEOUT = 5.0
_PAUSE_AFTER_FAILURE = 2.0
_MEMBERS_A_STEP = 64
_POD_IS_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)


def touch(client: KubeClient, pod: Pod, now: float, timeout: float = _TIMEOUT) -> Json:
    """Changes the pod's retry annotation, and returns the pod."""
    # The status subresource takes annotations too, and needs no right to change a spec.
    patch = {"metadata": {"uid": pod.uid, "annotations": {RETRY_ANNOTATION: f"{now:.3f}"}}}
    return client.patch(f"{pod.path}/status", patch, timeout)


class Requeuer:
    """A step nudges one pod, so the pace of the steps is the rate limit. Gangs go faster."""

    def __init__(self, cache: Cache, metrics: Metrics) -> None:
        self._cache = cache
        self._metrics = metrics
        self._lock = threading.Lock()
        self._alone: dict[str, tuple[Rank, Pod]] = {}  # by UID
        self._members: dict[str, Pod] = {}
        self._not_before = 0.0
        self._last_error = ""

    def backlog(self) -> int:
        return len(self._alone)

    def add(self, pod: Pod, place: Rank) -> None:
        with self._lock:
            self._alone[pod.uid] = place, pod

    def add_members(self, pods: Iterable[Pod]) -> None:
        """Of a gang whose other members are waiting for these."""
        with self._lock:
            self._members.update((pod.uid, pod) for pod in pods)

    def discard(self, uid: str) -> None:
        """The scheduler is trying it anyway, or it no longer waits."""
        if uid in self._alone or uid in self._members:
            with self._lock:
                self._alone.pop(uid, None)
                self._members.pop(uid, None)

    def step(self, client: KubeClient) -> None:
        with self._lock:
            first = min(self._alone, key=lambda uid: self._alone[uid][0], default=None)
            uids = [*filter(None, [first]), *list(self._members)[:_MEMBERS_A_STEP]]
        for uid in uids:
            if self._cache.now() < self._not_before:
                return
            with self._lock:
                alone, member = self._alone.pop(uid, None), self._members.pop(uid, None)
            if (pod := alone[1] if alone else member) and not self._nudge(client, pod):
                self.add(pod, alone[0]) if alone else self.add_members([pod])

    def _nudge(self, client: KubeClient, pod: Pod) -> bool:
        """False if it is to be sent again."""
        try:
            touch(client, pod, self._cache.now())
        except ClusterError as error:
            if isinstance(error, ApiError) and error.status in _POD_IS_GONE:
                if self._cache.pod(pod.uid) is None:  # its deletion came before its refusal
                    self._cache.set_holds({pod.uid: None})
                return True
            self._metrics.retries.labels("failed").inc()
            if str(error) != self._last_error:
                self._last_error = str(error)
                log.warning("cannot ask the scheduler to retry %s: %s", pod.full_name, error)
            self._not_before = self._cache.now() + _PAUSE_AFTER_FAILURE
            return False
        self._metrics.retries.labels("sent").inc()
        return True
