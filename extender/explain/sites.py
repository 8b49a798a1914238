"""The nodes, as they stand for the pod that is being explained."""

from typing import NamedTuple

from extender.cache.cache import Cache
from extender.cache.node_info import NodeInfo
from extender.explain.subject import Subject
from extender.objects.pods import Pod
from extender.scheduling.nominations import after_evictions, code_on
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


def sites_for(cache: Cache, subject: Subject, judge: Judge, pause: KeepGoing) -> list[Site]:
    """In order of name."""
    cache.catch_up()
    sites = []
    for _, info in sorted(cache.nodes().items(), key=lambda each: each[0]):
        pause()
        if info.view:
            site = _site(cache, subject.pod, judge, info, info.view)
            sites.append(site._replace(excluded_by=_excluded_by(subject, site, info)))
    return sites


def _site(cache: Cache, pod: Pod, judge: Judge, info: NodeInfo, view: NodeView) -> Site:
    if (stored := info.pods.get(pod.uid)) and stored.demand == pod.demand:
        if stored.progress.admitted or not stored.node:
            return Site(view, resident=True)
        # The kubelet has yet to answer, so the question is what it finds without this pod.
        return Site(info.suppose({pod.uid}, (), cache.now()) or view)
    held = (
        after_evictions(cache, pod, info, ()) if info.nominees and not pod.traits.exempt else None
    )
    if held and (code_on(cache, judge, pod, info) is Code.NOMINATED or not judge.refuses(held)):
        return Site(view, held)
    return Site(view)


def _excluded_by(subject: Subject, site: Site, info: NodeInfo) -> str:
    labels = info.node.labels if info.node else ()
    if not site.resident and any(label not in labels for label in subject.node_selector):
        return NODE_SELECTOR
    return NODE_NAME if subject.pod.node not in ("", site.view.name) else ""
