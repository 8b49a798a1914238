"""Reads the resources of a pod, or of a pod template."""

from extender.objects.fields import Fields
from policies.pods.spec import ContainerSpec, Granted, PodSpec, Qos, Requirements, Role

MAX_CONTAINERS = 256  # in each of `containers` and `initContainers`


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
