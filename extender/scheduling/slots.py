"""Numbers the nodes, so that a shape's answers fit in a byte for each."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import orjson

from extender.cache.cache import Cache
from extender.cache.changes import ChangeLog
from policies.fit import NodeView

NO_SLOT = 0  # stands for every node that numafit does not know


def pick(source: Any, keys: Sequence[Any]) -> tuple[Any, ...]:
    """`source[key]` for each key, in one pass in C."""
    return itemgetter(*keys)(source) if len(keys) > 1 else tuple(source[key] for key in keys)


def host_prefix(name: str) -> bytes:
    """A node's part of a prioritize reply, up to its score."""
    return b'{"Host":%b,"Score":' % orjson.dumps(name)


class Slots:
    """Use it under the lock of the tables."""

    def __init__(self, cache: Cache) -> None:
        self.views: list[NodeView | None] = [None]
        self.names = [""]
        self.prefixes = [b""]
        self.capped: set[str] = set()  # the nodes with a cap in force
        self.image_epoch = 0  # rises when any image's share of the nodes changes
        self._images: Counter[str] = Counter()  # on how many nodes each image is
        self.changes: ChangeLog[int] = ChangeLog()
        self.position = 0  # in the cache's log of changes
        self._cache = cache
        self._by_name: dict[str, int] = {}
        self._vacant: list[int] = []

    def of(self, names: Sequence[str]) -> Sequence[int]:
        try:
            return pick(self._by_name, names)
        except KeyError:
            return [self._by_name.get(name, NO_SLOT) for name in names]

    def catch_up(self) -> None:
        cache = self._cache
        changed, self.position = cache.changed_since(self.position)
        for name in dict.fromkeys([*self._by_name, *cache.nodes()] if changed is None else changed):
            view = cache.view(name)
            # Many of a pod's events leave the view as it was, such as the one for our own Binding.
            if view != self.views[self._by_name.get(name, NO_SLOT)]:
                slot = self._by_name.get(name) or self._assign(name)
                self._count_images(self.views[slot], view)
                (self.capped.add if view and view.room_under_cap else self.capped.discard)(name)
                self.views[slot] = view
                self.changes.add(slot)
                if view is None:
                    self._vacant.append(self._by_name.pop(name))

    def image_share(self, image: str) -> float:
        return self._images[image] / len(self._by_name)

    def _count_images(self, old: NodeView | None, new: NodeView | None) -> None:
        before, after = (each.images if each else {} for each in (old, new))
        if old and new and (before is after or before.keys() == after.keys()):
            return
        self._images.update(after.keys() - before.keys())
        for image in before.keys() - after.keys():
            self._images[image] -= 1
            if not self._images[image]:
                del self._images[image]
        self.image_epoch += 1

    def _assign(self, name: str) -> int:
        if not self._vacant:
            self._vacant.append(len(self.views))
            self.views.append(None)
            self.names.append("")
            self.prefixes.append(b"")
        # A copy, so that the keys lie together in memory: each call looks up thousands of them.
        slot = self._by_name[name.encode().decode()] = self._vacant.pop()
        self.names[slot], self.prefixes[slot] = name, host_prefix(name)
        return slot
