"""Copies out of the ledger what an explanation needs, so that the rest runs without its lock."""

from typing import NamedTuple

from extender.explain.subject import Subject
from extender.ledger.cluster import Cluster
from extender.objects.pods import Pod
from extender.scheduling.claims import after_evictions, code_on
from policies.explain.replicas import KeepGoing
from policies.fit import Judge, NodeView
from policies.refusal import Code

NODE_NAME = "NodeName"
NODE_SELECTOR = "NodeSelector"


class Site(NamedTuple):
    """One node, as it stands for one pod."""

    view: NodeView
    held: NodeView | None = None  # with the pods that are nominated to it, where they count
    excluded_by: str = ""  # NODE_NAME or NODE_SELECTOR
    resident: bool = False  # the pod is there already, and part of `view`


def sites_for(cluster: Cluster, subject: Subject, judge: Judge, pause: KeepGoing) -> list[Site]:
    """In order of name. The lock is taken for one node at a time."""
    with cluster.lock:
        cluster.catch_up()
        names = list(cluster.views)
    sites = []
    for name in sorted(names):
        pause()
        with cluster.lock:
            if name in cluster.views:
                site = _site(cluster, subject.pod, judge, name)
                sites.append(site._replace(excluded_by=_excluded_by(cluster, subject, site)))
    return sites


def _site(cluster: Cluster, pod: Pod, judge: Judge, name: str) -> Site:
    view, book = cluster.views[name], cluster.books[name]
    if (stored := book.pods.get(pod.uid)) and stored.demand == pod.demand:
        if stored.progress.admitted or not stored.node:
            return Site(view, resident=True)
        # The kubelet has yet to answer, so the question is what it finds without this pod.
        return Site(book.suppose({pod.uid}, (), cluster.now()) or view)
    if book.nominees and not pod.traits.exempt:
        held = after_evictions(cluster, pod, name, ())
        if code_on(cluster, judge, pod, name) is Code.NOMINATED or not judge.refuses(held):
            return Site(view, held)
    return Site(view)


def _excluded_by(cluster: Cluster, subject: Subject, site: Site) -> str:
    node = cluster.books[site.view.name].node
    labels = node.labels if node else ()
    if not site.resident and any(label not in labels for label in subject.node_selector):
        return NODE_SELECTOR
    return NODE_NAME if subject.pod.node not in ("", site.view.name) else ""
