"""A sufficient test that pods are all admitted, in whichever order the kubelet takes them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from policies.admission.cpus import in_whole_cores
from policies.admission.hints import group_allows, holds
from policies.admission.requests import Needs, PodRequests
from policies.resources import ONE_CPU
from policies.topology import KubeletSettings, PerZone, Policy, Scope, Zones


class AllContainers(NamedTuple):
    """What a pod would take if all its containers ran at once."""

    needs: Needs
    has_memory: bool
    cores_row: int | None  # of CPUs, if they come in whole cores
    pinning: tuple[Needs, ...]  # of init containers whose zone the later ones must share


def all_containers(pod: PodRequests, settings: KubeletSettings) -> AllContainers | None:
    """None for a pod that the test cannot vouch for."""
    requests, options = pod.containers, settings.cpu_options
    totals: Counter[int] = Counter()
    for request in requests:
        totals.update(dict(request.needs))
    cpus = [need for each in requests for need in each.cpus if options.full_pcpus_only]
    by_container = settings.scope is Scope.CONTAINER
    pinning = tuple(e.counted for e in requests if e.is_init and e.counted and by_container)
    if settings.policy is Policy.NONE:
        pinning = ()
    elif not (by_container or pod.hints_cover_all) or (
        settings.rules.hints_device_zones_only and pod.has_zero_limit
    ):
        return None
    core = settings.cpus.threads_per_core * ONE_CPU
    if any(need % core for _, need in cpus) or (pinning and options.align_by_socket):
        return None
    has_memory = any(each.memory for each in requests)
    return AllContainers(tuple(totals.items()), has_memory, cpus[0][0] if cpus else None, pinning)


def fit_in_any_order(
    pods: Sequence[AllContainers | None],
    zones: Zones,
    core: int,
    order: Sequence[int],
    stranded: PerZone,
) -> bool:
    """True if one zone could hold every container at once; False says nothing.

    Each container then has that zone to fall back on, whatever the others took. Only an init
    container can spoil it, by taking an earlier zone in `order` and pinning its pod there.
    """
    totals: dict[int, int] = {}
    pinning: list[Needs] = []
    free, has_memory, cpus = zones.free, False, None
    for pod in pods:
        if pod is None:
            return False
        for row, need in pod.needs:
            totals[row] = totals.get(row, 0) + need
        pinning += pod.pinning
        has_memory |= pod.has_memory
        cpus = cpus if pod.cores_row is None else pod.cores_row
    for zone in order:
        if (
            all(free[row][zone] >= need for row, need in totals.items())
            and (not has_memory or group_allows(zones.memory_groups, 1 << zone))
            and (
                cpus is None
                or totals[cpus] <= in_whole_cores(free[cpus][zone], stranded[zone], core)
            )
        ):
            return True
        if any(holds(free, needs, 1 << zone) for needs in pinning):
            return False
    return not totals
