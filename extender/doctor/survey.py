"""The cluster as the checks see it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from extender.config.model import Config
from extender.errors import FieldError
from extender.fields import Fields
from extender.ledger.cluster import Cluster
from extender.ledger.feeds import Feeds
from extender.ledger.node_book import NodeBook
from extender.objects.nodes import Node
from extender.objects.topology import Nrt

_AUTOSCALERS = ("cluster-autoscaler", "karpenter")


class Survey:
    """The ledger's books, and the few facts about pods that the ledger has no use for."""

    def __init__(self, config: Config, *, is_live: bool) -> None:
        self.cluster = Cluster(config)
        self.feeds = Feeds(self.cluster)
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
            owners = {each.text("kind") for each in metadata.children("ownerReferences")}
            if (node := spec.scalar("nodeName")) and owners.isdisjoint(("DaemonSet", "Node")):
                self.schedulers[node][spec.scalar("schedulerName") or "default-scheduler"] += 1

    def nodes(self) -> Iterator[tuple[Node, NodeBook]]:
        for _, book in sorted(self.cluster.books.items()):
            if book.node:
                yield book.node, book

    def topologies(self) -> Iterator[tuple[Node, Nrt, NodeBook]]:
        """The nodes with an NRT that numafit would use."""
        for node, book in self.nodes():
            if book.nrt and book.zones.reading:
                yield node, book.nrt, book
