"""Running pods, cut into the pieces that the kubelet gave one affinity each."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from policies.admission.requests import Needs, PodRequests, Request, requests_of
from policies.admission.scope import least_widths
from policies.pods.demand import Demand
from policies.resources import CPU
from policies.topology import KubeletSettings, Layout, Policy


class Leftover(NamedTuple):
    """CPUs or devices of a pod's init containers that no later container needed."""

    container: str
    row: int
    amount: int
    beside: str | None  # the container whose zones they must be in, if there is one


class AffinityUnit(NamedTuple):
    """An app container or a sidecar; under scope `pod`, all of a pod's."""

    containers: tuple[Request, ...]
    counted: Needs
    memory: Needs
    width: int  # of its preferred masks; 0 if it has none
    leftovers: tuple[Leftover, ...] = ()  # those that are in its zones


@lru_cache(maxsize=1024)
def units_of(
    demand: Demand, layout: Layout, settings: KubeletSettings, kept: int = 0
) -> tuple[AffinityUnit, ...]:
    """`kept` is how much CPU the pod's init containers still hold, if more than they must."""

    def unit(containers: tuple[Request, ...], hinted: Request) -> AffinityUnit:
        widths = least_widths(hinted, layout)
        agreed = settings.policy.aligns or (
            settings.policy is Policy.BEST_EFFORT and len(widths) == 1
        )
        names = [each.name for each in containers]
        return AffinityUnit(
            containers,
            summed(each.counted for each in containers),
            summed(each.memory for each in containers),
            max(widths, default=0) if agreed else 0,
            tuple(each for each in leftovers if each.beside in names),
        )

    pod = requests_of(demand, layout, settings)
    leftovers = leftovers_of(pod, settings)
    if more := max(kept - sum(e.amount for e in leftovers if e.row == layout.row.get(CPU)), 0):
        leftovers.append(Leftover("", layout.row[CPU], more, None))
    lasting = tuple(each for each in pod.containers if not each.is_init)
    if settings.aligns_whole_pods:
        units = [unit(lasting, pod.whole)] if lasting else []
    else:
        units = [unit((each,), each) for each in lasting]
    # A leftover that nothing ties down had an affinity of its own.
    units += [AffinityUnit((), (), (), 0, (each,)) for each in leftovers if each.beside is None]
    return tuple(each for each in units if each.counted or each.memory or each.leftovers)


def leftovers_of(pod: PodRequests, settings: KubeletSettings) -> list[Leftover]:
    """Exact for devices. For CPUs it is the least: a container may pass over reusable ones."""
    held: dict[int, Leftover] = {}
    for request in pod.containers:
        for row, need in request.counted:
            before = held.get(row, Leftover("", row, 0, None))
            if request.is_init:
                beside = before.beside if before.amount else None
                held[row] = Leftover(request.name, row, max(before.amount, need), beside)
            elif need:
                amount = max(before.amount - need, 0)
                held[row] = before._replace(amount=amount, beside=request.name)
    leftovers = [each for each in held.values() if each.amount]
    lasting = [each.name for each in pod.containers if not each.is_init]
    if settings.aligns_whole_pods and lasting:
        return [each._replace(beside=each.beside or lasting[0]) for each in leftovers]
    return leftovers


def largest_first(units: list[AffinityUnit], layout: Layout) -> list[AffinityUnit]:
    def size(unit: AffinityUnit) -> tuple[int, float]:
        needs = unit.counted + unit.memory
        return unit.width, sum(n / (sum(layout.allocatable[row]) or 1) for row, n in needs)

    return sorted(units, key=size, reverse=True)


def summed(needs: Iterable[Needs]) -> Needs:
    totals: dict[int, int] = {}
    for each in needs:
        for row, amount in each:
            totals[row] = totals.get(row, 0) + amount
    return tuple(sorted([each for each in totals.items() if each[1] > 0]))
