"""A sufficient test that pods are all admitted, in whichever order the kubelet takes them."""

from collections.abc import Sequence

from policies.admission.cpus import in_whole_cores
from policies.admission.hints import group_allows, holds
from policies.admission.requests import PodRequests
from policies.resources import ONE_CPU
from policies.topology import KubeletSettings, PerZone, Policy, Scope, Zones


def fit_in_any_order(
    pods: Sequence[PodRequests],
    zones: Zones,
    settings: KubeletSettings,
    order: Sequence[int],
    stranded: PerZone,
) -> bool:
    """True if one zone could hold every container at once; False says nothing.

    Each container then has that zone to fall back on, whatever the others took. Only an init
    container can spoil it, by taking an earlier zone in `order` and pinning its pod there.
    """
    requests = [request for pod in pods for request in pod.containers]
    totals: dict[int, int] = {}
    for request in requests:
        for row, need in request.needs:
            totals[row] = totals.get(row, 0) + need
    core = settings.cpus.threads_per_core * ONE_CPU
    cpus = (
        [need for each in requests for need in each.cpus]
        if settings.cpu_options.full_pcpus_only
        else []
    )
    by_container = settings.scope is Scope.CONTAINER
    pinning = [each for each in requests if each.is_init and each.counted and by_container]
    if settings.policy is Policy.NONE:
        pinning = []
    elif (not by_container and not all(pod.hints_cover_all for pod in pods)) or (
        settings.rules.hints_device_zones_only and any(pod.has_zero_limit for pod in pods)
    ):
        return False
    if any(need % core for _, need in cpus) or (pinning and settings.cpu_options.align_by_socket):
        return False
    has_memory = any(each.memory for each in requests)
    needs = tuple(totals.items())
    for zone in order:
        if (
            holds(zones.free, needs, 1 << zone)
            and (not has_memory or group_allows(zones.memory_groups, 1 << zone))
            and all(
                totals[row] <= in_whole_cores(zones.free[row][zone], stranded[zone], core)
                for row, _ in cpus[:1]
            )
        ):
            return True
        if any(holds(zones.free, each.counted, 1 << zone) for each in pinning):
            return False
    return not requests
