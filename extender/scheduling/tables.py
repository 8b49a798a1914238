"""Verdicts and scores, kept for each pod shape and redone only for nodes that have changed."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import compress

from cachetools import LRUCache

from extender.ledger.cluster import Cluster
from extender.scheduling.metrics import Metrics
from extender.scheduling.offers import Offered
from extender.scheduling.slots import NO_SLOT, Slots, pick
from policies.fit import UNPROVEN, Judge, NodeView, Shape
from policies.images import image_score
from policies.refusal import Code
from policies.scoring import MAX_SCORE

MAX_SHAPES = 128
# A shape that is asked about again within this many seconds is kept current between calls.
_IN_USE = 5.0
_NODES_PER_LOCK = 16
# Work done ahead is wasted if the node changes again, so this many are not worth it.
_LEFT_TO_THE_CALL = 64

# A verdict is one byte: FITS, or a refusal's place in `_REFUSALS`, or one of the last two.
FITS = 0
_REFUSALS = [(code, enforced) for enforced in (True, False) for code in Code]
_BYTE_OF = {refusal: byte for byte, refusal in enumerate(_REFUSALS, 1)}
NEEDS_SEARCH = 254
_UNKNOWN = 255
CODES = {byte: code for (code, _), byte in _BYTE_OF.items()} | {NEEDS_SEARCH: UNPROVEN}
# For `bytes.translate`: 1 where the node passes, as it always does in observe mode.
PASSES = bytes(byte == FITS or len(Code) < byte <= len(_REFUSALS) for byte in range(256))
_IS_UNKNOWN = bytes(byte == _UNKNOWN for byte in range(256))


def byte_of(code: Code | None) -> int:
    return _BYTE_OF[code, True] if code else FITS


class Table:
    """One shape's answers, by slot. Use it under the cluster's lock."""

    def __init__(self, cluster: Cluster, slots: Slots, shape: Shape) -> None:
        self.judge = Judge(shape)
        self.judged = bytearray()  # the verdicts worked out since the metrics were last told
        self.asked_at = -_IN_USE
        self.last_answer: tuple[Offered, list[str]] | None = None  # while no node has changed
        self._cluster = cluster
        self._slots = slots
        self._verdicts = bytearray([FITS])
        self._scores = bytearray([0])
        self._position = slots.changes.end
        self._image_epoch = cluster.image_epoch

    def verdicts(self, slots: Sequence[int]) -> bytes:
        return _look_up(self._verdicts, slots, self._verdict)

    def scores(self, slots: Sequence[int]) -> bytes:
        return _look_up(self._scores, slots, self._score)

    def search(self, slot: int) -> int:
        verdict = self._verdicts[slot] = self._verdict(slot, search=True)
        return verdict

    def forget_changed(self) -> None:
        changed = self._slots.changes.since(self._position)
        self._position = self._slots.changes.end
        verdicts, scores = self._verdicts, self._scores
        if changed != []:
            self.last_answer = None
        if changed is None:
            del verdicts[1:], scores[1:]
        if self.judge.shape.images and self._image_epoch != self._cluster.image_epoch:
            self._image_epoch, self.last_answer = self._cluster.image_epoch, None
            del scores[1:]
        for kept in (verdicts, scores):
            kept += bytes([_UNKNOWN]) * (len(self._slots.views) - len(kept))
        for slot in changed or ():
            verdicts[slot] = scores[slot] = _UNKNOWN

    def backlog(self) -> int:
        return self._verdicts.count(_UNKNOWN)

    def work_ahead(self) -> bool:
        """Redoes a few of the nodes that the next call would have to. False if none is left."""
        slot = NO_SLOT
        for _ in range(_NODES_PER_LOCK):
            if (slot := self._verdicts.find(_UNKNOWN, slot)) < 0:
                return False
            self._verdicts[slot] = self._verdict(slot)
            if PASSES[self._verdicts[slot]]:
                self._scores[slot] = self._score(slot)
        return True

    def _verdict(self, slot: int, *, search: bool = False) -> int:
        view = self._slots.views[slot]
        code = view and self.judge.refuses(view, search=search)
        if not (view and code):
            verdict = FITS
        elif code is UNPROVEN and not search:
            verdict = NEEDS_SEARCH if view.enforced else FITS
        else:
            verdict = _BYTE_OF[code, view.enforced]
        self.judged.append(verdict)
        return verdict

    def _score(self, slot: int) -> int:
        view, config = self._slots.views[slot], self._cluster.config
        if view is None:
            return 0
        score = self.judge.score(view, config.scoring)
        if weight := config.image_locality.weight:
            return round((score * (100 - weight) + self._locality(view) * weight) / 100)
        return score

    def _locality(self, view: NodeView) -> float:
        cluster = self._cluster
        node = cluster.books[view.name].node
        return MAX_SCORE * image_score(
            self.judge.shape.images,
            node.images if node else {},
            lambda image: cluster.image_counts[image] / len(cluster.views),
        )


def _look_up(kept: bytearray, slots: Sequence[int], work_out: Callable[[int], int]) -> bytes:
    found = bytes(pick(kept, slots))
    if _UNKNOWN not in found:
        return found
    for slot in compress(slots, found.translate(_IS_UNKNOWN)):
        kept[slot] = work_out(slot)
    return bytes(pick(kept, slots))


class Tables:
    def __init__(self, cluster: Cluster, metrics: Metrics) -> None:
        self.slots = Slots(cluster)
        self._cluster = cluster
        self._tables: LRUCache[Shape, Table] = LRUCache(MAX_SHAPES)
        self._in_use: dict[Table, None] = {}
        self._refusals = {
            byte: metrics.refusals.labels(code, "enforce" if enforced else "observe")
            for (code, enforced), byte in _BYTE_OF.items()
        }

    def current(self, shape: Shape) -> Table:
        """Call it under the cluster's lock, and let go of the table with the lock."""
        self.slots.catch_up()
        table = self._tables.get(shape)
        if table is None:
            if len(self._tables) == MAX_SHAPES:
                self._in_use.pop(self._tables.popitem()[1], None)
            table = self._tables[shape] = Table(self._cluster, self.slots, shape)
        table.forget_changed()
        return table

    def asked(self, table: Table) -> None:
        """Notes a filter call."""
        earlier, table.asked_at = table.asked_at, time.monotonic()
        if table.asked_at < earlier + _IN_USE:
            self._in_use[table] = None
        self._count_refusals(table)

    def work_ahead(self) -> Iterator[None]:
        """Brings the shapes that are in use up to date, in small pieces."""
        with self._cluster.lock:
            self.slots.catch_up()
            long_ago = time.monotonic() - _IN_USE
            self._in_use = {table: None for table in self._in_use if table.asked_at > long_ago}
            tables = list(self._in_use)
        for table in tables:
            with self._cluster.lock:
                table.forget_changed()
                more = table.backlog() > _LEFT_TO_THE_CALL
            while more:
                yield
                with self._cluster.lock:
                    more = table.work_ahead()
                    table.judged.clear()  # nobody has been refused yet

    def _count_refusals(self, table: Table) -> None:
        for verdict in self._refusals.keys() & set(table.judged):
            self._refusals[verdict].inc(table.judged.count(verdict))
        table.judged.clear()
