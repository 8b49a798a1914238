"""Turns a snapshot into an NRT: the figures that any exporter gives, and the exact state."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import orjson

from extender.agent.checkpoints import Held
from extender.agent.holdings import Holdings
from extender.agent.snapshots import Snapshot
from extender.cpusets import MAX_ID, format_cpuset
from extender.fields import Fields, Json
from extender.objects.fingerprint import fingerprint, pod_token
from extender.objects.state_annotation import KUBELET_STATE, MAX_STATE_BYTES, VERSION, Missing
from extender.objects.topology import figures_digest, parse_nrt
from policies.admission.splits import in_turn
from policies.resources import CPU

_Amounts = Counter[tuple[int, str]]  # by zone and resource
_Device = tuple[str, str]  # resource and id


def document_of(name: str, snapshot: Snapshot) -> Json:
    settings = snapshot.settings.kubelet or {}
    attributes = {
        "topologyManagerPolicy": settings.get("topologyManagerPolicy"),
        "topologyManagerScope": settings.get("topologyManagerScope"),
        "nodeTopologyPodsFingerprint": fingerprint(pod_token(*each) for each in snapshot.listed),
        "nodeTopologyPodsFingerprintMethod": "all",
    }
    metadata: Json = {"name": name}
    nrt = {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": metadata,
        "attributes": [{"name": key, "value": text} for key, text in attributes.items() if text],
        "zones": _zones(snapshot),
    }
    digest = figures_digest(parse_nrt(Fields(nrt)).report)
    state = _state(snapshot, digest)
    if len(state) > MAX_STATE_BYTES:
        problem = f"they take more than {MAX_STATE_BYTES >> 10} KiB"
        state = _state(snapshot._replace(holdings=None, problem=problem), digest)
    metadata["annotations"] = {KUBELET_STATE: state.decode()}
    return nrt


def missing_from(snapshot: Snapshot) -> dict[Missing, str]:
    causes = {Missing.SETTINGS: snapshot.settings.problem, Missing.HOLDINGS: snapshot.problem}
    return {part: cause for part, cause in causes.items() if cause}


def _zones(snapshot: Snapshot) -> list[Json]:
    hardware, allocatable = snapshot.hardware, snapshot.allocatable
    offered = _counted(snapshot, allocatable.cpus, allocatable.devices) + Counter(
        allocatable.memory
    )
    held = [each for containers in snapshot.listed.values() for each in containers.values()]
    cpus = {cpu for each in held for cpu in each.cpus} & allocatable.cpus
    free = offered.copy()
    free.subtract(_counted(snapshot, cpus, {device for each in held for device in each.devices}))
    # Memory that spans zones fills the lowest first, around what is in one zone alone.
    for block in sorted((b for each in held for b in each.memory), key=lambda b: (len(b.zones), b)):
        cells = [(zone, block.resource) for zone in block.zones]
        taken = in_turn([free[cell] for cell in cells], block.size, range(len(cells)))
        free.subtract(dict(zip(cells, taken, strict=True)))
    zones = []
    for zone, (in_zone, memory, distances) in hardware.zones.items():
        capacity = {CPU: len(in_zone), **memory}
        resources = sorted(
            {CPU, *(resource for z, resource in (*offered, *snapshot.lost) if z == zone)}
        )
        amounts = [
            {
                "name": resource,
                "capacity": str(capacity.get(resource, offered[zone, resource])),
                "allocatable": str(offered[zone, resource]),
                "available": str(free[zone, resource]),
            }
            for resource in resources
        ]
        costs = zip(hardware.zones, distances, strict=False)
        zones.append(
            {
                "name": f"node-{zone}",
                "type": "Node",
                "costs": [{"name": f"node-{to}", "value": cost} for to, cost in costs],
                "resources": amounts,
            }
        )
    return zones


def _counted(snapshot: Snapshot, cpus: Iterable[int], devices: Iterable[_Device]) -> _Amounts:
    """A device counts in each zone that it is attached to, and only while it is healthy."""
    attached, cpus = snapshot.allocatable.devices, set(cpus)
    amounts = Counter((z, device[0]) for device in devices for z in attached.get(device, ()))
    amounts.update({(z, CPU): len(cpus & each.cpus) for z, each in snapshot.hardware.zones.items()})
    return amounts


def _state(snapshot: Snapshot, digest: str) -> bytes:
    """`docs/agent.md` describes the format."""
    hardware, allocatable = snapshot.hardware, snapshot.allocatable
    every_cpu = frozenset[int]().union(*hardware.sockets)
    in_zones = {resource for (resource, _), zones in allocatable.devices.items() if zones}
    # Devices go by their place in these lists, so that no text of a plugin's is published.
    devices: dict[str, list[list[int]]] = defaultdict(list)
    numbers: dict[_Device, int] = {}
    for device, zones in sorted(allocatable.devices.items()):
        if device[0] in in_zones and len(devices[device[0]]) <= MAX_ID:
            numbers[device] = len(devices[device[0]])
            devices[device[0]].append(sorted(zones))
    state: Json = {
        "version": VERSION,
        "figures": digest,
        "missing": {str(part): cause for part, cause in missing_from(snapshot).items()},
        "kubelet": snapshot.settings.kubelet,
        "machine": {
            "zones": {str(z): format_cpuset(each.cpus) for z, each in hardware.zones.items()},
            "cores": list(map(format_cpuset, hardware.cores)),
            "sockets": list(map(format_cpuset, hardware.sockets)),
            "reserved": format_cpuset(every_cpu - allocatable.cpus if allocatable.cpus else ()),
            "devices": devices,
        },
    }
    if snapshot.is_kubelet_down:
        state["kubeletDown"] = True
    if snapshot.holdings:
        state |= _holdings(snapshot.holdings, numbers)
    return orjson.dumps(state, option=orjson.OPT_SORT_KEYS)


def _holdings(holdings: Holdings, numbers: Mapping[_Device, int]) -> Json:
    memory: Json = {
        str(z): {"group": group, "used": {}} for z, group in holdings.memory_groups.items()
    }
    for (zone, resource), used in holdings.memory_used.items():
        if used:
            memory.setdefault(str(zone), {"used": {}})["used"][resource] = used
    pods = {
        uid: {name: _container(held, numbers) for name, held in containers.items()}
        for uid, containers in holdings.pods.items()
    }
    return {"memory": memory, "pods": pods, "unlisted": sorted(pods.keys() - holdings.running)}


def _container(held: Held, numbers: Mapping[_Device, int]) -> Json:
    amounts: Json = {CPU: format_cpuset(held.cpus)} if held.cpus else {}
    for resource in {resource for resource, _ in held.devices}:
        own = (each for each in held.devices if each[0] == resource and each in numbers)
        amounts[resource] = format_cpuset(numbers[each] for each in own)
    return amounts | {b.resource: {"zones": b.zones, "bytes": b.size} for b in held.memory}
