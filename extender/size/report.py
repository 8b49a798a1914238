"""Works out a workload's size, with the reason for each figure."""

from fractions import Fraction
from typing import NamedTuple

from extender.fields import Json
from extender.objects.pod_spec import exec_probe_rate, parse_pod_spec
from extender.objects.workloads import Workload
from policies.pods.defaults import with_defaults
from policies.pods.demand import NotAligned, admitted_requests, pod_demand, why_not_aligned
from policies.pods.probes import probe_overhead
from policies.pods.spec import ContainerSpec, PodSpec, Qos, Role
from policies.pods.sums import Peak, Request, effective_requests, peaks
from policies.pods.zone_needs import zone_needs
from policies.quantity import format_amount, to_amount
from policies.resources import CPU, MEMORY, Amounts
from policies.topology import Scope
from policies.versions import ApiRules

_ROLE_NAMES = {Role.SIDECAR: "sidecar", Role.INIT: "init container", Role.APP: "container"}
_MOST_NAMED = 6
_RESIZING = "as held during a resize"


class Figure(NamedTuple):
    amount: int
    set_by: str


class ContainerSize(NamedTuple):
    name: str
    role: Role
    requests: dict[str, int]
    not_aligned: dict[str, NotAligned]

    @property
    def aligned(self) -> dict[str, int]:
        return {name: each for name, each in self.requests.items() if name not in self.not_aligned}


class Size(NamedTuple):
    workload: Workload
    qos: Qos
    qos_reason: str  # why it is not Guaranteed
    requests: dict[str, Figure]
    containers: list[ContainerSize]
    zone: dict[Scope, dict[str, Figure]]
    probe_rate: Fraction
    probe_overhead: Amounts
    depends_on_kubelet: bool  # what is pinned does, with pod-level resources

    def as_json(self) -> Json:
        return {
            "kind": self.workload.kind,
            "name": self.workload.name,
            "namespace": self.workload.namespace,
            "replicas": self.workload.replicas,
            "qos": self.qos,
            "requests": _amounts(self.requests),
            "setBy": {name: each.set_by for name, each in self.requests.items()},
            "containers": [
                {
                    "name": each.name,
                    "role": each.role,
                    "requests": each.requests,
                    "aligned": each.aligned,
                    "notAligned": each.not_aligned,
                }
                for each in self.containers
            ],
            "zone": {scope.value: _amounts(needs) for scope, needs in self.zone.items()},
            "execProbesPerSecond": float(self.probe_rate),
            "probeOverhead": dict(self.probe_overhead),
        }


def size_of(workload: Workload, probe_cost: Amounts, rules: ApiRules) -> Size:
    pod = with_defaults(parse_pod_spec(workload.pod, rules))
    demand = pod_demand(pod)
    parts = effective_requests(pod)
    rate = exec_probe_rate(workload.pod)
    return Size(
        workload,
        demand.qos,
        "" if demand.qos is Qos.GUARANTEED else _why_not_guaranteed(pod),
        {name: Figure(total, _set_by(pod, name, parts[name])) for name, total in demand.requests},
        [_container_size(pod, each) for each in pod.containers],
        {
            scope: {
                name: Figure(to_amount(name, peak.total), _containers(peak))
                for name, peak in zone_needs(pod, scope).items()
            }
            for scope in Scope
        },
        rate,
        probe_overhead(rate, probe_cost),
        bool(demand.pod_level),
    )


def _amounts(figures: dict[str, Figure]) -> dict[str, int]:
    return {name: each.amount for name, each in figures.items()}


def _shown(resource: str, value: Fraction) -> str:
    return format_amount(resource, to_amount(resource, value))


def _container_size(pod: PodSpec, container: ContainerSpec) -> ContainerSize:
    given = sorted(admitted_requests(container).items())
    requests = {name: to_amount(name, value) for name, value in given if value}
    reasons = {name: why for name in requests if (why := why_not_aligned(pod, container, name))}
    return ContainerSize(container.name, container.role, requests, reasons)


def _set_by(pod: PodSpec, resource: str, request: Request) -> str:
    parts = []
    if request.pod_level is not None:
        parts.append(f"pod-level resources ({_shown(resource, request.pod_level)})")
        if pod.pod_level and request.pod_level != pod.pod_level.requests.get(resource):
            parts.append(_RESIZING)
    elif request.peak.total:
        parts.append(_containers(request.peak))
        if request.overhead:
            parts[0] += f" ({_shown(resource, request.peak.total)})"
        asked = peaks(pod.containers, lambda each: each.requests).get(resource)
        if not asked or asked.total != request.peak.total:
            parts.append(_RESIZING)
    if request.overhead:
        parts.append(f"{'plus ' if parts else ''}overhead ({_shown(resource, request.overhead)})")
    return ", ".join(parts)


def _containers(peak: Peak) -> str:
    """Such as `sidecars a + b, with init container c`."""
    groups = []
    for role, noun in _ROLE_NAMES.items():
        names = [each.name for each in peak.containers if each.role is role]
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} more"]
        if names:
            groups.append(f"{noun}{'s' if len(names) > 1 else ''} {' + '.join(names)}")
    return ", with ".join(groups)


def _why_not_guaranteed(pod: PodSpec) -> str:
    holders = (
        [
            (f"{_ROLE_NAMES[each.role]} {each.name}", each.requests, each.limits)
            for each in pod.containers
        ]
        if pod.pod_level is None
        else [("spec.resources", *pod.pod_level)]
    )
    for holder, requests, limits in holders:
        for resource in (CPU, MEMORY):
            if not limits.get(resource):
                return f"{holder} has no {resource} limit"
            if requests.get(resource) != limits[resource]:
                return f"{holder} has a {resource} request that differs from its limit"
    return "status.qosClass says so"
