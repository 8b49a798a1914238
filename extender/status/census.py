"""One walk over every node, a few at a time, so that the scheduler never waits for it."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from extender.ledger.node_book import NodeBook
from extender.scheduling.service import Service
from policies.fit import NodeView
from policies.fragmentation import spare_capacity
from policies.ledger.stays import NEVER

_NODES_PER_LOCK = 32


class State(StrEnum):
    """A node is in the last of these that applies."""

    CURRENT = "current"  # its NRT shows every pod
    UNCERTAIN = "uncertain"  # its zones may be in more than one state
    BEHIND = "behind"  # pods have come or gone since its NRT
    NO_TOPOLOGY = "no_topology"  # it gets no NUMA check
    DOUBTED = "doubted"  # some pods are kept off it for a while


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
    capped: int
    malformed: dict[str, int]  # by kind
    states: dict[str, State] = field(default_factory=dict)  # by node
    observed: int = 0  # nodes in observe mode
    uncounted: int = 0
    departed: int = 0
    longest_lag: float = 0.0
    free: Counter[str] = field(default_factory=Counter)
    stranded: Counter[str] = field(default_factory=Counter)

    def add(self, view: NodeView, lag: Lag) -> None:
        self.states[view.name] = state_of(view, lag)
        self.observed += not view.enforced
        self.uncounted += lag.uncounted
        self.departed += lag.departed
        self.longest_lag = max(self.longest_lag, self.now - lag.since)
        if outlook := view.outlook:
            model = outlook.model
            for spare in spare_capacity(outlook.likely, model.settings, model.managed):
                self.free[spare.resource] += spare.free
                self.stranded[spare.resource] += spare.stranded


def take_census(service: Service) -> Census:
    cluster = service.cluster
    with cluster.lock:
        now, waits = cluster.now(), service.waiting.since
        census = Census(
            now,
            waiting=len(waits),
            longest_wait=now - min(waits.values(), default=now),
            bindings_in_doubt=len(cluster.bookings),
            capped=len(cluster.capped),
            malformed={kind: len(feed.problems) for kind, feed in service.feeds.by_kind.items()},
        )
        names = list(cluster.views)
    for start in range(0, len(names), _NODES_PER_LOCK):
        service.right_of_way.give_way()
        with cluster.lock:
            found = [
                (view, lag_of(cluster.books[name]))
                for name in names[start : start + _NODES_PER_LOCK]
                if (view := cluster.views.get(name))
            ]
        for view, lag in found:
            census.add(view, lag)
    return census


def lag_of(book: NodeBook) -> Lag:
    """Call it under the cluster's lock."""
    model = book.zones.model
    if model is None:
        return Lag()
    unshown = [
        stay
        for stay in book.zones.stays.values()
        if stay.counted == (stay.gone < NEVER) and model.pins(stay.demand)
    ]
    departed = sum(stay.counted for stay in unshown)
    moments = (stay.gone if stay.counted else stay.arrived for stay in unshown)
    return Lag(len(unshown) - departed, departed, min(moments, default=NEVER))


def state_of(view: NodeView, lag: Lag) -> State:
    if view.doubts:
        return State.DOUBTED
    if view.outlook is None:
        return State.NO_TOPOLOGY
    if lag.uncounted or lag.departed:
        return State.BEHIND
    return State.CURRENT if view.outlook.certain else State.UNCERTAIN
