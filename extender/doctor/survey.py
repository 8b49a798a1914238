"""The cluster as the checks see it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from extender.cache.cache import Cache
from extender.cache.feeds import Feeds
from extender.cache.node_info import NodeInfo
from extender.config.model import Config
from extender.errors import FieldError
from extender.fields import Fields
from extender.objects.nodes import Node
from extender.objects.owners import is_per_node
from extender.objects.pods import Pod
from extender.objects.topology import Nrt

_AUTOSCALERS = ("cluster-autoscaler", "karpenter")


class Survey:
    """The cache, and the few facts about pods that it has no use for."""

    def __init__(self, config: Config, *, is_live: bool) -> None:
        self.cache = Cache(config)
        self.feeds = Feeds(self.cache)
        self.is_live = is_live
        self.lacks_crd = False  # a snapshot does not tell
        self.unread: set[str] = set()  # the kinds that could not be listed
        self.autoscalers: list[str] = []
        self.claiming_pods: list[str] = []
        # By node: how many pods each scheduler has put there.
        self.schedulers: dict[str, Counter[str]] = defaultdict(Counter)

    def note(self, obj: Fields) -> None:
        if obj.raw.get("kind") != "Pod":
            return
        with suppress(FieldError):  # the feed reports it
            metadata, spec = obj.child("metadata"), obj.child("spec")
            if obj.child("status").text("phase") in ("Succeeded", "Failed"):
                return
            name = f"{metadata.scalar('namespace') or 'default'}/{metadata.scalar('name')}"
            if any(each in metadata.scalar("name") for each in _AUTOSCALERS):
                self.autoscalers.append(name)
            if spec.items("resourceClaims"):
                self.claiming_pods.append(name)
            # Such pods are exempt from the cap, whoever places them.
            if (node := spec.scalar("nodeName")) and not is_per_node(metadata):
                self.schedulers[node][spec.scalar("schedulerName") or "default-scheduler"] += 1

    def taken_at(self) -> float:
        """A snapshot is as old as the last thing that happened in it."""
        return self.cache.now() if self.is_live else max(map(arrival, self.cache.pods()), default=0)

    def nodes(self) -> Iterator[tuple[Node, NodeInfo]]:
        for _, info in sorted(self.cache.nodes().items(), key=lambda each: each[0]):
            if info.node:
                yield info.node, info

    def topologies(self) -> Iterator[tuple[Node, Nrt, NodeInfo]]:
        """The nodes with an NRT that numafit would use."""
        for node, info in self.nodes():
            if info.nrt and info.sample:
                yield node, info.nrt, info


def arrival(pod: Pod) -> float:
    return pod.scheduled or pod.started or pod.created
