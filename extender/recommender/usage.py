"""Measurements of use outside pods, whatever their source."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from extender.recommender.bounds import Bounds
from extender.recommender.nodes import Node


class Sample(NamedTuple):
    use: float  # millicores, or bytes without hugepages; not yet checked
    at: float
    most: float | None = None  # if given, the use is somewhere from `use` up to this

    @classmethod
    def within(cls, bounds: Bounds, at: float) -> "Sample":
        return cls(bounds.low, at, bounds.high if bounds.low < bounds.high else None)


class Unknown(NamedTuple):
    cause: str  # the same words for every node, so that the log can group them


Key = tuple[str, str]  # a node's name, and a resource
Readings = dict[Key, Sample | Unknown]


class UsageSource(Protocol):
    """Raises ClusterError when it cannot be used at all."""

    @property
    def window(self) -> float:
        """How long a pod must have run before a sample includes all that it causes."""

    def read(self, nodes: Sequence[Node], now: float) -> Readings:
        """An entry for each node and resource."""

    def history(self, nodes: Sequence[Node], now: float) -> Iterator[tuple[Key, list[Sample]]]:
        """Earlier samples, oldest first. Those before a node's stored estimate may be left out."""
