"""One copy of the cluster, once every pod has started and every terminating one has gone."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.cache.node_info import NodeInfo
from extender.objects.nodes import Node
from extender.objects.pods import Pod
from extender.plan.checks import failed_check
from extender.plan.neighbours import Neighbours, Ties
from extender.plan.orders import MAX_REORDERED, working_order
from extender.scheduling.holding import judges, leaving
from policies.fit import Judge, NodeView
from policies.planning.replicas import has_pod_slot, takes_one
from policies.planning.room import once_started, with_pod
from policies.reasons import ZONE_SHORTAGES
from policies.resources import is_device


@dataclass(eq=False)
class PodKind:
    """Pods that every rule treats alike."""

    pod: Pod  # one of them
    judge: Judge
    ties: Ties
    devices: Sequence[str]  # that a node must list
    # Of the first so many nodes, those that took one before anything was changed.
    fitting: list[str] = field(default_factory=list)
    looked_at: int = 0


class Change(NamedTuple):
    """What has been done to one node."""

    view: NodeView
    gone: frozenset[str] = frozenset()  # UIDs
    added: tuple[PodKind, ...] = ()  # in the order in which they come
    fixed: int = 0  # so many of those keep their turn


class Unchecked(NamedTuple):
    nodes: Sequence[str] = ()  # with no usable NRT, that have got a pod which pins something
    resources: Sequence[str] = ()  # that pods have got on nodes which do not list them


class _Step(NamedTuple):
    name: str
    before: Change | None
    counted: Sequence[tuple[Ties, int]]


class ClusterCopy:
    """`wanted` are the pods that room is sought for. With `must_be_sure`, odds are not enough."""

    def __init__(
        self,
        cache: Cache,
        wanted: Collection[Pod],
        pause: Callable[[], object],
        *,
        must_be_sure: bool = False,
    ) -> None:
        cache.catch_up()
        self.cache, self.now, self.pause = cache, cache.now(), pause
        self._own, self._must_be_sure = {pod.uid for pod in wanted}, must_be_sure
        self.infos: dict[str, NodeInfo] = {}
        self.nodes: dict[str, Node] = {}
        self.changes: dict[str, Change] = {}
        self.closed: set[str] = set()  # nodes that take no pod
        self.new: set[str] = set()  # nodes that do not exist yet
        self._names: list[str] = []
        self._views: dict[str, NodeView] = {}
        self._kinds: dict[object, PodKind] = {}
        self._steps: list[_Step] = []
        self._orders: dict[object, tuple[PodKind, ...] | None] = {}
        self._ignored: set[str] = set()
        self.has_tried_every_order = True
        self.has_doubted = False  # whether a node was passed over that might have taken a pod
        infos = [info for _, info in sorted(cache.nodes().items(), key=lambda each: each[0])]
        self._neighbours = Neighbours([*wanted, *cache.pods()])
        for info in infos:
            self.add_node(info)

    def add_node(self, info: NodeInfo) -> None:
        if (node := info.node) and info.view:
            self.pause()
            self.infos[node.name], self.nodes[node.name] = info, node
            self._names.append(node.name)
            self._ignored |= info.unlisted_in_use()
            for pod in self.residents(node.name):
                self._neighbours.count(self._neighbours.ties_of(pod), node, 1)

    def residents(self, name: str) -> list[Pod]:
        """Those that were there at the start, and are not about to leave."""
        info = self.infos[name]
        gone = leaving(info, self.now)
        return [pod for uid, pod in info.pods.items() if uid not in gone]

    def holders(self, name: str) -> list[Pod]:
        """Other pods that the node holds room for."""
        info = self.infos[name]
        holds = sorted(info.holds.values(), key=lambda each: each.rank)
        return [e.pod for e in holds if e.pod.uid not in self._own and e.pod.uid not in info.pods]

    def kind_of(self, pod: Pod) -> PodKind:
        (judge,), ties = judges(self.cache, [pod]), self._neighbours.ties_of(pod)
        if (
            key := (judge.shape, pod.traits.node_selector, pod.rules.nodes, ties)
        ) not in self._kinds:
            devices = [k for k, _ in pod.demand.requests if is_device(k) and k not in self._ignored]
            self._kinds[key] = PodKind(pod, judge, ties, devices)
        return self._kinds[key]

    def view(self, name: str) -> NodeView:
        return self.changes[name].view if name in self.changes else self._first_view(name)

    def may_run(self, kind: PodKind, name: str) -> bool:
        """Whatever other pods are there."""
        node = self.nodes[name]
        return all(map(node.lists, kind.devices)) and not failed_check(kind.pod, node)

    def suits_neighbours(self, kind: PodKind, name: str) -> bool:
        return self._neighbours.allow(kind.ties, self.nodes[name])

    def takes(self, kind: PodKind, name: str) -> bool:
        return self._fits(kind, self.view(name)) and self.suits_neighbours(kind, name)

    def nodes_for(self, kind: PodKind) -> Iterator[str]:
        """The open nodes that take one now. Those that have been changed come first."""
        changed = self.changes.copy()
        yield from (e for e in changed if e not in self.closed and self.takes(kind, e))
        for name in self._at_first_fitting(kind):
            if not (name in changed or name in self.closed) and self.suits_neighbours(kind, name):
                yield name

    def nodes_in_another_order(self, kind: PodKind) -> Iterator[str]:
        """The open nodes that take one only if it, or another added pod, comes sooner."""
        for name in [each for each in self.changes if each not in self.closed]:
            if not self.takes(kind, name) and self._reordered(kind, name):
                yield name

    def unchecked(self) -> Unchecked:
        """Of the pods that have been added."""
        added = [(e.view, kind) for e in self.changes.values() for kind in set(e.added)]
        blind = {e.name for e, kind in added if not e.estimate and kind.pod.demand.pins_anything}
        unlisted = {name for view, kind in added for name in kind.judge.unlisted(view)}
        return Unchecked(sorted(blind), sorted(unlisted))

    def add(self, kind: PodKind, name: str, *, any_order: bool = False) -> None:
        """With `any_order`, it may change turns with other pods that were added so."""
        view, gone, added, fixed = self.changes.get(name) or Change(self.view(name))
        order: tuple[PodKind, ...] = (kind,)
        if any_order and not self._fits(kind, view) and (found := self._reordered(kind, name)):
            view, added, order = self._view_with(name, gone, added[:fixed]), added[:fixed], found
        view, added = _with(view, order), added + order
        self._step(
            name, Change(view, gone, added, fixed if any_order else len(added)), [(kind.ties, 1)]
        )

    def add_all(
        self, kinds: Iterable[PodKind], names: Iterable[str | None], *, any_order: bool = False
    ) -> None:
        for kind, name in zip(kinds, names, strict=True):
            if name:
                self.add(kind, name, any_order=any_order)

    def drain(self, pods: Iterable[Pod], name: str) -> None:
        """The node is closed and these pods leave it. No trial undoes that."""
        self.closed.add(name)
        self._count(name, [(self._neighbours.ties_of(pod), 1) for pod in pods], -1)

    def remove(self, pods: Collection[Pod], name: str) -> None:
        """They leave before any pod that has been added comes."""
        change = self.changes.get(name) or Change(self.view(name))
        gone = change.gone.union(pod.uid for pod in pods)
        after = change._replace(view=self._view_with(name, gone, change.added), gone=gone)
        self._step(name, after, [(self._neighbours.ties_of(pod), -1) for pod in pods])

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undoes what is done to pods, and to `closed`, inside it."""
        start, closed = len(self._steps), self.closed.copy()
        try:
            yield
        finally:
            self.closed = closed
            while len(self._steps) > start:
                name, before, counted = self._steps.pop()
                if before:
                    self.changes[name] = before
                else:
                    del self.changes[name]
                self._count(name, counted, -1)

    def _step(self, name: str, after: Change, counted: Sequence[tuple[Ties, int]]) -> None:
        self.pause()
        self._steps.append(_Step(name, self.changes.get(name), counted))
        self.changes[name] = after
        self._count(name, counted, 1)

    def _count(self, name: str, counted: Iterable[tuple[Ties, int]], sign: int) -> None:
        for ties, change in counted:
            self._neighbours.count(ties, self.nodes[name], sign * change)

    def _fits(self, kind: PodKind, view: NodeView) -> bool:
        fits = takes_one(kind.judge, view) and self.may_run(kind, view.name)
        if self._must_be_sure and view.estimate and not view.estimate.certain:
            is_doubt = 0 < kind.judge.chance(view) < 1
            self.has_doubted |= is_doubt and self.may_run(kind, view.name)
            return fits and not is_doubt
        return fits

    def _reordered(self, kind: PodKind, name: str) -> tuple[PodKind, ...] | None:
        """An order for this pod and those that need not keep their turn."""
        view, gone, added, fixed = self.changes.get(name) or Change(self.view(name))
        kinds = (*added[fixed:], kind)
        is_of_zones = has_pod_slot(view) and kind.judge.refuses(view) in ZONE_SHORTAGES
        if len(set(kinds)) == 1 or not (is_of_zones and self.may_run(kind, name)):
            return None
        pinning = [each for each in kinds if each.pod.demand.pins_anything]
        self.has_tried_every_order &= len(pinning) <= MAX_REORDERED
        if len(pinning) > MAX_REORDERED or not self.suits_neighbours(kind, name):
            return None

        def after(view: NodeView, each: PodKind) -> NodeView | None:
            self.pause()
            return _with(view, [each]) if self._fits(each, view) else None

        if (
            key := (name, gone, added[:fixed], frozenset(Counter(kinds).items()))
        ) not in self._orders:
            order = working_order(self._view_with(name, gone, added[:fixed]), pinning, after)
            self._orders[key] = order and (*order, *(e for e in kinds if e not in pinning))
        return self._orders[key]

    def _view_with(self, name: str, gone: frozenset[str], added: Iterable[PodKind]) -> NodeView:
        return _with(self._view_without(name, gone) if gone else self._first_view(name), added)

    def _at_first_fitting(self, kind: PodKind) -> Iterator[str]:
        """No node is judged twice, nor before it is needed."""
        index = 0
        while index < len(kind.fitting) or kind.looked_at < len(self._names):
            if index < len(kind.fitting):
                yield kind.fitting[index]
                index += 1
                continue
            self.pause()
            name, kind.looked_at = self._names[kind.looked_at], kind.looked_at + 1
            if self._fits(kind, self._first_view(name)):
                kind.fitting.append(name)

    def _first_view(self, name: str) -> NodeView:
        if name not in self._views:
            self._views[name] = self._view_without(name, frozenset())
        return self._views[name]

    def _view_without(self, name: str, gone: frozenset[str]) -> NodeView:
        info = self.infos[name]
        view = info.after_departures(gone | leaving(info, self.now), self.now).view
        assert view
        view = once_started(view)
        for judge in judges(self.cache, self.holders(name)):
            view = with_pod(view, judge, has_started=True) if takes_one(judge, view) else view
        return view


def _with(view: NodeView, kinds: Iterable[PodKind]) -> NodeView:
    for kind in kinds:
        view = with_pod(view, kind.judge, has_started=True)
    return view
