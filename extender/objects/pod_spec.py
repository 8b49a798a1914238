"""Reads the resources of a pod, or of a pod template."""

from fractions import Fraction

from extender.objects.fields import Fields
from policies.pods.demand import Demand, pod_demand
from policies.pods.spec import ContainerSpec, Granted, PodSpec, Qos, Requirements, Role

MAX_CONTAINERS = 256  # in each of `containers` and `initContainers`
_DEFAULT_PROBE_PERIOD = 10


def parse_pod_spec(pod: Fields) -> PodSpec:
    """`pod` has a `spec`, and perhaps a `status`. Defaults are not filled in."""
    spec, status = pod.child("spec"), pod.child("status")
    granted = _granted(status)
    containers = [
        _container(each, _init_role(each), granted)
        for each in spec.children("initContainers", MAX_CONTAINERS)
    ]
    containers += [
        _container(each, Role.APP, granted) for each in spec.children("containers", MAX_CONTAINERS)
    ]
    return PodSpec(
        containers=tuple(containers),
        pod_level=_requirements(spec) if "resources" in spec else None,
        overhead=spec.quantities("overhead"),
        qos=status.choice("qosClass", Qos),
        resize_infeasible=any(
            each.text("type") == "PodResizePending" and each.text("reason") == "Infeasible"
            for each in status.children("conditions")
        ),
    )


def demand_of(pod: Fields) -> Demand:
    return pod_demand(parse_pod_spec(pod))


def exec_probe_rate(pod: Fields) -> Fraction:
    """Exec probes a second, once the pod has started.

    Startup probes are left out: they stop at their first success, and hold the others back
    until then.
    """
    spec = pod.child("spec")
    inits = spec.children("initContainers", MAX_CONTAINERS)
    sidecars = [each for each in inits if _init_role(each) is Role.SIDECAR]
    rate = Fraction(0)
    for container in (*sidecars, *spec.children("containers", MAX_CONTAINERS)):
        for key in ("livenessProbe", "readinessProbe"):
            if key in container and "exec" in (probe := container.child(key)):
                period = probe.integer("periodSeconds") or _DEFAULT_PROBE_PERIOD
                if period < 0:
                    raise probe.error("periodSeconds", f"{period} is negative; write 1 or more")
                rate += Fraction(1, period)
    return rate


def _init_role(container: Fields) -> Role:
    return Role.SIDECAR if container.text("restartPolicy") == "Always" else Role.INIT


def _container(container: Fields, role: Role, granted: dict[str, Granted]) -> ContainerSpec:
    name = container.scalar("name")
    resized = None if role is Role.INIT else granted.get(name)
    return ContainerSpec(name, role, *_requirements(container), resized)


def _requirements(holder: Fields) -> Requirements:
    resources = holder.child("resources")
    return Requirements(resources.quantities("requests"), resources.quantities("limits"))


def _granted(status: Fields) -> dict[str, Granted]:
    return {
        each.scalar("name"): Granted(
            each.child("resources").quantities("requests"), each.quantities("allocatedResources")
        )
        for key in ("initContainerStatuses", "containerStatuses")
        for each in status.children(key, MAX_CONTAINERS)
        if "resources" in each
    }
