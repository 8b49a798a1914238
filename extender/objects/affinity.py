"""Reads a pod's required rules about other pods and nodes. The scheduler enforces them."""

from typing import NamedTuple

from extender.fields import Fields
from extender.objects.budgets import parse_selector
from extender.objects.node_rules import REQUIRED, NodeRules, parse_node_rules
from policies.budgets import Labels, Requirement


class Term(NamedTuple):
    key: str  # the topology key
    selector: tuple[Requirement, ...]
    namespaces: frozenset[str] | None  # None where a selector chooses them

    def matches(self, namespace: str, labels: Labels) -> bool:
        by_key = dict(labels)
        is_in_scope = self.namespaces is None or namespace in self.namespaces
        return is_in_scope and all(each.holds(by_key) for each in self.selector)


class HostPort(NamedTuple):
    protocol: str
    number: int
    address: str  # empty for every address of the node


class PodRules(NamedTuple):
    affinity: tuple[Term, ...] = ()
    anti_affinity: tuple[Term, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    nodes: NodeRules = NodeRules()


def parse_rules(spec: Fields, namespace: str, *, is_member: bool) -> PodRules:
    """Ports and nodes are read only for a member of a gang."""

    def terms(kind: str) -> tuple[Term, ...]:
        found = spec.child("affinity").child(kind).children(REQUIRED)
        return tuple(_term(each, namespace) for each in found if "labelSelector" in each)

    more = (_host_ports(spec), parse_node_rules(spec)) if is_member else ((), NodeRules())
    return PodRules(terms("podAffinity"), terms("podAntiAffinity"), *more)


def _host_ports(spec: Fields) -> tuple[HostPort, ...]:
    sidecars = (e for e in spec.children("initContainers") if e.text("restartPolicy") == "Always")
    return tuple(
        HostPort(port.text("protocol", "TCP"), port.integer("hostPort"), _address(port))
        for container in (*spec.children("containers"), *sidecars)
        for port in container.children("ports")
        if port.integer("hostPort")
    )


def _address(port: Fields) -> str:
    return "" if (address := port.text("hostIP")) == "0.0.0.0" else address


def _term(term: Fields, namespace: str) -> Term:
    namespaces = frozenset(map(str, term.items("namespaces") or [namespace]))
    return Term(
        term.required_text("topologyKey"),
        parse_selector(term.child("labelSelector")),
        None if "namespaceSelector" in term else namespaces,
    )
