"""One walk over every node, a few at a time, so that the scheduler never waits for it."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from extender.cache.node_info import NodeInfo
from extender.cache.topology import LASTING_PERIODS
from extender.objects.state_annotation import AgentReport
from extender.scheduling.service import Service
from policies.fit import NodeView
from policies.fragmentation import spare_capacity
from policies.zones.lifecycle import NEVER
from policies.zones.tracker import OVERDUE

_NODES_AT_A_TIME = 32


class State(StrEnum):
    """A node is in the last of these that applies."""

    CURRENT = "current"  # its NRT shows every pod
    UNCERTAIN = "uncertain"  # its zones may be in more than one state
    BEHIND = "behind"  # pods have come or gone since its NRT
    NO_TOPOLOGY = "no_topology"  # it gets no NUMA check
    DOUBTED = "doubted"  # some pods are kept off it for a while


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


@dataclass
class Census:
    now: float
    waiting: int
    longest_wait: float
    bindings_in_doubt: int
    malformed: dict[str, int]  # by kind
    states: dict[str, State] = field(default_factory=dict)  # by node
    mismatched: Counter[str] = field(default_factory=Counter)  # nodes, by what has long been off
    agents: Counter[AgentUse | None] = field(default_factory=Counter)
    capped: int = 0
    observed: int = 0  # nodes in observe mode
    uncounted: int = 0
    departed: int = 0
    longest_lag: float = 0.0
    free: Counter[str] = field(default_factory=Counter)
    stranded: Counter[str] = field(default_factory=Counter)

    def add(self, view: NodeView, lag: Lag) -> None:
        self.states[view.name] = state_of(view, lag)
        self.capped += bool(view.room_under_cap)
        self.observed += not view.enforced
        self.uncounted += lag.uncounted
        self.departed += lag.departed
        self.longest_lag = max(self.longest_lag, self.now - lag.since)
        if estimate := view.estimate:
            machine = estimate.machine
            for spare in spare_capacity(estimate.likely, machine.settings, machine.managed):
                self.free[spare.resource] += spare.free
                self.stranded[spare.resource] += spare.stranded


def take_census(service: Service) -> Census:
    cache = service.cache
    now, waits = cache.now(), service.waiting.waits()
    census = Census(
        now,
        waiting=len(waits),
        longest_wait=now - min(waits, default=now),
        bindings_in_doubt=len(cache.assumed_pods()),
        malformed={kind: len(feed.problems) for kind, feed in service.feeds.by_kind.items()},
    )
    lasting = LASTING_PERIODS * cache.config.exporter_period
    for index, info in enumerate(cache.nodes().values()):
        if not index % _NODES_AT_A_TIME:
            service.right_of_way.give_way()
        if info.view:
            census.add(info.view, lag := lag_of(info))
            census.agents[agent_use(info, now)] += 1
            # Without a fingerprint, a pod that every NRT overlooks passes for a newcomer.
            is_overlooked = info.sample is not None and lag.since < info.sample.received - lasting
            census.mismatched["figures"] += info.mismatch.figures < now - lasting or is_overlooked
            census.mismatched["fingerprint"] += info.mismatch.fingerprint < now - lasting
    return census


def lag_of(info: NodeInfo) -> Lag:
    if info.sample is None:
        return Lag()
    machine, arrived = info.sample.machine, info.zones.uncounted()
    pinning = [pod for pod in info.zones.pods.values() if machine.pins(pod.demand)]
    uncounted = [pod for pod in pinning if pod.uid in arrived and pod.gone == NEVER]
    departed = [pod for pod in pinning if pod.uid not in arrived and pod.gone < NEVER]
    moments = (*(pod.arrived for pod in uncounted), *(pod.gone for pod in departed))
    return Lag(len(uncounted), len(departed), min(moments, default=NEVER))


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


def state_of(view: NodeView, lag: Lag) -> State:
    if view.doubts:
        return State.DOUBTED
    if view.estimate is None:
        return State.NO_TOPOLOGY
    if lag.uncounted or lag.departed:
        return State.BEHIND
    return State.CURRENT if view.estimate.certain else State.UNCERTAIN
