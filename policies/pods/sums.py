"""A pod's effective request, as the scheduler computes it."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import NamedTuple

from policies.pods.spec import ContainerSpec, Granted, PodSpec, Quantities, Role
from policies.resources import CPU, is_memory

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


def effective_requests(pod: PodSpec) -> dict[str, Request]:
    """For each resource that a defaulted pod names, what the scheduler charges its node.

    During a resize that is the most that the pod has, or may still get.
    """
    if pod.rules.sums_before_comparing:
        by_containers = _largest_sum(pod)
    else:
        by_containers = peaks(pod.containers, lambda each: _of_container(pod, each))
    pod_level = pod.pod_level.requests if pod.pod_level else {}
    if pod_level and pod.rules.counts_pod_status:
        most = _most(pod, pod_level, pod.granted)
        if pod.rules.sums_before_comparing:
            pod_level = {name: n for name, n in most.items() if name == CPU or is_memory(name)}
        else:
            pod_level = {name: most.get(name, _ZERO) for name in pod_level}
    return {
        resource: Request(
            by_containers.get(resource, Peak(_ZERO, ())),
            pod_level.get(resource),
            pod.overhead.get(resource, _ZERO),
        )
        for resource in sorted({*by_containers, *pod_level, *pod.overhead})
    }


def _of_container(pod: PodSpec, container: ContainerSpec) -> Quantities:
    granted = None if container.role is Role.INIT else container.granted
    return _most(pod, container.requests, granted)


def _most(pod: PodSpec, requests: Quantities, granted: Granted | None) -> Quantities:
    if granted is None or granted.applied is None:
        return requests
    sources = [granted.applied, granted.allocated, {} if pod.resize_infeasible else requests]
    names = {name for source in sources for name in source}
    return {name: max(source.get(name, _ZERO) for source in sources) for name in names}


def _largest_sum(pod: PodSpec) -> dict[str, Peak]:
    """Of the spec, of what is allocated and of what is applied."""

    def asked(each: ContainerSpec) -> Quantities:
        return {} if pod.resize_infeasible else each.requests

    def allocated(each: ContainerSpec) -> Quantities:
        return (each.granted and each.granted.allocated) or asked(each)

    def applied(each: ContainerSpec) -> Quantities:
        return (each.granted and each.granted.applied) or allocated(each)

    sums = [peaks(pod.containers, source) for source in (asked, allocated, applied)]
    if pod.granted and pod.granted.applied and pod.granted.allocated:  # the kubelet's own sums
        parts = {name: each.containers for name, each in sums[1].items()}
        sums[1:] = (
            {name: Peak(total, parts.get(name, ())) for name, total in source.items()}
            for source in (pod.granted.allocated, pod.granted.applied)
        )
    names = {name for each in sums for name in each}
    return {n: max((e[n] for e in sums if n in e), key=lambda peak: peak.total) for n in names}
