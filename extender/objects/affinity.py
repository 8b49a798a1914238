"""Reads a pod's required rules about other pods. The scheduler enforces them."""

from typing import NamedTuple

from extender.fields import Fields
from extender.objects.budgets import parse_selector
from policies.budgets import Labels, Requirement

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Term(NamedTuple):
    key: str  # the topology key
    selector: tuple[Requirement, ...]
    namespaces: frozenset[str] | None  # None where a selector chooses them

    def matches(self, namespace: str, labels: Labels) -> bool:
        by_key = dict(labels)
        is_in_scope = self.namespaces is None or namespace in self.namespaces
        return is_in_scope and all(each.holds(by_key) for each in self.selector)


class PodRules(NamedTuple):
    affinity: tuple[Term, ...] = ()
    anti_affinity: tuple[Term, ...] = ()
    host_ports: tuple[tuple[str, int], ...] = ()  # with their protocols


def parse_rules(spec: Fields, namespace: str, *, with_ports: bool) -> PodRules:
    def terms(kind: str) -> tuple[Term, ...]:
        found = spec.child("affinity").child(kind).children(_REQUIRED)
        return tuple(_term(each, namespace) for each in found if "labelSelector" in each)

    containers = spec.children("containers") if with_ports else ()
    ports = (port for each in containers for port in each.children("ports") if "hostPort" in port)
    return PodRules(
        terms("podAffinity"),
        terms("podAntiAffinity"),
        tuple((each.text("protocol", "TCP"), each.integer("hostPort")) for each in ports),
    )


def _term(term: Fields, namespace: str) -> Term:
    namespaces = frozenset(map(str, term.items("namespaces") or [namespace]))
    return Term(
        term.required_text("topologyKey"),
        parse_selector(term.child("labelSelector")),
        None if "namespaceSelector" in term else namespaces,
    )
