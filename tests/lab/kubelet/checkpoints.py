"""What the kubelet's managers really hold, read from their checkpoint files."""

import json
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from tests.lab.api import Json
from tests.lab.pods import all_containers, plain_inits, requests_of

from .machine import Machine

Placement = dict[str, dict[str, dict[int, int]]]  # container -> resource -> zone -> amount
ZoneAmounts = Counter[tuple[int, str]]  # (zone, resource) -> amount


def _load(path: Path) -> Json:
    try:
        document: Json = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    return document


def _cpu_list(text: str) -> list[int]:
    spans = [part.split("-") for part in text.split(",") if part]
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]


@dataclass(frozen=True)
class Unit:
    """One exclusive CPU or one device, assigned to a container."""

    uid: str
    container: str
    resource: str
    zone: int
    id: str


@dataclass(frozen=True)
class Block:
    """Memory or hugepages assigned to a container. The kubelet keeps no split by zone."""

    uid: str
    container: str
    resource: str
    zones: tuple[int, ...]
    size: int


@dataclass(frozen=True)
class Checkpoints:
    """Entries of deleted and rejected pods linger until the kubelet next admits a pod."""

    units: list[Unit]
    blocks: list[Block]
    memory_used: ZoneAmounts
    memory_groups: dict[int, tuple[int, ...]]  # the mask that each zone was last pinned with

    @classmethod
    def read(cls, root: Path, machine: Machine) -> "Checkpoints":
        # Blocks and zone counters are saved one after the other; wait out the moment in between.
        state = cls._read(root, machine)
        for _ in range(20):
            if state.balanced:
                break
            time.sleep(0.05)
            previous, state = state, cls._read(root, machine)
            if state == previous:
                break
        return state

    @property
    def balanced(self) -> bool:
        """Whether the zone counters add up to the blocks."""
        return sum(block.size for block in self.blocks) == self.memory_used.total()

    @classmethod
    def _read(cls, root: Path, machine: Machine) -> "Checkpoints":
        units = [
            Unit(uid, name, "cpu", machine.zone_of(cpu), str(cpu))
            for uid, containers in _load(root / "cpu_manager_state").get("entries", {}).items()
            for name, cpus in containers.items()
            for cpu in _cpu_list(cpus)
        ]
        devices = _load(root / "device-plugins/kubelet_internal_checkpoint").get("Data", {})
        units += [
            Unit(entry["PodUID"], entry["ContainerName"], entry["ResourceName"], int(zone), device)
            for entry in devices.get("PodDeviceEntries") or []
            for zone, ids in entry["DeviceIDs"].items()
            for device in ids
            if int(zone) >= 0  # -1 stands for no affinity
        ]
        memory = _load(root / "memory_manager_state")
        blocks = [
            Block(uid, name, block["type"], tuple(block["numaAffinity"]), block["size"])
            for uid, containers in memory.get("entries", {}).items()
            for name, held in containers.items()
            for block in held
        ]
        zones = {int(zone): state for zone, state in (memory.get("machineState") or {}).items()}
        used = {
            (zone, resource): table["reserved"]
            for zone, state in zones.items()
            for resource, table in state["memoryMap"].items()
        }
        groups = {zone: tuple(state["cells"]) for zone, state in zones.items()}
        return cls(units, blocks, Counter(used), groups)

    def groups(self, uids: Collection[str]) -> dict[int, tuple[int, ...]]:
        """The mask of each zone whose memory stays in use by these pods."""
        in_use = {zone for block in self.blocks if block.uid in uids for zone in block.zones}
        return {zone: mask for zone, mask in self.memory_groups.items() if zone in in_use}

    def used(self, uids: Collection[str]) -> ZoneAmounts:
        """What stays in use once the kubelet has dropped every pod but these."""
        used = self.memory_used.copy()
        for block in self.blocks:
            left = 0 if block.uid in uids else block.size
            for zone in block.zones:  # the kubelet gives back to the lowest zone first
                released = min(left, used[zone, block.resource])
                used[zone, block.resource] -= released
                left -= released
        # A set, because later containers reuse the units of init containers.
        held = {(unit.zone, unit.resource, unit.id) for unit in self.units if unit.uid in uids}
        used.update((zone, resource) for zone, resource, _ in held)
        return used

    def placement(self, pod: Json, free_before: ZoneAmounts) -> Placement:
        """Memory that spans zones is split by filling `free_before` from the lowest zone up."""
        uid, finishing = pod["metadata"]["uid"], plain_inits(pod)
        free = free_before.copy()
        placement: Placement = {}
        for container in all_containers(pod):
            name = container["name"]
            held = placement[name] = {}
            for unit in self.units:
                if (unit.uid, unit.container) == (uid, name):
                    zones = held.setdefault(unit.resource, {})
                    zones[unit.zone] = zones.get(unit.zone, 0) + 1
            for block in self.blocks:
                if (block.uid, block.container) != (uid, name):
                    continue
                # An init container's block shrinks as later containers reuse it.
                left = int(requests_of(container)[block.resource])
                zones = held[block.resource] = {}
                for zone in block.zones:
                    last = zone == block.zones[-1]
                    zones[zone] = left if last else min(left, free[zone, block.resource])
                    left -= zones[zone]
                    if name not in finishing:
                        free[zone, block.resource] -= zones[zone]
        return placement
