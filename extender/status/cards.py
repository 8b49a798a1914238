"""What the zone map shows of one node."""

from collections.abc import Mapping
from typing import NamedTuple

from extender.objects.nodes import Node
from extender.scheduling.service import Service
from extender.status.census import Lag, State, agent_use, lag_of, state_of
from extender.status.wording import AGENT_PROBLEMS
from policies.doubts import Doubt
from policies.fit import NodeView
from policies.resources import CPU, MEMORY, is_device
from policies.topology import KubeletSettings, Zones
from policies.zones.estimate import ZoneEstimate

# On a page of many nodes. A node's own page shows all.
_MOST_ZONES = 8
_MOST_RESOURCES = 6


class Bar(NamedTuple):
    """One resource in one zone."""

    resource: str
    size: int
    used: int  # as the NRT says
    booked: int  # the change since; negative when more has left than has come

    @property
    def free(self) -> int:
        return self.size - self.used - self.booked


class Zone(NamedTuple):
    name: str
    bars: list[Bar]


class Total(NamedTuple):
    """One resource of the whole node."""

    resource: str
    requested: int
    allocatable: int
    cap: int | None


class Card(NamedTuple):
    name: str
    state: State
    pool: str
    enforced: bool
    settings: KubeletSettings | None
    zones: list[Zone]
    is_cut: bool  # whether some bars are left out
    totals: list[Total]
    cap_expires: float | None
    lag: Lag
    doubts: tuple[Doubt, ...]
    problems: list[str]


def card_of(service: Service, name: str, *, whole: bool) -> Card | None:
    """None if the node has gone."""
    info = service.cache.node(name)
    if not (info and info.node and info.view):
        return None
    node, view, estimate, lag = info.node, info.view, info.view.estimate, lag_of(info)
    zones = _zones(info.sample.zones, estimate) if info.sample and estimate else []
    shown = [Zone(zone.name, zone.bars[:_MOST_RESOURCES]) for zone in zones[:_MOST_ZONES]]
    problems = {
        "Ignoring": node.cap_error,
        "Cannot read the Node:": service.feeds.nodes.problems.get(name),
        "Cannot read the NRT:": service.feeds.topologies.problems.get(name),
        "The agent": AGENT_PROBLEMS.get(agent_use(info, service.cache.now())),
    }
    return Card(
        name,
        state_of(view, lag),
        node.pool.name if node.pool else "",
        view.enforced,
        estimate.machine.settings if estimate else None,
        zones if whole else shown,
        not whole and shown != zones,
        _totals(node, view),
        node.cap.expires if node.cap and view.room_under_cap else None,
        lag,
        view.doubts,
        [f"{lead} {problem}" for lead, problem in problems.items() if problem],
    )


def display_order(resource: str) -> tuple[bool, bool, bool, str]:
    return resource != CPU, resource != MEMORY, not is_device(resource), resource


def _zones(reported: Zones, estimate: ZoneEstimate) -> list[Zone]:
    layout = reported.layout
    rows = {name: layout.row[name] for name in sorted(estimate.machine.managed, key=display_order)}

    def bar(resource: str, zone: int) -> Bar:
        row = rows[resource]
        size, available = layout.allocatable[row][zone], reported.free[row][zone]
        return Bar(resource, size, size - available, available - estimate.likely.free[row][zone])

    return [
        Zone(name, [bar(each, zone) for each, row in rows.items() if layout.allocatable[row][zone]])
        for zone, name in enumerate(layout.names)
    ]


def _totals(node: Node, view: NodeView) -> list[Total]:
    capped: Mapping[str, int] = {name: view.allocatable[name] for name in view.room_under_cap}
    return [
        Total(name, view.requested.get(name, 0), node.allocatable.get(name, 0), capped.get(name))
        for name in sorted({CPU, MEMORY, *capped}, key=display_order)
    ]
