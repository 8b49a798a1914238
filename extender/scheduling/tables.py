"""Verdicts and scores, kept for each pod shape and redone only for nodes that have changed."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import orjson
from cachetools import LRUCache

from extender.ledger.cluster import Cluster
from policies.fit import UNPROVEN, Judge, NodeView, Shape
from policies.images import image_score
from policies.refusal import Code
from policies.scoring import MAX_SCORE

MAX_SHAPES = 128

_Value = TypeVar("_Value")


class _ByNode(dict[str, _Value]):
    """Works out a missing entry on look-up, so that a warm call is one pass in C."""

    __slots__ = ("_of_unknown", "_of_view", "_views")

    def __init__(
        self,
        views: dict[str, NodeView],
        of_view: Callable[[NodeView], _Value],
        of_unknown: Callable[[str], _Value],
    ) -> None:
        self._views = views
        self._of_view = of_view
        self._of_unknown = of_unknown

    def __missing__(self, name: str) -> _Value:
        view = self._views.get(name)
        if view is None:
            return self._of_unknown(name)  # not kept: callers can make up any number of names
        value = self[view.name] = self._of_view(view)
        return value


class Table:
    """One shape's answers. Use it under the cluster's lock."""

    def __init__(self, cluster: Cluster, shape: Shape) -> None:
        self.judge = Judge(shape)
        self.passes = _ByNode(cluster.views, self._passes, lambda _: True)
        self.scores = _ByNode(cluster.views, self._score, lambda _: 0)
        self.entries = _ByNode(cluster.views, self._entry, lambda name: _entry(name, 0))
        self.codes: dict[str, Code] = {}  # of the nodes that are refused, or would be
        self.unproven: dict[str, None] = {}  # refused for now, though a search might clear them
        self.fresh: list[NodeView] = []  # judged since the metrics were last told
        self._cluster = cluster
        self._position = cluster.changes.end
        self._image_epoch = cluster.image_epoch

    def forget_changed(self) -> None:
        cluster = self._cluster
        changed = cluster.changes.since(self._position)
        self._position = cluster.changes.end
        for kept in (self.passes, self.codes, self.unproven, self.scores, self.entries):
            if changed is None:
                kept.clear()
            elif kept:
                for name in changed:
                    kept.pop(name, None)
        if self.judge.shape.images and self._image_epoch != cluster.image_epoch:
            self._image_epoch = cluster.image_epoch
            self.scores.clear()
            self.entries.clear()

    def close(self) -> None:
        """Frees the memory now: these point back at the table, and would wait for the collector."""
        del self.passes, self.scores, self.entries

    def prove(self, name: str) -> bool:
        """Gives an unproven node its search, and says whether it passes."""
        view = self._cluster.views[name]
        del self.unproven[name], self.codes[name]
        if code := self.judge.refuses(view):
            self.codes[name] = code
            self.fresh.append(view)
        passes = self.passes[name] = code is None
        return passes

    def _passes(self, view: NodeView) -> bool:
        self.fresh.append(view)
        code = self.judge.refuses(view, search=False)
        if code is None:
            return True
        self.codes[view.name] = code
        if code is UNPROVEN and view.enforced:
            self.unproven[view.name] = None
        return not view.enforced

    def _score(self, view: NodeView) -> int:
        cluster = self._cluster
        score = self.judge.score(view, cluster.config.scoring)
        weight = cluster.config.image_locality.weight
        if not weight or (node := cluster.books[view.name].node) is None:
            return score
        locality = image_score(
            self.judge.shape.images,
            node.images,
            lambda image: cluster.image_counts[image] / len(cluster.views),
        )
        return round((score * (100 - weight) + MAX_SCORE * locality * weight) / 100)

    def _entry(self, view: NodeView) -> bytes:
        known = self.scores.get(view.name)
        return _shared_entry(view.name, self._score(view) if known is None else known)


def _entry(name: str, score: int) -> bytes:
    """A node's part of a prioritize reply."""
    return orjson.dumps({"Host": name, "Score": score})


_shared_entry = lru_cache(maxsize=1 << 16)(_entry)


class Tables:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._tables: LRUCache[Shape, Table] = LRUCache(MAX_SHAPES)

    def current(self, shape: Shape) -> Table:
        """Call it under the cluster's lock, and let go of the table with the lock."""
        self._cluster.catch_up()
        table = self._tables.get(shape)
        if table is None:
            if len(self._tables) == MAX_SHAPES:
                self._tables.popitem()[1].close()
            table = self._tables[shape] = Table(self._cluster, shape)
        table.forget_changed()
        return table
