"""Reads NodeResourceTopology (NRT) objects, v1alpha1 and v1alpha2."""

import re
import reprlib
from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple

from xxhash import xxh64_hexdigest

from extender.errors import InputError
from extender.fields import Fields, folded
from extender.objects.fingerprint import FINGERPRINT_PREFIX
from extender.objects.memo import by_content
from extender.objects.state_annotation import KUBELET_STATE, AgentReport, parse_state
from policies.quantity import to_amount
from policies.resources import CPU, MEMORY
from policies.topology import Layout, PerZone, Policy, Scope, Zones, at_face_value

MAX_ZONES = 64  # the width of the kubelet's own masks
MAX_ZONE_ENTRIES = 1024  # some exporters also list sockets, dies and caches
MAX_ZONE_RESOURCES = 256

_FINGERPRINT_ANNOTATION = "topology.node.k8s.io/fingerprint"
_LEGACY_POLICIES = {
    "None": Policy.NONE,
    "BestEffort": Policy.BEST_EFFORT,
    "Restricted": Policy.RESTRICTED,
    "SingleNUMANode": Policy.SINGLE_NUMA_NODE,
}
_LEGACY_SCOPES = {"ContainerLevel": Scope.CONTAINER, "PodLevel": Scope.POD, "": None}
_ZONE_ID = re.compile(r"(?<![0-9])[0-9]{1,4}$")


class Foreign(NamedTuple):
    """The writer of an NRT whose figures are its own, and not the kubelet's."""

    writer: str
    static_cpu: bool = False  # whether it says that the kubelet's CPU manager is on


class Report(NamedTuple):
    """What an NRT says, sorted, so that a reshuffled write is an equal value."""

    zones: Zones
    policy: Policy | None
    scope: Scope | None
    fingerprint: str  # empty when absent or of an unknown version
    exclusive_only: bool  # whether the fingerprint covers only pods that hold something
    available: tuple[PerZone, ...]  # as written; `zones` has 0 for a negative figure
    foreign: Foreign | None


class Nrt(NamedTuple):
    name: str
    report: Report
    written: float | None  # when its content last changed, where the API server tells
    owner_uid: str  # of the Node that owns it, if one does
    agent: AgentReport = AgentReport()


_Supply = tuple[int, int, int]  # capacity, allocatable and available
_NO_SUPPLY = (0, 0, 0)


def parse_nrt(nrt: Fields) -> Nrt:
    metadata = nrt.child("metadata")
    attributes = {each.text("name"): each for each in nrt.children("attributes")}

    def attribute(name: str) -> str:
        return attributes[name].scalar("value") if name in attributes else ""

    policy, scope = _legacy_policy(nrt)
    if "topologyManagerPolicy" in attributes:
        policy = attributes["topologyManagerPolicy"].choice("value", Policy) or policy
    if "topologyManagerScope" in attributes:
        scope = attributes["topologyManagerScope"].choice("value", Scope) or scope
    fingerprint = attribute("nodeTopologyPodsFingerprint") or metadata.child("annotations").scalar(
        _FINGERPRINT_ANNOTATION
    )
    zones, available = _zones(nrt)
    report = Report(
        zones,
        policy,
        scope,
        fingerprint if fingerprint.startswith(FINGERPRINT_PREFIX) else "",
        attribute("nodeTopologyPodsFingerprintMethod") == "with-exclusive-resources",
        available,
        _foreign(metadata, attributes),
    )
    writes = [each.timestamp("time") for each in metadata.children("managedFields")]
    owners = [each for each in metadata.children("ownerReferences") if each.text("kind") == "Node"]
    agent = AgentReport()
    if state := metadata.child("annotations").raw.get(KUBELET_STATE):
        agent = parse_state(str(state), zones.layout, figures_digest(report))
    return Nrt(
        metadata.scalar("name"),
        report._replace(foreign=None) if agent.wrote_figures else report,
        max(filter(None, writes), default=None),
        owners[0].text("uid") if owners else "",
        agent,
    )


def figures_digest(report: Report) -> str:
    """Ties the agent's state to the figures that it was written with. Part of that format."""
    layout = report.zones.layout
    rows = (layout.ids, *layout.allocatable, *report.available)
    words = [report.policy or "", report.scope or "", report.fingerprint, *layout.resources]
    words += (",".join(map(str, row)) for row in rows)
    return xxh64_hexdigest(" ".join(words).encode(errors="replace"))


def _foreign(metadata: Fields, attributes: Container[str]) -> Foreign | None:
    annotations, labels = metadata.child("annotations"), metadata.child("labels")
    if labels.scalar("app.kubernetes.io/managed-by") == "Koordinator" or any(
        ".koordinator.sh/" in str(key) for key in annotations.raw
    ):
        cpu_manager = annotations.scalar("kubelet.koordinator.sh/cpu-manager-policy")
        return Foreign("koordlet", bool(re.search(r'"policy"\s*:\s*"static"', cpu_manager)))
    if "TopologyPolicy" in attributes and "topologyManagerPolicy" not in attributes:
        return Foreign("an NRI resource policy")
    return None


