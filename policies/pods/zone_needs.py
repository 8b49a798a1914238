"""The least that one NUMA zone must have free for a pod, under `single-numa-node`."""

from fractions import Fraction

from policies.pods.demand import pinned_amounts
from policies.pods.spec import ContainerSpec, PodSpec, Quantities
from policies.pods.sums import Peak, peaks
from policies.quantity import from_amount
from policies.topology import Scope


def zone_needs(pod: PodSpec, scope: Scope) -> dict[str, Peak]:
    """For each aligned resource of a defaulted pod, the need and the containers that set it.

    At container scope the containers may go to different zones, so the largest one decides.
    """

    def pinned(container: ContainerSpec) -> Quantities:
        amounts = pinned_amounts(pod, container)
        return {name: from_amount(name, amount) for name, amount in amounts if amount}

    if scope is Scope.POD:
        return dict(sorted(peaks(pod.containers, pinned).items()))
    largest: dict[str, Peak] = {}
    for container in pod.containers:
        for resource, amount in pinned(container).items():
            if amount > largest.get(resource, Peak(Fraction(0), ())).total:
                largest[resource] = Peak(amount, (container,))
    return dict(sorted(largest.items()))
