"""Tells which entries of the checkpoints belong to pods that the kubelet still runs.

The checkpoints have UIDs, and keep departed pods. The pod-resources API has only names, and only
running pods. What a container holds is the link between the two.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from extender.agent.checkpoints import Checkpoints, Containers, Held
from policies.admission.splits import in_turn


class Holdings(NamedTuple):
    pods: Mapping[str, Containers]  # by UID, less those that have surely left
    running: frozenset[str]  # those that surely have not. Identical memory can leave it open
    memory_used: Mapping[tuple[int, str], int]
    memory_groups: Mapping[int, tuple[int, ...]]


class Matcher:
    """It remembers whom it has seen: a running pod may hold only in its init containers."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def match(self, checkpoints: Checkpoints, listed: Iterable[Containers]) -> Holdings:
        shown = Counter(each for containers in listed for each in containers.items())
        self._seen &= checkpoints.pods.keys()
        keys = {
            uid: [each for each in containers.items() if each[1] != Held()]
            for uid, containers in checkpoints.pods.items()
        }
        found = {uid for uid in keys if any(shown[each] for each in keys[uid])}
        left, self._seen = self._seen - found, self._seen | found
        claimed = Counter(each for uid in found for each in keys[uid])
        running = {uid for uid in found if any(shown[e] >= claimed[e] for e in keys[uid])}
        pods = {uid: each for uid, each in checkpoints.pods.items() if uid not in left}
        used = dict(checkpoints.memory_used)
        stale = (b for uid in left for held in checkpoints.pods[uid].values() for b in held.memory)
        # The kubelet frees them before it judges the next pod, in any order. This one frees most:
        # a refusal would show the truth, while a pod that is kept out would show nothing.
        for block in sorted(stale, key=lambda each: (len(each.zones), each)):
            cells = [(zone, block.resource) for zone in block.zones]
            amounts = [used.get(cell, 0) for cell in cells]
            freed = in_turn(amounts, block.size, range(len(cells)))
            used |= {c: n - less for c, n, less in zip(cells, amounts, freed, strict=True)}
        blocks = (b for each in pods.values() for held in each.values() for b in held.memory)
        in_use = {zone for block in blocks for zone in block.zones}
        groups = {z: group for z, group in checkpoints.memory_groups.items() if z in in_use}
        return Holdings(pods, frozenset(running), used, groups)
