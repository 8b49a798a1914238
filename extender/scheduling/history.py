"""Recent refusals, with their figures, for people to look at."""

from collections import Counter, deque
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from extender.ledger.cluster import Cluster
from extender.objects.pods import Pod
from policies.fit import Judge
from policies.refusal import Code, Refusal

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
    """Use it under the cluster's lock."""

    def __init__(self, cluster: Cluster) -> None:
        self.entries: deque[Entry] = deque(maxlen=_KEPT)
        self._cluster = cluster

    def add(self, pod: Pod, outcome: Outcome, node: str, refusal: Refusal, nodes: int = 1) -> None:
        self.entries.append(
            Entry(self._cluster.now(), pod.full_name, outcome, node, refusal, nodes)
        )

    def figures(self, judge: Judge, node: str, code: Code) -> Refusal:
        verdict = judge.verdict(self._cluster.views[node])
        return verdict if isinstance(verdict, Refusal) else Refusal(code)

    def refused_everywhere(
        self, pod: Pod, judge: Judge, refused: Mapping[str, Code], tally: Counter[Code]
    ) -> None:
        """One entry for each code."""
        examples = dict(zip(refused.values(), refused, strict=True))
        for code, node in examples.items():
            self.add(pod, Outcome.PENDING, node, self.figures(judge, node, code), tally[code])
