"""Reads the resources of a pod, or of a pod template."""

import sys
from fractions import Fraction
from functools import lru_cache

from extender.fields import Fields
from extender.objects.memo import Content, by_content
from policies.pods.demand import Demand, pod_demand
from policies.pods.spec import ContainerSpec, Granted, PodSpec, Qos, Requirements, Role
from policies.versions import ASSUMED_RULES, ApiRules

MAX_CONTAINERS = 256  # in each of `containers` and `initContainers`
_DEFAULT_PROBE_PERIOD = 10


def parse_pod_spec(pod: Fields, rules: ApiRules = ASSUMED_RULES) -> PodSpec:
    """`pod` has a `spec`, and perhaps a `status`. Defaults are not filled in."""
    spec, status = pod.child("spec"), pod.child("status")
    most = _most_containers(spec)
    granted = _granted(status, most)
    containers = [
        _container(each, _init_role(each), granted)
        for each in spec.children("initContainers", most)
    ]
    containers += [
        _container(each, Role.APP, granted) for each in spec.children("containers", most)
    ]
    return PodSpec(
        containers=tuple(containers),
        pod_level=_requirements(spec) if "resources" in spec else None,
        overhead=spec.quantities("overhead"),
        qos=status.choice("qosClass", Qos),
        resize_infeasible=_is_infeasible(status.raw.get("conditions")),
        granted=_granted_by(status),
        rules=rules,
    )


def _demand_content(pod: Fields, rules: ApiRules = ASSUMED_RULES) -> Content:
    """Every field that `parse_pod_spec` reads."""
    spec, status = pod.raw["spec"], pod.raw.get("status", {})
    parts = (
        _sizes(spec.get("initContainers"), "restartPolicy"),
        _sizes(spec.get("containers"), "restartPolicy"),
        spec.get("resources"),
        spec.get("overhead"),
        not spec.get("nodeName"),
        _sizes(status.get("initContainerStatuses"), "allocatedResources"),
        _sizes(status.get("containerStatuses"), "allocatedResources"),
        status.get("resources"),
        status.get("allocatedResources"),
        status.get("qosClass"),
        _is_infeasible(status.get("conditions")),
    )
    return parts, rules


def _sizes(entries: object, key: str) -> object:
    if not (entries and isinstance(entries, list)):
        return entries
    return [(each.get("name"), each.get("resources"), each.get(key)) for each in entries]


@by_content(_demand_content)
def demand_of(pod: Fields, rules: ApiRules = ASSUMED_RULES) -> Demand:
    """`pod_demand(parse_pod_spec(pod))`, worked out once for all the replicas of a shape."""
    return _shared(pod_demand(parse_pod_spec(pod, rules)))


@lru_cache(maxsize=4096)
def _shared(demand: Demand) -> Demand:
    """A pod's status changes its shape as it starts, but seldom its demand."""
    return demand


def _is_infeasible(conditions: object) -> bool:
    for each in conditions if isinstance(conditions, list) else ():
        if isinstance(each, dict) and each.get("type") == "PodResizePending":
            return each.get("reason") == "Infeasible"
    return False


def exec_probe_rate(pod: Fields) -> Fraction:
    """Exec probes a second, once the pod has started.

    Startup probes are left out: they stop at their first success, and hold the others back
    until then.
    """
    spec = pod.child("spec")
    most = _most_containers(spec)
    inits = spec.children("initContainers", most)
    sidecars = [each for each in inits if _init_role(each) is Role.SIDECAR]
    rate = Fraction(0)
    for container in (*sidecars, *spec.children("containers", most)):
        for key in ("livenessProbe", "readinessProbe"):
            if key in container and "exec" in (probe := container.child(key)):
                period = probe.integer("periodSeconds") or _DEFAULT_PROBE_PERIOD
                if period < 0:
                    raise probe.error("periodSeconds", f"{period} is negative; write 1 or more")
                rate += Fraction(1, period)
    return rate


def _most_containers(spec: Fields) -> int:
    """A pod that is on a node holds its zones, however many containers it has."""
    return sys.maxsize if spec.raw.get("nodeName") else MAX_CONTAINERS


def _init_role(container: Fields) -> Role:
    return Role.SIDECAR if container.text("restartPolicy") == "Always" else Role.INIT


def _container(container: Fields, role: Role, granted: dict[str, Granted]) -> ContainerSpec:
    name = container.scalar("name")
    return ContainerSpec(name, role, *_requirements(container), granted.get(name))


def _requirements(holder: Fields) -> Requirements:
    resources = holder.child("resources")
    return Requirements(resources.quantities("requests"), resources.quantities("limits"))


def _granted(status: Fields, most: int) -> dict[str, Granted]:
    return {
        each.scalar("name"): granted
        for key in ("initContainerStatuses", "containerStatuses")
        for each in status.children(key, most)
        if (granted := _granted_by(each))
    }


def _granted_by(status: Fields) -> Granted | None:
    applied = status.child("resources").quantities("requests") if "resources" in status else None
    allocated = status.quantities("allocatedResources")
    return Granted(applied, allocated) if allocated or applied is not None else None
