"""A pod's effective request, as the scheduler computes it."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import NamedTuple

from policies.pods.spec import ContainerSpec, PodSpec, Quantities, Role

_ZERO = Fraction(0)


class Peak(NamedTuple):
    """The most that containers need at one time, and those that need it then."""

    total: Fraction
    containers: tuple[ContainerSpec, ...]


class Request(NamedTuple):
    """One resource's effective request, with the parts that set it."""

    peak: Peak
    pod_level: Fraction | None
    overhead: Fraction

    @property
    def total(self) -> Fraction:
        own = self.peak.total if self.pod_level is None else self.pod_level
        return own + self.overhead if self.overhead else own


def peaks(
    containers: Iterable[ContainerSpec], amounts: Callable[[ContainerSpec], Quantities]
) -> dict[str, Peak]:
    """An init container runs beside the sidecars before it; all others run together."""
    lasting: dict[str, Peak] = {}
    highest: dict[str, Peak] = {}
    for container in containers:
        for resource, amount in amounts(container).items():
            total, others = lasting.get(resource, (_ZERO, ()))
            now = Peak(
                total + amount if others else amount, (*others, container) if amount else others
            )
            if container.role is not Role.INIT:
                lasting[resource] = now
            if resource not in highest or now.total >= highest[resource].total:
                highest[resource] = now
    return highest


def charged_requests(container: ContainerSpec, *, resize_infeasible: bool) -> Quantities:
    """During a resize a container counts for the most that it has or may still get."""
    if container.granted is None:
        return container.requests
    sources = (
        [*container.granted] if resize_infeasible else [container.requests, *container.granted]
    )
    names = {name for source in sources for name in source}
    return {name: max(source.get(name, _ZERO) for source in sources) for name in names}


def effective_requests(pod: PodSpec) -> dict[str, Request]:
    """For each resource that a defaulted pod names, what the scheduler charges its node."""
    by_containers = peaks(
        pod.containers, lambda each: charged_requests(each, resize_infeasible=pod.resize_infeasible)
    )
    pod_level = pod.pod_level.requests if pod.pod_level else {}
    return {
        resource: Request(
            by_containers.get(resource, Peak(_ZERO, ())),
            pod_level.get(resource),
            pod.overhead.get(resource, _ZERO),
        )
        for resource in sorted({*by_containers, *pod_level, *pod.overhead})
    }
