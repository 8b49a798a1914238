"""The sentences of an explanation. The text and the JSON share them."""

import math
from collections import Counter
from collections.abc import Iterator

from extender.explain.analysis import Explanation
from extender.explain.figures import in_figures, joined
from extender.explain.room import Suggestion
from extender.explain.verdicts import DOUBTS, TOO_MANY_PODS, Verdict
from extender.objects.affinity import DRA_CLAIMS
from extender.objects.scheduler_message import rules_named_in
from extender.output import counted, some
from extender.plan.checks import Check
from policies.explain.limits import AUTOSCALER_LIMIT, CAP_LIMIT, DRA_LIMIT
from policies.explain.shrink import Change
from policies.fit import Judge
from policies.quantity import format_amount
from policies.reasons import MEANING
from policies.refusal import Code
from policies.resources import CPU, is_device

_MEANINGS: dict[str, str] = {
    **{str(code): meaning for code, meaning in MEANING.items()},
    Check.NODE_NAME: "the pod's nodeName names another node",
    Check.NODE_SELECTOR: "the node's labels do not match the pod's nodeSelector",
    Check.NODE_AFFINITY: "the node does not match the pod's required node affinity",
    Check.NOT_READY: "the node is not ready",
    Check.CORDONED: "the node is cordoned",
    Check.TAINT: "the node has a taint that the pod does not tolerate",
    TOO_MANY_PODS: "the node runs as many pods as it may",
}
_MOVES_NAMED = 6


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
    if verdict.code is Check.TAINT and (node := verdict.site.node):
        taints = explanation.subject.pod.rules.nodes.untolerated(node.taints)
        text += f": {some([*map(str, taints)])}"
    elif verdict.code is Code.SMT_ALIGNMENT and not refusal:
        text = (
            "its kubelet has refused such a pod with SMTAlignmentError, which numafit did not "
            f"predict: the node's pool lacks {verdict.site.lacks}"
        )
    elif verdict.code in DOUBTS:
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
    if suggestion.moves:
        moves = [f"{pod.full_name} from {pod.node} to {to}" for pod, to in suggestion.moves]
        return f"move {some(moves, _MOVES_NAMED)}"
    return {
        "addNodes": f"add {counted(suggestion.new_nodes, 'node')} like {some(suggestion.nodes)}",
        "declare": f"ask for whole cores, and give the nodePools entry of {some(suggestion.nodes)} "
        f"{suggestion.setting}. numafit discover prints that entry, and the agent needs none",
        "dropNodeName": "create it without nodeName",
        "dropNodeSelector": "remove its nodeSelector",
        "unpin": "raise a CPU limit above its request, "
        "which makes it Burstable and gives up exclusive CPUs and pinned memory",
    }[suggestion.action]


def _change(change: Change) -> str:
    container, resource, before, after = change
    holder = "spec.resources" if container is None else f"container {container}"
    return (
        f"{'lower' if after < before else 'raise'} {resource} of {holder} "
        f"from {format_amount(resource, before)} to {format_amount(resource, after)}"
    )


def obstacles(explanation: Explanation) -> Iterator[str]:
    """What keeps a pod pending beside a lack of room."""
    pending = explanation.subject.pod.pending
    if pending.gates:
        yield f"the scheduler will not try it until its scheduling gates go: {some(pending.gates)}"
    elif pending.refusal and explanation.has_room:
        if rules := rules_named_in(pending.refusal):
            yield f"the scheduler refused it for its {joined(rules)}, which numafit cannot check"
        else:
            yield (
                "the scheduler has refused it, for the reasons below. Either the cluster has "
                "changed since, or it goes by other objects, rules or configuration than these"
            )


def conditions(explanation: Explanation) -> list[str]:
    """What has not been checked, and could still keep this pod off a node where it fits."""
    if explanation.subject.pod.node:
        return []
    rules = [name for name, used in explanation.subject.unapplied_checks().items() if used]
    return [*rules, *_unlisted(explanation)]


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
    yield from _on_unlisted(explanation)
    if (
        any(name == CPU for each in shape.demand.containers for name, _ in each.pinned)
        and (sites := [each.site for each in considered if each.site.lacks])
        and any(each.fits for each in considered)
    ):
        yield (
            f"The kubelet of {some([each.view.name for each in sites])} has refused a pod with "
            f"SMTAlignmentError, and its pool lacks {sites[0].lacks}. Until that is given, "
            "nodes like it can refuse a pod that seems to fit."
        )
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
    if DRA_CLAIMS in subject.pod.rules.unchecked:
        yield DRA_LIMIT
    if not shape.exempt and any(each.view.room_under_cap for each in considered):
        yield CAP_LIMIT
    if not explanation.count_is_exact:
        yield "Time ran out while replicas were being placed, so more may fit."
    elif not explanation.search_is_complete:
        yield "Time ran out in the search for a change, so a smaller one may exist."


def _unlisted(explanation: Explanation) -> Counter[str]:
    """How many of the nodes where the pod fits do not list each of its extended resources."""
    judge = Judge(explanation.shape)
    fitting = (each.view for each in explanation.verdicts if each.fits and not each.site.resident)
    return Counter(name for view in fitting for name in judge.unlisted(view))


def _on_unlisted(explanation: Explanation) -> Iterator[str]:
    refused = Counter(
        each.refusal.resource
        for each in explanation.verdicts
        if each.refusal and each.code is Code.NODE_TOTAL and is_device(each.refusal.resource)
        if not each.view.allocatable.get(each.refusal.resource)
    )
    for counts, where in ((_unlisted(explanation), " where the pod fits"), (refused, "")):
        for resource, nodes in counts.items():
            yield (
                f"{resource} is not listed on {counted(nodes, 'node')}{where}. The scheduler "
                "sends it there only if it is set to ignore that resource (ignoredResources, or "
                "an extender's ignoredByScheduler), or if a DRA DeviceClass serves it."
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
