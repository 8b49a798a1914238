"""The filter and prioritize verbs."""

import time
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from cachetools import LRUCache

from extender.ledger.cluster import Cluster
from extender.objects.pods import Pod
from extender.scheduling.claims import code_on
from extender.scheduling.handoff import Handoff
from extender.scheduling.history import History
from extender.scheduling.metrics import Metrics
from extender.scheduling.offers import Offered, Offers
from extender.scheduling.slots import host_prefix, pick
from extender.scheduling.tables import CODES, FITS, NEEDS_SEARCH, PASSES, Table, Tables, byte_of
from extender.scheduling.waiting import WaitingRoom
from policies.refusal import Code
from policies.scoring import MAX_SCORE

_REMEMBERED_PODS = 4096
_FEW_NODES = 8
_SEARCH_TIME = 1.0  # seconds
_SCORE_ENDINGS = [b"%d}," % score for score in range(MAX_SCORE + 1)]


class Filtered(NamedTuple):
    passed: Sequence[str]
    refused: dict[str, Code]  # only when no node passes: otherwise nobody reads it


class Filtering:
    def __init__(
        self,
        cluster: Cluster,
        handoff: Handoff,
        waiting: WaitingRoom,
        history: History,
        metrics: Metrics,
    ) -> None:
        # A bind call carries no pod, and can come before the watch has brought it.
        self.recent_pods: LRUCache[str, Pod] = LRUCache(_REMEMBERED_PODS)
        self.tables = Tables(cluster, metrics)
        self._offers = Offers(self.tables.slots)
        self._cluster = cluster
        self._handoff = handoff
        self._waiting = waiting
        self._history = history
        self._metrics = metrics
        self._hits, self._misses = metrics.cache.labels("hit"), metrics.cache.labels("miss")

    def waves_through(self, pod: Pod) -> bool:
        """Whether every node passes and scores 0, so that the names need not even be read."""
        with self._cluster.lock:
            self.recent_pods[pod.uid] = pod
            return self._cluster.shape_of(pod).needs_nothing

    def filter(self, pod: Pod, names: list[str]) -> Filtered:
        cluster = self._cluster
        if self.waves_through(pod) or not names:
            return Filtered(names, {})
        self._handoff.wait_for_watch()
        self._handoff.wait_for_previous(pod.uid)
        with cluster.lock:
            table = self.tables.current(cluster.shape_of(pod))
            filtered = self._answer(table, pod, self._offers.of(names))
            self._misses.inc(len(table.judged))
            self._hits.inc(max(0, len(names) - len(table.judged)))
            self.tables.asked(table)
            if filtered.passed:
                self._waiting.leave(pod.uid)
                if pod.demand.pins_anything or cluster.capped:
                    self._handoff.passed(pod.uid)
            else:
                self._waiting.enter(pod, names)
                tally = Counter(filtered.refused.values())
                self._metrics.unschedulable.labels(tally.most_common(1)[0][0]).inc()
                self._history.refused_everywhere(pod, table.judge, filtered.refused, tally)
            return filtered

    def prioritize(self, pod: Pod, names: list[str]) -> bytes:
        """The reply itself, joined from ready-made parts."""
        with self._cluster.lock:
            shape = self._cluster.shape_of(pod)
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
        claimed = [*self._cluster.nominated, *self._cluster.bookings.get(pod.uid, ())]
        if not claimed and table.last_answer and table.last_answer[0] is offered:
            return Filtered(table.last_answer[1], {})
        verdicts = bytearray(table.verdicts(offered.slots))
        if claimed:
            self._apply_claims(table, pod, claimed, offered.slots, verdicts)
        if NEEDS_SEARCH in verdicts:
            _search(table, offered.slots, verdicts)
        passed = self._shortlist(table, offered, verdicts.translate(PASSES))
        if not passed:
            return Filtered([], dict(zip(offered.names, pick(CODES, verdicts), strict=True)))
        table.last_answer = None if claimed else (offered, passed)
        return Filtered(passed, {})

    def _apply_claims(
        self, table: Table, pod: Pod, names: list[str], slots: Sequence[int], verdicts: bytearray
    ) -> None:
        claimed = set(self.tables.slots.of(names))
        for index in compress(range(len(slots)), map(claimed.__contains__, slots)):
            view = self.tables.slots.views[slots[index]]
            if view and view.enforced:
                verdicts[index] = byte_of(code_on(self._cluster, table.judge, pod, view.name))

    def _shortlist(self, table: Table, offered: Offered, passes: bytearray) -> list[str]:
        passed, most = list(compress(offered.names, passes)), self._cluster.config.shortlist
        if not most or len(passed) <= most:
            return passed
        scores = table.scores(list(compress(offered.slots, passes)))
        best = sorted(range(len(passed)), key=scores.__getitem__, reverse=True)[:most]
        return list(pick(passed, best))


def _search(table: Table, slots: Sequence[int], verdicts: bytearray) -> None:
    """A search is dear, so among many nodes it stops as soon as the pod has somewhere to go."""
    enough = len(slots) if len(slots) <= _FEW_NODES else 1
    wanted = enough - verdicts.translate(PASSES).count(1)
    give_up = time.monotonic() + _SEARCH_TIME
    while wanted > 0 and NEEDS_SEARCH in verdicts and time.monotonic() < give_up:
        index = verdicts.index(NEEDS_SEARCH)
        verdicts[index] = table.search(slots[index])
        wanted -= verdicts[index] == FITS
