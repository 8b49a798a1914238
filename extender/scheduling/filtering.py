"""The filter and prioritize verbs."""

import threading
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from cachetools import LRUCache

from extender.cache.cache import Cache
from extender.objects.pods import Pod
from extender.scheduling.bind_barrier import BindBarrier
from extender.scheduling.history import History
from extender.scheduling.metrics import Metrics
from extender.scheduling.nominations import code_on
from extender.scheduling.offers import Offered, Offers
from extender.scheduling.slots import NO_SLOT, host_prefix, pick
from extender.scheduling.tables import CODES, PASSES, Table, Tables, byte_of
from extender.scheduling.unschedulable import UnschedulablePods
from policies.refusal import Code
from policies.scoring import MAX_SCORE

_REMEMBERED_PODS = 4096
_SCORE_ENDINGS = [b"%d}," % score for score in range(MAX_SCORE + 1)]


class Filtered(NamedTuple):
    passed: Sequence[str]
    refused: dict[str, Code]  # only when no node passes: otherwise nobody reads it


class Filtering:
    def __init__(
        self,
        cache: Cache,
        barrier: BindBarrier,
        waiting: UnschedulablePods,
        history: History,
        metrics: Metrics,
    ) -> None:
        # A bind call carries no pod, and can come before the watch has brought it.
        self._recent_pods: LRUCache[str, Pod] = LRUCache(_REMEMBERED_PODS)
        self._recent_lock = threading.Lock()
        self.tables = Tables(cache, metrics)
        self._offers = Offers(self.tables.slots)
        self._cache = cache
        self._barrier = barrier
        self._waiting = waiting
        self._history = history
        self._metrics = metrics
        self._hits, self._misses = metrics.cache.labels("hit"), metrics.cache.labels("miss")

    def waves_through(self, pod: Pod) -> bool:
        """Whether every node passes and scores 0, so that the names need not even be read."""
        with self._recent_lock:
            self._recent_pods[pod.uid] = pod
        return self._cache.shape_of(pod).needs_nothing

    def recent_pod(self, uid: str) -> Pod | None:
        with self._recent_lock:
            return self._recent_pods.get(uid)

    def filter(self, pod: Pod, names: list[str]) -> Filtered:
        cache = self._cache
        if self.waves_through(pod) or not names:
            return Filtered(names, {})
        self._barrier.wait_for_previous(pod.uid)
        cache.catch_up()
        with self.tables.lock:
            table, position = self.tables.current(cache.shape_of(pod)), self.tables.slots.position
            filtered = self._answer(table, pod, self._offers.of(names))
            self._misses.inc(len(table.judged))
            self._hits.inc(max(0, len(names) - len(table.judged)))
            self.tables.asked(table)
        if filtered.passed:
            self._waiting.passed(pod.uid)
            if pod.demand.pins_anything or self.tables.slots.capped:
                self._barrier.passed(pod.uid)
        else:
            self._waiting.enter(pod, filtered.refused, position)
            tally = Counter(filtered.refused.values())
            self._metrics.unschedulable.labels(tally.most_common(1)[0][0]).inc()
            self._history.refused_everywhere(pod, table.judge, filtered.refused, tally)
        return filtered

    def prioritize(self, pod: Pod, names: list[str]) -> bytes:
        """The reply itself, joined from ready-made parts."""
        self._cache.catch_up()
        with self.tables.lock:
            shape = self._cache.shape_of(pod)
            table = self.tables.current(shape)
            slots = self._offers.of(names).slots
            scores = bytes(len(slots)) if shape.needs_nothing else table.scores(slots)
            prefixes = pick(self.tables.slots.prefixes, slots)
        parts = [b""] * (2 * len(names))
        parts[::2] = prefixes if all(prefixes) else map(host_prefix, names)
        parts[1::2] = pick(_SCORE_ENDINGS, scores)
        return b"[%b]" % b"".join(parts)[:-1]

    def _answer(self, table: Table, pod: Pod, offered: Offered) -> Filtered:
        # On these nodes the pod's own verdict can differ from its shape's.
        claimed = dict.fromkeys(self._cache.nodes_with_claims(pod.uid), 0.0)
        claimed |= self._waiting.overdue(table.judge.shape)
        if not claimed and table.last_answer and table.last_answer[0] is offered:
            return Filtered(table.last_answer[1], {})
        verdicts = bytearray(table.verdicts(offered.slots))
        if claimed:
            self._apply_claims(table, pod, claimed, offered.slots, verdicts)
        passed = self._shortlist(table, offered, verdicts)
        if not passed:
            return Filtered([], dict(zip(offered.names, pick(CODES, verdicts), strict=True)))
        # A dear shape may have left nodes unjudged, for the next call to go on with.
        table.last_answer = None if claimed or table.is_dear else (offered, passed)
        return Filtered(passed, {})

    def _apply_claims(
        self,
        table: Table,
        pod: Pod,
        waited: dict[str, float],
        slots: Sequence[int],
        verdicts: bytearray,
    ) -> None:
        cache, claimed = self._cache, set(self.tables.slots.of(list(waited))) - {NO_SLOT}
        for index in compress(range(len(slots)), map(claimed.__contains__, slots)):
            name = self.tables.slots.names[slots[index]]
            if (info := cache.node(name)) and info.view and info.view.enforced:
                code = code_on(cache, table.judge, pod, info, waited=waited[name])
                verdicts[index] = byte_of(code)

    def _shortlist(self, table: Table, offered: Offered, verdicts: bytearray) -> list[str]:
        """Nodes in observe mode all stay, since there numafit changes nothing."""
        passes = verdicts.translate(PASSES)
        passed, most = list(compress(offered.names, passes)), self._cache.config.shortlist
        if not most or len(passed) <= most:
            return passed
        slots = list(compress(offered.slots, passes))
        ranked = sorted(range(len(passed)), key=table.scores(slots).__getitem__, reverse=True)
        kept = ranked[:most]
        if self._cache.config.observes_anywhere:
            views = pick(self.tables.slots.views, slots)
            kept += [each for each in ranked[most:] if views[each] and not views[each].enforced]
        return list(pick(passed, kept))
