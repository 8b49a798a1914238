"""The checkpoint files of the kubelet's CPU, memory and device managers: who holds what, by UID.

They are no API. Unknown keys are passed over, and anything else unknown is an error.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import orjson

from extender.cpusets import parse_cpuset
from extender.errors import FieldError, InputError
from extender.fields import Fields

CPU_FILE, MEMORY_FILE = "cpu_manager_state", "memory_manager_state"
DEVICE_FILE = "device-plugins/kubelet_internal_checkpoint"
MAX_BYTES = 16 << 20


class Block(NamedTuple):
    """A container's memory of one type. The kubelet keeps no split by zone."""

    resource: str
    zones: tuple[int, ...]
    size: int


class Held(NamedTuple):
    """What one container holds."""

    cpus: frozenset[int] = frozenset()
    devices: frozenset[tuple[str, str]] = frozenset()  # resource and id
    memory: frozenset[Block] = frozenset()


Containers = Mapping[str, Held]  # by name


class Checkpoints(NamedTuple):
    """Entries of departed and refused pods stay until the kubelet next admits a pod."""

    pods: Mapping[str, Containers]  # by UID
    memory_used: Mapping[tuple[int, str], int]  # by zone and type
    memory_groups: Mapping[int, tuple[int, ...]]  # of the zones that are in use
    registered: frozenset[str]  # the resources that had healthy devices
    counts_add_up: bool  # of CPUs and of memory blocks
    memory_drift: int  # the bytes that the zones count beyond the blocks

    @property
    def is_whole(self) -> bool:
        """False between two writes that belong together, and after the kubelet has miscounted."""
        return self.counts_add_up and not self.memory_drift


class Files(NamedTuple):
    cpu: bytes
    memory: bytes
    devices: bytes


def read_files(kubelet_dir: Path) -> Files:
    """The file of devices does not exist until a plugin has registered."""
    has_devices = (kubelet_dir / DEVICE_FILE).exists() or not (
        kubelet_dir / DEVICE_FILE
    ).parent.is_dir()
    return Files(
        _read(kubelet_dir / CPU_FILE),
        _read(kubelet_dir / MEMORY_FILE),
        _read(kubelet_dir / DEVICE_FILE) if has_devices else b'{"Data": {}}',
    )


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB")
    return data


@lru_cache(maxsize=1)  # an idle node's files are read again and again
def parse_checkpoints(files: Files, allocatable_cpus: frozenset[int]) -> Checkpoints:
    pods: dict[str, dict[str, Held]] = defaultdict(lambda: defaultdict(Held))
    cpu = _document(CPU_FILE, files.cpu, "policyName")
    for uid, name, containers in _entries(cpu):
        pods[uid][name] = Held(cpus=parse_cpuset(containers, name))
    memory = _document(MEMORY_FILE, files.memory, "policyName")
    for uid, name, containers in _entries(memory):
        blocks = frozenset(
            Block(each.required_text("type"), _zones(each, "numaAffinity"), _size(each, "size"))
            for each in containers.children(name)
        )
        pods[uid][name] = pods[uid][name]._replace(memory=blocks)
    devices = _document(DEVICE_FILE, files.devices, "Data").child("Data")
    for entry in devices.children("PodDeviceEntries"):
        held, name = pods[entry.required_text("PodUID")], entry.required_text("ContainerName")
        resource, by_zone = entry.required_text("ResourceName"), entry.child("DeviceIDs")
        ids = {(resource, str(each)) for zone in by_zone.raw for each in by_zone.items(zone)}
        held[name] = held[name]._replace(devices=held[name].devices | ids)
    used, groups, assignments = _memory_zones(memory.child("machineState"))
    everything = [held for containers in pods.values() for held in containers.values()]
    all_blocks = [block for held in everything for block in held.memory]
    registered = devices.child("RegisteredDevices")
    return Checkpoints(
        {uid: dict(containers) for uid, containers in pods.items()},
        used,
        groups,
        frozenset(resource for resource in registered.raw if registered.items(resource)),
        _cpus_add_up(everything, parse_cpuset(cpu, "defaultCpuSet"), allocatable_cpus)
        and Counter(zone for block in all_blocks for zone in block.zones) == assignments,
        sum(used.values()) - sum(block.size for block in all_blocks),
    )


def _document(name: str, data: bytes, expected: str) -> Fields:
    try:
        document = Fields(orjson.loads(data), (name,))
        # After 1.36 the whole state is there again, as text, and that copy is the authority.
        if "data" in document:
            document = Fields(orjson.loads(document.text("data")), (name, "data"))
    except orjson.JSONDecodeError as error:
        raise FieldError((name,), f"is not JSON: {error.msg}") from error
    if expected not in document:
        raise document.error(expected, "is missing, so this is a format that numafit does not know")
    if document.child("podEntries").raw:
        raise document.error("podEntries", "pod-level resource managers are not supported")
    return document


def _entries(document: Fields) -> Iterator[tuple[str, str, Fields]]:
    entries = document.child("entries")
    for uid in entries.raw:
        containers = entries.child(uid)
        yield from ((uid, name, containers) for name in containers.raw)


def _memory_zones(
    zones: Fields,
) -> tuple[dict[tuple[int, str], int], dict[int, tuple[int, ...]], Counter[int]]:
    used: dict[tuple[int, str], int] = {}
    groups, assignments = {}, Counter[int]()
    for key in zones.raw:
        state, zone = zones.child(key), Fields({key: key}, zones.path).integer(key)
        tables = state.child("memoryMap")
        used |= {(zone, kind): _size(tables.child(kind), "reserved") for kind in tables.raw}
        if count := state.integer("numberOfAssignments"):
            groups[zone], assignments[zone] = _zones(state, "cells"), count
    return used, groups, assignments


def _zones(fields: Fields, key: str) -> tuple[int, ...]:
    zones = fields.items(key)
    if not zones or not all(type(each) is int for each in zones):
        raise fields.error(key, "expected a list of NUMA nodes")
    return tuple(sorted(set(zones)))


def _size(fields: Fields, key: str) -> int:
    if not 0 <= (size := fields.integer(key)) < 1 << 62:
        raise fields.error(key, f"{size} is no number of bytes")
    return size


def _cpus_add_up(held: list[Held], shared: frozenset[int], allocatable: frozenset[int]) -> bool:
    exclusive = frozenset[int]().union(*(each.cpus for each in held))
    return exclusive.isdisjoint(shared) and allocatable <= exclusive | shared
