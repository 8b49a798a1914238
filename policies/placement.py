"""Where the kubelet puts an admitted pod."""

from collections.abc import Iterable
from typing import NamedTuple


class Grant(NamedTuple):
    container: str
    resource: str
    zone: int  # the zone's id
    amount: int  # memory lists every zone of its mask, even those that it takes 0 from


class Placement(NamedTuple):
    lasting: tuple[Grant, ...] = ()  # of app containers and sidecars: what an NRT shows
    init: tuple[Grant, ...] = ()  # of init containers, overlapping with those that reuse them
    lingering: tuple[Grant, ...] = ()  # init CPUs and devices nobody reused: held to the pod's end
    startup: tuple[Grant, ...] = ()  # init memory nobody reused: held until the pod is initialised
    aligned: bool = True  # whether every container got the narrowest zones that could ever hold it

    @property
    def grants(self) -> tuple[Grant, ...]:
        return self.init + self.lasting

    @property
    def zones(self) -> tuple[int, ...]:
        """Those of the running containers."""
        return tuple(sorted({grant.zone for grant in self.lasting}))


def amount_of(resource: str, grants: Iterable[Grant]) -> int:
    return sum(each.amount for each in grants if each.resource == resource)
