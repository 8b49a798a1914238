"""Each pod's zones, as JSON and as a table. CPU is in millicores, and the rest in base units."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from extender.cache.devices import DeviceZones, DraDevices
from extender.cache.node_info import NodeInfo
from extender.cache.placements import PlacedPod, Source, placements_on, remote_devices
from extender.explain.figures import joined, quantities
from extender.fields import Json
from extender.output import counted
from extender.terminal import Style, table


class Entry(NamedTuple):
    placed: PlacedPod
    devices: DeviceZones
    lacks_devices: bool  # whether it has DRA devices whose zones are not known

    @property
    def amounts(self) -> dict[int, dict[str, int]]:
        """By zone. What its init containers have kept is its own too."""
        placement, zones = self.placed.placement, defaultdict[int, Counter[str]](Counter)
        for _, resource, zone, amount in placement.lasting + placement.lingering:
            zones[zone][resource] += amount
        return {zone: dict(sorted((+each).items())) for zone, each in sorted(zones.items())}

    @property
    def faults(self) -> list[str]:
        wide = [f"spans {len(self.placed.zones)} zones, which is more than it needs"]
        return wide * self.placed.spans_too_many + [
            f"its DRA device {each} is in zone {joined(map(str, sorted(self.devices[each])))}"
            for each in remote_devices(self.placed.placement, self.devices)
        ]


def entries_on(info: NodeInfo, devices: DraDevices) -> Iterator[Entry]:
    for placed in placements_on(info):
        zones = devices.of(placed.pod)
        yield Entry(placed, zones, not (devices.knows_all(placed.pod) and all(zones.values())))


def as_json(entry: Entry) -> Json:
    placed, faults = entry.placed, entry.faults
    return {
        "node": placed.pod.node,
        "pod": placed.pod.full_name,
        "zones": placed.zones,
        "aligned": not faults,
        "source": placed.source,
        "amounts": [{"zone": zone, "resources": each} for zone, each in entry.amounts.items()],
        "devices": [
            {"driver": pool.driver, "pool": pool.name, "device": name, "zones": sorted(zones)}
            for (pool, name), zones in entry.devices.items()
        ],
        "reasons": faults,
    }


def render(shown: Sequence[Entry], every: Sequence[Entry], style: Style) -> Iterator[str]:
    rows = sorted(
        (pod.node, zone, pod.full_name, quantities(amounts), source, "; ".join(each.faults))
        for each in shown
        for pod, _, source, _ in [each.placed]
        for zone, amounts in each.amounts.items()
    )
    if rows:
        header = ("NODE", "ZONE", "POD", "HOLDS", "SOURCE", "MISALIGNED")
        yield from table(header, ([*map(str, row)] for row in rows), style)
        yield ""
    misaligned = sum(bool(each.faults) for each in every)
    yield f"Misaligned: {misaligned:,} of {counted(len(every), 'pod')} with a share in the zones."
    if any(each.placed.source is not Source.KUBELET for each in shown):
        yield from style.wrap(
            "A plain NRT names no pod. A predicted zone is the one that the kubelet should have "
            "chosen, and an inferred one fits the NRT's sums. With the agent, the kubelet tells."
        )
