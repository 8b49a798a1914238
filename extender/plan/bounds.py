"""How many pods must leave a node at the least, by arithmetic alone."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate

from extender.cache.node_info import NodeInfo
from extender.objects.pods import Pod
from policies.admission.pod_level import on_kubelet
from policies.admission.requests import requests_of
from policies.admission.scope import least_widths
from policies.fit import NodeView, Shape
from policies.resources import PODS
from policies.topology import vacant
from policies.zones.machine import admitter_for
from policies.zones.state import ZoneState

TOO_MANY = 1 << 30


def is_too_large(shape: Shape, view: NodeView) -> bool:
    """Whether the kubelet would refuse the pod even if the node were empty."""
    if view.estimate is None or shape.skips_numa:
        return False
    empty = vacant(view.estimate.likely.layout)
    return admitter_for(view.estimate.machine, shape.demand).refuses(empty) is not None


def least_for_totals(shape: Shape, view: NodeView, pods: Sequence[Pod]) -> int:
    requests = [dict(pod.demand.requests) | {PODS: 1} for pod in pods]
    return max(
        _least(amount - view.room.get(resource, amount), (e.get(resource, 0) for e in requests))
        for resource, amount in (*shape.demand.requests, (PODS, 1))
    )


def least_for_zones(shape: Shape, info: NodeInfo, view: NodeView, pods: Sequence[Pod]) -> int:
    """Counts only the containers that must fit one zone."""
    estimate = view.estimate
    if not (estimate and estimate.machine.settings.policy.aligns) or shape.skips_numa:
        return 0
    layout, free, *_ = estimate.likely
    settings, least = estimate.machine.settings, 0
    is_narrow = settings.cpu_options.prefer_narrowest
    if not (is_narrow and estimate.certain and info.view and info.view.estimate):
        return 0
    state = info.zones.likeliest_state(info.view.estimate.likely)
    freed = [_freed(pod, info, state) for pod in pods]
    for request in requests_of(shape.demand, layout, settings).containers:
        if least_widths(request, layout) == {1}:
            counts = (
                max(
                    _least(
                        need - free[row][index],
                        (_in(e, layout.resources[row], zone) for e in freed),
                    )
                    for row, need in request.needs
                )
                for index, zone in enumerate(layout.ids)
            )
            least = max(least, min(counts))
    return least


_Freed = dict[tuple[str, int | None], int]  # by resource and zone, or None for any zone


def _freed(pod: Pod, info: NodeInfo, state: ZoneState | None) -> _Freed:
    """The most that its departure could free."""
    life, freed = info.zones.pods.get(pod.uid), _Freed()
    places = state.slots_of(life)[1] if state and life else ()
    for placement in places:
        for _, resource, zone, _ in placement.lasting + placement.lingering:
            freed[resource, zone] = 0
    demand = on_kubelet(pod.demand, info.sample.machine.settings) if info.sample else pod.demand
    for container in demand.containers:
        for resource, amount in container.pinned:
            for key in [e for e in freed if e[0] == resource] if places else [(resource, None)]:
                freed[key] = freed.get(key, 0) + amount
    return freed


def _in(freed: _Freed, resource: str, zone: int) -> int:
    return freed.get((resource, zone)) or freed.get((resource, None), 0)


def _least(lacking: int, amounts: Iterable[int]) -> int:
    if lacking <= 0:
        return 0
    sums = list(accumulate(sorted(amounts, reverse=True)))
    return count + 1 if (count := bisect_left(sums, lacking)) < len(sums) else TOO_MANY
