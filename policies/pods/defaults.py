"""What the API server fills in when it stores a pod. Doing it twice changes nothing."""

import math
from fractions import Fraction

from policies.pods.spec import ContainerSpec, PodSpec, Qos, Quantities, Requirements
from policies.pods.sums import peaks
from policies.resources import CPU, MEMORY, is_hugepages


def with_defaults(pod: PodSpec) -> PodSpec:
    containers = tuple(
        each._replace(
            requests=_rounded({**each.limits, **each.requests}), limits=_rounded(each.limits)
        )
        for each in pod.containers
    )
    pod_level = None if pod.pod_level is None else _pod_level(pod.pod_level, containers)
    defaulted = pod._replace(
        containers=containers, pod_level=pod_level, overhead=_rounded(pod.overhead)
    )
    return defaulted if pod.qos else defaulted._replace(qos=_qos_class(defaulted))


def _rounded(quantities: Quantities) -> Quantities:
    return {
        name: value if 1000 % value.denominator == 0 else Fraction(math.ceil(value * 1000), 1000)
        for name, value in quantities.items()
    }


def _pod_level(given: Requirements, containers: tuple[ContainerSpec, ...]) -> Requirements:
    requests, limits = dict(_rounded(given.requests)), dict(_rounded(given.limits))
    if requests or limits:
        for resource, peak in peaks(containers, lambda each: each.limits).items():
            if is_hugepages(resource) and resource not in requests:
                limits.setdefault(resource, peak.total)
    if limits:
        for resource, peak in peaks(containers, lambda each: each.requests).items():
            if resource in (CPU, MEMORY):
                requests.setdefault(resource, peak.total)
        requests = limits | requests
    return Requirements(requests, limits)


def _qos_class(pod: PodSpec) -> Qos:
    holders = pod.containers if pod.pod_level is None else (pod.pod_level,)
    pairs = [
        (holder.requests.get(resource, 0), holder.limits.get(resource, 0))
        for holder in holders
        for resource in (CPU, MEMORY)
    ]
    if not any(request or limit for request, limit in pairs):
        return Qos.BEST_EFFORT
    if all(limit and request == limit for request, limit in pairs):
        return Qos.GUARANTEED
    return Qos.BURSTABLE
