"""A pod's coming and going on one node. Times are when numafit learnt of each step, in seconds."""

import math
from typing import NamedTuple

from policies.placement import Placement
from policies.pods.demand import Demand

NEVER = math.inf
# A kubelet that has not answered by then is no longer expected to let later events overtake.
ADMISSION_WINDOW = 30.0
# A kubelet frees what a pod held before it reports the pod's end: this much before as a rule,
_USUAL_REPORT_LAG = 0.05
# and at most this much.
LONGEST_REPORT_LAG = 2.0
_RARELY = 0.05


class PodLifecycle(NamedTuple):
    uid: str
    token: int  # the pod's share of the fingerprint
    demand: Demand
    # Identical pods that the kubelet may have admitted in either order share a slot group. A
    # state knows the group's placements, but not who has which, so any of them frees one slot.
    group: str
    created: float  # this and the next are by the API server's clock, in whole seconds
    scheduled: float | None
    arrived: float  # assumed, or first seen on the node
    assumed: bool = False
    listed: bool = False  # admitted before this process knew of it
    may_finish: bool = False  # whether its containers can exit for good
    recorded: Placement | None = None  # what was predicted when it was bound
    recorded_sure: bool = False
    bound: float = NEVER  # when the watch showed it on the node
    admitted: float = NEVER  # when the kubelet answered, with a refusal too
    refused: bool = False
    initialised: float = NEVER
    terminating: float = NEVER
    gone: float = NEVER

    @property
    def answered(self) -> float:
        """By when the kubelet has dealt with the pod, or is taken to have."""
        return min(self.admitted, self.gone, self.arrived + ADMISSION_WINDOW)


class Event(NamedTuple):
    uid: str
    departs: bool = False


def chance_admitted_first(later: PodLifecycle, pod: PodLifecycle, now: float) -> float:
    """That the kubelet admitted `later` before `pod`, against the order of their Bindings."""
    if pod.listed or later.arrived >= pod.answered:
        return 0.0
    # Pods that reach the kubelet together go by creation time. That takes a kubelet that lags.
    if later.bound < NEVER and later.created > pod.created:
        return 0.0
    lags = min(pod.answered, now) - pod.arrived > LONGEST_REPORT_LAG
    return 0.5 if lags else _RARELY


def chance_freed_first(leaver: PodLifecycle, pod: PodLifecycle, now: float) -> float:
    """That the kubelet freed what `leaver` held before it admitted `pod`, which was bound first."""
    if pod.listed:
        return 0.0
    answered = min(pod.answered, now)
    chance = _RARELY if leaver.terminating <= answered else 0.0
    if leaver.gone < answered + LONGEST_REPORT_LAG:
        # The odds are even for an end that is reported just after the middle of the admission.
        bound = min(pod.bound, answered)
        even = (answered - bound) / 2 + _USUAL_REPORT_LAG
        chance = max(chance, 1 / (1 + (max(leaver.gone - bound, 0) / even) ** 2))
    return min(chance, 1 - 2 * _RARELY)
