"""Every pod that numafit keeps waiting, and the node that comes nearest to taking it."""

import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from extender.faults import Part
from extender.objects.pods import Pod
from extender.scheduling.gangs.roll import Wait
from extender.scheduling.holding import code_on, held_against, matches_selector, rank_of
from extender.scheduling.node_sets import ANY_NODE
from extender.scheduling.service import Service
from extender.status.census import Census, Counted
from extender.status.refusals import reason
from extender.status.wording import natural_order
from policies.explain.misses import Ask, asks_of, nearness
from policies.fit import Judge, NodeView, Shape
from policies.refusal import Code
from policies.topology import Policy
from policies.zones.machine import MachineType

# Seconds of CPU for one page: for pods that are new to it, and for those whose nodes have changed.
_FIRST_SEARCHES = 1.0
_LATER_SEARCHES = 0.1
_ONE_SEARCH = 1.0  # for a pod of very many containers, the nearest so far must do
_NODES_AT_A_TIME = 64


class Waiter(NamedTuple):
    pod: Pod
    since: float
    refused_on: int = ANY_NODE
    gang: Wait | None = None
    nearest: str | None = None  # empty if no node is open to it, and None until it is looked for


class Miss(NamedTuple):
    """A waiting pod's verdict on its nearest node, as of now."""

    waiter: Waiter
    code: Code | None = None
    reason: str = ""


class _Found(NamedTuple):
    position: int  # in the cache's log of changes
    node: str


class WaitingPods:
    """For one thread at a time. Pods that are alike share one search."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._found: dict[Hashable, _Found] = {}

    def all(self, census: Census) -> list[Waiter]:
        """The longest wait first."""
        waiters = sorted(self._waiters(), key=lambda e: (e.since, natural_order(e.pod.full_name)))
        kinds = [self._kind(each) for each in waiters]
        self._search(dict(zip(kinds, waiters, strict=True)), census)
        return [
            each._replace(nearest=self._found[kind].node) if kind in self._found else each
            for kind, each in zip(kinds, waiters, strict=True)
        ]

    def miss(self, waiter: Waiter) -> Miss:
        cache, pod = self._service.cache, waiter.pod
        info, shape = cache.node(waiter.nearest or ""), cache.shape_of(pod)
        self._service.right_of_way.give_way()
        if info is None:
            return Miss(waiter)
        code = code_on(cache, Judge(shape), info)
        code = code or held_against(cache, pod, rank_of(cache, pod), info)
        return Miss(waiter, code, reason(code, shape, info.view) if code else "")

    def _waiters(self) -> Iterable[Waiter]:
        service = self._service
        waiters = {each.pod.uid: Waiter(*each) for each in service.waiting.refused()}
        for gang, since, wait in service.gangs.waits():
            for uid, pod in service.cache.members(gang).items():
                if pod.is_pending:
                    waiters[uid] = Waiter(pod, since, gang=wait)
        return waiters.values()

    def _kind(self, waiter: Waiter) -> Hashable:
        pod, shape = waiter.pod, self._service.cache.shape_of(waiter.pod)
        is_known = waiter.refused_on != ANY_NODE
        return shape, waiter.refused_on if is_known else (pod.traits.node_selector, pod.rules.nodes)

    def _search(self, kinds: dict[Hashable, Waiter], census: Census) -> None:
        started, position, nodes = time.thread_time(), census.position, census.nodes
        found = self._found = {kind: e for kind, e in self._found.items() if kind in kinds}
        known = {"", *(each.name for each in nodes)}
        is_new = {kind: kind not in found or found[kind].node not in known for kind in kinds}
        for kind in sorted(kinds, key=lambda e: -1 if is_new[e] else found[e].position):
            limit = _FIRST_SEARCHES if is_new[kind] else _LATER_SEARCHES
            if time.thread_time() > started + limit:
                return
            if kind not in found or found[kind].position != position:
                waiter = kinds[kind]
                found[kind] = _Found(position, self._nearest(waiter, self._open_to(waiter, nodes)))

    def _open_to(self, waiter: Waiter, nodes: Sequence[Counted]) -> Iterator[NodeView]:
        """Those that the scheduler offered, or else that its own rules seem to allow."""
        service, pod, offered = self._service, waiter.pod, waiter.refused_on
        for index, (name, info, *_) in enumerate(nodes):
            if not index % _NODES_AT_A_TIME:
                service.right_of_way.give_way()
            if not (info and (node := info.node) and info.view):
                continue
            if offered != ANY_NODE:
                if service.waiting.is_among(offered, name):
                    yield info.view
            elif matches_selector(pod, info) and pod.rules.nodes.allow(
                name, dict(node.labels), node.taints
            ):
                yield info.view

    def _nearest(self, waiter: Waiter, views: Iterable[NodeView]) -> str:
        cache = self._service.cache
        shape, best, nearest = cache.shape_of(waiter.pod), -1.0, ""
        ceiling, give_up = _Ceiling(shape), time.thread_time() + _ONE_SEARCH
        for view in views:
            try:
                if not ceiling.is_above(best, view):
                    continue
                if (share := nearness(shape, view)) > best:
                    best, nearest = share, view.name
            except Exception:
                cache.faults.add(Part.VERDICT, f"node {view.name}")
            if time.thread_time() > give_up:
                break
        return nearest


class _Ceiling:
    """A bound on `nearness` that rules out most nodes at a small part of its cost."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._asks: dict[MachineType, list[Ask]] = {}

    def is_above(self, share: float, view: NodeView) -> bool:
        shape, estimate, room = self._shape, view.estimate, view.room
        if not 0 <= share < 1:
            return share < 0
        if any(
            need and room.get(name, need) / need <= share for name, need in shape.demand.requests
        ):
            return False
        if estimate is None or shape.skips_numa:
            return True
        machine = estimate.machine
        if machine not in self._asks:
            is_strict = machine.settings.policy is Policy.SINGLE_NUMA_NODE
            self._asks[machine] = asks_of(shape.demand, estimate) if is_strict else []
        for ask in self._asks[machine]:
            zones: Iterable[int] = range(len(machine.layout.ids))
            for name, need in ask.needs.items():
                free = estimate.likely.free[machine.layout.row[name]]
                if not (zones := [zone for zone in zones if free[zone] / need > share]):
                    return False
        return True
