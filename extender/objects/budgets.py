"""Reads PodDisruptionBudget objects."""

from extender.fields import Fields
from policies.budgets import DisruptionBudget, Requirement


def parse_budget(budget: Fields) -> DisruptionBudget:
    metadata, spec = budget.child("metadata"), budget.child("spec")
    selector = spec.child("selector")
    requirements = [
        Requirement(key, "In", frozenset([value]))
        for key, value in selector.scalars("matchLabels").items()
    ]
    requirements += [
        Requirement(
            each.text("key"), each.text("operator"), frozenset(map(str, each.items("values")))
        )
        for each in selector.children("matchExpressions")
    ]
    return DisruptionBudget(
        metadata.scalar("namespace") or "default",
        metadata.scalar("name"),
        tuple(requirements) if "selector" in spec else None,
        budget.child("status").integer("disruptionsAllowed"),
    )
