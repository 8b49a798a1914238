"""Finds nodes for several pods at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from policies.fit import Judge
from policies.planning.room import Room
from policies.pods.demand import Demand
from policies.resources import CPU, is_device

_MAX_STEPS = 2000
_MAX_SEARCHED = 64  # pods


class Wanted(NamedTuple):
    """Alike pods should share both values, by identity."""

    judge: Judge
    nodes: Sequence[str]


def largest_first(demand: Demand) -> tuple[int, int, int]:
    """The order in which pods are given to one kubelet, which takes the lowest zone with room."""
    requests = dict(demand.requests)
    devices = sum(amount for name, amount in requests.items() if is_device(name))
    return -devices, -requests.get(CPU, 0), -sum(requests.values())


def pack(pods: Sequence[Wanted], room_on: Callable[[str], Room | None]) -> list[str | None]:
    """Each pod's node, or None. Pods reach a node in the order given."""
    packing = _Packing(pods, room_on)
    nodes = packing.first_fit()
    is_mixed = not all(map(_are_alike, pods, pods[1:]))
    if None in nodes and is_mixed and len(pods) <= _MAX_SEARCHED:
        return packing.search([], {}) or nodes
    return nodes


class _Packing:
    def __init__(self, pods: Sequence[Wanted], room_on: Callable[[str], Room | None]) -> None:
        self._pods, self._room_on = pods, room_on
        self._before: dict[str, Room | None] = {}
        self._steps = 0

    def first_fit(self) -> list[str | None]:
        rooms: dict[str, Room] = {}
        nodes: list[str | None] = []
        start = 0
        for index, pod in enumerate(self._pods):
            # A node that had no room for one pod has none for the next like it.
            start = start if index and _are_alike(pod, self._pods[index - 1]) else 0
            while start < len(pod.nodes):
                if room := self._with_pod(pod, pod.nodes[start], rooms):
                    rooms[pod.nodes[start]] = room
                    break
                start += 1
            nodes.append(pod.nodes[start] if start < len(pod.nodes) else None)
        return nodes

    def search(self, chosen: list[int], rooms: dict[str, Room]) -> list[str | None] | None:
        """Goes back on earlier choices: one pod may have taken the only room for another."""
        pods, index = self._pods, len(chosen)
        if index == len(pods):
            return [pod.nodes[each] for pod, each in zip(pods, chosen, strict=True)]
        pod = pods[index]
        start = chosen[-1] if index and _are_alike(pod, pods[index - 1]) else 0
        for choice in range(start, len(pod.nodes)):
            if (steps := self._steps) == _MAX_STEPS:
                break
            self._steps, name = steps + 1, pod.nodes[choice]
            room = self._with_pod(pod, name, rooms)
            if room and (found := self.search([*chosen, choice], rooms | {name: room})):
                return found
        return None

    def _with_pod(self, pod: Wanted, name: str, rooms: dict[str, Room]) -> Room | None:
        if name not in self._before:
            self._before[name] = self._room_on(name)
        room = rooms.get(name) or self._before[name]
        after = room and room.with_pods([pod.judge])
        return after if isinstance(after, Room) else None


def _are_alike(pod: Wanted, other: Wanted) -> bool:
    return pod.judge is other.judge and pod.nodes is other.nodes
