"""The cluster as the checks see it."""

import sys
from collections.abc import Iterator
from contextlib import suppress

from extender.cache.cache import Cache
from extender.cache.feeds import Feeds
from extender.cache.node_info import NodeInfo
from extender.config.model import Config
from extender.doctor.replicas import Replica, parse_replica
from extender.errors import FieldError
from extender.fields import Fields
from extender.objects.nodes import Node
from extender.objects.owners import is_per_node
from extender.objects.pods import Pod, pod_uid
from extender.objects.topology import Nrt

DEFAULT_SCHEDULER = "default-scheduler"
_AUTOSCALERS = ("cluster-autoscaler", "karpenter")


class Survey:
    """The cache, and the few facts that it has no use for."""

    def __init__(self, config: Config, *, is_live: bool) -> None:
        self.cache = Cache(config)
        self.feeds = Feeds(self.cache)
        self.is_live = is_live
        self.lacks_crd = False  # a snapshot does not tell
        self.unread: set[str] = set()  # the kinds that could not be listed
        self.autoscalers: list[str] = []
        self.claiming_pods: list[str] = []
        self.replicas: list[Replica] = []
        # By UID. DaemonSet and static pods are left out: nobody chooses their node.
        self.scheduler_of: dict[str, str] = {}
        self.untried: dict[str, str] = {}  # the schedulers of pods that none has looked at
        self.ungated: set[str] = set()  # those of them that had gates, until nobody knows when
        self.errors: dict[str, tuple[str, str]] = {}  # by pod: its scheduler, and SchedulerError
        self.last_tried: dict[str, float] = {}  # when each scheduler last placed or failed a pod
        self.preassigned: set[str] = set()  # the UIDs of pods that were created with a nodeName
        self.addressed: set[str] = set()  # the nodes whose kubelet has given an address

    def note(self, obj: Fields) -> None:
        with suppress(FieldError):  # the feed reports it
            if obj.raw.get("kind") == "Pod":
                self._note_pod(obj)
            elif obj.raw.get("kind") == "Node" and obj.child("status").items("addresses"):
                self.addressed.add(obj.child("metadata").scalar("name"))

    def _note_pod(self, pod: Fields) -> None:
        metadata, spec, status = pod.child("metadata"), pod.child("spec"), pod.child("status")
        scheduler = sys.intern(spec.scalar("schedulerName"))  # only files written by hand lack it
        if not is_per_node(metadata):
            self.scheduler_of[pod_uid(pod)] = scheduler
        # A Binding leaves the field without a manager.
        managed = (e.child("fieldsV1").child("f:spec") for e in metadata.children("managedFields"))
        if any("f:nodeName" in each for each in managed):
            self.preassigned.add(pod_uid(pod))
        else:
            self._note_attempt(scheduler, status)
        if status.text("phase") in ("Succeeded", "Failed"):
            return
        name = f"{metadata.scalar('namespace') or 'default'}/{metadata.scalar('name')}"
        if any(each in metadata.scalar("name") for each in _AUTOSCALERS):
            self.autoscalers.append(name)
        if spec.items("resourceClaims"):
            self.claiming_pods.append(name)
        if not (spec.scalar("nodeName") or "deletionTimestamp" in metadata):
            self._note_pending(name, scheduler, pod)
        if replica := parse_replica(pod):
            self.replicas.append(replica)

    def _note_pending(self, name: str, scheduler: str, pod: Fields) -> None:
        conditions = list(pod.child("status").children("conditions"))
        # The condition outlives the gates, until a scheduler replaces it.
        is_untried = all(each.text("reason") == "SchedulingGated" for each in conditions)
        if is_untried and not pod.child("spec").items("schedulingGates"):
            self.untried[name] = scheduler
            if conditions:
                self.ungated.add(name)
        for each in conditions:
            if (each.text("type"), each.text("reason")) == ("PodScheduled", "SchedulerError"):
                self.errors[name] = scheduler, each.text("message")

    def _note_attempt(self, scheduler: str, status: Fields) -> None:
        for each in status.children("conditions"):
            if each.text("type") == "PodScheduled" and each.text("reason") != "SchedulingGated":
                moment = each.timestamp("lastTransitionTime") or 0
                self.last_tried[scheduler] = max(moment, self.last_tried.get(scheduler, 0))

    def seen_with_numafit(self) -> set[str]:
        """The schedulers that ask it, by the pods that it has bound and by where it runs."""
        bound = (pod.uid for pod in self.cache.pods() if pod.record)
        names = {self.scheduler_of[uid] for uid in bound if uid in self.scheduler_of}
        return names | {DEFAULT_SCHEDULER for each in self.replicas if each.is_static}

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
