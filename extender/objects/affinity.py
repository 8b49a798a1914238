"""Reads a pod's required rules about other pods and nodes. The scheduler enforces them."""

from typing import NamedTuple

from extender.errors import FieldError
from extender.fields import Fields
from extender.objects.budgets import parse_selector
from extender.objects.memo import Content, by_content
from extender.objects.node_rules import REQUIRED, NodeRules, parse_node_rules
from policies.budgets import Labels, Requirement

SPREAD, VOLUMES, DRA_CLAIMS = "topology spread", "volumes", "DRA claims"
_NAMESPACES = "namespace selector"  # no Namespace is read
_UNREADABLE = "rules that cannot be read"
_CLAIMED_VOLUMES = {"persistentVolumeClaim", "ephemeral"}
_AFFINITIES = ("nodeAffinity", "podAffinity", "podAntiAffinity")
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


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
    unchecked: tuple[str, ...] = ()  # its other rules, which only the scheduler can apply
    has_preferences: bool = False  # which the scheduler weighs in its scores


def _rules_content(spec: Fields, namespace: str, is_settled: bool = False) -> Content:
    """Without the names of volumes, which differ from pod to pod."""
    get = spec.raw.get
    affinity, volumes = get("affinity"), get("volumes")
    containers, inits = get("containers"), get("initContainers")
    parts = (
        affinity and [affinity.get("podAntiAffinity")] if is_settled else affinity,
        get("tolerations"),
        get("topologySpreadConstraints"),
        not get("resourceClaims"),
        volumes and [all(map(_CLAIMED_VOLUMES.isdisjoint, map(dict.keys, volumes)))],
        containers and [each.get("ports") for each in containers],
        inits and [(each.get("ports"), each.get("restartPolicy")) for each in inits],
    )
    return parts, (namespace, is_settled)


@by_content(_rules_content)
def parse_rules(spec: Fields, namespace: str, is_settled: bool = False) -> PodRules:
    """A DaemonSet's pod that `is_settled` on its node has no use for its rules for nodes."""
    try:
        volumes = (each for each in spec.items("volumes") if isinstance(each, dict))
        has_volumes = any(not _CLAIMED_VOLUMES.isdisjoint(each) for each in volumes)
        others = (VOLUMES,) * has_volumes + (DRA_CLAIMS,) * bool(spec.raw.get("resourceClaims"))
        ports = _host_ports(spec)
        if is_settled:  # its node affinity names the node, so no two would share a value
            apart = spec.child("affinity").raw.get("podAntiAffinity")
            spec = Fields({"affinity": {"podAntiAffinity": apart}})
        return _rules(spec, namespace, ports, others)
    except FieldError:  # no verdict depends on these
        return PodRules(unchecked=(_UNREADABLE,), has_preferences=True)


def _rules(
    spec: Fields, namespace: str, ports: tuple[HostPort, ...], others: tuple[str, ...]
) -> PodRules:
    def terms(kind: str) -> tuple[Term, ...]:
        found = spec.child("affinity").child(kind).children(REQUIRED)
        return tuple(_term(each, namespace) for each in found if "labelSelector" in each)

    spreads = spec.children("topologySpreadConstraints")
    are_soft = [each.text("whenUnsatisfiable") == "ScheduleAnyway" for each in spreads]
    is_spread = not all(are_soft)
    prefers = any(spec.child("affinity").child(kind).raw.get(_PREFERRED) for kind in _AFFINITIES)
    # A claim may list devices in the order in which it prefers them.
    prefers = prefers or any(are_soft) or DRA_CLAIMS in others
    needs = spec.child("affinity").child("podAffinity").children(REQUIRED)
    is_vague = any(each.child("namespaceSelector").raw for each in needs)
    unchecked = (SPREAD,) * is_spread + (_NAMESPACES,) * is_vague + others
    nodes = parse_node_rules(spec)
    return PodRules(
        terms("podAffinity"), terms("podAntiAffinity"), ports, nodes, unchecked, prefers
    )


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
