"""The question of `numafit explain`."""

import logging
from collections.abc import Callable, Iterator

from extender.errors import InputError
from extender.explain.analysis import Explanation, explain
from extender.explain.subject import subject_of
from extender.files.documents import Document, reporting
from extender.loading.cluster import NO_BUDGETS, Cluster
from extender.objects.workloads import workloads_in
from extender.pace import Pace
from extender.terminal import Progress

log = logging.getLogger(__name__)


def explanations(
    cluster: Cluster,
    documents: list[Document],
    name: str,
    replicas: int,
    progress: Progress,
    on_error: Callable[[InputError], None],
) -> Iterator[Explanation]:
    """Loads the cluster, and explains each workload of `documents` or the pod of this name."""
    cache, named = cluster.cache, cluster.load(progress, name)
    for workload in workloads_in(documents + named, cache.runtime_classes(), on_error):
        for text in workload.notices:
            log.warning("%s", text)
        progress.begin(f"judging {workload.kind} {workload.name}")
        with reporting(on_error):
            subject = subject_of(workload, cache, cluster.namespace)
            explanation = explain(cache, subject, replicas, Pace(progress.show))
            if not cluster.sees_budgets and any(each.moves for each in explanation.suggestions):
                log.warning("%s", NO_BUDGETS)
            yield explanation
