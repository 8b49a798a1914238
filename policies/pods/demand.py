"""A pod's demand: all that admission needs to know of it, computed once."""

from enum import StrEnum
from typing import NamedTuple

from policies.pods.defaults import is_guaranteed, with_defaults
from policies.pods.spec import ContainerSpec, PodSpec, Qos, Quantities, Role
from policies.pods.sums import effective_requests
from policies.quantity import to_amount
from policies.resources import CPU, Amounts, freeze, is_device, is_memory


class ContainerDemand(NamedTuple):
    name: str
    role: Role
    # What the kubelet's managers pin, where they are on: whole CPUs, memory, hugepages, devices.
    # A device limit of 0 is kept, because it still gives hints.
    pinned: Amounts
    # In a Guaranteed pod with pod-level resources: its whole CPUs and its memory, which only some
    # kubelets pin, and whether its own requests equal its limits.
    own: Amounts = ()
    is_guaranteed: bool = False


class Demand(NamedTuple):
    """Hashable, and equal for the replicas of a workload."""

    qos: Qos
    requests: Amounts  # what the scheduler charges the node, without zeros
    containers: tuple[ContainerDemand, ...]  # all of them, in the kubelet's order
    # With pod-level resources: what of them can be pinned. `on_kubelet` settles what is.
    pod_level: Amounts | None = None

    @property
    def pins_anything(self) -> bool:
        """On some kind of kubelet."""
        return bool(self.pod_level) or self.pins_everywhere

    @property
    def pins_everywhere(self) -> bool:
        return any(container.pinned for container in self.containers)

    @property
    def most_init_cpu(self) -> int:
        """Of any one init container. They reuse each other's."""
        inits = (each for each in self.containers if each.role is Role.INIT)
        return max((dict(each.pinned).get(CPU, 0) for each in inits), default=0)


class NotAligned(StrEnum):
    """Why the kubelet leaves a container's resource out of NUMA alignment."""

    NOT_GUARANTEED = "the pod is not Guaranteed"
    POD_LEVEL = "the pod sets pod-level resources"
    FRACTIONAL_CPU = "fractional CPU runs in the shared pool"
    UNMANAGED = "no kubelet manager pins this resource"


def pod_demand(pod: PodSpec) -> Demand:
    pod = with_defaults(pod)
    totals = {name: to_amount(name, each.total) for name, each in effective_requests(pod).items()}
    containers = [ContainerDemand(e.name, e.role, pinned_amounts(pod, e)) for e in pod.containers]
    block = None
    if pod.pod_level and any(pod.pod_level):
        block = _pinnable(pod, ContainerSpec("", Role.APP, *pod.pod_level, pod.granted))
    if block:
        containers = [
            demand._replace(own=_pinnable(pod, spec), is_guaranteed=is_guaranteed(spec))
            for demand, spec in zip(containers, pod.containers, strict=True)
        ]
    requests = freeze({name: amount for name, amount in totals.items() if amount})
    return Demand(pod.qos or Qos.BEST_EFFORT, requests, tuple(containers), block)


def _pinnable(pod: PodSpec, holder: ContainerSpec) -> Amounts:
    """The CPUs and memory that it would pin in a pod without pod-level resources."""
    amounts = pinned_amounts(pod._replace(pod_level=None), holder)
    return tuple(each for each in amounts if not is_device(each[0]))


def why_not_aligned(pod: PodSpec, container: ContainerSpec, resource: str) -> NotAligned | None:
    """None if a kubelet with all its managers on aligns this resource. `pod` is defaulted."""
    if is_device(resource):
        return None
    if resource != CPU and not is_memory(resource):
        return NotAligned.UNMANAGED
    if pod.pod_level and any(pod.pod_level):
        return NotAligned.POD_LEVEL
    if pod.qos is not Qos.GUARANTEED:
        return NotAligned.NOT_GUARANTEED
    if resource == CPU and admitted_requests(container).get(CPU, 0).denominator != 1:
        return NotAligned.FRACTIONAL_CPU
    return None


def admitted_requests(container: ContainerSpec) -> Quantities:
    """A resize that the kubelet never granted moves nothing in the zones."""
    granted = container.granted
    return (
        {**container.requests, **(granted.applied or {}), **granted.allocated}
        if granted
        else container.requests
    )


def pinned_amounts(pod: PodSpec, container: ContainerSpec) -> Amounts:
    return freeze(
        {
            resource: to_amount(resource, value)
            for resource, value in admitted_requests(container).items()
            if (value or is_device(resource)) and not why_not_aligned(pod, container, resource)
        }
    )
