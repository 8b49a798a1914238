"""Would the pods of these nodes all fit elsewhere, together?"""

import random
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.objects.pods import Pod
from extender.pace import Pace
from extender.plan.cluster import ClusterCopy, PodKind, Unchecked
from extender.plan.movable import Budgets, Move, bypasses, numafits_schedulers
from extender.plan.placing import Nodes, add_by_score, best_placing, by_score, in_placing_order
from extender.plan.replay import refusing_nodes

_SEARCH_SECONDS, _ORDERS_SECONDS = 3.0, 2.0
_SHUFFLES = 6


class Drain(NamedTuple):
    nodes: Sequence[str]
    moves: list[Move]
    stranded: list[Pod]
    at_worst: int  # stranded, in the worst order that was tried
    is_best: bool
    left_out: list[Pod]  # of DaemonSets, and static
    blocked: list[Pod]  # by a PodDisruptionBudget
    bypassing: list[Pod]  # whose scheduler does not seem to ask numafit
    unchecked: Unchecked

    @property
    def fits(self) -> bool:
        return not self.stranded

    @property
    def pods(self) -> list[Pod]:
        return sorted([*(e.pod for e in self.moves), *self.stranded], key=lambda e: e.full_name)


def plan_drain(cache: Cache, names: Sequence[str], pace: Pace) -> Drain:
    copy = ClusterCopy(cache, (), pace)
    pods, left_out = list[Pod](), list[Pod]()
    for name in names:
        residents = sorted(copy.residents(name), key=lambda each: each.full_name)
        left_out += (each for each in residents if each.traits.is_per_node)
        pods += (evicted := [e for e in residents if not (e.traits.is_per_node or e.is_leaving)])
        copy.drain(evicted, name)
    # A pod that nothing recreates will in fact take no room, so it gets what the others leave.
    owned = in_placing_order(copy, (each for each in pods if each.controller))
    bare = in_placing_order(copy, (each for each in pods if not each.controller))
    kinds, bare_kinds = [*map(copy.kind_of, owned)], [*map(copy.kind_of, bare)]
    nodes, is_best = _checked(copy, kinds, bare_kinds, pace.within(_SEARCH_SECONDS))
    outcomes = _in_other_orders(copy, kinds, pace.within(_ORDERS_SECONDS))
    at_worst = max(outcomes, default=0) + nodes[len(kinds) :].count(None)
    placed, budgets = list(zip([*owned, *bare], nodes, strict=True)), Budgets(cache)
    copy.add_all([*kinds, *bare_kinds], nodes, any_order=True)
    stranded, schedulers = [pod for pod, node in placed if not node], numafits_schedulers(cache)
    return Drain(
        names,
        [Move(pod, node) for pod, node in placed if node],
        stranded,
        max(at_worst, nodes.count(None)),
        is_best,
        left_out,
        budgets.blocked(pods, stranded),
        [pod for pod in pods if bypasses(pod, schedulers)],
        copy.unchecked(),
    )


def _checked(
    copy: ClusterCopy, kinds: Sequence[PodKind], bare: Sequence[PodKind], pace: Pace
) -> tuple[Nodes, bool]:
    """A node that refuses its pods in the replay is left out of the next try."""
    is_best = True
    while True:
        placing = best_placing(copy, kinds, pace)
        scored = by_score(copy, kinds, pace)
        nodes = scored if scored and scored.count(None) <= placing.stranded else placing.nodes
        with copy.trial():
            copy.add_all(kinds, nodes, any_order=True)
            rest = best_placing(copy, bare, pace)
            copy.add_all(bare, rest.nodes, any_order=True)
            refusing = refusing_nodes(copy)
        if not refusing:
            return nodes + rest.nodes, is_best and placing.is_best and rest.is_best
        copy.closed |= refusing
        is_best = False


def _in_other_orders(copy: ClusterCopy, kinds: Collection[PodKind], pace: Pace) -> Iterator[int]:
    """The scheduler takes the pods as they come, and goes back on no choice."""
    if len(set(kinds)) < 2:
        return
    rng = random.Random(0)
    shuffled = (rng.sample([*kinds], len(kinds)) for _ in range(_SHUFFLES))
    for order in ([*kinds], [*kinds][::-1], *shuffled):
        with copy.trial():
            stranded = _stranded_after_retries(copy, order, pace)
        if stranded is None:
            return
        yield stranded


def _stranded_after_retries(copy: ClusterCopy, order: list[PodKind], pace: Pace) -> int | None:
    """A pod that must be near another is tried again once others are placed. None if time is up."""
    stranded = len(order)
    while order:
        left = [kind for kind in order if not (pace() and add_by_score(copy, kind))]
        placed = len(order) - len(left)
        stranded -= placed
        order = [kind for kind in left if placed and kind.ties.needs]
    return None if pace.ran_out else stranded
