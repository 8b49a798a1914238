"""Tells of binds and vetoes, and sets them beside the kubelets' verdicts."""

import logging
import threading
from collections.abc import Callable

from cachetools import LRUCache

from extender.cache.cache import Cache, PodChange
from extender.cache.lifecycles import KUBELET_REASONS
from extender.objects.pods import Pod
from extender.scheduling.events import Events
from extender.scheduling.history import History, Outcome
from extender.scheduling.metrics import Metrics
from policies.fit import Judge, NodeView
from policies.placement import Placement
from policies.reasons import PREFIX
from policies.refusal import Code
from policies.zones.estimate import LONGEST_HOLD

log = logging.getLogger(__name__)

_REMEMBERED_VERDICTS = 8192
_ENFORCING = "numafit keeps pods of this shape off that node until something changes there."
_OBSERVING = {  # by whether numafit had foreseen it
    True: "numafit only observes that node. In enforce mode it would have kept this pod off it.",
    False: "numafit only observes that node, so pods of this shape may be sent there again.",
}


class Feedback:
    def __init__(
        self,
        cache: Cache,
        history: History,
        events: Events,
        metrics: Metrics,
        was_asked: Callable[[str], bool],
    ) -> None:
        self._was_asked = was_asked
        self._cache = cache
        self._history = history
        self._metrics = metrics
        self._verdicts: LRUCache[str, Code | None] = LRUCache(_REMEMBERED_VERDICTS)
        self._lock = threading.Lock()  # for the verdicts
        self._events = events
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
            self._history.add(pod, outcome, view.name, code, view)
            log.info("%s %s on %s: %s", pod.full_name, outcome, view.name, code)
            if not view.enforced:
                self._metrics.observed.labels(code).inc()

    def vetoed_with_gang(self, pod: Pod, node: str, cause: str) -> None:
        log.info("%s %s on %s: %s", pod.full_name, Outcome.VETOED, node, cause.removeprefix(PREFIX))

    def bound(self, pod: Pod, node: str, placement: Placement | None) -> None:
        zones = placement.zones if placement else ()
        extra = {"zones": ",".join(map(str, zones))} if zones else {}
        log.info("bound %s to %s", pod.full_name, node, extra=extra)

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
        has_passed = pod.record or self._was_asked(pod.uid)
        verdict = "yes" if has_passed and not pod.traits.skips_numa else "unasked"
        with self._lock:
            if pod.uid in self._verdicts:
                verdict = "no" if self._verdicts[pod.uid] else "yes"
        self._metrics.kubelet_refusals.labels(reason, verdict).inc()
        self._history.add(pod, Outcome.KUBELET, pod.node, reason)
        log.warning(
            "the kubelet of %s refused %s: %s",
            pod.node,
            pod.full_name,
            reason,
            extra={"verdict": verdict},
        )
        view = self._cache.view(pod.node)
        if view:
            sequel = _ENFORCING if view.enforced else _OBSERVING[verdict == "no"]
            message = f"The kubelet of {pod.node} refused this pod with {reason}. {sequel}"
            self._events.add(pod, Code.KUBELET_REFUSED, message, self._cache.now(), kind="Warning")
