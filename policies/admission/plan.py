"""A pod's admission, worked out in advance for the case that each container fits one zone."""

import math
from typing import NamedTuple

from policies.admission.requests import Needs, PodRequests, Request
from policies.resources import ONE_CPU
from policies.topology import KubeletSettings, Scope


class Step(NamedTuple):
    """One choice of a zone: for a container, or under scope `pod` for all of them."""

    needs: Needs
    takes: Needs  # what later steps no longer have; an init container's share is theirs to reuse
    has_memory: bool
    follows: tuple[int, ...]  # earlier steps whose reusable CPUs or devices pin it to their zone
    physical: float  # the least that the node must have in whole cores, under full-pcpus-only
    request: Request


def splits_cores(pod: PodRequests, settings: KubeletSettings) -> bool:
    """Whether it depends on a zone's part-used core which init CPUs are reused."""
    core = settings.cpus.threads_per_core * ONE_CPU
    return any(each.is_init and each.cpus for each in pod.containers) and any(
        need % core for each in pod.containers for _, need in each.cpus
    )


def memory_only(pod: PodRequests) -> PodRequests:
    containers = tuple(each._replace(devices=(), cpus=()) for each in pod.containers if each.memory)
    return pod._replace(
        containers=containers, handled=containers, whole=pod.whole._replace(devices=(), cpus=())
    )


def steps_of(pod: PodRequests, settings: KubeletSettings) -> tuple[Step, ...]:
    core = settings.cpus.threads_per_core * ONE_CPU
    follows_cpus = not splits_cores(pod, settings)
    reusable: dict[int, tuple[int, int]] = {}  # by row: the amount, and the step that left it
    lasting_cpus = 0
    steps = []
    for index, request in enumerate(pod.containers):
        physical = 0.0
        for row, need in request.cpus:
            if settings.cpu_options.full_pcpus_only:
                held = lasting_cpus + reusable.get(row, (0, 0))[0]
                physical = math.inf if need % core else held + need
            lasting_cpus += 0 if request.is_init else need
        pinning = request.counted if follows_cpus else request.devices
        follows = {reusable[row][1] for row, _ in pinning if reusable.get(row, (0, 0))[0]}
        for row, need in request.counted:
            amount = reusable.get(row, (0, 0))[0]
            reusable[row] = max(amount, need) if request.is_init else max(amount - need, 0), index
        takes = () if request.is_init or request is pod.containers[-1] else request.needs
        steps.append(
            Step(request.needs, takes, bool(request.memory), tuple(follows), physical, request)
        )
    if settings.scope is Scope.POD and len(steps) > 1:
        whole, physical = pod.whole, max(step.physical for step in steps)
        return (Step(whole.needs, (), bool(whole.memory), (), physical, whole),)
    return tuple(steps)
