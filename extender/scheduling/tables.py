"""Verdicts and scores, kept for each pod shape and redone only for nodes that have changed."""

import threading
import time
from collections.abc import Callable, Sequence
from itertools import cycle

from cachetools import LRUCache

from extender.cache.cache import Cache
from extender.faults import Part
from extender.scheduling.metrics import Metrics
from extender.scheduling.slots import Slots, pick
from policies.fit import Judge, Shape
from policies.images import image_score
from policies.refusal import Code
from policies.scoring import MAX_SCORE

MAX_SHAPES = 128
# Seconds of CPU for which one pod may keep the scheduler from others: at least, and for each node.
_LONGEST_CALL, _FOR_EACH_NODE = 0.25, 0.0002
_MANY_CONTAINERS = 16

# A verdict is one byte: FITS, or a refusal's place in `_REFUSALS`, or not known yet.
FITS = 0
_REFUSALS = [(code, enforced) for enforced in (True, False) for code in Code]
_BYTE_OF = {refusal: byte for byte, refusal in enumerate(_REFUSALS, 1)}
_UNKNOWN = 255
CODES = {byte: code for (code, _), byte in _BYTE_OF.items()}
# For `bytes.translate`: 1 where the node passes, as it always does in observe mode.
PASSES = bytes(byte == FITS or len(Code) < byte <= len(_REFUSALS) for byte in range(256))


def byte_of(code: Code | None) -> int:
    return _BYTE_OF[code, True] if code else FITS


def end_of_call(nodes: int) -> float:
    """The `thread_time` at which to stop judging so many nodes."""
    return time.thread_time() + max(_LONGEST_CALL, _FOR_EACH_NODE * nodes)


class Table:
    """One shape's answers, by slot. Use it under the lock of the tables."""

    def __init__(self, cache: Cache, slots: Slots, shape: Shape) -> None:
        self.judge = Judge(shape)
        self.is_dear = len(shape.demand.containers) > _MANY_CONTAINERS  # or once it proves so
        self.judged = bytearray()  # the verdicts worked out since the metrics were last told
        self._cache = cache
        self._slots = slots
        self._verdicts = bytearray([FITS])
        self._scores = bytearray([0])
        self._position = slots.changes.end
        self._image_epoch = slots.image_epoch

    def verdicts(self, slots: Sequence[int]) -> bytearray:
        return self._look_up(self._verdicts, slots, self._verdict)

    def scores(self, slots: Sequence[int]) -> bytearray:
        return self._look_up(self._scores, slots, self._score)

    def forget_changed(self) -> None:
        changed = self._slots.changes.since(self._position)
        self._position = self._slots.changes.end
        verdicts, scores = self._verdicts, self._scores
        if changed is None:
            del verdicts[1:], scores[1:]
        if self.judge.shape.images and self._image_epoch != self._slots.image_epoch:
            self._image_epoch = self._slots.image_epoch
            del scores[1:]
        for kept in (verdicts, scores):
            kept += bytes([_UNKNOWN]) * (len(self._slots.views) - len(kept))
        for slot in changed or ():
            verdicts[slot] = scores[slot] = _UNKNOWN

    def _verdict(self, slot: int) -> int:
        view, verdict = self._slots.views[slot], FITS
        try:
            code = self.judge.refuses(view) if view else None
        except Exception:
            self._cache.faults.add(Part.VERDICT, f"node {self._slots.names[slot]}")
            code = Code.UNREADABLE_TOPOLOGY
        if view and code:
            verdict = _BYTE_OF[code, view.enforced]
        self.judged.append(verdict)
        if view and view.estimate and not view.estimate.certain and not code:
            self._scores[slot] = self._score(slot)  # while the judge has the odds at hand
        return verdict

    def _score(self, slot: int) -> int:
        view, config = self._slots.views[slot], self._cache.config
        if view is None:
            return 0
        try:
            score = self.judge.score(view, config.scoring)
        except Exception:
            self._cache.faults.add(Part.VERDICT, f"node {view.name}")
            return 0
        if weight := config.image_locality.weight:
            locality = image_score(self.judge.shape.images, view.images, self._slots.image_share)
            return round((score * (100 - weight) + MAX_SCORE * locality * weight) / 100)
        return score

    def _look_up(
        self, kept: bytearray, slots: Sequence[int], work_out: Callable[[int], int]
    ) -> bytearray:
        """Nodes that a dear shape leaves no time for pass with a score of 0, and /bind judges."""
        found = bytearray(pick(kept, slots))
        if (index := found.find(_UNKNOWN)) < 0:
            return found
        give_up = end_of_call(len(slots))
        looks = cycle([True] if self.is_dear else [False] * 7 + [True])  # the clock is dear too
        while index >= 0:
            found[index] = kept[slots[index]] = work_out(slots[index])
            if next(looks) and time.thread_time() > give_up:
                self.is_dear = True
                # Read again, since a node that has been judged may be named twice.
                return bytearray(pick(kept, slots)).replace(bytes([_UNKNOWN]), bytes([FITS]))
            index = found.find(_UNKNOWN, index + 1)
        return found


class Tables:
    def __init__(self, cache: Cache, metrics: Metrics) -> None:
        self.lock = threading.Lock()
        self.slots = Slots(cache)
        self._cache = cache
        self._tables: LRUCache[Shape, Table] = LRUCache(MAX_SHAPES)
        self._refusals = {
            byte: metrics.refusals.labels(code, "enforce" if enforced else "observe")
            for (code, enforced), byte in _BYTE_OF.items()
        }

    def current(self, shape: Shape) -> Table:
        """Call it under `lock`, and let go of the table with that."""
        self.slots.catch_up()
        table = self._tables.get(shape)
        if table is None:
            table = self._tables[shape] = Table(self._cache, self.slots, shape)
        table.forget_changed()
        return table

    def count_refusals(self, table: Table) -> None:
        for verdict in self._refusals.keys() & set(table.judged):
            self._refusals[verdict].inc(table.judged.count(verdict))
        table.judged.clear()
