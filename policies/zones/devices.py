"""Squares an NRT's devices with the Node, whose capacity and allocatable count each device once."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations

from policies.admission.masks import members
from policies.resources import Amounts, is_device
from policies.topology import Layout, Mask, PerZone, Policy, Zones, at_face_value


def square(
    reported: Zones,
    available: tuple[PerZone, ...],
    capacity: Mapping[str, int],
    allocatable: Mapping[str, int],
    policy: Policy,
    attached: Mapping[str, Mapping[int, tuple[int, ...]]] | None = None,
) -> tuple[Zones, Amounts]:
    """The zones, and the unhealthy devices that they show as available, nobody knows where.

    `available` is as the exporter wrote it, negative figures included.
    `attached` has the zones of each healthy device, where the agent tells them.
    """
    layout = reported.layout
    capacities, free = list(layout.capacity), list(reported.free)
    zoneless, shared, unhealthy = set(), [], []
    for row, resource in enumerate(layout.resources):
        in_zones, healthy = sum(layout.allocatable[row]), allocatable.get(resource, 0)
        installed = max(capacity.get(resource, 0), healthy)
        if not (is_device(resource) and in_zones and healthy):
            continue
        if attached is not None:
            devices = attached.get(resource, {}).values()
            if masks := _shared_zones(devices, layout):
                shared.append((row, masks))
            elif installed > len(devices):
                capacities[row] = _with_missing(
                    capacities[row], in_zones + installed - len(devices)
                )
            in_zones, healthy = sum(map(bool, devices)), len(devices)
        elif in_zones > installed:
            if masks := _attached_zones(layout.allocatable[row], installed):
                shared.append((row, masks))
                free[row] = _evened(layout.allocatable[row], available[row], masks)
        elif in_zones > healthy:
            unhealthy.append((resource, in_zones - healthy))
        elif installed > healthy:
            # The kubelet counts unhealthy devices too when it decides how many zones a pod needs.
            capacities[row] = _with_missing(capacities[row], in_zones + installed - healthy)
        # A policy that insists on alignment never reaches the devices that have no zone.
        if in_zones < healthy and not policy.aligns:
            zoneless.add(row)
    if zoneless or shared or tuple(capacities) != layout.capacity:
        layout = replace(
            layout, capacity=tuple(capacities), zoneless=frozenset(zoneless), shared=tuple(shared)
        )
        reported = at_face_value(layout, tuple(free))
    return reported, tuple(unhealthy)


def without_unhealthy(zones: Zones, unhealthy: Amounts) -> Iterator[Zones]:
    """For each zone, the state if the unhealthy devices are there; then with them spread out."""
    layout = zones.layout
    count = len(layout.ids)
    for first in (*range(count), None):
        free = list(zones.free)
        for resource, amount in unhealthy:
            left = list(free[layout.row[resource]])
            for _ in range(min(amount, sum(left))):
                left[first if first is not None and left[first] else left.index(max(left))] -= 1
            free[layout.row[resource]] = tuple(left)
        yield zones._replace(free=tuple(free))


def overcounted(layout: Layout, capacity: Mapping[str, int]) -> list[str]:
    """The devices of which the zones list more than the Node has."""
    return [
        resource
        for resource, row in layout.row.items()
        if is_device(resource) and sum(layout.allocatable[row]) > capacity.get(resource, 0) > 0
    ]


def _attached_zones(listed: PerZone, installed: int) -> tuple[Mask, ...]:
    """Runs of neighbouring zones that list the same devices; none if the counts do not fit that."""
    width, odd = divmod(sum(listed), installed)
    zones = [zone for zone, amount in enumerate(listed) if amount]
    runs = [zones[start : start + width] for start in range(0, len(zones), width)]
    if odd or any(len(run) < width or len({listed[zone] for zone in run}) > 1 for run in runs):
        return ()
    return tuple(sum(1 << zone for zone in run) for run in runs)


def _shared_zones(devices: Iterable[tuple[int, ...]], layout: Layout) -> tuple[Mask, ...]:
    """None unless some devices have several zones, and any two have the same zones or no common."""
    masks = sorted({sum(1 << layout.ids.index(zone) for zone in each) for each in devices} - {0})
    is_regular = not any(a & b for a, b in combinations(masks, 2))
    return tuple(masks) if is_regular and any(mask.bit_count() > 1 for mask in masks) else ()


def _evened(allocatable: PerZone, available: PerZone, masks: tuple[Mask, ...]) -> PerZone:
    """One exporter charges a shared device to each of its zones, the other all to the last."""
    free = list(allocatable)
    for zones in map(members, masks):
        for zone in zones:
            free[zone] = max(sum(available[each] for each in zones) // len(zones), 0)
    return tuple(free)


def _with_missing(listed: PerZone, installed: int) -> PerZone:
    """Machines are built evenly as a rule. Failing that, assume the narrowest preferred width."""
    fullest = sorted(range(len(listed)), key=lambda zone: -listed[zone])
    for count in range(sum(map(bool, listed)), len(listed) + 1):
        each, odd = divmod(installed, count)
        if not odd and each >= max(listed):
            return tuple(each if zone in fullest[:count] else 0 for zone in range(len(listed)))
    missing = max(installed - sum(listed), 0)
    return tuple(n + missing if zone == fullest[0] else n for zone, n in enumerate(listed))
