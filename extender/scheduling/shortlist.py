"""Cuts the nodes that pass down to the best few, which spares the scheduler scoring them all."""

from collections.abc import Sequence

from extender.cache.cache import Cache
from extender.config.model import AUTO, Config
from extender.objects.pods import Pod
from extender.scheduling.slots import pick

# Enough for the scheduler's default scores, such as the spread of replicas, to have a choice.
BEST_FEW = 8


def most_nodes(config: Config, pod: Pod) -> int:
    """How many nodes `/filter` returns for this pod; 0 for all that fit."""
    if pod.traits.group:
        return 1
    if config.shortlist == AUTO:
        return 0 if pod.rules.has_preferences else BEST_FEW
    return int(config.shortlist)


def best_of(
    cache: Cache, pod: Pod, names: list[str], scores: Sequence[int], most: int
) -> list[str]:
    """Nodes in observe mode all stay, since there numafit changes nothing."""
    is_auto = cache.config.shortlist == AUTO and not pod.traits.group
    # Equal nodes take turns, as they do in the scheduler.
    start = hash(pod.uid) % len(names) if is_auto else 0
    order = [*range(start, len(names)), *range(start)]
    order.sort(key=scores.__getitem__, reverse=True)
    kept = list(pick(names, order[:most]))
    if is_auto and any(e and e.node and e.node.is_avoided for e in map(cache.node, kept)):
        return names
    if cache.config.observes_anywhere:
        views = filter(None, map(cache.view, pick(names, order[most:])))
        kept += [view.name for view in views if not view.enforced]
    return kept
