"""The webhook's counters."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

from prometheus_client import CollectorRegistry, Counter, values
from prometheus_client.multiprocess import MultiProcessCollector

from extender.web.server import temporary_folder
from extender.webhook.review import Verdict
from policies.hostnames.names import Kind

OTHER_KIND = "other"


class Metrics:
    """One worker's counters. A scrape shows `sums`, or without it these alone."""

    def __init__(self, sums: CollectorRegistry | None = None) -> None:
        own = CollectorRegistry()
        self.registry = sums or own

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"numafit_webhook_{name}", meaning, labels, registry=own)

        self.reviews = counter("reviews", "Admission reviews answered.", "kind", "verdict")
        self.bad_requests = counter("bad_requests", "Reviews that were malformed or too large.")
        self.opt_ins = counter("opt_ins", "Pods that were given numafit's scheduler.")
        for labels in product([*Kind, OTHER_KIND], Verdict):
            self.reviews.labels(*labels)


@contextmanager
def summed_over_workers() -> Iterator[CollectorRegistry]:
    """Enter it before the workers are forked. The counts outlive a worker."""
    folder = tempfile.mkdtemp(prefix="numafit-", dir=temporary_folder())
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
    values.ValueClass = values.get_value_class()  # the library chose when it was imported
    master, sums = os.getpid(), CollectorRegistry()
    MultiProcessCollector(sums)
    try:
        yield sums
    finally:
        if os.getpid() == master:  # a worker leaves through here too
            shutil.rmtree(folder, ignore_errors=True)
