"""Nodes of 2 to 8 zones, no two alike, whose NRTs and fingerprints agree with their pods."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.synthetic.shapes import (
    FILLERS,
    GPU,
    LONG_AGO,
    NAMESPACE,
    SHAPES,
    Part,
    Shape,
    uid_of,
)
from policies.placement import Grant, Placement
from tests.lab import Json, make_node, make_nrt
from tests.lab.agent_nrt import agent_nrt

# Zones, and each zone's CPUs, GiB and GPUs.
_MODELS = ((2, 32, 128, 0), (2, 32, 128, 4), (2, 24, 96, 2), (4, 16, 64, 2), (8, 16, 64, 1))
_POLICIES = ("single-numa-node",) * 18 + ("restricted", "best-effort")
# The share of a node's CPUs that its pods take; set so that about half the nodes refuse a pod.
_FULLNESS = (0.87, 1.0)
_TRIES_TO_FILL = 6

Amounts = tuple[int, int, int]  # CPUs, MiB, GPUs


class Resident(NamedTuple):
    name: str
    shape: Shape
    pinned: tuple[tuple[int, Amounts], ...] = ()  # by zone


def node_names(count: int) -> list[str]:
    return [f"worker-{index:05d}.rack-{index // 40:04d}.example" for index in range(count)]


def make_machines(
    count: int, pods_per_node: int, seed: int, *, with_agent: bool = False
) -> list["Machine"]:
    draw, kind = random.Random(seed), AgentMachine if with_agent else Machine
    return [kind(name, pods_per_node, draw) for name in node_names(count)]


class Machine:
    """Each pod is pinned to the lowest zone that holds it, as the kubelet would pin it."""

    def __init__(self, name: str, pod_count: int, draw: random.Random) -> None:
        zones, cpus, gibibytes, gpus = draw.choice(_MODELS)
        self.name = name
        self.policy = draw.choice(_POLICIES)
        self.scope = draw.choice(("container", "pod"))
        # Zone 0 holds the system's reservation, and firmware takes a little of every zone.
        self.allocatable = [
            (cpus - (0 if zone else 2), gibibytes * 1024 - draw.randrange(500, 2500), gpus)
            for zone in range(zones)
        ]
        self.free = list(self.allocatable)
        self.residents: list[Resident] = []
        self._draw = draw
        self._pod_count = pod_count
        self._arrivals = 0
        # It was full once, and some pods have left since: that is how zones fragment.
        self._millicores_wanted = self._total(0) * 1000
        list(self.fill())
        busy = draw.uniform(*_FULLNESS) * self._millicores_wanted
        while self._millicores() > busy:
            self.evict()
        self._millicores_wanted = self._millicores()
        list(self.fill())

    def fill(self) -> Iterator[Resident]:
        """Add large pods until it is as full as it should be, and small ones up to its count."""
        misses = 0
        while len(self.residents) < self._pod_count:
            large = misses < _TRIES_TO_FILL and self._millicores() < self._millicores_wanted
            shape = self._draw.choice(SHAPES if large else FILLERS)
            pinned = self._pin(shape) if not large or self._has_room(shape) else None
            if pinned is None:
                misses += 1
                continue
            self._arrivals += 1
            name = f"{self.name.partition('.')[0]}-pod-{self._arrivals}"
            self.residents.append(Resident(name, shape, pinned))
            yield self.residents[-1]

    def admit(self, name: str, shape: Shape) -> None:
        """A pod that fits no single zone is left out of the NRT's figures."""
        self.residents.append(Resident(name, shape, self._pin(shape) or ()))

    def evict(self) -> Resident:
        resident = self.residents.pop(self._draw.randrange(len(self.residents)))
        for zone, amounts in resident.pinned:
            self.free[zone] = _add(self.free[zone], amounts)
        return resident

    def node(self) -> Json:
        totals = {"cpu": self._total(0), "memory": f"{self._total(1)}Mi", GPU: self._total(2)}
        return make_node(self.name, {name: amount for name, amount in totals.items() if amount})

    def nrt(self, written: str = LONG_AGO) -> Json:
        nrt = self._unstamped_nrt()
        writer = {"manager": "exporter", "operation": "Update", "time": written}
        nrt["metadata"]["managedFields"] = [writer]
        return nrt

    def _unstamped_nrt(self) -> Json:
        zones = [
            {"cpu": (free[0], total[0]), "memory": (free[1] << 20, total[1] << 20)}
            | ({GPU: (free[2], total[2])} if total[2] else {})
            for free, total in zip(self.free, self.allocatable, strict=True)
        ]
        pods = [(NAMESPACE, resident.name) for resident in self.residents]
        return make_nrt(self.name, zones, self.policy, self.scope, pods=pods)

    def _total(self, row: int) -> int:
        return sum(zone[row] for zone in self.allocatable)

    def _parts(self) -> list[Part]:
        return [part for resident in self.residents for part in resident.shape.parts]

    def _millicores(self) -> int:
        return sum(part.millicores for part in self._parts())

    def _has_room(self, shape: Shape) -> bool:
        """The node's totals, with enough left for the small pods still to come."""
        parts = [*self._parts(), *shape.parts, *[FILLERS[-1].app] * self._pod_count]
        cpu_fits = sum(part.millicores for part in parts) <= self._total(0) * 1000
        return cpu_fits and sum(part.mebibytes for part in parts) <= self._total(1)

    def _pin(self, shape: Shape) -> tuple[tuple[int, Amounts], ...] | None:
        if not shape.guaranteed:
            return ()
        needs = list(map(_need, shape.parts))
        free, pinned = list(self.free), []
        for need in [tuple(map(sum, zip(*needs, strict=True)))] if self.scope == "pod" else needs:
            left = [_add(zone, need, -1) for zone in free]
            zone = next((index for index, each in enumerate(left) if min(each) >= 0), None)
            if zone is None:
                return None
            free[zone] = left[zone]
            pinned.append((zone, need))
        self.free = free
        return tuple(pinned)


class AgentMachine(Machine):
    def _unstamped_nrt(self) -> Json:
        pods = {}
        for name, shape, pinned in self.residents:
            zones = [zone for zone, _ in pinned] * (len(shape.parts) if self.scope == "pod" else 1)
            grants = (
                Grant(part.name, resource, zone, amount)
                for part, zone in zip(shape.parts, zones, strict=False)
                for resource, amount in _named(_need(part)).items()
            )
            pods[uid_of(name)] = (NAMESPACE, name), Placement(tuple(grants))
        kubelet = {"topologyManagerPolicy": self.policy, "topologyManagerScope": self.scope}
        return agent_nrt(self.name, list(map(_named, self.allocatable)), pods, kubelet)


def _need(part: Part) -> Amounts:
    return 0 if part.millicores % 1000 else part.millicores // 1000, part.mebibytes, part.gpus


def _named(amounts: Amounts) -> dict[str, int]:
    named = {"cpu": amounts[0] * 1000, "memory": amounts[1] << 20, GPU: amounts[2]}
    return {resource: amount for resource, amount in named.items() if amount}


def _add(a: Amounts, b: Amounts, sign: int = 1) -> Amounts:
    return a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2]
