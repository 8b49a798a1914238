"""The running pods, cut into the pieces that the kubelet gave one affinity each."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from policies.admission.requests import Needs, PodRequests, Request
from policies.admission.scope import least_widths
from policies.topology import KubeletSettings, Layout, Policy, Scope


class Tenant(NamedTuple):
    """An app container or a sidecar; under scope `pod`, all of a pod's."""

    pod: int
    containers: tuple[Request, ...]
    counted: Needs
    memory: Needs
    width: int  # of its preferred masks; 0 if it has none
    leaves: Needs = ()  # the leftovers that are in its zones


class Leftover(NamedTuple):
    """CPUs or devices of a pod's init containers that no later container needed."""

    pod: int
    container: str
    row: int
    amount: int
    beside: str | None  # the container whose zones they must be in, if there is one


def tenants_of(
    pods: Sequence[PodRequests], layout: Layout, settings: KubeletSettings
) -> list[Tenant]:
    def tenant(pod: int, containers: tuple[Request, ...], hinted: Request) -> Tenant:
        widths = least_widths(hinted, layout)
        strict = settings.policy in (Policy.RESTRICTED, Policy.SINGLE_NUMA_NODE)
        agreed = strict or (settings.policy is Policy.BEST_EFFORT and len(widths) == 1)
        return Tenant(
            pod,
            containers,
            summed(each.counted for each in containers),
            summed(each.memory for each in containers),
            max(widths, default=0) if agreed else 0,
        )

    tenants = []
    for index, pod in enumerate(pods):
        lasting = tuple(each for each in pod.containers if not each.is_init)
        if shares_affinity(settings):
            tenants.append(tenant(index, lasting, pod.whole))
        else:
            tenants += [tenant(index, (each,), each) for each in lasting]
    return [each for each in tenants if each.counted or each.memory]


def shares_affinity(settings: KubeletSettings) -> bool:
    return settings.scope is Scope.POD and settings.policy is not Policy.NONE


def summed(needs: Iterable[Needs]) -> Needs:
    totals: Counter[int] = Counter()
    for each in needs:
        for row, amount in each:
            totals[row] += amount
    return tuple(sorted((+totals).items()))


def leftovers_of(index: int, pod: PodRequests, settings: KubeletSettings) -> list[Leftover]:
    """Exact for devices. For CPUs it is the least: a container may pass over reusable ones."""
    held: dict[int, Leftover] = {}
    for request in pod.containers:
        for row, need in request.counted:
            before = held.get(row, Leftover(index, "", row, 0, None))
            if request.is_init:
                beside = before.beside if before.amount else None
                held[row] = Leftover(index, request.name, row, max(before.amount, need), beside)
            elif need:
                held[row] = before._replace(
                    amount=max(before.amount - need, 0), beside=request.name
                )
    leftovers = [each for each in held.values() if each.amount]
    lasting = [each.name for each in pod.containers if not each.is_init]
    if shares_affinity(settings) and lasting:
        return [each._replace(beside=each.beside or lasting[0]) for each in leftovers]
    return leftovers
