"""Admits a pod: the scope decides what is asked, and the policy judges the merged hint."""

from policies.admission.allocation import Allocation
from policies.admission.hints import Hints, least_width
from policies.admission.masks import EXACT_ZONES, CutOffError
from policies.admission.merge import NO_MASK, Affinity, merge
from policies.admission.requests import PodRequests, Request, requests_of
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.refusal import Code, Refusal
from policies.topology import KubeletSettings, Layout, Policy, Scope, Zones

_NO_AFFINITY = Affinity(NO_MASK, preferred=False)


def admit(demand: Demand, zones: Zones, settings: KubeletSettings) -> Placement | Refusal:
    """What a kubelet with these settings does with the pod, when its zones are in this state."""
    return admit_requests(requests_of(demand, zones.layout, settings), zones, settings)


def admit_requests(
    pod: PodRequests, zones: Zones, settings: KubeletSettings
) -> Placement | Refusal:
    if not pod.handled:
        return Placement()
    try:
        return _admit(pod, Allocation(zones, settings), settings)
    except CutOffError:
        return Refusal(Code.TOO_MANY_ZONES, needed=len(zones.layout.ids), free=(EXACT_ZONES,))


def _admit(pod: PodRequests, state: Allocation, settings: KubeletSettings) -> Placement | Refusal:
    hinted = settings.policy is not Policy.NONE
    affinity, aligned = _NO_AFFINITY, True
    for index, request in enumerate(pod.handled):
        if hinted and (settings.scope is Scope.CONTAINER or index == 0):
            if affinity.guessed and affinity.preferred:
                raise CutOffError  # what this container finds depends on the guess
            asked = request if settings.scope is Scope.CONTAINER else pod.whole
            hints = state.hints(asked)
            merged = merge(hints, state.layout, settings)
            if merged is None:
                return _no_affinity(asked, hints, state)
            affinity, aligned = merged, aligned and merged.preferred
        if refusal := state.allocate(request, affinity):
            return refusal
        if request.name in pod.lacking_memory and not state.has_zones_for_no_memory(affinity):
            return Refusal(Code.POD_LEVEL_UNSUPPORTED, container=request.name)
    placement = state.placement(aligned=aligned)
    if hinted or all(is_narrow(each, placement, state.layout) for each in pod.containers):
        return placement
    return placement._replace(aligned=False)


def _no_affinity(request: Request, hints: list[Hints], state: Allocation) -> Refusal:
    """Names a resource that has no preferred mask even alone, or else the scarcest."""
    short = (each.needs for each in hints if not any(each.listed(each.least_width)))
    return state.refusal(
        Code.TOPOLOGY_AFFINITY, request, *state.scarcest(next(short, request.needs))
    )


def is_narrow(request: Request, placement: Placement, layout: Layout) -> bool:
    """Whether a container has no more zones than it needs, with or without an affinity."""
    grants = placement.init if request.is_init else placement.lasting
    width = len({grant.zone for grant in grants if grant.container == request.name})
    return width <= 1 or width <= max(least_widths(request, layout))


def least_widths(request: Request, layout: Layout) -> set[int]:
    """The preferred width of each of the request's hint lists."""
    widths = {least_width((need,), layout.capacity) for need in request.counted}
    if request.memory:
        widths.add(least_width(request.memory, layout.allocatable))
    return widths
