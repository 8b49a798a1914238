"""Chooses the fewest pods to evict from a node, and of those the least important."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import combinations_with_replacement, islice
from typing import NamedTuple, TypeVar

from policies.budgets import DisruptionBudget

_MAX_TRIES = 300
_MAX_LISTED = 3000  # sets of one size

_Pod = TypeVar("_Pod")


class Victim(NamedTuple):
    uid: str
    priority: int
    started: float
    budgets: tuple[DisruptionBudget, ...]
    frees: Hashable  # equal for pods whose eviction frees the same
    size: tuple[int, ...]  # lower for a larger pod


Victims = Sequence[Victim]


def cost(victims: Victims) -> tuple[float, ...]:
    """As in the scheduler, the younger of two pods is the less important."""
    priorities = [each.priority for each in victims]
    age = -sum(each.started for each in victims)
    return len(victims), max(priorities, default=0), sum(priorities), age


def fewest_victims(
    candidates: Victims, fits_without: Callable[[Victims], bool], chosen: Victims = ()
) -> list[Victim] | None:
    """None if no set makes room. None overdraws a disruption budget, with those already `chosen`.

    Sets are tried in order of their cost. Where there are too many, the answer is a set from
    which no pod can be spared.
    """

    def is_affordable(victims: Victims) -> bool:
        spent = Counter(budget for each in (*chosen, *victims) for budget in each.budgets)
        return all(spent[b] <= b.disruptions_allowed for each in victims for b in each.budgets)

    ranked = sorted((e for e in candidates if is_affordable([e])), key=lambda e: cost([e]))
    if not (ranked and fits_without(ranked)):
        return None
    for victims in islice(filter(is_affordable, _cheapest_first(ranked)), _MAX_TRIES):
        if fits_without(victims):
            return victims
    # The most important are spared first, or the smallest. Protected pods come before both.
    orders = (ranked[::-1], sorted(ranked, key=lambda each: each.size)[::-1])
    found = (_reprieve(sorted(each, key=lambda e: not e.budgets), fits_without) for each in orders)
    return min(filter(is_affordable, found), key=cost, default=None)


def _cheapest_first(ranked: Victims) -> Iterator[list[Victim]]:
    alike: dict[Hashable, list[Victim]] = defaultdict(list)
    for each in ranked:
        alike[each.frees, each.budgets].append(each)
    for size in range(1, len(ranked) + 1):
        sets, are_all = sets_of(list(alike.values()), size)
        yield from sorted(sets, key=cost)
        if not are_all:
            return


def sets_of(kinds: Sequence[Sequence[_Pod]], size: int) -> tuple[list[list[_Pod]], bool]:
    """Of alike pods, only the first are taken. Also says whether these are all such sets."""
    choices = list(islice(combinations_with_replacement(range(len(kinds)), size), _MAX_LISTED))
    sets = (
        [pod for kind, n in Counter(each).items() for pod in kinds[kind][:n]] for each in choices
    )
    return [each for each in sets if len(each) == size], len(choices) < _MAX_LISTED


def _reprieve(victims: list[Victim], fits_without: Callable[[Victims], bool]) -> list[Victim]:
    for victim in victims[:]:
        if fits_without(rest := [each for each in victims if each is not victim]):
            victims = rest
    return victims
