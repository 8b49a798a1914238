"""Counts misaligned pods again and again, at little cost."""

import time
from collections import Counter
from collections.abc import Callable
from enum import StrEnum

from extender.cache.cache import Cache
from extender.cache.node_info import NodeInfo
from extender.cache.placements import PlacedPod, placements_on, remote_devices
from extender.faults import Part
from policies.topology import Policy

_LONGEST_SEARCH = 0.5  # seconds of CPU for one count. Nodes that are left keep their last figures


class Cause(StrEnum):
    SPAN = "span"  # it has more zones than it needs
    DRA_DEVICE = "dra_device"  # one is in another zone than its CPUs


class MisalignedPods:
    """For one thread at a time."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._position: int | None = None
        self._changed: dict[str, None] = {}  # nodes, those that have waited longest first
        self._suspects: dict[str, list[PlacedPod]] = {}  # by node

    def count(self, pause: Callable[[], None] = lambda: None) -> Counter[Cause]:
        """A pod with both causes counts under the first."""
        cache, give_up = self._cache, time.thread_time() + _LONGEST_SEARCH
        changed, self._position = cache.changed_since(self._position)
        names = [*self._suspects, *cache.nodes()] if changed is None else changed
        self._changed |= dict.fromkeys(names)
        for name in list(self._changed):
            if time.thread_time() > give_up:
                break
            pause()
            del self._changed[name]
            self._suspects.pop(name, None)
            try:
                if (info := cache.node(name)) and (suspects := _suspects_on(info)):
                    self._suspects[name] = suspects
            except Exception:
                cache.faults.add(Part.INFERENCE, f"node {name}")
        return Counter(
            Cause.SPAN if each.spans_too_many else Cause.DRA_DEVICE
            for suspects in self._suspects.values()
            for each in suspects
            if each.spans_too_many or remote_devices(each.placement, cache.devices.of(each.pod))
        )


def _suspects_on(info: NodeInfo) -> list[PlacedPod]:
    is_strict = info.sample and info.sample.machine.settings.policy is Policy.SINGLE_NUMA_NODE
    if is_strict and not info.exact and not any(e.device_claims for e in info.pods.values()):
        return []
    return [each for each in placements_on(info) if each.spans_too_many or each.pod.device_claims]
