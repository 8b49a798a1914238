"""What the verbs count. No label names a pod or a node."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

_LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.latency = Histogram(
            "numafit_request_duration_seconds",
            "Time taken to answer the scheduler.",
            ["verb"],
            buckets=_LATENCY_BUCKETS,
            registry=self.registry,
        )
        self.errors = self._counter("request_errors", "Calls answered with an error.", "verb")
        self.refusals = self._counter(
            "refusals", "Nodes found unfit for a pod shape, each time anew.", "code", "mode"
        )
        self.unschedulable = self._counter(
            "unschedulable", "Filter calls that left no node, by the commonest code.", "code"
        )
        self.cache = self._counter(
            "verdict_cache", "Nodes asked about in filter calls, by hit or miss.", "result"
        )
        self.binds = self._counter(
            "binds", "Bind calls: bound, refused by the second check, failed or unknown.", "result"
        )
        self.observed = self._counter(
            "observed_refusals", "Pods bound in observe mode that would have been refused.", "code"
        )
        self.kubelet_refusals = self._counter(
            "kubelet_refusals",
            "Pods that a kubelet refused, by what numafit had said: yes, no or unasked.",
            "reason",
            "verdict",
        )
        self.predictions = self._counter(
            "predictions",
            "Pods whose zones an agent has told, by what the prediction was: right or wrong.",
            "result",
            "policy",
        )
        self.retries = self._counter("retries", "Refused pods nudged once they fit.", "result")
        self.preemptions = self._counter(
            "preemption_candidates",
            "Nodes offered for preemption: kept, extended or dropped.",
            "result",
        )
        self.evictions = self._counter(
            "evictions",
            "Victims of zone preemption: evicted, refused, failed or observed.",
            "result",
        )
        self.gang_attempts = self._counter(
            "gang_attempts",
            "Tries at binding a gang: bound, changed, declined or timed_out.",
            "result",
        )
        for result in ("evicted", "refused", "failed", "observed"):
            self.evictions.labels(result)
        for result in ("bound", "changed", "declined", "timed_out"):
            self.gang_attempts.labels(result)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"numafit_{name}", meaning, labels, registry=self.registry)
