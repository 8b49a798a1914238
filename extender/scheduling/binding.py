"""The bind verb: check again, assume the pod, and create the Binding."""

import logging
import threading
from contextlib import nullcontext
from http import HTTPStatus
from typing import NamedTuple

from cachetools import LRUCache

from extender.cache.cache import Cache
from extender.errors import ClusterError, NumafitError
from extender.fields import Fields, Json
from extender.kube.client import ApiError, KubeClient, NotSent
from extender.objects.placement_annotation import PLACEMENT_ANNOTATION, Record, format_record
from extender.objects.pods import Pod, parse_pod, pod_path
from extender.scheduling.bind_barrier import BindBarrier
from extender.scheduling.binding_order import BindingOrder
from extender.scheduling.feedback import Feedback
from extender.scheduling.filtering import Filtering
from extender.scheduling.metrics import Metrics
from extender.scheduling.nominations import code_on
from extender.scheduling.unschedulable import UnschedulablePods
from policies.fit import Judge, NodeView
from policies.placement import Placement
from policies.reasons import SENTENCES
from policies.zones.estimate import is_sure

log = logging.getLogger(__name__)

_TIMEOUT = 15.0
# The API server gives up on any request after a minute, so by then the watch has had its say.
BINDING_LIFETIME = 120.0
_REMEMBERED_RECORDS = 4096


class BindError(NumafitError):
    """The message becomes the pod's, and the scheduler starts it over."""


class BindRequest(NamedTuple):
    namespace: str
    name: str
    uid: str
    node: str


class Binder:
    """Without a client, as on a snapshot, it only assumes."""

    def __init__(
        self,
        cache: Cache,
        client: KubeClient | None,
        filtering: Filtering,
        barrier: BindBarrier,
        waiting: UnschedulablePods,
        feedback: Feedback,
        metrics: Metrics,
    ) -> None:
        self._cache = cache
        self._client = client
        self._filtering = filtering
        self._barrier = barrier
        self._waiting = waiting
        self._feedback = feedback
        self._metrics = metrics
        # By UID and node, for a Binding that has to be sent again.
        self._records: LRUCache[tuple[str, str], Record | None] = LRUCache(_REMEMBERED_RECORDS)
        self._records_lock = threading.Lock()
        self._order = BindingOrder()

    def bind(self, request: BindRequest) -> None:
        cache, node = self._cache, request.node
        try:
            pod = self._find(request)
            record, is_repeat = self._check_and_assume(pod, node)
            takes_zones = record and record.placement.grants
            turn = self._order.next_turn(node) if takes_zones else nullcontext()
        finally:
            self._barrier.landed(request.uid)
        try:
            with turn:
                if self._client:
                    self._client.post(f"{pod.path}/binding", _binding(pod, node, record), _TIMEOUT)
        except ClusterError as error:
            failed = _had_no_effect(error)
            if failed and not is_repeat:
                cache.forget(pod.uid, node)
            self._metrics.binds.labels("failed" if failed else "unknown").inc()
            log.warning("cannot bind %s to %s: %s", pod.full_name, node, error)
            raise BindError(f"numafit: cannot create the Binding: {error}") from error
        cache.finish_binding(pod.uid, node)
        self._metrics.binds.labels("bound").inc()
        log.debug("bound %s to %s", pod.full_name, node)

    def forget_lost_bindings(self) -> None:
        """Call it only while the watch of pods is current: its silence is then the evidence."""
        cache = self._cache
        for uid, node in cache.assumed_before(cache.now() - BINDING_LIFETIME, is_bound=False):
            cache.forget(uid, node)

    def _find(self, request: BindRequest) -> Pod:
        cache = self._cache
        full_name = f"{request.namespace}/{request.name}"
        for key in (request.uid, full_name):
            if pod := cache.pod(key) or self._filtering.recent_pod(key):
                if pod.full_name != full_name:
                    raise BindError(f"numafit: UID {key} is that of {pod.full_name}")
                if pod.node not in ("", request.node):
                    raise BindError(f"numafit: pod {full_name} is already on {pod.node}")
                return pod
        if self._client is None:
            raise BindError(f"numafit: pod {full_name} is not known; send it to /filter first")
        try:
            stored = self._client.get(pod_path(request.namespace, request.name), timeout=_TIMEOUT)
        except ClusterError as error:
            raise BindError(f"numafit: cannot read pod {full_name}: {error}") from error
        pod = parse_pod(Fields(stored), cache.config)
        if request.uid not in ("", pod.uid):
            raise BindError(f"numafit: pod {full_name} has been replaced, and has another UID")
        return pod

    def _check_and_assume(self, pod: Pod, node: str) -> tuple[Record | None, bool]:
        """Also says whether the pod was on the node already."""
        cache = self._cache
        judge = Judge(cache.shape_of(pod))
        waited = self._waiting.overdue(judge.shape).get(node, 0)
        cache.catch_up()
        while True:
            info = cache.current(node)
            view, code = info.view, code_on(cache, judge, pod, info, waited=waited)
            if view and code and view.enforced:
                self._feedback.judged(pod, view, judge, code)
                self._metrics.binds.labels("refused").inc()
                raise BindError(SENTENCES[code])
            if cache.assume(pod, node, info):
                break
        if pod.uid in info.pods:
            with self._records_lock:
                return self._records.get((pod.uid, node)), True
        if view:
            self._feedback.judged(pod, view, judge, code)
        record = _record(judge, view, cache.now()) if view else None
        with self._records_lock:
            self._records[pod.uid, node] = record
        return record, False


def _record(judge: Judge, view: NodeView, now: float) -> Record | None:
    # A skipped pod is not checked, but it is placed like any other.
    placement = Judge(judge.shape._replace(skips_numa=False)).likely(view)
    if view.estimate is None or not isinstance(placement, Placement):
        return None
    return Record(placement, now, is_sure(view.estimate, judge.shape.demand, placement))


def _had_no_effect(error: ClusterError) -> bool:
    """After a server error or a lost reply the pod may be bound: only the watch can tell."""
    if isinstance(error, ApiError):
        return error.status < HTTPStatus.INTERNAL_SERVER_ERROR
    return isinstance(error, NotSent)


def _binding(pod: Pod, node: str, record: Record | None) -> Json:
    metadata: Json = {"name": pod.name, "uid": pod.uid}
    if record:
        metadata["annotations"] = {PLACEMENT_ANNOTATION: format_record(pod.uid, node, record)}
    return {"metadata": metadata, "target": {"kind": "Node", "name": node}}
