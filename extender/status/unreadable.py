"""The objects that numafit cannot read, and the nodes that they concern."""

from typing import NamedTuple

from extender.scheduling.service import Service


class Unreadable(NamedTuple):
    kind: str
    name: str
    node: str  # empty if it concerns none, or that is not known
    problem: str


def unreadable_objects(service: Service) -> list[Unreadable]:
    feeds, found = service.feeds, []
    for kind, feed in feeds.by_kind.items():
        for key, problem in feed.problems.copy().items():
            name, node = key, key if feed in (feeds.nodes, feeds.topologies) else ""
            if feed is feeds.pods and (pod := service.cache.pod(key)):  # its last good state
                name, node = pod.full_name, pod.node
            found.append(Unreadable(kind, name, node, problem))
    return found
