"""The sentences of an explanation. The text and the JSON share them."""

import math
from collections import Counter
from collections.abc import Iterator

from extender.explain.analysis import Explanation, Suggestion
from extender.explain.figures import in_figures, joined
from extender.explain.sites import NODE_NAME, NODE_SELECTOR
from extender.explain.verdicts import DOUBTS, TOO_MANY_PODS, Verdict
from extender.output import counted
from policies.explain.limits import AUTOSCALER_LIMIT, CAP_LIMIT, DRA_LIMIT
from policies.explain.shrink import Change
from policies.fit import Judge
from policies.quantity import format_amount
from policies.reasons import MEANING
from policies.refusal import Code

_MEANINGS: dict[str, str] = {
    **{str(code): meaning for code, meaning in MEANING.items()},
    NODE_NAME: "the pod's nodeName names another node",
    NODE_SELECTOR: "the node's labels do not match the pod's nodeSelector",
    TOO_MANY_PODS: "the node runs as many pods as it may",
}


def meaning(code: str) -> str:
    return _MEANINGS[code]


def reason(verdict: Verdict, explanation: Explanation) -> str:
    """Empty for a node that fits."""
    if verdict.fits:
        return ""
    refusal, demand = verdict.refusal, explanation.shape.demand
    text = (
        in_figures(refusal, verdict.view, explanation.shape) if refusal else meaning(verdict.code)
    )
    if verdict.code in DOUBTS:
        ends = [
            d.until for d in verdict.view.doubts if d.code == verdict.code and d.concerns(demand)
        ]
        within = f" within {max(1, math.ceil(max(ends) - explanation.now))} s" if ends else ""
        besides = f"besides, {text}" if refusal else "after that it should fit"
        text = f"{meaning(verdict.code)}; this doubt ends by itself{within}, and {besides}"
    return f"{text} (observe mode lets it through)" if verdict.let_through else text


def advice(suggestion: Suggestion) -> str:
    if suggestion.changes:
        return joined(map(_change, suggestion.changes))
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
