"""The three questions of `numafit plan`. Each loads the cluster that it is given."""

import logging
import signal
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from extender.errors import InputError
from extender.explain.gang import starting_together
from extender.explain.subject import Subject, subject_of
from extender.fields import Json
from extender.files.documents import Document
from extender.kube.watch import watching
from extender.loading.cluster import NO_BUDGETS, Cluster
from extender.loading.objects import live_feeds
from extender.objects.pods import Pod
from extender.objects.workloads import workloads_in
from extender.output import counted, some
from extender.pace import Pace
from extender.plan import report
from extender.plan.apply import Mover, SurpriseError
from extender.plan.drain import Drain, plan_drain
from extender.plan.moves import SEARCH_SECONDS, Moves, plan_moves
from extender.plan.nodes import MOST_PODS, NodesNeeded, plan_nodes
from extender.terminal import Progress

log = logging.getLogger(__name__)


def drain(cluster: Cluster, names: Iterable[str], progress: Progress) -> Drain:
    cluster.load(progress)
    nodes = (cluster.node(name).node for name in names)
    distinct = list(dict.fromkeys(node.name for node in nodes if node))
    progress.begin("placing the pods")
    return plan_drain(cluster.cache, distinct, Pace(progress.show))


def nodes(
    cluster: Cluster, documents: list[Document], like: str, replicas: int | None, progress: Progress
) -> tuple[NodesNeeded, int]:
    """The plan, and the number of pods that it is for."""
    cluster.load(progress)
    model, subjects = cluster.node(like), _subjects(documents, cluster)
    wanted = [(each.unbound, replicas or each.own_replicas) for each in subjects]
    if (total := sum(count for pod, count in wanted if not pod.traits.is_per_node)) > MOST_PODS:
        raise InputError(f"that is {total:,} pods, and the limit is {MOST_PODS:,}")
    progress.begin(f"placing {counted(total, 'pod')}")
    return plan_nodes(cluster.cache, model, wanted, Pace(progress.show)), total


def moves(
    cluster: Cluster, documents: list[Document], name: str, progress: Progress
) -> tuple[Moves, Pod]:
    """The plan, and the pod that it is for: the one of this name, or else that of `documents`."""
    subject, *others = _subjects(documents + cluster.load(progress, name), cluster)
    if others:
        names = some([each.name for each in (subject, *others)])
        raise InputError(f"the input holds several workloads ({names}); give one")
    pod = _pending(subject) if name else subject.unbound
    pods = starting_together(cluster.cache, pod, subject.own_replicas)
    progress.begin("looking for moves")
    plan = plan_moves(cluster.cache, pods, Pace(progress.show, SEARCH_SECONDS))
    if plan.moves and not cluster.sees_budgets:
        log.warning("%s", NO_BUDGETS)
    return plan, next((each for each in pods if each.uid == pod.uid), pods[0])


def apply(
    cluster: Cluster, plan: Moves, timeout: float, progress: Progress, say: Callable[[str], None]
) -> Json:
    """Carries the moves out, on a live cluster, and returns what came of it."""
    assert cluster.client
    mover, surprise = Mover(cluster.client, cluster.cache, timeout, say), ""
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):  # so that no node is left cordoned
            stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        progress.begin("starting to watch the cluster")
        stack.enter_context(watching(cluster.client, live_feeds(cluster.feeds), progress.show))
        try:
            mover.apply(plan)
        except SurpriseError as error:
            surprise = str(error)
            say(f"stopped after {counted(len(mover.moved), 'eviction')}: {surprise}")
    return report.applied_json(mover.moved, surprise)


def _pending(subject: Subject) -> Pod:
    pod = subject.pod
    if not pod.is_pending:
        state = "has ended or is being deleted" if pod.is_leaving else f"is on {pod.node} already"
        raise InputError(f"pod {pod.full_name} {state}; for one more like it, give it with -f")
    if pod.pending.gates:
        raise InputError(f"pod {pod.full_name} waits for its scheduling gates, and not for room")
    return pod


def _subjects(documents: list[Document], cluster: Cluster) -> list[Subject]:
    workloads = workloads_in(documents, cluster.cache.runtime_classes())
    for text in (text for each in workloads for text in each.notices):
        log.warning("%s", text)
    subjects = [subject_of(each, cluster.cache, cluster.namespace) for each in workloads]
    # A pod that was read from the cluster has its node from the scheduler.
    if named := next(
        (e for e in subjects if e.pod.node and not (e.pod.created or e.pod.progress.admitted)), None
    ):
        raise InputError(
            f"{named.kind} {named.name} has a nodeName, so no scheduler would place it"
        )
    return subjects
