"""The part of a verdict that depends on the pod itself, and so has no place in a shape's table."""

from collections.abc import Collection

from extender.ledger.cluster import Cluster
from extender.ledger.node_book import NodeBook
from extender.objects.pods import Pod
from policies.fit import Judge, NodeView
from policies.refusal import Code


def code_on(cluster: Cluster, judge: Judge, pod: Pod, node: str) -> Code | None:
    """The whole verdict on one node. Call it under the cluster's lock."""
    view = cluster.views.get(node)
    if view is None or pod.uid in cluster.books[node].pods:
        return None  # unknown, or an earlier Binding of this very pod may have gone through
    if code := judge.refuses(view):
        return code
    if pod.traits.exempt or not _nominees_above(cluster.books[node], pod):
        return None
    return Code.NOMINATED if judge.refuses(after_evictions(cluster, pod, node, ())) else None


def after_evictions(cluster: Cluster, pod: Pod, node: str, victims: Collection[str]) -> NodeView:
    """A known node once its victims are gone, and the nominees that `pod` must respect are in."""
    book = cluster.books[node]
    gone = {*victims, *(uid for uid, each in book.pods.items() if each.progress.terminating)}
    coming: list[Pod] = []
    view = book.suppose(gone, coming, cluster.now())
    for nominee in _nominees_above(book, pod):
        # Room is not held for a pod that could not use it.
        if view and not Judge(cluster.shape_of(nominee)._replace(exempt=True)).refuses(view):
            coming.append(nominee)
            view = book.suppose(gone, coming, cluster.now())
    return view or cluster.views[node]


def _nominees_above(book: NodeBook, pod: Pod) -> list[Pod]:
    """As in the scheduler, a nominated pod holds room against pods of no higher priority."""
    nominees = [
        each
        for uid, each in book.nominees.items()
        if uid != pod.uid and uid not in book.pods and each.traits.priority >= pod.traits.priority
    ]
    return sorted(nominees, key=lambda each: -each.traits.priority)
