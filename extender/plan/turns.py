"""A pod that must be near another can be placed only after it, along a chain of any length."""

from collections import defaultdict
from collections.abc import Iterable

from extender.plan.cluster import ClusterCopy, PodKind
from policies.planning.apart import Apart


def turns(copy: ClusterCopy, kinds: Iterable[PodKind]) -> dict[PodKind, int]:
    """A kind's turn is later than its partners', unless they need it too."""
    waiting = _partners(kinds)
    result, turn = dict[PodKind, int](), 0

    def has_node(kind: PodKind) -> bool:
        return any(copy.nodes_for(kind))

    def is_ready(kind: PodKind) -> bool:
        return result.keys() >= waiting[kind] or (_can_be_first(kind) and has_node(kind))

    def can_start_ring(kind: PodKind) -> bool:
        return not result.keys().isdisjoint(waiting[kind]) or has_node(kind)

    while waiting:
        ready = [*filter(is_ready, waiting)] or [*filter(can_start_ring, waiting)] or [*waiting]
        for kind in ready:
            result[kind] = turn
            del waiting[kind]
        turn += 1
    return result


def is_best_order(kinds: Iterable[PodKind]) -> bool:
    """False if the affinities might let more pods in, were they to come in another order."""
    partners = _partners(kinds)
    place = {kind: index for index, kind in enumerate(partners)}
    return not any(
        _can_be_first(kind) or place[partner] > place[kind]
        for kind in partners
        for partner in partners[kind]
    )


def _partners(kinds: Iterable[PodKind]) -> dict[PodKind, set[PodKind]]:
    """For each kind, the others whose pods can open a node to it."""
    distinct, givers = dict.fromkeys(kinds), defaultdict[Apart, list[PodKind]](list)
    for kind in distinct:
        for each in kind.ties.gives:
            givers[each].append(kind)
    return {
        kind: {
            other
            for need in kind.ties.needs
            for other in givers[need]
            # Of pods that all need one another by the same terms, any will do as the first.
            if not (other.ties.needs == kind.ties.needs and _can_be_first(kind))
        }
        for kind in distinct
    }


def _can_be_first(kind: PodKind) -> bool:
    return all(each in kind.ties.gives for each in kind.ties.needs)
