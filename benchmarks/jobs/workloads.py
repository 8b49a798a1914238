"""The machines, and the Jobs that run on them."""

import random
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from benchmarks.burst.cluster import GPU
from benchmarks.burst.journal import WORKLOAD, Life
from benchmarks.burst.workload import sized
from tests.lab import ApiError, ControlPlane, Json, container, make_pod, object_path
from tests.lab.kubelet import GI, DevicePool, KubeletConfig, Machine

NIC, HUGEPAGES = "example.com/nic", "hugepages-1Gi"
POLICIES = ("single-numa-node", "restricted", "best-effort", "none")


class Workload(Protocol):
    machine: Machine
    kubelets: dict[str, KubeletConfig]  # by node
    devices: Sequence[DevicePool]

    def run_time(self, pod: Json) -> float:
        """Seconds until the pod's containers exit."""

    def step(self, control: ControlPlane, lives: Sequence[Life]) -> None:
        """Called four times a second."""


def job(name: str, pod: Json, **spec: int) -> Json:
    template = {
        "metadata": {"labels": {WORKLOAD: pod["metadata"]["name"]}},
        "spec": pod["spec"] | {"restartPolicy": "Never"},
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"template": template, **spec},
    }


class Parallel:
    """One Job that never ends, with as many pods at a time as two nodes have slots."""

    CPUS = 4  # of a pod

    def __init__(self, zones: int, cores: int, seed: int) -> None:
        self.machine = Machine(zones=zones, cores_per_zone=cores, memory_per_zone=64 * GI)
        config = KubeletConfig()
        self.kubelets = {f"worker-{index}": config for index in range(2)}
        self.devices = ()
        offered = (set(self.machine.cpus(zone)) - {*config.reserved_cpus} for zone in range(zones))
        self.slots = len(self.kubelets) * sum(len(cpus) // self.CPUS for cpus in offered)
        self._random = random.Random(seed)
        self._has_started = False

    def run_time(self, _: Json) -> float:
        return self._random.uniform(10, 30)

    def step(self, control: ControlPlane, _: Sequence[Life]) -> None:
        if not self._has_started:
            self._has_started = True
            pod, endless = make_pod("same", sized(self.CPUS, 1)), 100_000
            spec = {"parallelism": self.slots, "completions": endless, "backoffLimit": endless}
            control.create(job("same", pod, **spec))


class _Shape(NamedTuple):
    pod: Json
    most_pending: int = 3  # so that pods that seldom fit don't make up the whole backlog


_SHAPES = (
    _Shape(make_pod("small", sized(2, 2))),
    _Shape(make_pod("medium", sized(8, 8))),
    _Shape(make_pod("large", sized(12, 12))),
    _Shape(make_pod("dpdk", sized(6, 2) | {NIC: 1, HUGEPAGES: "4Gi"})),
    _Shape(make_pod("train", sized(8, 12, gpus=1) | {NIC: 1}, [container("fetch", sized(2, 2))])),
    _Shape(make_pod("etl", sized(4, 4), [container("fetch", sized(4, 4))])),
    # Its init container keeps two CPUs that no NRT shows.
    _Shape(make_pod("infer", sized(2, 4, gpus=1), [container("unpack", sized(4, 6))])),
    # Wider than a zone in CPUs and in memory, so that `restricted` takes it too.
    _Shape(make_pod("wide", sized(20, 36)), most_pending=1),
)


class Mixed:
    """One-pod Jobs of many shapes, with a steady backlog, on one node for each policy."""

    _BACKLOG = 10
    _DELETES = 0.15  # a step

    def __init__(self, seed: int, slowdown: float = 1) -> None:
        self._slowdown = slowdown
        self.machine = Machine(
            zones=4,
            cores_per_zone=8,
            threads_per_core=2,
            memory_per_zone=32 * GI,
            hugepages={HUGEPAGES: [8] * 4},
            zones_per_socket=2,
        )
        core = self.machine.siblings(0)
        self.kubelets = {name: KubeletConfig(name, reserved_cpus=core) for name in POLICIES}
        self.devices = DevicePool(GPU, [2] * 4), DevicePool(NIC, [2] * 4)
        self._shapes, self._deletes, self._run_times = (
            random.Random(f"{seed} {use}") for use in ("shapes", "deletes", "run times")
        )
        self._jobs = 0
        self._without_pod: dict[str, str] = {}  # the shape of each such Job

    def run_time(self, _: Json) -> float:
        return self._run_times.uniform(3, 15) * self._slowdown

    def step(self, control: ControlPlane, lives: Sequence[Life]) -> None:
        self._top_up(control, lives)
        if self._deletes.random() < self._DELETES / self._slowdown:
            self._delete_one(control, lives)

    def _top_up(self, control: ControlPlane, lives: Sequence[Life]) -> None:
        for life in lives:
            self._without_pod.pop(life.pod["metadata"]["labels"]["job-name"], None)
        waiting = Counter(life.workload for life in lives if life.is_pending)
        waiting.update(self._without_pod.values())
        for _ in range(min(2, self._BACKLOG - waiting.total())):
            pod = self._shapes.choice(
                [pod for pod, most in _SHAPES if waiting[pod["metadata"]["name"]] < most]
            )
            self._jobs += 1
            shape = pod["metadata"]["name"]
            name = f"{shape}-{self._jobs}"
            control.create(job(name, pod))
            self._without_pod[name] = shape
            waiting[shape] += 1

    def _delete_one(self, control: ControlPlane, lives: Sequence[Life]) -> None:
        """A pod that starts or runs; one in four with no grace period. Its Job replaces it."""
        phase, is_forced = (
            self._deletes.choice(("Pending", "Running")),
            self._deletes.random() < 0.25,
        )
        placed = (life.pod for life in lives if life.is_live and life.node)
        if victims := [pod for pod in placed if pod["status"].get("phase") == phase]:
            path = object_path(self._deletes.choice(victims))
            with suppress(ApiError):  # it has gone already
                control.api.request("DELETE", path + ("?gracePeriodSeconds=0" if is_forced else ""))
