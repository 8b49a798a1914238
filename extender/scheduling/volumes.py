"""Holds room for a pod whose volume is being made.

Before Kubernetes 1.35, only the volume's claim tells which node the scheduler has chosen.
"""

import threading
from collections.abc import Container

from cachetools import LRUCache

from extender.cache.cache import Cache
from extender.cache.feeds import Feed, full_name
from extender.cache.holds import LONG_HOLD, Hold, Kind, Tier, rank
from extender.fields import Fields
from extender.objects.pods import Pod

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_REMEMBERED = 4096


class Volumes:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._lock = threading.Lock()
        self._selected: dict[str, str] = {}  # the nodes of claims that are not bound yet
        self._users: LRUCache[str, Pod] = LRUCache(_REMEMBERED)  # by claim: the last to pass
        self.feed = Feed("PersistentVolumeClaim", full_name, self._store, self._selected.copy)

    def passed(self, pod: Pod, nodes: Container[str]) -> None:
        with self._lock:
            for claim in (f"{pod.traits.namespace}/{name}" for name in pod.pending.claims):
                self._users[claim] = pod
                if (node := self._selected.get(claim)) and node in nodes:
                    self._hold(pod, node)

    def _store(self, claim: str, fields: Fields | None, _: bool) -> None:
        is_bound = fields is not None and fields.child("status").text("phase") == "Bound"
        annotations = (fields or Fields(None)).child("metadata").child("annotations")
        node = "" if is_bound else annotations.scalar(_SELECTED_NODE)
        with self._lock:
            before, pod = self._selected.pop(claim, ""), self._users.get(claim)
            if node:
                self._selected[claim] = node
            if pod is None or node == before or is_bound:
                return
            if node and self._cache.pod(pod.uid):
                self._hold(pod, node)
            elif (hold := self._cache.hold_of(pod.uid)) and hold.kind is Kind.VOLUME:
                self._cache.set_holds({pod.uid: None})  # the scheduler is to choose again

    def _hold(self, pod: Pod, node: str) -> None:
        first, until = rank(pod, Tier.COMMITTED, 0), self._cache.now() + LONG_HOLD
        self._cache.hold_unless_held(Hold(pod, node, Kind.VOLUME, first, until))
