"""The sentences of an explanation. The text and the JSON share them."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations, islice

from extender.explain.analysis import Explanation, Suggestion
from extender.explain.sites import NODE_NAME, NODE_SELECTOR
from extender.explain.verdicts import DOUBTS, TOO_MANY_PODS, Verdict
from extender.output import counted
from policies.explain.limits import AUTOSCALER_LIMIT, CAP_LIMIT, DRA_LIMIT
from policies.explain.misses import Shortage, asks_of, shortage
from policies.explain.shrink import Change
from policies.fit import Judge
from policies.pods.demand import Demand
from policies.quantity import format_amount
from policies.reasons import MEANING
from policies.refusal import Code, Refusal
from policies.resources import CPU, ONE_CPU, PODS, is_device, is_memory
from policies.topology import PerZone, Scope
from policies.zones.estimate import ZoneEstimate

_MEANINGS: dict[str, str] = {
    **{str(code): meaning for code, meaning in MEANING.items()},
    NODE_NAME: "the pod's nodeName names another node",
    NODE_SELECTOR: "the node's labels do not match the pod's nodeSelector",
    TOO_MANY_PODS: "the node runs as many pods as it may",
}
_UNITS = (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20))
_LONGEST_EXACT = len("9999Mi")
_ZONES_NAMED = 8
_CHOICES_TRIED = 256


def meaning(code: str) -> str:
    return _MEANINGS[code]


def figure(resource: str, amount: int) -> str:
    """Exact where that is short. Otherwise rounded down, so that it never seems enough."""
    exact = format_amount(resource, amount)
    if resource != CPU and not is_device(resource) and len(exact) > _LONGEST_EXACT:
        for suffix, unit in _UNITS:
            if amount >= unit:
                return f"~{amount * 100 // unit / 100:g}{suffix}"
    return exact


def quantity(resource: str, amount: int) -> str:
    """Such as `8 CPUs`, `4Gi of memory` or `2 example.com/gpu`."""
    if resource == CPU:
        return f"{figure(CPU, amount)} CPU{'s' if amount > ONE_CPU else ''}"
    if resource == PODS:
        return counted(amount, "pod slot")
    return f"{figure(resource, amount)} {'' if is_device(resource) else 'of '}{resource}"


def quantities(amounts: Mapping[str, int]) -> str:
    return _joined(quantity(*each) for each in amounts.items())


def reason(verdict: Verdict, explanation: Explanation) -> str:
    """Empty for a node that fits."""
    if verdict.fits:
        return ""
    refusal, demand = verdict.refusal, explanation.shape.demand
    text = _figures(refusal, verdict, explanation) if refusal else meaning(verdict.code)
    if verdict.code in DOUBTS:
        ends = [
            d.until for d in verdict.view.doubts if d.code == verdict.code and d.concerns(demand)
        ]
        within = f" within {max(1, math.ceil(max(ends) - explanation.now))} s" if ends else ""
        besides = f"besides, {text}" if refusal else "after that it should fit"
        text = f"{meaning(verdict.code)}; this doubt ends by itself{within}, and {besides}"
    return f"{text} (observe mode lets it through)" if verdict.let_through else text


def _figures(refusal: Refusal, verdict: Verdict, explanation: Explanation) -> str:
    code, resource, needed, free, container = refusal
    estimate = verdict.view.estimate
    if code is Code.RUNTIME_HANDLER:
        return f"the node's runtime has no handler {explanation.shape.handler}"
    if code is Code.TOO_MANY_ZONES:
        return f"the pod would span several of {needed} zones; up to {free[0]} can be checked"
    if not resource:
        return meaning(code)
    who = f"container {container}" if container else "the pod"
    needs = f"{who} needs {quantity(resource, needed)}"
    if code is Code.NODE_TOTAL and resource not in verdict.view.room:
        return f"{needs}; the node has none"
    if code in (Code.NODE_TOTAL, Code.ALLOCATABLE_CAP) or estimate is None:
        where = "under its allocatable cap" if code is Code.ALLOCATABLE_CAP else "in all"
        return f"{needs}; the node has {figure(resource, free[0])} left {where}"
    if code is Code.SMT_ALIGNMENT:
        threads = estimate.machine.settings.threads_per_core
        if needed % (threads * ONE_CPU):
            return f"{needs}, but full-pcpus-only gives only whole cores of {threads} threads"
        return f"{needs} in whole cores; the free cores have {figure(CPU, free[0])}"
    return f"{who} needs {_in_zones(refusal, estimate, explanation.shape.demand)}"


def _in_zones(refusal: Refusal, estimate: ZoneEstimate, demand: Demand) -> str:
    code, resource, needed, free, _ = refusal
    layout, before, *_ = estimate.likely
    short = shortage(refusal, demand, estimate)
    ask, rows, cause = short.ask, short.free, ""
    width = max(ask.widths, default=0)
    if code is Code.UNEXPECTED_ADMISSION:  # one manager has failed by itself
        width = width if is_memory(resource) else 0
        rows = {name: row for name, row in rows.items() if name == resource or is_memory(name)}
    if sum(sorted(free)[-width:]) < needed:
        rows = {resource: free}
    elif len(ask.widths) > 1:
        counts = _joined(map(str, sorted(ask.widths)))
        return (
            f"{quantities(ask.needs)}, which take different numbers of zones ({counts}); "
            "the restricted policy admits only one number for all"
        )
    elif _has_room(rows, ask.needs, width):
        cause = f"; but {_why_room_is_no_use(short, width, estimate, demand)}"
    else:
        rows = {name: row for name, row in rows.items() if min(row) < ask.needs[name]}
    span = {0: "", 1: " in one zone"}.get(width, f" in {width} zones")
    wanted = quantities({name: ask.needs.get(name, needed) for name in rows})
    has = [
        f"{name} has {' + '.join(figure(each, row[zone]) for each, row in rows.items())}"
        for zone, name in enumerate(layout.names[:_ZONES_NAMED])
    ]
    more = ", ..." if len(layout.names) > _ZONES_NAMED else ""
    moved = any(row != before[layout.row[name]] for name, row in rows.items())
    after = " after the earlier containers" if moved else ""
    return f"{wanted}{span}; {', '.join(has)}{more}{after}{cause}"


def _has_room(rows: Mapping[str, PerZone], needs: Mapping[str, int], width: int) -> bool:
    """Whether, by the figures alone, so many zones have all of it. 0 stands for all zones."""
    count = len(next(iter(rows.values())))
    choices = islice(combinations(range(count), width or count), _CHOICES_TRIED)
    return any(
        all(sum(row[zone] for zone in zones) >= needs.get(name, 0) for name, row in rows.items())
        for zones in choices
    )


def _why_room_is_no_use(short: Shortage, width: int, estimate: ZoneEstimate, demand: Demand) -> str:
    """The rules that can be at work here, as a refusal does not say which one was."""
    causes = []
    groups, container = short.memory_groups, short.ask.container
    is_shared = any(mask.bit_count() > 1 for mask in groups)
    if any(map(is_memory, short.free)) and (is_shared or (any(groups) and width != 1)):
        causes.append("a zone with memory in use cannot join another set of zones")
    if container and estimate.machine.settings.scope is Scope.POD:
        causes.append("it must keep to the zones that were chosen for the whole pod")
    elif container and container != asks_of(demand, estimate)[0].container:
        causes.append("what the earlier containers hold or leave behind ties it to other zones")
    return ", or ".join(causes) or "the kubelet does not choose those zones"


def advice(suggestion: Suggestion) -> str:
    if suggestion.changes:
        return _joined(map(_change, suggestion.changes))
    return {
        "dropNodeName": "create it without nodeName",
        "dropNodeSelector": "remove its nodeSelector",
        "unpin": "raise a CPU limit above its request, "
        "which makes it Burstable and gives up exclusive CPUs and pinned memory",
    }[suggestion.action]


def _change(change: Change) -> str:
    container, resource, before, after = change
    holder = "spec.resources" if container is None else f"container {container}"
    if not after:
        return f"remove {resource} from {holder}"
    return (
        f"{'lower' if after < before else 'raise'} {resource} of {holder} "
        f"from {format_amount(resource, before)} to {format_amount(resource, after)}"
    )


def notes(explanation: Explanation) -> Iterator[str]:
    """What the reader should know beside the verdicts, where it applies."""
    subject, shape = explanation.subject, explanation.shape
    yield from _whereabouts(explanation)
    considered = [each for each in explanation.verdicts if not each.site.excluded_by]
    if shape.skips_numa:
        yield "The pod has numafit.dev/skip, so no zone is checked. Its kubelet may refuse it."
    elif shape.demand.pins_anything and (
        blind := sum(each.fits and not each.view.estimate for each in considered)
    ):
        yield f"No zone was checked on {counted(blind, 'node')} without a NodeResourceTopology."
    yield from _unlisted(explanation)
    if observed := sum(each.let_through for each in considered):
        yield (
            f"In observe mode, numafit refuses nothing: the scheduler may send the pod to "
            f"{counted(observed, 'node')} where it does not fit."
        )
    if not subject.pod.node and any(
        isinstance(each.code, Code) and each.code is not Code.NODE_TOTAL and each.view.enforced
        for each in explanation.misses
    ):
        yield AUTOSCALER_LIMIT
    if subject.sets("resourceClaims"):
        yield DRA_LIMIT
    if not shape.exempt and any(each.view.room_under_cap for each in considered):
        yield CAP_LIMIT
    if not explanation.count_is_exact:
        yield "Time ran out while replicas were being placed, so more may fit."
    elif not explanation.search_is_complete:
        yield "Time ran out in the search for a change, so a smaller one may exist."


def _unlisted(explanation: Explanation) -> Iterator[str]:
    judge = Judge(explanation.shape)
    fitting = (each.view for each in explanation.verdicts if each.fits and not each.site.resident)
    for resource, nodes in Counter(
        name for view in fitting for name in judge.unlisted(view)
    ).items():
        yield (
            f"{resource} is not listed on {counted(nodes, 'node')} where the pod fits. The "
            "scheduler sends it there only if it is set to ignore that resource (ignoredResources, "
            "or an extender's ignoredByScheduler), or if a DRA DeviceClass serves it."
        )


def _whereabouts(explanation: Explanation) -> Iterator[str]:
    pod = explanation.subject.pod
    if not pod.node:
        return
    if pod.progress.finished:
        ending = f"failed with {pod.progress.failure}" if pod.progress.failure else "ended"
        yield f"The pod has {ending} on {pod.node}. This is the answer for a new one, now."
    elif any(each.site.resident for each in explanation.verdicts):
        yield f"The pod is on {pod.node} already, and is not counted against itself."
    else:
        yield f"Its nodeName binds the pod to {pod.node}, so only that kubelet's answer counts."
    if all(each.name != pod.node for each in explanation.verdicts):
        yield f"There is no node {pod.node}."
    else:
        yield f"Without nodeName it would fit on {counted(explanation.elsewhere, 'other node')}."


def _joined(parts: Iterable[str]) -> str:
    *others, last = [*parts] or ["nothing"]
    return f"{', '.join(others)} and {last}" if others else last
