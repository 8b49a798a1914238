"""Whether a node can hide anything, and what it then most likely hides."""

from collections.abc import Iterator, Sequence

from policies.admission.hints import holds
from policies.admission.masks import CutOffError
from policies.admission.requests import PodRequests, requests_of
from policies.inference.budget import Budget
from policies.inference.explanation import Explanation
from policies.inference.replay import replay
from policies.inference.search import Search
from policies.inference.tenants import leftovers_of
from policies.pods.demand import Demand
from policies.resources import ONE_CPU
from policies.topology import KubeletSettings, Layout, Policy, Zones

MAX_EXPLANATIONS = 8
MAX_STEPS = 4000
MAX_OUTLINE_STEPS = 1500


def can_hide(demands: Sequence[Demand], reported: Zones, settings: KubeletSettings) -> bool:
    """False if the NRT of a node with these pods can be taken at face value."""
    layout = reported.layout
    pods = [requests_of(demand, layout, settings) for demand in demands]
    if any(_pod_can_hide(pod, layout, settings) for pod in pods):
        return True
    # Under scope `pod`, even `single-numa-node` lets memory span zones now and then.
    asked = sum(
        amount
        for pod in pods
        for each in pod.containers
        if not each.is_init
        for _, amount in each.memory
    )
    shown = sum(
        sum(layout.allocatable[row]) - sum(reported.free[row]) for row in layout.memory_rows
    )
    return 0 < asked < shown


def _pod_can_hide(pod: PodRequests, layout: Layout, settings: KubeletSettings) -> bool:
    if not pod.containers:
        return False
    spans = _may_span(pod, layout, settings)
    if spans and any(each.memory for each in pod.containers):
        return True
    inits = [each for each in pod.containers if each.is_init and each.counted]
    core = settings.threads_per_core * ONE_CPU
    # A container that spans zones, or takes whole cores, can pass over reusable CPUs.
    passes_over = spans or any(need % core for each in pod.containers for _, need in each.cpus)
    if passes_over and any(each.cpus for each in inits):
        return True
    return bool(inits and leftovers_of(0, pod, settings))


def _may_span(pod: PodRequests, layout: Layout, settings: KubeletSettings) -> bool:
    if len(layout.ids) == 1 or settings.policy is Policy.SINGLE_NUMA_NODE:
        return False
    if settings.policy is not Policy.RESTRICTED or settings.align_by_socket:
        return True
    zones = range(len(layout.ids))
    return not any(holds(layout.allocatable, pod.whole.needs, 1 << zone) for zone in zones)


def infer(
    demands: Sequence[Demand], reported: Zones, settings: KubeletSettings
) -> tuple[Explanation, ...]:
    """The true states that would give this NRT, likeliest first. `demands` are oldest first.

    Empty if there is none. If the search runs out of steps first, the placements hold only what
    init containers left behind.
    """
    if replayed := replay(demands, reported, settings):
        return (replayed,)
    pods = [requests_of(demand, reported.layout, settings) for demand in demands]
    found, cut_off = _distinct(Search(pods, reported, settings, Budget(MAX_STEPS)).explanations())
    if cut_off and not found:
        found, _ = _distinct(Search(pods, reported, settings, Budget(MAX_OUTLINE_STEPS)).outlines())
    return found


def _distinct(explanations: Iterator[Explanation]) -> tuple[tuple[Explanation, ...], bool]:
    """Also says whether the search was cut off."""
    found: dict[Zones, Explanation] = {}
    try:
        for explanation in explanations:
            found.setdefault(explanation.zones, explanation)
            if len(found) == MAX_EXPLANATIONS:
                break
    except CutOffError:
        return tuple(found.values()), True
    return tuple(found.values()), False
