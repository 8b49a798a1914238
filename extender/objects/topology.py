"""Reads NodeResourceTopology (NRT) objects, v1alpha1 and v1alpha2."""

import re
from functools import lru_cache
from typing import NamedTuple

from extender.objects.fields import Fields
from policies.quantity import to_amount
from policies.topology import Layout, PerZone, Policy, Scope, Zones, at_face_value

MAX_ZONES = 64  # the width of the kubelet's own masks
MAX_ZONE_ENTRIES = 1024  # some exporters also list sockets, dies and caches
MAX_ZONE_RESOURCES = 256

_FINGERPRINT_PREFIX = "pfp0v001"
_FINGERPRINT_ANNOTATION = "topology.node.k8s.io/fingerprint"
_LEGACY_POLICIES = {
    "None": Policy.NONE,
    "BestEffort": Policy.BEST_EFFORT,
    "Restricted": Policy.RESTRICTED,
    "SingleNUMANode": Policy.SINGLE_NUMA_NODE,
}
_LEGACY_SCOPES = {"ContainerLevel": Scope.CONTAINER, "PodLevel": Scope.POD, "": None}
_ZONE_ID = re.compile(r"[0-9]{1,4}$")


class Report(NamedTuple):
    """What an NRT says, sorted, so that a reshuffled write is an equal value."""

    zones: Zones
    policy: Policy | None
    scope: Scope | None
    fingerprint: str  # empty when absent or of an unknown version
    exclusive_only: bool  # whether the fingerprint covers only pods that hold something


class Nrt(NamedTuple):
    name: str
    report: Report
    written: float | None  # when its content last changed, where the API server tells
    owner_uid: str  # of the Node that owns it, if one does


class _Supply(NamedTuple):
    capacity: int = 0
    allocatable: int = 0
    available: int = 0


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
    report = Report(
        _zones(nrt),
        policy,
        scope,
        fingerprint if fingerprint.startswith(_FINGERPRINT_PREFIX) else "",
        attribute("nodeTopologyPodsFingerprintMethod") == "with-exclusive-resources",
    )
    writes = [each.timestamp("time") for each in metadata.children("managedFields")]
    owners = [each for each in metadata.children("ownerReferences") if each.text("kind") == "Node"]
    return Nrt(
        metadata.scalar("name"),
        report,
        max(filter(None, writes), default=None),
        owners[0].text("uid") if owners else "",
    )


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
    raise nrt.error("topologyPolicies", f"{values[0]!r} is no Topology Manager policy")


def _zones(nrt: Fields) -> Zones:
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
    rows = [[zone.get(resource, _Supply()) for zone in supplies] for resource in resources]
    layout = _shared_layout(
        ids,
        names,
        resources,
        tuple(tuple(each.capacity for each in row) for row in rows),
        tuple(tuple(each.allocatable for each in row) for row in rows),
        _costs(zones, names),
    )
    return at_face_value(layout, tuple(tuple(each.available for each in row) for row in rows))


_shared_layout = lru_cache(maxsize=1024)(Layout)


def _supplies(zone: Fields) -> dict[str, _Supply]:
    supplies = {}
    for entry in zone.children("resources", MAX_ZONE_RESOURCES):
        resource = entry.required_text("name")
        stated = {
            key: to_amount(resource, entry.quantity(key)) for key in _Supply._fields if key in entry
        }
        if not stated:
            raise entry.error("allocatable", "is missing")
        # Early exporters left out `available`.
        allocatable = stated.get("allocatable", max(stated.values()))
        supplies[resource] = _Supply(
            max(stated.get("capacity", 0), allocatable),
            allocatable,
            min(stated.get("available", allocatable), allocatable),
        )
    return supplies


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
