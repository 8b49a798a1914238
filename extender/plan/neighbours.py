"""The scheduler's rules between pods: host ports, and required affinity and anti-affinity."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from extender.objects.affinity import Term
from extender.objects.nodes import Node
from extender.objects.pods import Pod
from extender.scheduling.gangs.leaders import meets
from extender.scheduling.gangs.rules import apart_by
from policies.budgets import Labels
from policies.planning.apart import Apart, Mark, collide, marks


class _Rule(NamedTuple):
    terms: tuple[Term, ...]  # all of a pod's affinity, or one term of anti-affinity
    attracts: bool


class Ties(NamedTuple):
    """All that the rules between pods know of one."""

    apart: tuple[Apart, ...] = ()
    needs: tuple[Apart, ...] = ()  # what another pod must give in its domain
    gives: tuple[Apart, ...] = ()


NO_TIES = Ties()


class Neighbours:
    def __init__(self, pods: Iterable[Pod]) -> None:
        """Only the rules of these pods will be known."""
        # By a label that a pod must have to meet them, so that few are tried on each pod.
        self._rules: dict[tuple[str, str] | None, set[_Rule]] = defaultdict(set)
        for own in {id(pod.rules): pod.rules for pod in pods}.values():
            rules = [_Rule((term,), attracts=False) for term in own.anti_affinity]
            for rule in [*rules, _Rule(own.affinity, attracts=True)] if own.affinity else rules:
                first = next((e for e in rule.terms[0].selector if e.operator == "In"), None)
                for label in [(first.key, value) for value in first.values] if first else [None]:
                    self._rules[label].add(rule)
        self._met: dict[tuple[str, Labels], list[_Rule]] = {}
        self._marks: Counter[Mark] = Counter()
        self._givers: Counter[Apart] = Counter()

    def ties_of(self, pod: Pod) -> Ties:
        own, met = pod.rules, self._rules_met_by(pod) if self._rules else ()
        if not (met or own.host_ports or own.affinity or own.anti_affinity):
            return NO_TIES
        apart = (
            *(each for port in own.host_ports for each in apart_by(port)),
            *(Apart(term, term.key, True) for term in own.anti_affinity),
            *(Apart(e.terms[0], e.terms[0].key, False) for e in met if not e.attracts),
        )
        gives = (each for rule in met if rule.attracts for each in _near(rule.terms))
        return Ties(apart, tuple(_near(own.affinity)), tuple(gives))

    def count(self, ties: Ties, node: Node, change: int) -> None:
        """A pod comes to a node, or with -1 leaves it."""
        if ties is not NO_TIES:
            for mark in marks(ties.apart + ties.gives, node.name, dict(node.labels)):
                self._marks[mark] += change
                if not self._marks[mark]:
                    del self._marks[mark]
            self._givers.update(dict.fromkeys(ties.gives, change))

    def allow(self, ties: Ties, node: Node) -> bool:
        if ties is NO_TIES:
            return True
        labels = dict(node.labels)
        needed = marks(ties.needs, node.name, labels)
        # A pod that meets its own terms can be the first.
        is_first = all(each in ties.gives and not self._givers[each] for each in ties.needs)
        return (
            len(needed) == len(ties.needs)
            and (is_first or all(each in self._marks for each in needed))
            and not collide(marks(ties.apart, node.name, labels), self._marks)
        )

    def _rules_met_by(self, pod: Pod) -> list[_Rule]:
        if (key := (pod.traits.namespace, pod.labels)) not in self._met:
            rules = (rule for label in (None, *pod.labels) for rule in self._rules.get(label, ()))
            self._met[key] = [rule for rule in rules if meets(rule.terms, pod)]
        return self._met[key]


def _near(terms: tuple[Term, ...]) -> Iterator[Apart]:
    return (Apart(terms, term.key, False) for term in terms)
