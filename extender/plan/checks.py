"""The scheduler's rules between a pod and a node, beside resources."""

from enum import StrEnum

from extender.objects.node_rules import CORDON, NOT_READY, UNREACHABLE
from extender.objects.nodes import Node
from extender.objects.pods import Pod


class Check(StrEnum):
    NODE_NAME = "NodeName"
    NODE_SELECTOR = "NodeSelector"
    NODE_AFFINITY = "NodeAffinity"
    NOT_READY = "NodeNotReady"
    CORDONED = "NodeUnschedulable"
    TAINT = "TaintToleration"


def failed_check(pod: Pod, node: Node) -> Check | None:
    """As if the pod were bound to no node."""
    rules = pod.rules.nodes
    if any(label not in node.labels for label in pod.traits.node_selector):
        return Check.NODE_SELECTOR
    if rules.terms and not rules.select(node.name, dict(node.labels)):
        return Check.NODE_AFFINITY
    if not (node.taints and (keys := {each.key for each in rules.untolerated(node.taints)})):
        return None
    if NOT_READY.key in keys or UNREACHABLE.key in keys:
        return Check.NOT_READY
    return Check.CORDONED if CORDON.key in keys else Check.TAINT
