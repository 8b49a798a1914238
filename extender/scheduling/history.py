"""Recent refusals, with their figures, for people to look at."""

from collections import Counter, deque
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.objects.pods import Pod
from policies.fit import Judge, NodeView
from policies.refusal import Code, Refusal
from policies.zones.estimate import LONGEST_HOLD

_KEPT = 100


class Outcome(StrEnum):
    PENDING = "left pending"
    VETOED = "vetoed at bind"
    OBSERVED = "would have been refused"
    KUBELET = "refused by the kubelet"


class Entry(NamedTuple):
    time: float
    pod: str
    outcome: Outcome
    node: str  # one of the nodes that refused in this way
    refusal: Refusal
    nodes: int = 1  # how many did


class History:
    """Safe to use from any thread, since a deque's `append` and `copy` are."""

    def __init__(self, cache: Cache) -> None:
        self._entries: deque[Entry] = deque(maxlen=_KEPT)
        self._cache = cache

    def entries(self) -> deque[Entry]:
        return self._entries.copy()

    def add(self, pod: Pod, outcome: Outcome, node: str, refusal: Refusal, nodes: int = 1) -> None:
        self._entries.append(Entry(self._cache.now(), pod.full_name, outcome, node, refusal, nodes))

    def refused_everywhere(
        self, pod: Pod, judge: Judge, refused: Mapping[str, Code], tally: Counter[Code]
    ) -> None:
        """One entry for each code."""
        examples = dict(zip(refused.values(), refused, strict=True))
        for code, node in examples.items():
            refusal = figures(judge, self._cache.view(node), code)
            self.add(pod, Outcome.PENDING, node, refusal, tally[code])


def figures(judge: Judge, view: NodeView | None, code: Code) -> Refusal:
    """The bare code if the node has changed since, or has no figures to give."""
    has_figures = view and code is not Code.UNREADABLE_TOPOLOGY
    verdict = judge.verdict(view, waited=LONGEST_HOLD) if view and has_figures else None
    return verdict if isinstance(verdict, Refusal) and verdict.code is code else Refusal(code)
