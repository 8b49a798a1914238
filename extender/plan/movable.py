"""Which pods may be evicted in order to run elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.objects.pods import Pod
from extender.scheduling.victims import is_alone
from policies.budgets import DisruptionBudget


class Move(NamedTuple):
    pod: Pod  # on the node that it leaves
    to: str


class Stays(StrEnum):
    SYSTEM = "static, system-critical or of a DaemonSet"
    NO_CONTROLLER = "no controller would recreate it"
    GANG = "a member of a gang"
    ANNOTATED = "annotated not to be evicted"
    UNCHECKED = "tied to volumes, DRA claims or topology spread, which cannot be checked"
    BUDGET = "its PodDisruptionBudget allows no eviction"
    NO_ROOM = "no other node has room for it"


class Budgets:
    def __init__(self, cache: Cache) -> None:
        self._by_namespace: dict[str, list[DisruptionBudget]] = defaultdict(list)
        for each in cache.budgets().values():
            self._by_namespace[each.namespace].append(each)
        self._covering: dict[str, tuple[DisruptionBudget, ...]] = {}  # by UID

    def of(self, pod: Pod) -> tuple[DisruptionBudget, ...]:
        if pod.uid not in self._covering:
            namespace = pod.traits.namespace
            budgets = self._by_namespace.get(namespace, ())
            self._covering[pod.uid] = tuple(e for e in budgets if e.covers(namespace, pod.labels))
        return self._covering[pod.uid]

    def allow(self, pods: Iterable[Pod]) -> bool:
        """All at once. The Eviction API refuses any pod that two budgets cover."""
        covering = list(map(self.of, pods))
        spent = Counter(budget for each in covering for budget in each)
        return all(len(each) < 2 for each in covering) and all(
            count <= budget.disruptions_allowed for budget, count in spent.items()
        )


def why_it_stays(pod: Pod) -> Stays | None:
    """Whatever the budgets and the room."""
    reasons = (
        (pod.traits.exempt or pod.traits.is_per_node, Stays.SYSTEM),
        (pod.controller is None, Stays.NO_CONTROLLER),
        (not is_alone(pod), Stays.GANG),
        (not pod.traits.may_move, Stays.ANNOTATED),
        (pod.rules.unchecked or pod.device_claims, Stays.UNCHECKED),
    )
    return next((reason for applies, reason in reasons if applies), None)
