"""The bind verb: check again, assume the pod, and create the Binding."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from http import HTTPStatus
from itertools import count
from typing import NamedTuple

from cachetools import LRUCache

from extender.cache.cache import Cache
from extender.cache.holds import Tier
from extender.cache.placements import remote_devices
from extender.errors import ClusterError, NumafitError
from extender.fields import Fields, Json
from extender.kube.client import ApiError, KubeClient, NotSent
from extender.kube.watch import Timing, backoff
from extender.objects.placement_annotation import PLACEMENT_ANNOTATION, Record, format_record
from extender.objects.pods import Pod, pod_path
from extender.scheduling.bind_barrier import BindBarrier
from extender.scheduling.binding_order import BindingOrder
from extender.scheduling.calls import Call
from extender.scheduling.feedback import Feedback
from extender.scheduling.filtering import Filtering
from extender.scheduling.gangs.groups import comes_later
from extender.scheduling.gangs.queue import Gangs, NotPermittedError
from extender.scheduling.holding import code_on, held_against, rank_of
from extender.scheduling.metrics import Metrics
from extender.scheduling.requeuer import touch
from extender.scheduling.unschedulable import UnschedulablePods
from policies.fit import Judge, NodeView
from policies.placement import Placement
from policies.reasons import BRIEF_DOUBTS, HOLDS, SENTENCES
from policies.refusal import Code
from policies.zones.estimate import HOLD, LONGEST_HOLD, is_sure

log = logging.getLogger(__name__)

# In seconds. Of a call's time, so much is kept to call off a Binding that has not been answered.
_TO_CALL_OFF = 1.0
_POLL = 0.02
_MEMBERS_AT_ONCE = 16
_MOST_CONFLICTS = 3
_WHEN_THROTTLED = Timing(first_backoff=0.1, longest_backoff=1.0)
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
        gangs: Gangs,
        feedback: Feedback,
        metrics: Metrics,
    ) -> None:
        self._cache = cache
        self._client = client
        self._filtering = filtering
        self._barrier = barrier
        self._waiting = waiting
        self._gangs = gangs
        self._feedback = feedback
        self._members_turn = threading.Semaphore(_MEMBERS_AT_ONCE)
        self._metrics = metrics
        # By UID and node, for a Binding that has to be sent again.
        self._records: LRUCache[tuple[str, str], Record | None] = LRUCache(_REMEMBERED_RECORDS)
        # By the same: the number of the latest call. The one before may still be waiting.
        self._latest: LRUCache[tuple[str, str], int] = LRUCache(_REMEMBERED_RECORDS)
        self._numbers = count()
        self._records_lock = threading.Lock()
        self._order = BindingOrder()
        self._unsent: set[tuple[str, str]] = set()  # UID and node of Bindings that are waiting
        # By node: until when a throttled Binding may be overtaken.
        self._throttled: LRUCache[str, float] = LRUCache(_REMEMBERED_RECORDS)

    def bind(self, request: BindRequest, has_hung_up: Callable[[], bool] = bool) -> None:
        cache, node, call = self._cache, request.node, Call(self._gangs.timeout, has_hung_up)
        landed = partial(self._barrier.landed, request.uid)
        try:
            pod = self._find(request, call)
            with self._gangs.permit(pod, node, call, landed) as with_gang:
                is_member = with_gang or bool(pod.traits.group)
                with self._records_lock:
                    number = self._latest[pod.uid, node] = next(self._numbers)
                record, is_repeat = self._check_and_assume(pod, node, call if is_member else None)
                takes_zones = record and record.placement.grants
                may_wait = call.left() / 3  # a slow API server needs the rest for this Binding
                turn = self._order.next_turn(node, may_wait) if takes_zones else nullcontext()
        except NotPermittedError as error:
            self._metrics.binds.labels("refused").inc()
            self._feedback.vetoed_with_gang(pod, node, str(error))
            raise BindError(str(error)) from error
        finally:
            landed()
        try:
            self._unsent.add((pod.uid, node))
            with turn, self._members_turn if is_member else nullcontext():
                if self._client:
                    record = self._create(self._client, pod, node, record, call)
        except ClusterError as error:
            failed = _had_no_effect(error)
            with self._records_lock:
                if failed and not is_repeat and self._latest.get((pod.uid, node), number) == number:
                    cache.forget(pod.uid, node)
            self._metrics.binds.labels("failed" if failed else "unknown").inc()
            log.warning("cannot bind %s to %s: %s", pod.full_name, node, error)
            raise BindError(f"numafit: cannot create the Binding: {error}") from error
        finally:
            self._unsent.discard((pod.uid, node))
        cache.finish_binding(pod.uid, node)
        if not is_member and cache.hold_of(pod.uid):
            cache.set_holds({pod.uid: None})
        self._metrics.binds.labels("bound").inc()
        self._feedback.bound(pod, node, record.placement if record else None)

    def forget_lost_bindings(self) -> None:
        """Call it only while the watch of pods is current: its silence is then the evidence."""
        cache = self._cache
        for uid, node in cache.assumed_before(cache.now() - BINDING_LIFETIME, is_bound=False):
            cache.forget(uid, node)

    def _create(
        self, client: KubeClient, pod: Pod, node: str, record: Record | None, call: Call
    ) -> Record | None:
        """A throttled Binding has had no effect, so it is sent again while there is time."""
        for attempt in count():
            record = record and self._in_order_sent(pod, node, record)
            self._unsent.discard((pod.uid, node))
            try:
                self._send(client, pod, _binding(pod, node, record), call)
                break
            except ApiError as error:
                wait = error.retry_after + backoff(attempt, _WHEN_THROTTLED)
                is_throttled = error.status == HTTPStatus.TOO_MANY_REQUESTS
                if not is_throttled or wait + _TO_CALL_OFF >= call.left():
                    raise
                self._unsent.add((pod.uid, node))
                with self._records_lock:
                    until = self._cache.now() + wait + _TO_CALL_OFF
                    self._throttled[node] = max(until, self._throttled.get(node, 0))
                due = time.monotonic() + wait
                while time.monotonic() < due and call.left():
                    time.sleep(_POLL)
                if code := self._refuses_by_now(pod, node):
                    raise NotSent(f"{error}; the pod no longer fits ({code.value})") from error
        return record

    def _in_order_sent(self, pod: Pod, node: str, record: Record) -> Record | None:
        """Overtaking changes the zones of both pods, so each is placed behind those sent so far."""
        with self._records_lock:
            if record.booked > self._throttled.get(node, 0):
                return record
        cache, now = self._cache, self._cache.now()
        info = cache.current(node)
        for uid in [uid for uid in info.pods if (uid, node) in self._unsent]:
            info = info.without_assumed(uid, now)
        view = info.advanced(now).view
        again = _record(cache, pod, Judge(cache.shape_of(pod)), view) if view else None
        again = again and again._replace(sure=False)
        with self._records_lock:
            self._records[pod.uid, node] = again
        return again

    def _refuses_by_now(self, pod: Pod, node: str) -> Code | None:
        """The node's later Bindings wait only so long, so the kubelet may get those pods first."""
        cache, now = self._cache, self._cache.now()
        info = cache.current(node).without_assumed(pod.uid, now).advanced(now)
        if not (info.view and info.view.enforced):
            return None
        return code_on(cache, Judge(cache.shape_of(pod)), info, pod, waited=LONGEST_HOLD)

    def _send(self, client: KubeClient, pod: Pod, binding: Json, call: Call) -> None:
        """The Binding is for this version of the pod, so it fails if it comes too late.

        The scheduler changes a pod that it gives up on, and undoes its volumes and claims.
        """
        version = (self._cache.pod(pod.uid) or pod).pending.version
        for tries_left in reversed(range(_MOST_CONFLICTS)):
            if not (left := call.left()):
                raise NotSent("the scheduler is no longer waiting for it")
            binding["metadata"] |= {"resourceVersion": version} if version else {}
            try:
                client.post(f"{pod.path}/binding", binding, max(left - _TO_CALL_OFF, left / 2))
                return
            except ApiError as error:
                is_conflict = version and tries_left and error.status == HTTPStatus.CONFLICT
                if not (is_conflict and (version := self._newer(client, pod, version, call))):
                    raise
            except ClusterError as error:
                if version and call.left() <= _TO_CALL_OFF and self._call_off(client, pod, call):
                    raise NotSent(f"{error}; it has been called off") from error
                raise

    def _newer(self, client: KubeClient, pod: Pod, version: str, call: Call) -> str:
        """The pod's version, if that is all that a Binding has failed for."""
        with suppress(NumafitError):
            stored = Fields(client.get(pod.path, timeout=call.left() or _POLL))
            now = self._cache.read_pod(stored)
            if now.uid == pod.uid and now.is_pending and now.pending.version != version:
                return now.pending.version
        return ""

    def _call_off(self, client: KubeClient, pod: Pod, call: Call) -> bool:
        """Changes the pod, as the scheduler does not if its message stays the same."""
        with suppress(ClusterError):
            stored = touch(client, pod, self._cache.now(), call.left() or _TO_CALL_OFF)
            return not Fields(stored).child("spec").text("nodeName")
        return False

    def _find(self, request: BindRequest, call: Call) -> Pod:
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
            path = pod_path(request.namespace, request.name)
            stored = self._client.get(path, timeout=call.left() or _POLL)
        except ClusterError as error:
            raise BindError(f"numafit: cannot read pod {full_name}: {error}") from error
        pod = cache.read_pod(Fields(stored))
        if request.uid not in ("", pod.uid):
            raise BindError(f"numafit: pod {full_name} has been replaced, and has another UID")
        return pod

    def _check_and_assume(
        self, pod: Pod, node: str, call: Call | None
    ) -> tuple[Record | None, bool]:
        """Also says whether the pod was on the node already.

        With a `call`, the pod is one of a gang. It waits for those before it, and is not vetoed.
        """
        cache = self._cache
        judge = Judge(cache.shape_of(pod))
        waited, give_up = self._waiting.overdue(judge.shape).get(node, 0), time.monotonic() + HOLD
        cache.catch_up()
        self._waiting.settle()
        place = rank_of(cache, pod, Tier.CHOSEN)
        while True:
            may_wait = call and time.monotonic() < give_up and call.left() > 2 * _TO_CALL_OFF
            waited = LONGEST_HOLD if call and not may_wait else waited
            info = cache.current(node)
            view, code = info.view, code_on(cache, judge, info, pod, waited=waited)
            code = code or held_against(cache, pod, place, info)
            if may_wait and (code in (Code.ADMISSION_ORDER, *HOLDS) or comes_later(pod, info)):
                time.sleep(_POLL)
                continue
            if call and code in BRIEF_DOUBTS and waited < LONGEST_HOLD:
                waited = LONGEST_HOLD
                continue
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
        record = _record(cache, pod, judge, view) if view else None
        with self._records_lock:
            self._records[pod.uid, node] = record
        return record, False


def _record(cache: Cache, pod: Pod, judge: Judge, view: NodeView) -> Record | None:
    # A skipped pod is not checked, but it is placed like any other.
    placement = Judge(judge.shape._replace(skips_numa=False)).likely(view)
    if view.estimate is None or not isinstance(placement, Placement):
        return None
    sure, devices = is_sure(view.estimate, judge.shape.demand, placement), cache.devices
    if pod.device_claims:
        zones = devices.of(pod)
        is_known = devices.knows_all(pod) and all(zones.values())
        if not is_known or remote_devices(placement, zones):
            placement = placement._replace(aligned=False)
    return Record(placement, cache.now(), sure)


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
