"""The bind verb: check again, book, and create the Binding."""

import logging
from http import HTTPStatus
from typing import NamedTuple

from cachetools import LRUCache

from extender.errors import ClusterError, NumafitError
from extender.fields import Fields, Json
from extender.kube.client import ApiError, KubeClient, NotSent
from extender.ledger.cluster import Cluster
from extender.objects.placement_annotation import PLACEMENT_ANNOTATION, Record, format_record
from extender.objects.pods import Pod, parse_pod, pod_path
from extender.scheduling.claims import code_on
from extender.scheduling.feedback import Feedback
from extender.scheduling.filtering import Filtering
from extender.scheduling.handoff import Handoff
from extender.scheduling.metrics import Metrics
from policies.fit import Judge
from policies.ledger.outlook import is_sure
from policies.placement import Placement
from policies.reasons import SENTENCES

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
    """Without a client, as on a snapshot, it books in memory only."""

    def __init__(
        self,
        cluster: Cluster,
        client: KubeClient | None,
        filtering: Filtering,
        handoff: Handoff,
        feedback: Feedback,
        metrics: Metrics,
    ) -> None:
        self._cluster = cluster
        self._client = client
        self._filtering = filtering
        self._handoff = handoff
        self._feedback = feedback
        self._metrics = metrics
        # By UID and node, for a Binding that has to be sent again.
        self._records: LRUCache[tuple[str, str], Record | None] = LRUCache(_REMEMBERED_RECORDS)

    def bind(self, request: BindRequest) -> None:
        cluster, node = self._cluster, request.node
        try:
            pod = self._find(request)
            with cluster.lock:
                cluster.catch_up()
                is_repeat = node in cluster.books and pod.uid in cluster.books[node].pods
                if not is_repeat:
                    self._records[pod.uid, node] = self._check_and_book(pod, node)
                elif node in cluster.bookings.get(pod.uid, ()):
                    cluster.bookings[pod.uid][node] = cluster.now()  # its lifetime starts anew
                record = self._records.get((pod.uid, node))
        finally:
            self._handoff.landed(request.uid)
        try:
            if self._client:
                self._client.post(f"{pod.path}/binding", _binding(pod, node, record), _TIMEOUT)
        except ClusterError as error:
            failed = _had_no_effect(error)
            if failed and not is_repeat:
                cluster.release(pod.uid, node)
            self._metrics.binds.labels("failed" if failed else "unknown").inc()
            log.warning("cannot bind %s to %s: %s", pod.full_name, node, error)
            raise BindError(f"numafit: cannot create the Binding: {error}") from error
        cluster.confirm(pod.uid, node)
        self._metrics.binds.labels("bound").inc()
        log.debug("bound %s to %s", pod.full_name, node)

    def release_lost_bookings(self) -> None:
        """Call it only while the watch of pods is current: its silence is then the evidence."""
        cluster = self._cluster
        with cluster.lock:
            long_ago = cluster.now() - BINDING_LIFETIME
            for uid, nodes in list(cluster.bookings.items()):
                for node in [node for node, booked in nodes.items() if booked < long_ago]:
                    cluster.release(uid, node)

    def _find(self, request: BindRequest) -> Pod:
        cluster = self._cluster
        full_name = f"{request.namespace}/{request.name}"
        with cluster.lock:
            for key in (request.uid, full_name):
                if pod := cluster.pods.get(key) or self._filtering.recent_pods.get(key):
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
        pod = parse_pod(Fields(stored), cluster.config)
        if request.uid not in ("", pod.uid):
            raise BindError(f"numafit: pod {full_name} has been replaced, and has another UID")
        return pod

    def _check_and_book(self, pod: Pod, node: str) -> Record | None:
        cluster = self._cluster
        judge, view = Judge(cluster.shape_of(pod)), cluster.views.get(node)
        code = code_on(cluster, judge, pod, node)
        if view:
            self._feedback.judged(pod, view, judge, code)
            if code and view.enforced:
                self._metrics.binds.labels("refused").inc()
                raise BindError(SENTENCES[code])
        booked = cluster.book(pod, node)
        if view is None or view.outlook is None:
            return None
        # A skipped pod is not checked, but it is placed like any other.
        placement = Judge(judge.shape._replace(skips_numa=False)).likely(view)
        if not isinstance(placement, Placement):
            return None
        return Record(placement, booked, not placement.grants or is_sure(view.outlook, pod.demand))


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
