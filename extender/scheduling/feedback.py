"""Sets numafit's verdicts beside the kubelets', in metrics, logs and Events."""

import logging
import threading
from collections import deque
from http import HTTPStatus

from cachetools import LRUCache

from extender.cache.cache import Cache, PodChange
from extender.cache.lifecycles import KUBELET_REASONS
from extender.errors import ClusterError
from extender.fields import Json
from extender.kube.client import ApiError, KubeClient
from extender.objects.cap_annotation import format_time
from extender.objects.pods import Pod
from extender.scheduling.history import History, Outcome, figures
from extender.scheduling.metrics import Metrics
from policies.fit import Judge, NodeView
from policies.refusal import Code, Refusal
from policies.zones.estimate import LONGEST_HOLD

log = logging.getLogger(__name__)

_REMEMBERED_VERDICTS = 8192
_QUEUED_EVENTS = 64
_TIMEOUT = 5.0


class Feedback:
    def __init__(self, cache: Cache, history: History, metrics: Metrics) -> None:
        self._cache = cache
        self._history = history
        self._metrics = metrics
        self._verdicts: LRUCache[str, Code | None] = LRUCache(_REMEMBERED_VERDICTS)
        self._lock = threading.Lock()  # for the verdicts
        self._events: deque[Json] = deque(maxlen=_QUEUED_EVENTS)
        for reason in KUBELET_REASONS:
            # A series that appears at 1 shows no increase, and the first refusal would not alert.
            metrics.kubelet_refusals.labels(reason, "yes")
        cache.observe(self._pod_changed)

    def judged(self, pod: Pod, view: NodeView, judge: Judge, code: Code | None) -> None:
        """Notes the last verdict before a pod goes to a node."""
        if not pod.traits.skips_numa:
            with self._lock:
                self._verdicts[pod.uid] = code
        if code:
            outcome = Outcome.VETOED if view.enforced else Outcome.OBSERVED
            self._history.add(pod, outcome, view.name, figures(judge, view, code))
            log.info("%s %s on %s: %s", pod.full_name, outcome, view.name, code)
            if not view.enforced:
                self._metrics.observed.labels(code).inc()

    def send_event(self, client: KubeClient) -> None:
        """Sends the oldest queued Event, if there is one."""
        if not self._events:
            return
        event = self._events.popleft()
        try:
            client.post(
                f"/api/v1/namespaces/{event['metadata']['namespace']}/events", event, _TIMEOUT
            )
        except ClusterError as error:
            # The name is the same in every replica, so a conflict means that one has sent it.
            if not (isinstance(error, ApiError) and error.status == HTTPStatus.CONFLICT):
                log.warning("cannot record an Event: %s", error)

    def _pod_changed(self, change: PodChange) -> None:
        cache, (old, pod, listed, was_assumed, view) = self._cache, change
        if pod is None or not pod.node or (listed and old is None):
            return
        is_new = not ((old and old.node) or was_assumed)
        if is_new and view and not view.enforced:  # bound by another scheduler, or without /bind
            judge = Judge(cache.shape_of(pod))
            self.judged(pod, view, judge, judge.refuses(view, waited=LONGEST_HOLD))
        if pod.progress.failure in KUBELET_REASONS and not (old and old.progress.finished):
            self._kubelet_refused(pod, Code(pod.progress.failure))

    def _kubelet_refused(self, pod: Pod, reason: Code) -> None:
        verdict = "yes" if pod.record and not pod.traits.skips_numa else "unasked"
        with self._lock:
            if pod.uid in self._verdicts:
                verdict = "no" if self._verdicts[pod.uid] else "yes"
        self._metrics.kubelet_refusals.labels(reason, verdict).inc()
        self._history.add(pod, Outcome.KUBELET, pod.node, Refusal(reason))
        log.warning(
            "the kubelet of %s refused %s: %s",
            pod.node,
            pod.full_name,
            reason,
            extra={"verdict": verdict},
        )
        view = self._cache.view(pod.node)
        if view and view.enforced:
            self._events.append(_event(pod, reason, self._cache.now()))


def _event(pod: Pod, reason: Code, now: float) -> Json:
    namespace = pod.traits.namespace
    moment = format_time(now)
    return {
        "metadata": {"name": f"numafit.{pod.uid}", "namespace": namespace},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": namespace,
            "name": pod.name,
            "uid": pod.uid,
        },
        "type": "Warning",
        "reason": Code.KUBELET_REFUSED,
        "message": f"The kubelet of {pod.node} refused this pod with {reason}. numafit keeps pods"
        " of this shape off that node until something changes there.",
        "source": {"component": "numafit"},
        "firstTimestamp": moment,
        "lastTimestamp": moment,
        "count": 1,
    }
