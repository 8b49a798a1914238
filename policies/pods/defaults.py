"""What the API server fills in when it stores a pod. Doing it twice changes nothing."""

import math
from fractions import Fraction

from policies.pods.spec import ContainerSpec, PodSpec, Qos, Quantities, Requirements
from policies.pods.sums import peaks
from policies.resources import CPU, MEMORY, is_hugepages
from policies.versions import ASSUMED_RULES


def with_defaults(pod: PodSpec) -> PodSpec:
    containers = tuple(
        each._replace(
            requests=_rounded({**each.limits, **each.requests}), limits=_rounded(each.limits)
        )
        for each in pod.containers
    )
    pod_level, overhead = _pod_level(pod, containers), _rounded(pod.overhead)
    defaulted = pod._replace(containers=containers, pod_level=pod_level, overhead=overhead)
    return defaulted if pod.qos else defaulted._replace(qos=_qos_class(defaulted))


def _rounded(quantities: Quantities) -> Quantities:
    return {
        name: value if 1000 % value.denominator == 0 else Fraction(math.ceil(value * 1000), 1000)
        for name, value in quantities.items()
    }


def _pod_level(pod: PodSpec, containers: tuple[ContainerSpec, ...]) -> Requirements | None:
    # A stored pod has a QoS class. It keeps what the release and gates of that day gave it.
    given, rules = pod.pod_level, ASSUMED_RULES if pod.qos else pod.rules
    if given is None or not rules.keeps_pod_level:
        return None
    if not any(given):
        return None if rules.ignores_empty_pod_level else given
    requests, limits = dict(_rounded(given.requests)), dict(_rounded(given.limits))
    limit_sums = peaks(containers, lambda each: each.limits)
    for resource, peak in limit_sums.items():
        if is_hugepages(resource) and resource not in requests:
            limits.setdefault(resource, peak.total)
    if limits or rules.derives_pod_level:
        for resource, peak in peaks(containers, lambda each: each.requests).items():
            if resource in (CPU, MEMORY):
                requests.setdefault(resource, peak.total)
        requests = limits | requests
    for resource in requests.keys() & limit_sums.keys() if rules.derives_pod_level else ():
        if all(resource in each.limits for each in containers):
            limits.setdefault(resource, max(requests[resource], limit_sums[resource].total))
    return Requirements(requests, limits)


def _qos_class(pod: PodSpec) -> Qos:
    holders = pod.containers if pod.pod_level is None else (pod.pod_level,)
    sides = (side for holder in holders for side in (holder.requests, holder.limits))
    if not any(side.get(CPU) or side.get(MEMORY) for side in sides):
        return Qos.BEST_EFFORT
    return Qos.GUARANTEED if all(map(is_guaranteed, holders)) else Qos.BURSTABLE


def is_guaranteed(holder: ContainerSpec | Requirements) -> bool:
    requests, limits = holder.requests, holder.limits
    return all(limits.get(name) and requests.get(name) == limits[name] for name in (CPU, MEMORY))
