"""Reads PodDisruptionBudget objects."""

from extender.fields import Fields
from policies.budgets import DisruptionBudget, Requirement


def parse_budget(budget: Fields) -> DisruptionBudget:
    metadata, spec = budget.child("metadata"), budget.child("spec")
    return DisruptionBudget(
        metadata.scalar("namespace") or "default",
        metadata.scalar("name"),
        parse_selector(spec.child("selector")) if "selector" in spec else None,
        budget.child("status").integer("disruptionsAllowed"),
    )


def parse_selector(selector: Fields) -> tuple[Requirement, ...]:
    labels = selector.scalars("matchLabels")
    return (
        *(Requirement(key, "In", frozenset([value])) for key, value in labels.items()),
        *parse_requirements(selector, "matchExpressions"),
    )


def parse_requirements(selector: Fields, key: str) -> tuple[Requirement, ...]:
    return tuple(
        Requirement(e.text("key"), e.text("operator"), frozenset(map(str, e.items("values"))))
        for e in selector.children(key)
    )
