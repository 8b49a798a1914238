"""PodDisruptionBudgets."""

from collections.abc import Mapping
from typing import NamedTuple

Labels = tuple[tuple[str, str], ...]


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str]

    def holds(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("Exists", "DoesNotExist"):
            return (self.key in labels) == (self.operator == "Exists")
        if self.operator in ("Gt", "Lt"):  # in node affinity only
            try:
                value, (bound,) = int(labels.get(self.key, "")), map(int, self.values)
            except ValueError:
                return False
            return value > bound if self.operator == "Gt" else value < bound
        return (labels.get(self.key) in self.values) == (self.operator == "In")


class DisruptionBudget(NamedTuple):
    namespace: str
    name: str
    selector: tuple[Requirement, ...] | None  # None selects no pod; no requirement, every pod
    disruptions_allowed: int

    def covers(self, namespace: str, labels: Labels) -> bool:
        if namespace != self.namespace or self.selector is None:
            return False
        by_key = dict(labels)
        return all(requirement.holds(by_key) for requirement in self.selector)
