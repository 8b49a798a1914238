"""What an operator could do for a pod that stays as it is: move other pods, or add nodes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.objects.pods import Pod
from extender.pace import Pace
from extender.plan.checks import failed_check
from extender.plan.movable import Move
from extender.plan.moves import plan_moves
from extender.plan.nodes import new_node, plan_nodes
from extender.scheduling.holding import judges
from policies.explain.shrink import Change
from policies.planning.replicas import takes_one
from policies.resources import CPU

MOST_PODS = 2000
_MOST_MOVED_FOR = 64  # pods
_SECONDS = 1.5  # for each of the two
_KINDS_TRIED = 3


class Suggestion(NamedTuple):
    action: str  # resize, unpin, dropNodeSelector, dropNodeName, move, addNodes or declare
    nodes: list[str]  # where the pod then fits; for the last two, the node that is meant
    changes: tuple[Change, ...] = ()
    moves: Sequence[Move] = ()
    new_nodes: int = 0
    setting: str = ""


def ways_to_make_room(
    cache: Cache, pods: Sequence[Pod], nearest_first: Iterable[str], pace: Pace
) -> Iterator[Suggestion]:
    if len(pods) <= _MOST_MOVED_FOR and pace():
        plan = plan_moves(cache, pods, pace.within(_SECONDS))
        if plan.moves and not plan.obstacles:
            yield Suggestion("move", sorted(set(plan.nodes)), moves=plan.moves)
    wanted, seen, tries = list(Counter(pods).items()), set[object](), 0
    for name in nearest_first:
        info = cache.node(name)
        if not (pace() and tries < _KINDS_TRIED):
            return
        if not (info and info.node):
            continue
        node, machine = info.node, info.sample and info.sample.machine
        if (
            kind := (machine, node.taints, node.allocatable.get(CPU), *node.capacity.items())
        ) in seen:
            continue
        seen.add(kind)
        empty, (judge,) = new_node(info, (), cache.now()), judges(cache, pods[:1])
        if not (empty.node and empty.view) or failed_check(pods[0], empty.node):
            continue
        if takes_one(judge, empty.view) and not judge.unlisted(empty.view):
            tries += 1
            if count := plan_nodes(cache, info, wanted, pace.within(_SECONDS)).needed:
                yield Suggestion("addNodes", [name], new_nodes=count)
                return
