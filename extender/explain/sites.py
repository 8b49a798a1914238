"""The nodes, as they stand for the pod that is being explained."""

from typing import NamedTuple

from extender.cache.cache import Cache
from extender.cache.holds import Rank
from extender.cache.node_info import NodeInfo
from extender.explain.subject import Subject
from extender.objects.pods import Pod
from extender.scheduling.holding import held_against, holds_before, rank_of, room_on
from policies.fit import NodeView
from policies.planning.replicas import KeepGoing
from policies.refusal import Code

NODE_NAME = "NodeName"
NODE_SELECTOR = "NodeSelector"


class Site(NamedTuple):
    """One node, as it stands for one pod."""

    view: NodeView
    held: NodeView | None = None  # with the pods for which room is held, where they count
    excluded_by: str = ""  # NODE_NAME or NODE_SELECTOR
    resident: bool = False  # the pod is there already, and part of `view`
    held_by: Code | None = None  # if the pod itself would take that room


def sites_for(cache: Cache, subject: Subject, pause: KeepGoing) -> list[Site]:
    """In order of name."""
    cache.catch_up()
    sites, place = [], rank_of(cache, subject.pod)
    for _, info in sorted(cache.nodes().items(), key=lambda each: each[0]):
        pause()
        if info.view:
            site = _site(cache, subject.pod, place, info, info.view)
            sites.append(site._replace(excluded_by=_excluded_by(subject, site, info)))
    return sites


def _site(cache: Cache, pod: Pod, place: Rank, info: NodeInfo, view: NodeView) -> Site:
    if (stored := info.pods.get(pod.uid)) and stored.demand == pod.demand:
        if stored.progress.admitted or not stored.node:
            return Site(view, resident=True)
        # The kubelet has yet to answer, so the question is what it finds without this pod.
        return Site(info.without({pod.uid}, cache.now()) or view)
    holds = [] if pod.traits.exempt else holds_before(info, place, {pod.uid})
    room = room_on(cache, info, holds, in_either_order=True) if holds else None
    if room is None:
        return Site(view)
    return Site(view, room.behind, held_by=held_against(cache, pod, place, info))


def _excluded_by(subject: Subject, site: Site, info: NodeInfo) -> str:
    labels = info.node.labels if info.node else ()
    if not site.resident and any(label not in labels for label in subject.node_selector):
        return NODE_SELECTOR
    return NODE_NAME if subject.pod.node not in ("", site.view.name) else ""
