"""Cuts the nodes that pass down to the best few, which spares the scheduler scoring them all."""

from collections.abc import Iterator
from itertools import islice

from extender.cache.cache import Cache
from extender.config.model import AUTO, Config
from extender.objects.pods import Pod
from policies.scoring import MAX_SCORE

# Enough for the scheduler's default scores, such as the spread of replicas, to have a choice.
BEST_FEW = 8


def most_nodes(config: Config, pod: Pod) -> int:
    """How many nodes `/filter` returns for this pod; 0 for all that fit."""
    if pod.traits.group:
        return 1
    if config.shortlist == AUTO:
        return 0 if pod.rules.has_preferences else BEST_FEW
    return int(config.shortlist)


def best_of(cache: Cache, pod: Pod, names: list[str], scores: bytearray, most: int) -> list[str]:
    """Nodes in observe mode all stay, since there numafit changes nothing."""
    is_auto = cache.config.shortlist == AUTO and not pod.traits.group
    # Equal nodes take turns, as they do in the scheduler.
    start = hash(pod.uid) % len(names) if is_auto else 0
    order = _best_first(scores, start)
    kept = [names[index] for index in islice(order, most)]
    if is_auto and any(e and e.node and e.node.is_avoided for e in map(cache.node, kept)):
        return names
    if cache.config.observes_anywhere:
        views = filter(None, (cache.view(names[index]) for index in order))
        kept += [view.name for view in views if not view.enforced]
    return kept


def _best_first(scores: bytearray, start: int) -> Iterator[int]:
    """Indices, and among equals from `start` on. To sort them all would cost more than judging."""
    turned = scores[start:] + scores[:start]
    for score in range(MAX_SCORE, -1, -1):
        index = -1
        while (index := turned.find(score, index + 1)) >= 0:
            yield (start + index) % len(scores)
