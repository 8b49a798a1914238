"""The fewest pods to move, so that others fit and each of them fits elsewhere."""

from collections.abc import Sequence
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.objects.pods import Pod
from extender.pace import Pace
from extender.plan import obstacles
from extender.plan.cluster import ClusterCopy, Unchecked
from extender.plan.movable import Move, Stays
from extender.plan.move_search import MoveSearch
from extender.plan.placing import best_placing, in_placing_order
from extender.plan.replay import refusing_nodes

SEARCH_SECONDS = 6.0
_PLACING_SECONDS = 1.0  # to see which of the pods fit as it is


class Moves(NamedTuple):
    pods: Sequence[Pod]  # that room is made for
    nodes: Sequence[str] = ()  # theirs. Empty if there is no plan
    moves: Sequence[Move] = ()  # in the order in which to make them
    is_best: bool = True  # False if a smaller plan may exist, or any plan
    is_unsure: bool = False  # whether one may, if the zones were known
    obstacles: Sequence[str] = ()  # why the moves had better not be made
    staying: Sequence[tuple[Stays, int]] = ()  # without a plan: unmovable pods, by the reason
    lacking: Sequence[str] = ()  # without a plan: resources that no node lists
    unchecked: Unchecked = Unchecked()

    @property
    def fits(self) -> bool:
        return bool(self.nodes)

    def node_of(self, pod: Pod) -> str | None:
        return dict(zip(self.pods, self.nodes, strict=False)).get(pod)


def plan_moves(cache: Cache, pods: Sequence[Pod], pace: Pace) -> Moves:
    """For several pods, room is made for one after another."""
    copy = ClusterCopy(cache, pods, pace, must_be_sure=True)
    pods, against = in_placing_order(copy, pods), list(obstacles.other_refusals(pods))
    kinds, search = list(map(copy.kind_of, pods)), MoveSearch(copy, pace)
    nodes = best_placing(copy, kinds, pace.within(_PLACING_SECONDS), any_order=False).nodes
    with copy.trial():
        copy.add_all(kinds, nodes)
        refusing = refusing_nodes(copy)
    nodes = [None if each in refusing else each for each in nodes]
    with copy.trial():
        copy.add_all(kinds, nodes)
        for index in [index for index, node in enumerate(nodes) if node is None]:
            kind = kinds[index]
            if (found := search.room_for(kind)) is None:
                listed = {
                    name
                    for node in copy.nodes.values()
                    for name in filter(node.lists, node.allocatable)
                }
                plan = Moves(pods, is_best=search.is_best and not search.moves, obstacles=against)
                lacking = [name for name in kind.devices if name not in listed]
                return plan._replace(
                    is_unsure=copy.has_doubted, staying=search.staying(), lacking=lacking
                )
            nodes[index] = found.node
            copy.remove([each.pod for each in found.moves], found.node)
            against += obstacles.rivals(copy, pods[index], pods, found.node)
            search.keep(kind, found)
        unchecked, moves = copy.unchecked(), search.moves
    is_unsure = copy.has_doubted and len(moves) > 1
    names = [*filter(None, nodes)]
    if moves:
        against += obstacles.preemptions(copy, pods, moves)
        against += obstacles.unchecked_rules(copy, pods, names)
    is_best = search.is_best and (len(pods) == 1 or len(moves) < 2)
    plan = Moves(pods, names, moves, is_best, is_unsure, [*dict.fromkeys(against)])
    return plan._replace(unchecked=unchecked)


def still_works(copy: ClusterCopy, pods: Sequence[Pod], moves: Sequence[Move], pace: Pace) -> bool:
    """Whether the rest of a plan holds in a cluster that has changed."""
    for move in moves:
        copy.remove([move.pod], move.pod.node)
    for each, closed in ((pods, ()), ([e.pod for e in moves], {e.pod.node for e in moves})):
        kinds = list(map(copy.kind_of, each))
        copy.closed.update(closed)
        placing = best_placing(copy, kinds, pace, all_or_none=True, any_order=False)
        if placing.stranded:
            return False
        copy.add_all(kinds, placing.nodes)
    return True
