"""A pod's stay on a node. Times are when numafit learnt of each step, in seconds."""

import math
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from policies.placement import Placement
from policies.pods.demand import Demand

NEVER = math.inf
# A kubelet that has not answered by then is no longer expected to let later pods overtake.
ADMISSION_WINDOW = 30.0
# How far the watch of pods may trail that of NRTs.
_WATCH_LAG = 2.0


class Stay(NamedTuple):
    uid: str
    token: int  # the pod's share of the fingerprint
    demand: Demand
    created: float
    arrived: float  # booked, or first seen on the node
    booked: bool = False
    bound: float = NEVER
    admitted: float = NEVER
    initialised: float = NEVER
    leaving: float = NEVER  # from here on the kubelet may have freed what it holds
    gone: float = NEVER  # by now it has
    counted: bool = False  # whether the NRT shows the arrival
    # Identical pods that the kubelet may have admitted in either order form a cohort: its places
    # are known, but not who has which. None for a pod whose admission has not been followed.
    cohort: str | None = None
    recorded: Placement | None = None  # what an earlier process predicted
    recorded_sure: bool = False
    admitted_unseen: bool = False  # before this process knew of the pod

    @property
    def earliest(self) -> float:
        """The kubelet cannot have known of the pod before this."""
        return self.arrived if self.booked else self.arrived - _WATCH_LAG

    @property
    def departs(self) -> bool:
        return self.leaving < NEVER

    @property
    def settled(self) -> float:
        """From when on no later pod can be admitted before this one."""
        return max(self.arrived, min(self.admitted, self.gone, self.arrived + ADMISSION_WINDOW))

    @property
    def holder(self) -> Hashable:
        """The key to this pod's placement in a world."""
        return self.cohort or self.demand


def with_cohorts(stays: Iterable[Stay]) -> Iterator[Stay]:
    """The stays in order of arrival, each in a cohort."""
    latest: dict[Demand, tuple[str, float]] = {}
    for stay in sorted(stays, key=lambda each: each.arrived):
        cohort, open_until = latest.get(stay.demand, (stay.uid, -NEVER))
        cohort = stay.cohort or (cohort if stay.arrived <= open_until else stay.uid)
        latest[stay.demand] = cohort, max(open_until, stay.settled)
        yield stay if stay.cohort else stay._replace(cohort=cohort)
