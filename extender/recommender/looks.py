"""One node's system use, from several looks at metrics.k8s.io.

The API drops a pod as soon as it ends and lists one some time after it starts, while the node's
figure holds both. A pod that is created and deleted between two looks leaves no trace at all.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from extender.recommender.bounds import Bounds, sustained
from policies.resources import CPU


class Use(NamedTuple):
    cpu: float  # millicores
    memory: float
    at: float

    def of(self, resource: str) -> float:
        return self.cpu if resource == CPU else self.memory


class Look(NamedTuple):
    node: Use
    steady: Mapping[str, Use]  # the pods that ran all through the node's sample
    changing: frozenset[str]  # those that may have run in a part of it
    deleted: frozenset[str]  # since the look before; they may have, too


def system_use(looks: Sequence[Look], resource: str) -> Bounds:
    readings = [_reading(looks, index, resource) for index in range(len(looks))]
    # A pod whose use has just fallen can outweigh the node. Such a look bounds nothing.
    return sustained([each for each in readings if each.high >= 0] or readings).settled()


def _reading(looks: Sequence[Look], index: int, resource: str) -> Bounds:
    look = looks[index]
    rest = look.node.of(resource) - math.fsum(use.of(resource) for use in look.steady.values())
    neighbours = [*looks[max(0, index - 1) : index], *looks[index + 1 : index + 2]]
    drifts = []
    for name, use in look.steady.items():
        slopes = [
            abs((other.of(resource) - use.of(resource)) / (other.at - use.at))
            for each in neighbours
            if (other := each.steady.get(name)) and other.at != use.at
        ]
        # Twice the mean slope, because a change seldom takes all the time between two looks.
        drifts.append(2 * max(slopes, default=0) * abs(use.at - look.node.at))
    changing = sum(
        max(
            (each.steady[name].of(resource) for each in looks if name in each.steady),
            default=math.inf,
        )
        for name in look.changing | look.deleted
    )
    drift = math.hypot(*drifts)
    return Bounds(rest - drift - changing, rest + drift)
