"""Chooses further victims, where the scheduler's own would not free a usable zone."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

MAX_CANDIDATES = 32

Labels = tuple[tuple[str, str], ...]


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str]

    def holds(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("Exists", "DoesNotExist"):
            return (self.key in labels) == (self.operator == "Exists")
        return (labels.get(self.key) in self.values) == (self.operator == "In")


class DisruptionBudget(NamedTuple):
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    selector: tuple[Requirement, ...] | None  # None selects no pod; no requirement, every pod
    disruptions_allowed: int

    def covers(self, namespace: str, labels: Labels) -> bool:
        if namespace != self.namespace or self.selector is None:
            return False
        by_key = dict(labels)
        return all(requirement.holds(by_key) for requirement in self.selector)


class Victim(NamedTuple):
    uid: str
    priority: int
    started: float
    budgets: tuple[DisruptionBudget, ...]


def further_victims(
    chosen: Sequence[Victim],
    candidates: Sequence[Victim],
    fits_without: Callable[[Sequence[Victim]], bool],
) -> list[Victim] | None:
    """Few and unimportant pods whose eviction, with `chosen`, makes room; None if there are none.

    No pod is added that would overdraw a disruption budget.
    """

    def affordable(victim: Victim, others: Sequence[Victim]) -> bool:
        spent = Counter(budget for each in (*chosen, *others) for budget in each.budgets)
        return all(spent[budget] < budget.disruptions_allowed for budget in victim.budgets)

    ranked = sorted(candidates, key=lambda each: (each.priority, -each.started))
    ranked = [each for each in ranked if affordable(each, ())][:MAX_CANDIDATES]
    # One that completes the zone of the chosen comes before several that empty another zone.
    for victim in ranked:
        if fits_without([*chosen, victim]):
            return [victim]
    added: list[Victim] = []
    for victim in ranked:
        if affordable(victim, added):
            added.append(victim)
            if len(added) > 1 and fits_without([*chosen, *added]):
                break
    else:
        return None
    for victim in added[-2::-1]:
        if fits_without([*chosen, *(each for each in added if each is not victim)]):
            added.remove(victim)
    return added
