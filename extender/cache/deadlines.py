"""When each node's view changes by itself."""

import heapq
import math


class Deadlines:
    """A node whose deadline is put off keeps its one entry, so that none pile up."""

    def __init__(self) -> None:
        self._wanted: dict[str, float] = {}
        self._earliest: dict[str, float] = {}  # of each node's entries in the heap
        self._heap: list[tuple[float, str]] = []

    def set(self, name: str, deadline: float) -> None:
        self._wanted[name] = deadline
        if deadline == math.inf:
            del self._wanted[name]
        elif deadline < self._earliest.get(name, math.inf):
            self._earliest[name] = deadline
            heapq.heappush(self._heap, (deadline, name))

    def due(self, now: float) -> list[str]:
        names = []
        while self._heap and self._heap[0][0] <= now:
            moment, name = heapq.heappop(self._heap)
            if self._earliest.get(name) == moment:
                del self._earliest[name]
                if (wanted := self._wanted.pop(name, math.inf)) <= now:
                    names.append(name)
                else:
                    self.set(name, wanted)
        return names
