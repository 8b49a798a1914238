"""An explanation as JSON. CPU is in millicores, and the rest in base units."""

from extender.explain import wording
from extender.explain.analysis import Explanation
from extender.explain.room import Suggestion
from extender.explain.verdicts import Verdict
from extender.fields import Json
from extender.objects.scheduler_message import rules_named_in
from extender.plan.report import moves_of
from extender.scheduling.gangs.roll import Wait
from policies.admission.pod_level import WHOLE_POD
from policies.explain.misses import BY_ZONE
from policies.planning.replicas import KeepGoing

_NEAREST_MISSES = 10


def as_json(explanation: Explanation, pause: KeepGoing) -> Json:
    subject, demand = explanation.subject, explanation.shape.demand

    def node(verdict: Verdict) -> Json:
        pause()
        return _node(verdict, explanation)

    nearest = [each for each in explanation.misses[:_NEAREST_MISSES] if each.refusal]
    return {
        "kind": subject.kind,
        "name": subject.name,
        "namespace": subject.namespace,
        "qos": demand.qos,
        "requests": dict(demand.requests),
        "workloadReplicas": subject.own_replicas,
        "replicas": explanation.wanted,
        "replicasThatFit": explanation.replicas,
        "fits": explanation.fits,
        "dependsOn": wording.conditions(explanation),
        **_gang(explanation.gang),
        **_scheduler(explanation),
        "complete": explanation.count_is_exact and explanation.search_is_complete,
        "suggestions": [_suggestion(each) for each in explanation.suggestions],
        "notApplied": list(subject.unapplied_checks()),
        "notes": [
            *(f"But {e}." for e in wording.obstacles(explanation)),
            *wording.notes(explanation),
        ],
        "nearestMisses": [node(each) for each in nearest],
        "nodes": [node(each) for each in explanation.verdicts],
    }


def _gang(wait: Wait | None) -> Json:
    if wait is None:
        return {}
    counts = {"size": wait.size, "exist": wait.exist, "fit": wait.fit}
    return {"gang": {"code": wait.code, "reason": wait.text, **counts}}


def _scheduler(explanation: Explanation) -> Json:
    pending = explanation.subject.pod.pending
    said = {"message": pending.refusal, "unchecked": rules_named_in(pending.refusal)}
    return ({"scheduler": said} if pending.refusal else {}) | (
        {"schedulingGates": pending.gates} if pending.gates else {}
    )


def _node(verdict: Verdict, explanation: Explanation) -> Json:
    refusal, estimate = verdict.refusal, verdict.view.estimate
    node: Json = {
        "name": verdict.name,
        "fits": verdict.fits,
        "reason": wording.reason(verdict, explanation),
        "code": verdict.code,
    }
    if not verdict.view.enforced:
        node["mode"] = "observe"
    if refusal and refusal.resource:
        container = "" if refusal.container == WHOLE_POD else refusal.container
        node |= {"container": container, "resource": refusal.resource}
    if refusal and refusal.resource and refusal.free:
        node["needed"] = refusal.needed
        if estimate and refusal.code in BY_ZONE:
            node["freeByZone"] = dict(zip(estimate.likely.layout.names, refusal.free, strict=True))
        else:
            node["free"] = refusal.free[0]
    if verdict.fits:
        node["zones"] = zones_used(verdict)
    return node


def zones_used(verdict: Verdict) -> list[str]:
    if not (verdict.placement and verdict.view.estimate):
        return []
    layout, used = verdict.view.estimate.likely.layout, {g.zone for g in verdict.placement.grants}
    return [name for zone, name in zip(layout.ids, layout.names, strict=True) if zone in used]


def _suggestion(suggestion: Suggestion) -> Json:
    return {
        "action": suggestion.action,
        "text": wording.advice(suggestion),
        "changes": [
            {"container": container, "resource": resource, "from": before, "to": after}
            for container, resource, before, after in suggestion.changes
        ],
        "nodes": suggestion.nodes,
        **({"moves": moves_of(suggestion.moves)} if suggestion.moves else {}),
        **({"count": suggestion.new_nodes} if suggestion.new_nodes else {}),
    }
