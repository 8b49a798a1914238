"""One walk over every node, a few at a time, so that the scheduler never waits for it."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from extender.cache.node_info import NodeInfo
from extender.cache.topology import LASTING_PERIODS
from extender.kube.resources import POD_GROUPS, VOLUME_CLAIMS
from extender.objects.nodes import Node
from extender.objects.state_annotation import AgentReport
from extender.scheduling.service import Service
from extender.status.capacity import Capacity
from extender.status.unreadable import unreadable_objects
from policies.fit import NodeView
from policies.zones.lifecycle import NEVER
from policies.zones.tracker import OVERDUE

NO_POOL = "(none)"
SELDOM_NEEDED = (POD_GROUPS.name, VOLUME_CLAIMS.name)  # their absence raises no alarm
_NODES_AT_A_TIME = 32


class State(StrEnum):
    """A node is in the last of these that applies."""

    CURRENT = "current"  # its NRT shows every pod
    UNCERTAIN = "uncertain"  # its zones may be in more than one state
    BEHIND = "behind"  # pods have come or gone since its NRT
    NO_TOPOLOGY = "no_topology"  # it gets no NUMA check
    DOUBTED = "doubted"  # some pods are kept off it for a while


class Mark(StrEnum):
    """Why what seems free on a node is not counted on. A node can have several."""

    CORDONED = "cordoned"
    NOT_READY = "not_ready"
    NO_ZONES = "no_zones"
    UNREADABLE_NRT = "unreadable_nrt"
    UNREADABLE_NODE = "unreadable_node"
    UNREADABLE_POD = "unreadable_pod"


_UNREADABLE = {
    "NodeResourceTopology": Mark.UNREADABLE_NRT,
    "Node": Mark.UNREADABLE_NODE,
    "Pod": Mark.UNREADABLE_POD,
}


class AgentUse(StrEnum):
    """What numafit has of the agent on a node."""

    EXACT = "exact"
    PARTIAL = "partial"  # the agent cannot read the kubelet's settings, or its holdings
    STALE = "stale"  # it has failed to show a pod come or go, and seems to have stopped
    UNUSABLE = "unusable"  # its state is malformed, newer, or not of the figures beside it
    STOOD_DOWN = "stood_down"


class Lag(NamedTuple):
    """The pods with a share in the zones that an NRT is wrong about."""

    uncounted: int = 0
    departed: int = 0
    since: float = NEVER


class Counted(NamedTuple):
    """One node, as the census found it."""

    name: str
    info: NodeInfo | None  # None, or without a view, if its Node has never been readable
    pool: str
    state: State | None
    marks: tuple[Mark, ...]
    lag: Lag = Lag()

    @property
    def view(self) -> NodeView | None:
        return self.info.view if self.info else None

    @property
    def tags(self) -> tuple[State | Mark, ...]:
        """What the zone map shows and filters by. A marked node never passes for a sound one."""
        has_nrt = Mark.NO_ZONES in self.marks or Mark.UNREADABLE_NRT in self.marks
        is_misleading = self.state is State.CURRENT or (has_nrt and self.state is State.NO_TOPOLOGY)
        if self.state is None or (self.marks and is_misleading):
            return self.marks
        return (*self.marks, self.state)


@dataclass
class Census:
    now: float
    position: int  # in the cache's log of changes; the nodes are no older
    nodes: list[Counted] = field(default_factory=list)
    mismatched: Counter[str] = field(default_factory=Counter)  # nodes, by what has long been off
    agents: Counter[AgentUse | None] = field(default_factory=Counter)
    capped: int = 0
    observed: int = 0  # nodes in observe mode
    uncounted: int = 0
    departed: int = 0
    longest_lag: float = 0.0
    pools: defaultdict[str, Capacity] = field(default_factory=lambda: defaultdict(Capacity))

    def add(self, node: Counted, view: NodeView) -> None:
        self.nodes.append(node)
        self.capped += bool(view.room_under_cap)
        self.observed += not view.enforced
        self.uncounted += node.lag.uncounted
        self.departed += node.lag.departed
        self.longest_lag = max(self.longest_lag, self.now - node.lag.since)
        if node.marks:
            self.pools[node.pool].leave_out(view.estimate)
        else:
            self.pools[node.pool].add(view)


def take_census(service: Service) -> Census:
    cache = service.cache
    census = Census(cache.now(), cache.position())
    now, infos, unreadable = census.now, cache.nodes(), _unreadable_by_node(service)
    lasting = LASTING_PERIODS * cache.config.exporter_period
    for index, (name, info) in enumerate(infos.items()):
        if not index % _NODES_AT_A_TIME:
            service.right_of_way.give_way()
        if info.node and info.view:
            lag, pool = lag_of(info), info.node.pool.name if info.node.pool else NO_POOL
            marks = (*_marks_of(info.node, info), *unreadable.pop(name, ()))
            state = _state_of(info.view, lag, marks)
            census.add(Counted(name, info, pool, state, marks, lag), info.view)
            census.agents[agent_use(info, now)] += 1
            # Without a fingerprint, a pod that every NRT overlooks passes for a newcomer.
            is_overlooked = info.sample is not None and lag.since < info.sample.received - lasting
            census.mismatched["figures"] += info.mismatch.figures < now - lasting or is_overlooked
            census.mismatched["fingerprint"] += info.mismatch.fingerprint < now - lasting
    census.nodes += (
        Counted(name, infos.get(name), NO_POOL, None, tuple(marks))
        for name, marks in unreadable.items()
        if name and Mark.UNREADABLE_NODE in marks
    )
    return census


def _unreadable_by_node(service: Service) -> dict[str, dict[Mark, None]]:
    marks: dict[str, dict[Mark, None]] = {}
    for each in unreadable_objects(service):
        if each.kind in _UNREADABLE:
            marks.setdefault(each.node, {})[_UNREADABLE[each.kind]] = None
    return marks


def _marks_of(node: Node, info: NodeInfo) -> Iterator[Mark]:
    if node.is_cordoned:
        yield Mark.CORDONED
    if not node.is_ready:
        yield Mark.NOT_READY
    if info.sample and not any(map(any, info.sample.zones.layout.allocatable)):
        yield Mark.NO_ZONES


def lag_of(info: NodeInfo) -> Lag:
    if info.sample is None:
        return Lag()
    machine, arrived = info.sample.machine, info.zones.uncounted()
    off = [
        pod
        for pod in info.zones.pods.values()
        if (pod.uid in arrived) == (pod.gone == NEVER) and machine.pins(pod.demand)
    ]
    uncounted = sum(pod.gone == NEVER for pod in off)
    moments = (pod.arrived if pod.gone == NEVER else pod.gone for pod in off)
    return Lag(uncounted, len(off) - uncounted, min(moments, default=NEVER))


def agent_use(info: NodeInfo, now: float) -> AgentUse | None:
    if info.nrt is None or info.nrt.agent == AgentReport():
        return None
    agent = info.nrt.agent
    if agent.state is None:
        return AgentUse.STOOD_DOWN if agent.stood_down_for else AgentUse.UNUSABLE
    zones, exact = info.zones, info.exact
    if exact and (
        zones.is_overdue(now) or exact.lists_departed(zones.pods, zones.finished, now - OVERDUE)
    ):
        return AgentUse.STALE
    return AgentUse.EXACT if info.exact and not agent.state.missing else AgentUse.PARTIAL


def _state_of(view: NodeView, lag: Lag, marks: Container[Mark]) -> State:
    if view.doubts:
        return State.DOUBTED
    if view.estimate is None or not view.estimate.machine.layout.ids:
        return State.NO_TOPOLOGY
    if lag.uncounted or lag.departed:
        return State.BEHIND
    is_known = view.estimate.certain and Mark.UNREADABLE_NRT not in marks
    return State.CURRENT if is_known else State.UNCERTAIN
