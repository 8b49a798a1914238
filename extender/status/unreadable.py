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
            name, node = feed.origins.get(key, (key, ""))
            if feed is not feeds.pods:
                node = key if feed in (feeds.nodes, feeds.topologies) else ""
            found.append(Unreadable(kind, name, node, problem))
    return found