def _legacy_policy(nrt: Fields) -> tuple[Policy | None, Scope | None]:
    values = nrt.items("topologyPolicies")
    if not values:
        return None, None
    for prefix, policy in _LEGACY_POLICIES.items():
        for suffix, scope in _LEGACY_SCOPES.items():
            if values[0] == prefix + suffix:
                return policy, scope
    if any(each.text("name") == "topologyManagerPolicy" for each in nrt.children("attributes")):
        return None, None
    problem = f"{reprlib.repr(values[0])} is no policy; expected one such as RestrictedPodLevel"
    raise nrt.error("topologyPolicies", problem)


def _zones(nrt: Fields) -> tuple[Zones, tuple[PerZone, ...]]:
    by_id: dict[int, Fields] = {}
    for zone in nrt.children("zones", MAX_ZONE_ENTRIES):
        if zone.text("type", "Node").lower() not in ("node", "numa node"):
            continue
        number = _ZONE_ID.search(zone.required_text("name"))
        if number is None:
            raise zone.error("name", f"{zone.text('name')!r} does not end in a NUMA node's id")
        if by_id.setdefault(int(number[0]), zone) is not zone:
            raise zone.error("name", f"NUMA node {number[0]} is listed twice")
    if len(by_id) > MAX_ZONES:
        raise nrt.error("zones", f"has {len(by_id)} NUMA zones; the limit is {MAX_ZONES}")
    ids = tuple(sorted(by_id))
    zones = [by_id[each] for each in ids]
    names = tuple(zone.text("name") for zone in zones)
    supplies = [_supplies(zone) for zone in zones]
    resources = tuple(sorted({resource for zone in supplies for resource in zone}))
    rows = [
        zip(*[zone.get(resource, _NO_SUPPLY) for zone in supplies], strict=True)
        for resource in resources
    ]
    capacity, allocatable, available = zip(*rows, strict=True) if rows else ((), (), ())
    layout = _shared_layout(ids, names, resources, capacity, allocatable, _costs(zones, names))
    free = tuple(row if min(row) >= 0 else tuple(max(n, 0) for n in row) for row in available)
    return at_face_value(layout, free), available


_shared_layout = lru_cache(maxsize=1024)(Layout)


def _supplies(zone: Fields) -> dict[str, _Supply]:
    supplies = {}
    for index, raw in enumerate(zone.items("resources", MAX_ZONE_RESOURCES)):
        try:
            resource, supply = _exported(
                raw["name"], raw["capacity"], raw["allocatable"], raw["available"]
            )
        except (LookupError, TypeError, InputError):
            # Read it again, with its path for the error, and with room for missing fields.
            resource, supply = _supply(Fields(raw, (*zone.path, "resources", index)))
        if resource in supplies:
            raise zone.error("resources", f"{resource!r} is listed twice")
        supplies[resource] = supply
    return supplies


@lru_cache(maxsize=8192, typed=True)
def _exported(
    name: object, capacity: object, allocatable: object, available: object
) -> tuple[str, _Supply]:
    """Most entries recur from zone to zone, node to node and write to write."""
    entry = {"name": name, "capacity": capacity, "allocatable": allocatable, "available": available}
    return _supply(Fields(entry))


def _supply(entry: Fields) -> tuple[str, _Supply]:
    resource = entry.required_text("name")
    if (meant := _as_meant(resource)) != resource:
        raise entry.error("name", f"got {resource!r}; write {meant}")
    stated = {
        key: to_amount(resource, entry.quantity(key, signed=key == "available"))
        for key in ("capacity", "allocatable", "available")
        if key in entry
    }
    if not stated:
        raise entry.error("allocatable", "is missing")
    # Early exporters left out `available`.
    allocatable = stated.get("allocatable", max(0, *stated.values()))
    capacity = max(stated.get("capacity", 0), allocatable)
    return resource, (capacity, allocatable, min(stated.get("available", allocatable), allocatable))


@lru_cache(maxsize=256)
def _as_meant(resource: str) -> str:
    return folded(resource) if folded(resource) in (CPU, MEMORY) else resource.strip()


@by_content(lambda zones, names: ([zone.raw.get("costs") for zone in zones], names))
def _costs(zones: list[Fields], names: tuple[str, ...]) -> tuple[PerZone, ...]:
    rows = []
    for zone in zones:
        costs = {
            each.text("name"): each.integer("value")
            for each in zone.children("costs", MAX_ZONE_ENTRIES)
        }
        if any(name not in costs for name in names):
            return ()
        rows.append(tuple(costs[name] for name in names))
    return tuple(rows)
