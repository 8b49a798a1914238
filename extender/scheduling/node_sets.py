"""Sets of nodes as the bits of an int, so that each waiting pod can afford its own."""

from collections.abc import Iterable

ANY_NODE = -1  # every bit set


class NodeSets:
    def __init__(self) -> None:
        self._bits: dict[str, int] = {}
        self._vacant: list[int] = []

    def of(self, names: Iterable[str]) -> int:
        indexes = [self._bits[name] if name in self._bits else self._add(name) for name in names]
        flags = bytearray(max(indexes, default=0) // 8 + 1)
        for index in indexes:
            flags[index >> 3] |= 1 << (index & 7)
        return int.from_bytes(flags, "little")

    def holds(self, nodes: int, name: str) -> bool:
        index = self._bits.get(name)
        return nodes == ANY_NODE or (index is not None and bool(nodes >> index & 1))

    def names(self) -> list[str]:
        return list(self._bits)

    def retire(self, name: str) -> None:
        """A later node gets its bit. At worst a pod is then retried once for nothing."""
        if name in self._bits:
            self._vacant.append(self._bits.pop(name))

    def _add(self, name: str) -> int:
        index = self._bits[name] = self._vacant.pop() if self._vacant else len(self._bits)
        return index
