"""Counters that all workers share, so that any of them can answer a scrape."""

import fcntl
import mmap
import os
import tempfile
import threading
from collections.abc import Iterator
from itertools import product

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily

from extender.webhook.review import Outcome, Verdict
from policies.hostnames.names import Kind

_REVIEWS = {labels: slot for slot, labels in enumerate(product([*Kind, None], Verdict))}
_BAD_REQUESTS = len(_REVIEWS)
_OPT_INS = _BAD_REQUESTS + 1
_COUNTER_BYTES = 8


class Metrics:
    """Create it before the workers are forked. The counts outlive a worker."""

    def __init__(self) -> None:
        size = (_OPT_INS + 1) * _COUNTER_BYTES
        self._counts = memoryview(mmap.mmap(-1, size)).cast("Q")
        # A file lock, because the kernel frees it when its holder is killed.
        folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        self._process_lock = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._thread_lock = threading.Lock()

    def count_review(self, outcome: Outcome) -> None:
        self._increment(_REVIEWS[outcome.kind, outcome.verdict])

    def count_bad_request(self) -> None:
        self._increment(_BAD_REQUESTS)

    def count_opt_in(self) -> None:
        self._increment(_OPT_INS)

    def exposition(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[CounterMetricFamily]:
        reviews = CounterMetricFamily(
            "numafit_webhook_reviews", "Admission reviews answered.", labels=["kind", "verdict"]
        )
        for (kind, verdict), slot in _REVIEWS.items():
            reviews.add_metric([kind or "other", verdict], self._counts[slot])
        yield reviews
        yield CounterMetricFamily(
            "numafit_webhook_bad_requests",
            "Reviews that were malformed or too large.",
            value=self._counts[_BAD_REQUESTS],
        )
        yield CounterMetricFamily(
            "numafit_webhook_opt_ins",
            "Pods that were given numafit's scheduler.",
            value=self._counts[_OPT_INS],
        )

    def _increment(self, slot: int) -> None:
        with self._thread_lock:
            fcntl.lockf(self._process_lock, fcntl.LOCK_EX)
            self._counts[slot] += 1
            fcntl.lockf(self._process_lock, fcntl.LOCK_UN)
