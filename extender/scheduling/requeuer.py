"""Has a refused pod tried again once it would fit.

The scheduler knows nothing of NRTs or of the allocatable cap, so left alone it waits five minutes.
"""

import logging
from http import HTTPStatus

from extender.cache.cache import Cache
from extender.errors import ClusterError
from extender.kube.client import ApiError, KubeClient
from extender.objects.pods import RETRY_ANNOTATION, Pod
from extender.scheduling.metrics import Metrics
from extender.scheduling.unschedulable import UnschedulablePods

log = logging.getLogger(__name__)

_TIMEOUT = 5.0
_PAUSE_AFTER_FAILURE = 2.0
# The longest that pods of lower priority wait for the scheduler to try a nudged pod, in seconds.
_HEAD_START = 1.5
_POD_IS_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)


class Requeuer:
    """Each step nudges at most one pod, so the pace of the steps is the rate limit."""

    def __init__(
        self, cache: Cache, waiting: UnschedulablePods, client: KubeClient, metrics: Metrics
    ) -> None:
        self._cache = cache
        self._waiting = waiting
        self._client = client
        self._metrics = metrics
        self._not_before = 0.0
        self._ahead: list[tuple[Pod, float]] = []  # nudged pods, and until when each goes first
        self._last_error = ""

    def step(self) -> None:
        now = self._cache.now()
        pod = self._waiting.most_deserving() if now >= self._not_before else None
        if pod is None or self._must_give_way(pod, now):
            return
        self._waiting.nudged(pod.uid)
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
        """Nudges sent in order do not make Bindings in order: the scheduler backs pods off."""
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
        self._not_before = self._cache.now() + _PAUSE_AFTER_FAILURE
        if self._waiting.is_being_tried(pod.uid):
            self._waiting.enter(pod, None, None)
