"""A node's use less its pods', from several looks at metrics.k8s.io.

The API drops a pod as soon as it ends and lists one some time after it starts, while the node's
figure holds both. A pod that is created and deleted between two looks leaves no trace at all.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from extender.recommender.differences import Difference, Unseen
from extender.recommender.summaries import latest_level, usual_level
from extender.recommender.usage import Sample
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


def system_use(looks: Sequence[Look], resource: str, capacity: int, now: float) -> Sample:
    names = {name for look in looks for name in look.steady}
    usual_slopes = {
        name: median_low(slopes) for name in names if (slopes := _slopes(looks, name, resource))
    }
    differences = [_difference(looks, index, resource, usual_slopes) for index in range(len(looks))]
    unseen = [each for each in differences if each.unseen is Unseen.LIKELY]
    if unseen and max(each.least for each in unseen) > 2 * min(each.most for each in unseen):
        # Such pods are large, and the looks are too few to count on one without any.
        differences = [d._replace(unseen=Unseen.MANY) if d in unseen else d for d in differences]
    # A look's CPU is a mean over seconds only.
    level = usual_level if resource == CPU else latest_level
    sample = level(differences, resource, capacity, now)
    # Nothing counts the pods that start, so others like them may be in no look at all.
    return sample._replace(rough=True) if unseen else sample


def _difference(
    looks: Sequence[Look], index: int, resource: str, usual_slopes: Mapping[str, float]
) -> Difference:
    look = looks[index]
    rest = look.node.of(resource) - math.fsum(use.of(resource) for use in look.steady.values())
    drifts = []
    for name, use in look.steady.items():
        slopes = _slopes(looks[max(0, index - 1) : index + 2], name, resource)
        # With no other look, it may have begun to fill a minute ago, and grown since its sample.
        filling = use.memory / 60 if resource != CPU and use.at < look.node.at else 0
        # A pod that usually varies may be alike in two looks by chance.
        slope = max([*slopes, usual_slopes.get(name, filling)])
        # More than the mean slope: a change seldom takes all the time between two looks.
        drifts.append(4 * slope * abs(use.at - look.node.at))
    sizes = [
        max((each.steady[name].of(resource) for each in looks if name in each.steady), default=None)
        for name in look.changing | look.deleted
    ]
    # A pod of known size may have run all through the sample, or not at all.
    half = sum(filter(None, sizes)) / 2
    unseen = Unseen.LIKELY if None in sizes else Unseen.POSSIBLE
    return Difference(look.node.at, look.node.at, rest - half, math.hypot(*drifts, half), unseen)


def _slopes(looks: Sequence[Look], name: str, resource: str) -> list[float]:
    uses = pairwise(each.steady[name] for each in looks if name in each.steady)
    return [abs((b.of(resource) - a.of(resource)) / (b.at - a.at)) for a, b in uses if a.at != b.at]
