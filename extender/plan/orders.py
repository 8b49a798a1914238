"""A kubelet gives each pod the lowest zone with room, so the order of its pods can decide."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from policies.fit import NodeView

MAX_REORDERED = 8  # pods on one node

_Kind = TypeVar("_Kind", bound=Hashable)


def working_order(
    view: NodeView, kinds: Sequence[_Kind], after: Callable[[NodeView, _Kind], NodeView | None]
) -> tuple[_Kind, ...] | None:
    """One in which the node takes them all. `after` adds one, or gives None for a refusal."""
    dead_ends = set[object]()

    def extend(view: NodeView, left: Counter[_Kind]) -> tuple[_Kind, ...] | None:
        if not left:
            return ()
        if (state := (view.estimate, frozenset(left.items()))) not in dead_ends:
            for kind in left:
                fuller = after(view, kind)
                if fuller and (rest := extend(fuller, left - Counter([kind]))) is not None:
                    return kind, *rest
            dead_ends.add(state)
        return None

    return extend(view, Counter(kinds))
