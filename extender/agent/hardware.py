"""The machine, from the files of sysfs that the kubelet itself reads."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from extender.errors import InputError
from policies.quantity import format_amount
from policies.resources import MEMORY

_MEM_TOTAL = re.compile(r"MemTotal:\s*([0-9]+) kB")


class Zone(NamedTuple):
    cpus: frozenset[int]
    memory: Mapping[str, int]  # bytes by type. Ordinary memory includes the hugepages
    distances: tuple[int, ...]  # to each zone in turn


class Hardware(NamedTuple):
    zones: Mapping[int, Zone]  # ascending
    cores: tuple[frozenset[int], ...]
    sockets: tuple[frozenset[int], ...]


def read_hardware(sys_dir: Path) -> Hardware:
    root = sys_dir / "devices/system/node"
    zones = {}
    cores: dict[tuple[int, int, int], set[int]] = defaultdict(set)
    sockets: dict[int, set[int]] = defaultdict(set)
    try:
        for zone, folder in _numbered(root, "node"):
            # An offline CPU has no topology.
            cpus = {n: f / "topology" for n, f in _numbered(folder, "cpu") if _is_online(f)}
            for cpu, topology in cpus.items():
                socket = int((topology / "physical_package_id").read_text())
                cores[zone, socket, int((topology / "core_id").read_text())].add(cpu)
                sockets[socket].add(cpu)
            distances = tuple(map(int, (folder / "distance").read_text().split()))
            zones[zone] = Zone(frozenset(cpus), _memory(folder), distances)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the NUMA zones in {root}: {error}") from error
    if not zones:
        raise InputError(f"{root} has no NUMA zones; --sys-dir must be the node's /sys")
    return Hardware(zones, _in_order(cores.values()), _in_order(sockets.values()))


def _numbered(folder: Path, prefix: str) -> Iterator[tuple[int, Path]]:
    paths = folder.glob(f"{prefix}[0-9]*")
    yield from sorted((int(each.name.removeprefix(prefix)), each) for each in paths)


def _is_online(cpu: Path) -> bool:
    return (cpu / "topology/core_id").exists()


def _memory(zone: Path) -> dict[str, int]:
    total = _MEM_TOTAL.search((zone / "meminfo").read_text())
    amounts = {MEMORY: int(total[1]) * 1024 if total else 0}
    for pages in zone.glob("hugepages/hugepages-*kB"):
        size = int(pages.name.removeprefix("hugepages-").removesuffix("kB")) * 1024
        count = int((pages / "nr_hugepages").read_text())
        amounts[f"hugepages-{format_amount(MEMORY, size)}"] = size * count
    return amounts


def _in_order(groups: Iterable[set[int]]) -> tuple[frozenset[int], ...]:
    return tuple(sorted(map(frozenset, groups), key=min))
