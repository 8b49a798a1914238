"""Checks a plan with the code that follows a real node: each pod is judged, and then assumed."""

from extender.cache.node_info import NodeInfo
from extender.objects.pods import Pod
from extender.plan.cluster import Change, ClusterCopy
from extender.scheduling.holding import judges, leaving
from policies.planning.replicas import takes_one
from policies.planning.room import once_started


def refusing_nodes(copy: ClusterCopy) -> set[str]:
    """The nodes that would not take all that has been added to them."""
    # New nodes with the same pods are replayed once.
    loads = {(name in copy.new or name, e.added): name for name, e in copy.changes.items()}
    return {name for name in loads.values() if not _takes_all(copy, name, copy.changes[name])}


def _takes_all(copy: ClusterCopy, name: str, change: Change) -> bool:
    if not change.added:
        return True
    info, holders = copy.infos[name], copy.holders(name)
    info = info.after_departures(change.gone | leaving(info, copy.now), copy.now)
    pods = [*holders, *(kind.pod for kind in change.added)]
    for index, (pod, judge) in enumerate(zip(pods, judges(copy.cache, pods), strict=True)):
        copy.pause()
        if info.view and takes_one(judge, once_started(info.view)):
            if index + 1 < len(pods):
                info = with_started(info, pod._replace(uid=f"planned/{index}"), copy.now)
        elif index >= len(holders):
            return False
    return True


def with_started(info: NodeInfo, pod: Pod, now: float) -> NodeInfo:
    """The node with a new pod, whose init containers are done."""
    info = info.with_assumed(pod, now)
    life = info.zones.pods[pod.uid]._replace(admitted=now, initialised=now)
    return info._replace(zones=info.zones.with_pod(life, now)).advanced(now)
