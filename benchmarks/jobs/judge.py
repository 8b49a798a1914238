"""Whether a node would take a pod: the scheduler's totals, then admission on the true state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

from extender.fields import Fields
from extender.objects.pod_spec import demand_of
from policies.admission import admit, hold_startup, occupy
from policies.placement import Placement
from policies.resources import CPU, ONE_CPU
from policies.topology import (
    CpuOptions,
    CpuTopology,
    KubeletSettings,
    Layout,
    PerZone,
    Policy,
    Scope,
    TopologyOptions,
    Zones,
)
from tests.lab import Json
from tests.lab.kubelet import KubeletConfig, Machine
from tests.lab.pods import fits_totals, headroom, pod_totals


@dataclass(frozen=True)
class Room:
    """What one node has left."""

    zones: Zones
    settings: KubeletSettings
    totals: Mapping[str, Fraction]

    def take(self, pod: Json) -> Self | None:
        """What is left with the pod, or None if the scheduler or the kubelet would refuse it."""
        if not fits_totals(pod, self.totals) or not (
            zones := _admit(pod, self.zones, self.settings)
        ):
            return None
        asked = pod_totals(pod)
        totals = {name: left - asked.get(name, 0) for name, left in self.totals.items()}
        return replace(self, zones=zones, totals=totals)


class Judge:
    """For one node. `empty` is its true state with no pods."""

    def __init__(self, machine: Machine, config: KubeletConfig, empty: Json) -> None:
        ids, resources = tuple(range(machine.zones)), tuple(sorted(empty["free"]))
        capacity = {
            name: [machine.capacity(zone).get(name, free[zone]) for zone in ids]
            for name, free in empty["free"].items()
        }
        self._layout = Layout(
            ids,
            tuple(f"node-{zone}" for zone in ids),
            resources,
            _rows(capacity, resources),
            _rows(empty["free"], resources),
            tuple(tuple(machine.distance(a, b) for b in ids) for a in ids),
        )
        self._settings = KubeletSettings(
            Policy(config.policy),
            Scope(config.scope),
            topology_options=TopologyOptions(prefer_closest=config.prefer_closest),
            static_cpu=config.cpu_policy == "static",
            static_memory=config.memory_policy == "Static",
            cpu_options=CpuOptions(
                full_pcpus_only=config.full_pcpus_only,
                distribute_cpus_across_numa=config.distribute_across_numa,
                align_by_socket=config.align_by_socket,
            ),
            cpus=CpuTopology(
                threads_per_core=machine.threads_per_core,
                zones_per_socket=machine.zones_per_socket,
                reserved_cpus=frozenset(config.reserved_cpus),
            ),
        )

    def room(self, truth: Json, node: Json, bound: Sequence[Json]) -> Room:
        """`bound` are the pods that the scheduler counts against the Node."""
        groups = tuple(sum(1 << zone for zone in group) for group in truth["groups"])
        zones = Zones(self._layout, _rows(truth["free"], self._layout.resources), groups)
        # Room that a pod on its way to the kubelet is about to take is not idle.
        seen = truth["pods"].keys() | truth["stale"].keys()
        for pod in sorted(bound, key=lambda pod: pod["metadata"].get("creationTimestamp", "")):
            if pod["metadata"]["uid"] not in seen and "startTime" not in pod.get("status", {}):
                zones = _admit(pod, zones, self._settings) or zones
        return Room(zones, self._settings, headroom(node, bound))


def _rows(amounts: Mapping[str, Sequence[int]], resources: Sequence[str]) -> tuple[PerZone, ...]:
    return tuple(
        tuple(each * (ONE_CPU if name == CPU else 1) for each in amounts[name])
        for name in resources
    )


def _admit(pod: Json, zones: Zones, settings: KubeletSettings) -> Zones | None:
    verdict = admit(demand_of(Fields(pod)), zones, settings)
    return hold_startup(occupy(zones, verdict), verdict) if isinstance(verdict, Placement) else None
