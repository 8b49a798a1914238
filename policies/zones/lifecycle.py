"""A pod's coming and going on one node. Times are when numafit learnt of each step, in seconds."""

import math
from collections.abc import Iterable, Mapping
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
# It frees a pod at its next look at the runtime after the containers have exited, and no sooner.
_CLEAN_UP = 0.5
_RELIST_PERIOD = 1.0  # between two such looks
# Chances, in round figures as real kubelets gave them.
_MORE_OFTEN_THAN_NOT, _SOMETIMES, _RARELY = 0.65, 0.2, 0.02
_KEPT_INIT_CPUS = 0.05  # where no pod is known to have left meanwhile


class PodLifecycle(NamedTuple):
    uid: str
    token: int  # the pod's share of the fingerprint
    demand: Demand
    created: float  # this and the next are by the API server's clock, in whole seconds
    scheduled: float | None
    arrived: float  # assumed, or first seen on the node
    static_uid: str = ""
    assumed: bool = False
    listed: bool = False  # admitted before this process knew of it
    recorded: Placement | None = None  # what was predicted when it was bound
    recorded_sure: bool = False
    bound: float = NEVER  # when the watch showed it on the node
    admitted: float = NEVER  # when the kubelet answered, with a refusal too
    refused: bool = False
    failure: str = ""  # the kubelet's reason
    may_lack_cpus: bool = False  # as the cause of that
    resized_from: tuple[Demand, ...] = ()
    initialised: float = NEVER
    terminating: float = NEVER
    exited: float = NEVER  # when its containers had, for good
    gone: float = NEVER
    is_forced: bool = False  # seen to be removed from the API server before its kubelet ended it

    @property
    def leaving(self) -> float:
        """From when on the kubelet may have freed what it holds."""
        if self.terminating == self.exited == NEVER:
            return self.gone
        return min(self.terminating, self.exited + _CLEAN_UP, self.gone)

    @property
    def answered(self) -> float:
        """By when the kubelet has dealt with the pod, or is taken to have."""
        return min(self.admitted, self.gone, self.bound + ADMISSION_WINDOW)


Pods = Mapping[str, PodLifecycle]  # by UID


class Event(NamedTuple):
    uid: str
    departs: bool = False


def chance_admitted_first(later: PodLifecycle, pod: PodLifecycle, now: float) -> float:
    """That the kubelet admitted `later` before `pod`, against the order of their Bindings."""
    # Pods that reach the kubelet together go by creation time. That takes a kubelet that lags.
    # Only the watch's times are compared, so that a watch that lags is not taken for one.
    if pod.listed or later.bound >= pod.answered or later.created > pod.created:
        return 0.0
    lags = min(pod.answered, now) - pod.bound > LONGEST_REPORT_LAG
    if lags and later.created < pod.created:
        return 1 - _MORE_OFTEN_THAN_NOT
    return _SOMETIMES if lags else _RARELY


def chance_freed_first(leaver: PodLifecycle, pod: PodLifecycle, now: float) -> float:
    """That the kubelet freed what `leaver` held before it admitted `pod`, which was bound first."""
    answered = min(pod.answered, now)
    # The kubelet hears of a Binding and of a deletion in their order, however late it reports.
    if leaver.is_forced and leaver.exited > answered and not pod.listed:
        # A finalizer, such as a Job's, delays the removal while the kubelet already ends the pod.
        is_delayed = leaver.terminating <= pod.bound and leaver.gone < answered + LONGEST_REPORT_LAG
        if leaver.terminating + _CLEAN_UP <= pod.bound:
            return _SOMETIMES if is_delayed else 0.0
        if leaver.gone > answered:
            return _RARELY if is_delayed else 0.0
        # Of what reaches it in one batch, it takes removals first.
        return _SOMETIMES if leaver.gone - pod.bound < _USUAL_REPORT_LAG else _RARELY
    if pod.bound < leaver.terminating == leaver.leaving <= answered and not pod.listed:
        return _RARELY
    # It reports an end and an admission through one queue, so as a rule they keep the true order.
    late = leaver.gone - answered
    if late <= 0:
        return _MORE_OFTEN_THAN_NOT
    if leaver.terminating <= answered and not pod.listed:
        return _SOMETIMES if late < LONGEST_REPORT_LAG else _RARELY
    if leaver.exited + _RELIST_PERIOD <= pod.bound and late < LONGEST_REPORT_LAG:
        return max(_chance_of_lag(late, pod), _RARELY)  # its end is overdue
    return _chance_of_lag(late, pod)


def chance_init_cpus_kept(pod: PodLifecycle, leavers: Iterable[PodLifecycle], now: float) -> float:
    """That `pod` did not reuse them as predicted, as when another leaves between its containers."""
    later = (each for each in leavers if pod.bound < each.gone)
    met = max((chance_freed_first(each, pod, now) for each in later), default=0)
    return _KEPT_INIT_CPUS + met / 2


def chance_misreported(starter: PodLifecycle, pod: PodLifecycle, now: float) -> float:
    """That the end of `starter`'s init containers and `pod`'s admission were seen out of order.

    That end must have been seen after `pod`'s Binding.
    """
    late = starter.initialised - min(pod.answered, now)
    return _chance_of_lag(late, pod) if late > 0 else _SOMETIMES


def _chance_of_lag(late: float, pod: PodLifecycle) -> float:
    """That the kubelet did first what it reported so much later than `pod`'s admission."""
    if late >= LONGEST_REPORT_LAG:
        return 0.0
    # The time that it took to answer shows how slow its reports are just now.
    usual = max(_USUAL_REPORT_LAG, (pod.answered - pod.bound) / 2)
    return 0.5 / (1 + late / usual) ** 2
