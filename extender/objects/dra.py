"""Reads which DRA devices a pod has, and which NUMA zones those are in."""

from collections.abc import Mapping
from typing import NamedTuple

from extender.fields import Fields, folded

_STANDARD = "resource.kubernetes.io/numaNode"
# What drivers called it before there was a standard, under any domain.
_OWN_NAMES = ("numanode", "numanodeid", "numa", "numaid")


class Pool(NamedTuple):
    driver: str
    name: str


class Device(NamedTuple):
    pool: Pool
    name: str

    def __str__(self) -> str:
        return f"{self.pool.driver}/{self.name}"


class ResourceSlice(NamedTuple):
    pool: Pool
    generation: int
    zones: Mapping[str, frozenset[int]]  # of the devices that tell them


def claims_of(spec: Fields, status: Fields) -> tuple[str, ...]:
    """The names of a pod's ResourceClaims. One that is made from a template is in its status."""
    entries = (
        *spec.children("resourceClaims"),
        *status.children("resourceClaimStatuses"),
        status.child("extendedResourceClaimStatus"),
    )
    return tuple(name for each in entries if (name := each.scalar("resourceClaimName")))


def served_by_dra(status: Fields) -> tuple[str, ...]:
    """The extended resources for which the scheduler has made the pod a claim."""
    mappings = status.child("extendedResourceClaimStatus").children("requestMappings")
    return tuple(each.scalar("resourceName") for each in mappings)


def parse_allocation(claim: Fields) -> tuple[Device, ...]:
    results = claim.child("status").child("allocation").child("devices").children("results")
    return tuple(
        Device(Pool(each.text("driver"), each.scalar("pool")), each.scalar("device"))
        for each in results
    )


def parse_slice(resource_slice: Fields) -> ResourceSlice:
    spec = resource_slice.child("spec")
    pool, devices = spec.child("pool"), spec.children("devices")
    return ResourceSlice(
        Pool(spec.text("driver"), pool.scalar("name")),
        pool.integer("generation"),
        {each.scalar("name"): zones for each in devices if (zones := _zones(each))},
    )


def _zones(device: Fields) -> frozenset[int]:
    """A list names every zone that is equally near. -1 stands for none."""
    attributes = (device.child("basic") if "basic" in device else device).child("attributes")
    names = [e for e in attributes.raw if folded(str(e).rpartition("/")[2]) in _OWN_NAMES]
    if not names:
        return frozenset()
    value = attributes.child(_STANDARD if _STANDARD in names else min(names, key=str))
    numbers = value.items("ints") or [value.scalar("int") or value.scalar("string")]
    return frozenset(int(e) for e in map(str, numbers) if e.isdecimal() and len(e) < 5)
