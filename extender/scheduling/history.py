"""Recent refusals, for people to look at. Their figures are worked out when someone does."""

from collections import Counter, deque
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.objects.pods import Pod
from policies.fit import Judge, NodeView, Shape
from policies.refusal import Code

_KEPT = 100


class Outcome(StrEnum):
    PENDING = "left pending"
    VETOED = "vetoed at bind"
    OBSERVED = "would have been refused"
    KUBELET = "refused by the kubelet"


class Entry(NamedTuple):
    time: float
    pod: str
    shape: Shape
    outcome: Outcome
    node: str  # one of the nodes that refused in this way
    code: Code
    view: NodeView | None  # that node at the time, if the verdict is numafit's
    nodes: int = 1  # how many did


class History:
    """Safe to use from any thread, since a deque's `append` and `copy` are."""

    def __init__(self, cache: Cache) -> None:
        self._entries: deque[Entry] = deque(maxlen=_KEPT)
        self._cache = cache

    def entries(self) -> deque[Entry]:
        return self._entries.copy()

    def add(
        self, pod: Pod, outcome: Outcome, node: str, code: Code, view: NodeView | None = None
    ) -> None:
        now, shape = self._cache.now(), self._cache.shape_of(pod)
        self._entries.append(Entry(now, pod.full_name, shape, outcome, node, code, view))

    def refused_everywhere(
        self, pod: Pod, judge: Judge, refused: Mapping[str, Code], tally: Counter[Code]
    ) -> None:
        """One entry for each code."""
        cache, first = self._cache, (self._cache.now(), pod.full_name, judge.shape, Outcome.PENDING)
        for code, node in dict(zip(refused.values(), refused, strict=True)).items():
            self._entries.append(Entry(*first, node, code, cache.view(node), tally[code]))
