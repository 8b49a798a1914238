"""Finds nodes for as many pods as can be, together. The copy is left as it was."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, islice
from typing import NamedTuple

from extender.objects.pods import Pod
from extender.pace import Pace
from extender.plan.cluster import ClusterCopy, PodKind
from extender.plan.turns import is_best_order, turns
from policies.planning.packing import largest_first

MAX_SEARCHED = 256  # pods. Each costs a level of recursion
_SCORED = 100  # nodes, as the scheduler looks no further in a large cluster

Nodes = list[str | None]  # for each pod


class Placing(NamedTuple):
    nodes: Nodes
    is_best: bool  # False if the search was cut short

    @property
    def stranded(self) -> int:
        return self.nodes.count(None)


def in_placing_order(
    copy: ClusterCopy, pods: Iterable[Pod], known_turns: dict[PodKind, int] | None = None
) -> list[Pod]:
    """Each after those that it must be near; then the largest first, and one kind together."""
    kinds = [(pod, copy.kind_of(pod)) for pod in pods]
    turn, first = known_turns or turns(copy, (kind for _, kind in kinds)), dict[PodKind, int]()

    def order(pod: Pod, kind: PodKind) -> tuple[object, ...]:
        seen = first.setdefault(kind, len(first))
        return turn[kind], largest_first(pod.demand), seen, -pod.traits.priority

    return [pod for pod, _ in sorted(kinds, key=lambda each: order(*each))]


def first_fit(copy: ClusterCopy, kinds: Sequence[PodKind]) -> Nodes:
    nodes: Nodes = []
    with copy.trial():
        for kind, run in groupby(kinds):
            wanted = len(list(run))
            found = fill(copy, kind, wanted, copy.nodes_for(kind))
            nodes += [*found, *[None] * (wanted - len(found))]
    return nodes


def fill(copy: ClusterCopy, kind: PodKind, wanted: int, names: Iterable[str]) -> list[str]:
    """Adds up to so many pods to the copy, filling one node after another."""
    found: list[str] = []
    for name in names:
        while len(found) < wanted and copy.takes(kind, name):
            copy.add(kind, name)
            found.append(name)
        if len(found) == wanted:
            break
    return found


def by_score(copy: ClusterCopy, kinds: Sequence[PodKind], pace: Pace) -> Nodes | None:
    """One by one, each on the node that numafit scores highest. None if time runs out."""
    nodes: Nodes = []
    with copy.trial():
        for kind in kinds:
            if not pace():
                return None
            nodes.append(add_by_score(copy, kind))
    return nodes


def add_by_score(copy: ClusterCopy, kind: PodKind) -> str | None:
    """Adds one pod to the copy, if any node takes it."""
    names, scoring = sorted(islice(copy.nodes_for(kind), _SCORED)), copy.cache.config.scoring
    scores = {name: kind.judge.score(copy.view(name), scoring) for name in names}
    if name := max(scores, key=scores.__getitem__, default=None):
        copy.add(kind, name)
    return name


def best_placing(
    copy: ClusterCopy,
    kinds: Sequence[PodKind],
    pace: Pace,
    *,
    all_or_none: bool = False,
    any_order: bool = True,
) -> Placing:
    """With `all_or_none`, no time goes into one that still leaves a pod out.

    Unless `any_order` is off, a node may get its pods in another order, and so must `add_all`.
    """
    nodes = first_fit(copy, kinds)
    if None not in nodes:
        return Placing(nodes, True)
    least = sum(
        first_fit(copy, [kind] * count).count(None)
        for kind, count in Counter(kinds).items()
        if not kind.ties.needs and pace()
    )
    if least == nodes.count(None) or (all_or_none and least):
        return Placing(nodes, True)
    if len(kinds) > MAX_SEARCHED:
        return Placing(nodes, False)
    search = _Search(copy, kinds, pace, least, 1 if all_or_none else nodes.count(None))
    search.any_order = any_order
    search.extend([], frozenset())
    is_exhausted = copy.has_tried_every_order and not pace.ran_out and is_best_order(kinds)
    return Placing(search.best or nodes, search.to_beat <= least or is_exhausted)


class _Search:
    """Goes back on earlier choices: one pod may have taken the only room for another."""

    def __init__(
        self, copy: ClusterCopy, kinds: Sequence[PodKind], pace: Pace, least: int, to_beat: int
    ) -> None:
        self._copy, self._kinds, self._pace, self._least = copy, kinds, pace, least
        self.any_order = True
        self.best: Nodes | None = None
        self.to_beat = to_beat  # stranded pods

    def extend(self, nodes: Nodes, tried: frozenset[str]) -> None:
        """`tried` are the nodes on which one more pod like the last has been tried already."""
        copy, kinds, index = self._copy, self._kinds, len(nodes)
        if nodes.count(None) >= self.to_beat:
            return
        if index == len(kinds):
            self.best, self.to_beat = nodes, nodes.count(None)
            return
        kind, has_tried_new = kinds[index], False
        tried = tried if index and kinds[index - 1] is kind else frozenset()
        others = copy.nodes_in_another_order(kind) if self.any_order else ()
        for name in chain(copy.nodes_for(kind), others):
            if max(self._least, nodes.count(None)) >= self.to_beat or not self._pace():
                return
            is_new = name in copy.new and name not in copy.changes  # like every other such
            if name not in tried and not (is_new and has_tried_new):
                has_tried_new |= is_new
                with copy.trial():
                    copy.add(kind, name, any_order=self.any_order)
                    self.extend([*nodes, name], tried)
            tried |= {name}
        rest = next(len(list(run)) for _, run in groupby(kinds[index:]))
        self.extend(nodes + [None] * rest, frozenset())
