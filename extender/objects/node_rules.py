"""Reads a pod's tolerations and required node affinity, and a node's taints.

The scheduler enforces them. numafit needs them where it has no fresh offer of nodes to go by.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from extender.fields import Fields
from extender.objects.budgets import parse_requirements
from policies.budgets import Requirement

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_SOFT = "PreferNoSchedule"


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


CORDON, NOT_READY, UNREACHABLE = (
    Taint(f"node.kubernetes.io/{name}", "", "NoSchedule")
    for name in ("unschedulable", "not-ready", "unreachable")
)


class Toleration(NamedTuple):
    key: str
    value: str | None  # None for any
    effect: str

    def tolerates(self, taint: Taint) -> bool:
        is_meant = self.key in ("", taint.key) and self.effect in ("", taint.effect)
        return is_meant and self.value in (None, taint.value)


class NodeTerm(NamedTuple):
    labels: tuple[Requirement, ...]
    fields: tuple[Requirement, ...]

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        """An empty term matches no node."""
        return (
            any(self)
            and all(each.holds(labels) for each in self.labels)
            and all(each.holds({"metadata.name": name}) for each in self.fields)
        )


class NodeRules(NamedTuple):
    tolerations: tuple[Toleration, ...] = ()
    terms: tuple[NodeTerm, ...] = ()  # one must match, if there are any

    def allow(self, name: str, labels: Mapping[str, str], taints: Iterable[Taint]) -> bool:
        return self.select(name, labels) and not self.untolerated(taints)

    def select(self, name: str, labels: Mapping[str, str]) -> bool:
        return not self.terms or any(term.matches(name, labels) for term in self.terms)

    def untolerated(self, taints: Iterable[Taint]) -> list[Taint]:
        return [e for e in taints if not any(each.tolerates(e) for each in self.tolerations)]


def parse_taints(spec: Fields) -> tuple[Taint, ...]:
    """Those that keep pods off a node."""
    taints = (Taint(*map(each.scalar, Taint._fields)) for each in spec.children("taints"))
    strict = tuple(each for each in taints if each.effect != _SOFT)
    return (*strict, CORDON) if spec.flag("unschedulable") else strict


def is_avoided(spec: Fields) -> bool:
    """Whether the scheduler prefers other nodes, as when an autoscaler would remove it."""
    return any(each.text("effect") == _SOFT for each in spec.children("taints"))


def readiness_taints(status: Fields) -> tuple[Taint, ...]:
    """What the node controller adds within seconds, and a file may lack."""
    ready = (
        e.scalar("status").lower()
        for e in status.children("conditions")
        if e.text("type") == "Ready"
    )
    return tuple(NOT_READY if each == "false" else UNREACHABLE for each in ready if each != "true")


def parse_node_rules(spec: Fields) -> NodeRules:
    required = spec.child("affinity").child("nodeAffinity").child(REQUIRED)
    terms = (
        NodeTerm(parse_requirements(e, "matchExpressions"), parse_requirements(e, "matchFields"))
        for e in required.children("nodeSelectorTerms")
    )
    return NodeRules(tuple(map(_toleration, spec.children("tolerations"))), tuple(terms))


def _toleration(toleration: Fields) -> Toleration:
    value = None if toleration.text("operator") == "Exists" else toleration.scalar("value")
    return Toleration(toleration.scalar("key"), value, toleration.text("effect"))
