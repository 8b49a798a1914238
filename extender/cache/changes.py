"""Which nodes have changed since a reader last looked."""

from typing import Generic, TypeVar

_KEPT = 20_000

_Node = TypeVar("_Node")


class ChangeLog(Generic[_Node]):
    def __init__(self) -> None:
        self._nodes: list[_Node] = []
        self._dropped = 0

    @property
    def end(self) -> int:
        return self._dropped + len(self._nodes)

    def add(self, node: _Node) -> None:
        self._nodes.append(node)
        if len(self._nodes) > 2 * _KEPT:
            del self._nodes[:_KEPT]
            self._dropped += _KEPT

    def since(self, position: int) -> list[_Node] | None:
        """None if that is too long ago to tell."""
        return None if position < self._dropped else self._nodes[position - self._dropped :]
