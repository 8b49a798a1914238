"""What the zone map shows of one node."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from extender.cache.node_info import NodeInfo
from extender.cache.placements import PlacedPod, Source, placements_on
from extender.faults import Part
from extender.objects.nodes import Node
from extender.objects.pods import Pod
from extender.scheduling.service import Service
from extender.status.census import Counted, agent_use
from extender.status.wording import AGENT_PROBLEMS, display_order, natural_order
from policies.fit import NodeView
from policies.resources import CPU, MEMORY
from policies.topology import Zones
from policies.zones.estimate import ZoneEstimate

# On a page of many nodes. A node's own page shows all.
_MOST_ZONES = 8
_MOST_BARS = 48
_MOST_PODS = 8


class Bar(NamedTuple):
    """One resource in one zone."""

    resource: str
    size: int
    used: int  # as the NRT says
    booked: int  # the change since; negative when more has left than has come

    @property
    def free(self) -> int:
        return self.size - self.used - self.booked


class Holding(NamedTuple):
    """What one pod has in one zone."""

    pod: str
    amounts: dict[str, int]
    source: Source
    spans_too_many: bool


class Zone(NamedTuple):
    name: str
    bars: list[Bar]
    pods: list[Holding]


class Total(NamedTuple):
    """One resource of the whole node."""

    resource: str
    requested: int
    allocatable: int
    cap: int | None


class Card(NamedTuple):
    node: Counted
    zones: Sequence[Zone] = ()
    other_pods: Sequence[str] = ()  # those that are shown in no zone
    is_cut: bool = False  # whether some bars or pods are left out
    totals: Sequence[Total] = ()
    cap_expires: float | None = None
    problems: Sequence[str] = ()


def card_of(
    service: Service,
    counted: Counted,
    is_shown: Callable[[Pod], bool],
    *,
    whole: bool,
    places_pods: bool,
) -> Card:
    info = counted.info
    if not (info and info.node and info.view):
        return Card(counted)
    node, view, estimate = info.node, info.view, info.view.estimate
    sought = sorted(filter(is_shown, info.pods.values()), key=lambda e: natural_order(e.full_name))
    pods = {pod.uid: pod for pod in (sought if whole else sought[:_MOST_PODS])}
    placements = _placements(service, node, info) if pods and places_pods else {}
    placed = [placements[uid] for uid in pods if uid in placements]
    zones = _zones(info.sample.zones, estimate, placed) if info.sample and estimate else []
    first = zones[:_MOST_ZONES]
    shown = [zone._replace(bars=zone.bars[: _MOST_BARS // len(first)]) for zone in first]
    problems = {
        "Ignoring": node.cap_error,
        "The agent": AGENT_PROBLEMS.get(agent_use(info, service.cache.now())),
    }
    return Card(
        counted,
        zones if whole else shown,
        [pod.full_name for uid, pod in pods.items() if uid not in placements],
        not whole and (shown != zones or len(pods) < len(sought)),
        _totals(node, view),
        node.cap.expires if node.cap and view.room_under_cap else None,
        [f"{lead} {problem}" for lead, problem in problems.items() if problem],
    )


def _placements(service: Service, node: Node, info: NodeInfo) -> dict[str, PlacedPod]:
    try:
        return {each.pod.uid: each for each in placements_on(info)}
    except Exception:
        service.cache.faults.add(Part.INFERENCE, f"node {node.name}")
        return {}


def _zones(reported: Zones, estimate: ZoneEstimate, placed: list[PlacedPod]) -> list[Zone]:
    layout = reported.layout
    rows = {name: layout.row[name] for name in sorted(estimate.machine.managed, key=display_order)}

    def bar(resource: str, zone: int) -> Bar:
        row = rows[resource]
        size, available = layout.allocatable[row][zone], reported.free[row][zone]
        return Bar(resource, size, size - available, available - estimate.likely.free[row][zone])

    return [
        Zone(
            name,
            [bar(each, zone) for each, row in rows.items() if layout.allocatable[row][zone]],
            [_holding(each, zone_id) for each in placed if zone_id in each.zones],
        )
        for zone, (zone_id, name) in enumerate(zip(layout.ids, layout.names, strict=True))
    ]


def _holding(placed: PlacedPod, zone_id: int) -> Holding:
    amounts: Counter[str] = Counter()
    for grant in placed.placement.lasting:
        amounts[grant.resource] += grant.amount * (grant.zone == zone_id)
    held = {name: amounts[name] for name in sorted(+amounts, key=display_order)}
    return Holding(placed.pod.full_name, held, placed.source, placed.spans_too_many)


def _totals(node: Node, view: NodeView) -> list[Total]:
    capped: Mapping[str, int] = {name: view.allocatable[name] for name in view.room_under_cap}
    return [
        Total(name, view.requested.get(name, 0), node.allocatable.get(name, 0), capped.get(name))
        for name in sorted({CPU, MEMORY, *capped}, key=display_order)
    ]
