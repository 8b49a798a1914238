"""Keeps apart the pods that the scheduler would not put in one place."""

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

NODE = ""  # the topology key of a rule that is about single nodes, such as a host port


class Apart(NamedTuple):
    """A pod's side of a rule. Pods on opposite sides may not share a value of the node's label."""

    rule: Hashable
    key: str
    side: bool


Mark = tuple[Apart, str]


def marks(rules: Sequence[Apart], node: str, labels: Mapping[str, str]) -> list[Mark]:
    """What a pod leaves behind on a node."""
    values = (node if each.key == NODE else labels.get(each.key) for each in rules)
    return [(each, value) for each, value in zip(rules, values, strict=True) if value is not None]


def collide(new: Iterable[Mark], taken: Container[Mark]) -> bool:
    return any((each._replace(side=not each.side), value) in taken for each, value in new)
