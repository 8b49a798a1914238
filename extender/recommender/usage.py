"""Measurements of use outside pods, whatever their source."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from extender.recommender.nodes import Node

USUAL_SWING = 1.3  # system use moves by about this factor by itself
NEGLIGIBLE_ERROR = 0.04  # as a share of the use


class Sample(NamedTuple):
    use: float  # millicores, or bytes without hugepages; not yet checked
    at: float
    most: float | None = None  # if given, the use is somewhere from `use` up to this
    error: float = 0  # a standard deviation; it averages out over many samples
    rough: bool = False  # it may be off in a way that does not average out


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
