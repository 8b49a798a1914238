"""Which pods may be evicted in order to run elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.objects.node_rules import CORDON
from extender.objects.pods import Pod
from extender.scheduling.victims import is_alone
from policies.budgets import DisruptionBudget


class Move(NamedTuple):
    pod: Pod  # on the node that it leaves
    to: str


class Stays(StrEnum):
    SYSTEM = "it is static, system-critical or of a DaemonSet"
    NO_CONTROLLER = "no controller would recreate it"
    RUNS_TO_END = "it runs to completion, so it would lose its work and might not be recreated"
    GANG = "it is a member of a gang"
    ANNOTATED = "it is annotated not to be evicted"
    UNCHECKED = "it is tied to volumes, DRA claims or topology spread, which cannot be checked"
    TOLERATES = "it tolerates a cordon, so it could come straight back"
    BYPASSES = "its scheduler does not seem to ask numafit"
    BUDGET = "its PodDisruptionBudget does not allow so many evictions"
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

    def blocked(self, pods: Iterable[Pod], stranded: Collection[Pod]) -> list[Pod]:
        """Those that a drain may wait for. A stranded pod never gives its budget back."""
        spent = Counter(budget for pod in stranded for budget in self.of(pod))
        uids = {pod.uid for pod in stranded}
        return [
            pod
            for pod in pods
            if not self.allow([pod])
            or any(spent[e] - (pod.uid in uids) >= e.disruptions_allowed for e in self.of(pod))
        ]


def numafits_schedulers(cache: Cache) -> set[str]:
    """Those that pods show to have asked numafit."""
    return {e.traits.scheduler for e in cache.pods() if e.record or e.progress.refused_by_numafit}


def bypasses(pod: Pod, schedulers: Collection[str]) -> bool:
    name = pod.traits.scheduler
    return bool(name and schedulers) and name not in schedulers and pod.demand.pins_anything


def runs_to_end(pod: Pod) -> bool:
    return pod.traits.runs_to_end or (pod.controller is not None and pod.controller.kind == "Job")


def why_it_stays(pod: Pod, schedulers: Collection[str]) -> Stays | None:
    """Whatever the budgets and the room."""
    reasons = (
        (pod.traits.exempt or pod.traits.is_per_node, Stays.SYSTEM),
        (pod.controller is None, Stays.NO_CONTROLLER),
        (not is_alone(pod), Stays.GANG),
        (runs_to_end(pod), Stays.RUNS_TO_END),
        (not pod.traits.may_move, Stays.ANNOTATED),
        (pod.rules.unchecked or pod.device_claims, Stays.UNCHECKED),
        (not pod.rules.nodes.untolerated([CORDON]), Stays.TOLERATES),
        (bypasses(pod, schedulers), Stays.BYPASSES),
    )
    return next((reason for applies, reason in reasons if applies), None)
