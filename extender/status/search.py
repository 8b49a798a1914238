"""Which nodes a visitor of the zone map asks for, and in what order."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from extender.objects.pods import Pod
from extender.status.capacity import left_on
from extender.status.census import Counted, Mark, State
from extender.status.wording import natural_order


class View(StrEnum):
    NODES = "nodes"
    WAITING = "waiting"


class Query(NamedTuple):
    text: str = ""  # in lower case: a part of the name of a node, its pool or a pod
    state: State | Mark | None = None
    node: str = ""  # this node alone, in full
    page: int = 1
    pool: str = ""
    free: Mapping[str, int] = {}  # what one zone must have
    sort: str = ""  # a resource, for the nodes with most of it in one zone first
    view: View = View.NODES

    def names(self, pod: Pod) -> bool:
        return bool(self.text) and self.text in pod.full_name.lower()

    def is_about(self, node: Counted) -> bool:
        """Going by its own name and its pool's."""
        if self.node:
            return node.name == self.node
        is_named = self.text in node.name.lower() or self.text in node.pool.lower()
        return is_named and self.pool in ("", node.pool)

    def finds(self, node: Counted) -> bool:
        """Whatever its state."""
        if self.node:
            return self.is_about(node)
        pods = node.info.pods.values() if node.info and self.pool in ("", node.pool) else ()
        is_found = self.is_about(node) or any(map(self.names, pods))
        return is_found and (not self.free or bool(self.zones_with_room(node)))

    def zones_with_room(self, node: Counted) -> list[int]:
        """By position. What the kubelet does not pin need only be free on the node."""
        view = node.view
        if view is None or view.estimate is None or node.marks:
            return []
        left = left_on(view)
        zones, managed = view.estimate.likely, view.estimate.machine.managed
        if any(left.get(name, 0) < need for name, need in self.free.items()):
            return []
        rows = [(zones.free[zones.layout.row[e]], n) for e, n in self.free.items() if e in managed]
        return [z for z in range(len(zones.layout.ids)) if all(row[z] >= n for row, n in rows)]

    def order(self, node: Counted) -> tuple[int, tuple[str, str]]:
        most, view = -1, None if node.marks else node.view
        if view and (estimate := view.estimate) and self.sort in estimate.machine.managed:
            row = estimate.likely.free[estimate.likely.layout.row[self.sort]]
            most = max((row[zone] for zone in self.zones_with_room(node)), default=-1)
            most = min(most, max(0, left_on(view).get(self.sort, 0)))
        return -most, natural_order(node.name)
