"""The nodes, as they stand for the pod that is being explained."""

from dataclasses import replace
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.cache.holds import Rank
from extender.cache.node_info import NodeInfo
from extender.explain.subject import Subject
from extender.explain.whole_cores import missing_setting
from extender.objects.nodes import Node
from extender.objects.pods import Pod
from extender.plan.checks import Check, failed_check
from extender.scheduling.holding import held_against, holds_before, rank_of, room_on
from policies.fit import NodeView
from policies.planning.replicas import KeepGoing
from policies.refusal import Code
from policies.resources import is_device


class Site(NamedTuple):
    """One node, as it stands for one pod."""

    view: NodeView
    held: NodeView | None = None  # with the pods for which room is held, where they count
    excluded_by: str = ""  # one of the scheduler's checks
    resident: bool = False  # the pod is there already, and part of `view`
    held_by: Code | None = None  # if the pod itself would take that room
    node: Node | None = None
    # The setting that an SMTAlignmentError here shows missing: for such a pod, and for any.
    lacks_for_pod: str = ""
    lacks: str = ""


def sites_for(cache: Cache, subject: Subject, pause: KeepGoing) -> list[Site]:
    """In order of name."""
    cache.catch_up()
    pod, sites = subject.pod, []
    place, devices = rank_of(cache, pod), listed_devices(cache, pod)
    for _, info in sorted(cache.nodes().items(), key=lambda each: each[0]):
        pause()
        if not (info.node and info.view):
            continue
        site, node = _site(cache, pod, place, info, info.view), info.node
        if not site.resident and (lacking := [e for e in devices if not node.lists(e)]):
            view = replace(site.view, room={**site.view.room, **dict.fromkeys(lacking, 0)})
            site = site._replace(view=view)
        check = None if site.resident else excluded_by(pod, node)
        site = site._replace(node=node, excluded_by=check or "")
        if info.zones.finished:
            own = missing_setting(info, pod.demand)
            site = site._replace(lacks_for_pod=own, lacks=own or missing_setting(info))
        sites.append(site)
    return sites


def listed_devices(cache: Cache, pod: Pod) -> list[str]:
    """The pod's extended resources that the scheduler is taken to count.

    Some node lists those, and no pod has been given them on a node that does not.
    """
    infos = cache.nodes().values()
    views = [info.view for info in infos if info.view]
    return [
        name
        for name, _ in pod.demand.requests
        if is_device(name)
        and (
            f"Insufficient {name}" in pod.pending.refusal
            or any(name in e.allocatable for e in views)
        )
        and not any(name in e.unlisted_in_use() for e in infos if e.requested.get(name))
    ]


def _site(cache: Cache, pod: Pod, place: Rank, info: NodeInfo, view: NodeView) -> Site:
    if (stored := info.pods.get(pod.uid)) and stored.demand == pod.demand:
        if stored.progress.admitted or not stored.node:
            return Site(view, resident=True)
        # The kubelet has yet to answer, so the question is what it finds without this pod.
        return Site(info.after_departures({pod.uid}, cache.now()).view or view)
    holds = holds_before(info, place, {pod.uid})
    room = room_on(cache, info, holds, in_either_order=True) if holds else None
    if room is None:
        return Site(view)
    return Site(view, room.behind, held_by=held_against(cache, pod, place, info))


def excluded_by(pod: Pod, node: Node) -> Check | None:
    if pod.node == node.name:  # no scheduler looks, and the kubelet minds only these taints
        node = node._replace(taints=tuple(e for e in node.taints if e.effect == "NoExecute"))
    return failed_check(pod, node) or (Check.NODE_NAME if pod.node not in ("", node.name) else None)
