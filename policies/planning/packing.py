"""Finds nodes for several pods at once."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from policies.fit import Judge
from policies.planning.apart import Apart, Mark, collide, marks
from policies.planning.room import Room
from policies.pods.demand import Demand
from policies.resources import CPU, is_device

_MAX_STEPS = 2000
_MAX_SEARCHED = 64  # pods


class Wanted(NamedTuple):
    """Alike pods should share the first two values, by identity."""

    judge: Judge
    nodes: Sequence[str]
    apart: tuple[Apart, ...] = ()
    step: int = 0


class _Load(NamedTuple):
    room: Room  # that is left
    pods: tuple[Wanted, ...]


def largest_first(demand: Demand) -> tuple[int, int, int]:
    """The order in which pods are given to one kubelet, which takes the lowest zone with room."""
    requests = dict(demand.requests)
    devices = sum(amount for name, amount in requests.items() if is_device(name))
    return -devices, -requests.get(CPU, 0), -sum(requests.values())


class Packer:
    def __init__(
        self, room_on: Callable[[str], Room | None], labels: Callable[[str], Mapping[str, str]]
    ) -> None:
        self._room_on, self._labels = cache(room_on), labels
        self._steps = 0

    def pack(self, pods: Sequence[Wanted]) -> list[str | None]:
        """Each pod's node, or None. Pods reach a node by step, and then in the order given."""
        nodes = self._first_fit(pods)
        is_mixed = not all(map(_are_alike, pods, pods[1:]))
        if None in nodes and is_mixed and len(pods) <= _MAX_SEARCHED:
            return self._search(pods, [], {}, set()) or nodes
        return nodes

    def _first_fit(self, pods: Sequence[Wanted]) -> list[str | None]:
        loads: dict[str, _Load] = {}
        nodes: list[str | None] = []
        start, taken = 0, set[Mark]()
        for index, pod in enumerate(pods):
            # A node that had no room for one pod has none for the next like it.
            start = start if index and _are_alike(pod, pods[index - 1]) else 0
            while start < len(pod.nodes):
                if load := self._with_pod(pod, name := pod.nodes[start], loads, taken):
                    loads[name] = load
                    taken.update(self._marks(pod, name))
                    break
                start += 1
            nodes.append(pod.nodes[start] if start < len(pod.nodes) else None)
        return nodes

    def _search(
        self, pods: Sequence[Wanted], chosen: list[int], loads: dict[str, _Load], taken: set[Mark]
    ) -> list[str | None] | None:
        """Goes back on earlier choices: one pod may have taken the only room for another."""
        if (index := len(chosen)) == len(pods):
            return [pod.nodes[each] for pod, each in zip(pods, chosen, strict=True)]
        pod = pods[index]
        start = chosen[-1] if index and _are_alike(pod, pods[index - 1]) else 0
        for choice, name in enumerate(pod.nodes[start:], start):
            if self._steps == _MAX_STEPS:
                break
            self._steps += 1
            if load := self._with_pod(pod, name, loads, taken):
                more = {*taken, *self._marks(pod, name)}
                if found := self._search(pods, [*chosen, choice], loads | {name: load}, more):
                    return found
        return None

    def _with_pod(
        self, pod: Wanted, name: str, loads: dict[str, _Load], taken: set[Mark]
    ) -> _Load | None:
        if collide(self._marks(pod, name), taken):
            return None
        room, before = loads.get(name) or (self._room_on(name), ())
        pods, new = (*before, pod), [pod]
        if before and pod.step < before[-1].step:
            room, new = self._room_on(name), sorted(pods, key=lambda each: each.step)
            pods = tuple(new)
        after = room and room.with_pods(each.judge for each in new)
        return _Load(after, pods) if isinstance(after, Room) else None

    def _marks(self, pod: Wanted, name: str) -> list[Mark]:
        return marks(pod.apart, name, self._labels(name)) if pod.apart else []


def _are_alike(pod: Wanted, other: Wanted) -> bool:
    return pod.judge is other.judge and pod.nodes is other.nodes and pod[2:] == other[2:]
