"""How long a real kubelet works on one pod's hints, as its machine gets more zones.

It needs root on Linux. Times are the kubelet's CPU time, from the pod's creation to its verdict.
"""

import argparse
import sys
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from benchmarks.burst.command import run_in_lab
from benchmarks.report import print_table
from tests.lab import ControlPlane, LabError, make_pod
from tests.lab.api import Json
from tests.lab.kubelet import DevicePool, KubeletConfig, Machine, Node

GPU, NIC = "example.com/gpu", "example.com/nic"
_WITH_CPUS = 2


class Kind(NamedTuple):
    title: str
    sizes: tuple[int, ...]
    policy: str = "single-numa-node"
    devices: tuple[str, ...] = ()
    static_memory: bool = False
    is_even: bool = False  # whether every zone has CPUs and devices, and not only two


KINDS = (
    Kind("a device", (16, 20, 22, 24), devices=(GPU,)),
    Kind("pinned memory", (16, 20, 22), static_memory=True),
    Kind("CPUs, which every zone has", (16, 18, 20), is_even=True),
    Kind("CPUs and a device, merged", (8, 12, 13), "restricted", (GPU,), is_even=True),
    Kind("CPUs and two devices, merged", (8, 9), "restricted", (GPU, NIC), is_even=True),
    Kind("CPUs, which two zones have", (34,)),
    Kind("a device, under policy `none`", (34,), "none", (GPU,)),
)


def _measure(control: ControlPlane, kind: Kind, zones: int, limit: float) -> tuple[str, str] | None:
    """CPU time and the growth of the kubelet's memory. None if there is no verdict in time."""
    stocked = zones if kind.is_even else _WITH_CPUS
    machine = Machine(zones, cores_per_zone=4, zones_without_cpus=zones - stocked)
    config = KubeletConfig(
        kind.policy,
        memory_policy="Static" if kind.static_memory else "None",
        extra={"topologyManagerPolicyOptions": {"max-allowable-numa-nodes": "64"}},
    )
    pools = [DevicePool(each, [2] * stocked) for each in kind.devices]
    pod = make_pod("probe", {"cpu": 2, "memory": "1Gi"} | dict.fromkeys(kind.devices, 1))
    with Node(control, "worker", machine, config, pools) as node:
        kubelet = psutil.Process(node.pid)
        cpu, memory = sum(kubelet.cpu_times()[:2]), kubelet.memory_info().rss
        node.submit(pod)
        decided = False
        while (spent := sum(kubelet.cpu_times()[:2]) - cpu) < limit:
            if decided:
                return f"{spent:.1f} s", f"{(kubelet.memory_info().rss - memory) >> 20:,} MiB"
            decided = _is_admitted(node, pod)
        return None


def _is_admitted(node: Node, pod: Json) -> bool:
    try:
        verdict = node.verdict(pod, timeout=1)
    except LabError:
        return False
    if not verdict.admitted:
        raise LabError(f"the kubelet refused the pod: {verdict.message}")
    return True


def _rows(control: ControlPlane, limit: float) -> Iterator[tuple[object, ...]]:
    for kind in KINDS:
        for zones in kind.sizes:
            cost = _measure(control, kind, zones, limit)
            yield kind.title, zones, *(cost or (f"no verdict in {limit:g} s", ""))
            if cost is None:
                break


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.many_zones", description=__doc__)
    parser.add_argument("--limit", type=float, default=120, metavar="SECONDS", help="of CPU time")
    limit = parser.parse_args().limit

    def run_all(control: ControlPlane) -> list[bool]:
        header = ("the pod asks for", "zones", "CPU time", "memory gained")
        print_table("Admission on many zones", header, _rows(control, limit))
        return []

    return run_in_lab(run_all)


if __name__ == "__main__":
    sys.exit(main())
