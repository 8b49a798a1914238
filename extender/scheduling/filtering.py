"""The filter and prioritize verbs."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from cachetools import LRUCache

from extender.cache.cache import Cache
from extender.cache.holds import Rank
from extender.cache.node_info import NodeInfo
from extender.objects.pods import Pod
from extender.scheduling.bind_barrier import BindBarrier
from extender.scheduling.gangs.groups import Groups
from extender.scheduling.gangs.queue import Gangs, Verdicts
from extender.scheduling.gangs.roll import Wait
from extender.scheduling.history import History
from extender.scheduling.holding import code_on, end_if_declined, held_against, rank_of
from extender.scheduling.metrics import Metrics
from extender.scheduling.shortlist import best_of, most_nodes
from extender.scheduling.slots import NO_SLOT, host_prefix, pick
from extender.scheduling.tables import CODES, FITS, PASSES, Table, Tables, byte_of, end_of_call
from extender.scheduling.unschedulable import UnschedulablePods
from extender.scheduling.volumes import Volumes
from extender.scheduling.zone_preemption import ZonePreemption
from policies.reasons import BRIEF_DOUBTS
from policies.refusal import Code
from policies.scoring import MAX_SCORE

_REMEMBERED_PODS = 4096
_REMEMBERED_HOLDS = 4096
_IS_DOUBT = bytes(CODES.get(byte) in BRIEF_DOUBTS for byte in range(256))
_SCORE_ENDINGS = [b"%d}," % score for score in range(MAX_SCORE + 1)]


class Filtered(NamedTuple):
    passed: Sequence[str]
    refused: dict[str, Code]  # only when no node passes: otherwise nobody reads it
    sentence: str = ""  # for every node, in place of its code's


class Filtering:
    def __init__(
        self,
        cache: Cache,
        barrier: BindBarrier,
        waiting: UnschedulablePods,
        gangs: Gangs,
        groups: Groups,
        volumes: Volumes,
        zone_preemption: ZonePreemption,
        history: History,
        metrics: Metrics,
    ) -> None:
        # A bind call carries no pod, and can come before the watch has brought it.
        self._recent_pods: LRUCache[str, Pod] = LRUCache(_REMEMBERED_PODS)
        self._recent_lock = threading.Lock()
        self.tables = Tables(cache, metrics)
        self._cache = cache
        self._barrier = barrier
        self._waiting = waiting
        self._gangs, self._groups, self._volumes = gangs, groups, volumes
        self._zone_preemption = zone_preemption
        self._reports_victims = zone_preemption.is_on and cache.config.observes_anywhere
        # By node, shape and the number of holds that count, for as long as the node is the same.
        self._held: LRUCache[object, tuple[NodeInfo, Code | None]] = LRUCache(_REMEMBERED_HOLDS)
        self._history = history
        self._metrics = metrics
        self._hits, self._misses = metrics.cache.labels("hit"), metrics.cache.labels("miss")

    def recent_pod(self, uid: str) -> Pod | None:
        with self._recent_lock:
            return self._recent_pods.get(uid)

    def filter(self, pod: Pod, names: list[str]) -> Filtered:
        cache = self._cache
        with self._recent_lock:
            self._recent_pods[pod.uid] = pod
        if not names or (cache.shape_of(pod).needs_nothing and not pod.gang):
            return Filtered(names, {})
        if self._can_collide(pod) or pod.gang:
            self._barrier.wait_for_previous(pod.uid, names)
        cache.catch_up()
        self._zone_preemption.called_at = cache.now()
        self._waiting.settle()
        if pod.gang and (filtered := self._filter_member(pod, names)):
            return filtered
        self._gangs.settle()
        if pod.traits.group:
            self._groups.is_tried(pod, names)
        with self.tables.lock:
            table, position = self.tables.current(cache.shape_of(pod)), self.tables.slots.position
            filtered = self._answer(table, pod, names)
            is_placed = bool(pod.traits.group) and self._keep_to_one(pod, filtered)
        end_if_declined(cache, pod, names, filtered.passed)
        if filtered.passed:
            self._waiting.passed(pod.uid)
            if pod.pending.claims:
                self._volumes.passed(pod, filtered.passed)
            if self._can_collide(pod) and not is_placed:
                self._barrier.passed(pod.uid, filtered.passed)
        else:
            self._waiting.enter(pod, filtered.refused, position)
            if not pod.traits.group:
                self._zone_preemption.refused(pod)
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
            slots = self.tables.slots.of(names)
            scores = bytes(len(slots)) if shape.needs_nothing else table.scores(slots)
            prefixes = pick(self.tables.slots.prefixes, slots)
        parts = [b""] * (2 * len(names))
        parts[::2] = prefixes if all(prefixes) else map(host_prefix, names)
        parts[1::2] = pick(_SCORE_ENDINGS, scores)
        return b"[%b]" % b"".join(parts)[:-1]

    def _can_collide(self, pod: Pod) -> bool:
        """With a pod that is yet to be bound. The scheduler itself counts the nodes' totals."""
        return pod.demand.pins_anything or bool(self.tables.slots.capped)

    def _filter_member(self, pod: Pod, names: list[str]) -> Filtered | None:
        """None for a member that is placed alone."""
        filtered = None
        for is_first_try in (True, False):
            turn = self._gangs.filter(pod, names)
            if turn is None:
                return None
            if isinstance(turn, Wait):
                return self._keep_waiting(pod, names, turn)
            with self.tables.lock:
                table = self.tables.current(self._cache.shape_of(pod))
                filtered = self._answer(table, pod, turn.names, turn.verdicts)
            if filtered.passed:
                self._barrier.passed(pod.uid, filtered.passed)
                break
            if is_first_try:
                self._gangs.refused(pod, names)
        return filtered

    def _keep_waiting(self, pod: Pod, names: list[str], wait: Wait) -> Filtered:
        if self._cache.config.observes_anywhere:
            views = filter(None, map(self._cache.view, names))
            if observed := [view.name for view in views if not view.enforced]:
                return Filtered(observed, {})
        if wait.code is Code.GANG_DOES_NOT_FIT:
            self._zone_preemption.refused(pod, pod.gang)
        self._metrics.unschedulable.labels(wait.code).inc()
        return Filtered([], dict.fromkeys(names, wait.code), wait.sentence)

    def _keep_to_one(self, pod: Pod, filtered: Filtered) -> bool:
        """Whether a member of the scheduler's own gang now holds its room."""
        views = filter(None, map(self._cache.view, filtered.passed))
        if enforced := [view.name for view in views if view.enforced]:
            self._groups.passed(pod, enforced[0])
        elif not filtered.passed:
            self._groups.refused(pod)
        return bool(enforced)

    def _answer(
        self, table: Table, pod: Pod, names: list[str], as_member: Verdicts | None = None
    ) -> Filtered:
        filtered = self._judge(table, pod, names, as_member)
        self._misses.inc(len(table.judged))
        self._hits.inc(max(0, len(names) - len(table.judged)))
        self.tables.count_refusals(table)
        return filtered

    def _judge(
        self, table: Table, pod: Pod, names: list[str], as_member: Verdicts | None
    ) -> Filtered:
        # On these nodes the pod's own verdict can differ from its shape's.
        claimed = dict.fromkeys(self._cache.nodes_with_claims(pod.uid), 0.0)
        claimed |= self._waiting.overdue(table.judge.shape)
        slots = self.tables.slots.of(names)
        verdicts = table.verdicts(slots)
        if as_member:  # its gang waits out a doubt, once all have their nodes
            claimed |= dict.fromkeys(compress(names, verdicts.translate(_IS_DOUBT)), 0.0)
        if claimed:
            self._apply_claims(table, pod, claimed, slots, verdicts, as_member)
        passes = verdicts.translate(PASSES)
        passed = list(compress(names, passes))
        if 0 < (most := most_nodes(self._cache.config, pod)) < len(passed):
            scores = table.scores(list(compress(slots, passes)))
            passed = best_of(self._cache, pod, passed, scores, most)
        if not passed:
            return Filtered([], dict(zip(names, pick(CODES, verdicts), strict=True)))
        if self._reports_victims and FITS not in verdicts:
            self._zone_preemption.observed(pod, passed)
        return Filtered(passed, {})

    def _apply_claims(
        self,
        table: Table,
        pod: Pod,
        waited: dict[str, float],
        slots: Sequence[int],
        verdicts: bytearray,
        as_member: Verdicts | None,
    ) -> None:
        cache, claimed = self._cache, set(self.tables.slots.of(list(waited))) - {NO_SLOT}
        place = None if as_member else rank_of(cache, pod)
        give_up = end_of_call(len(slots))
        for index in compress(range(len(slots)), map(claimed.__contains__, slots)):
            name = self.tables.slots.names[slots[index]]
            if not ((info := cache.node(name)) and info.view and info.view.enforced):
                continue
            if as_member:
                verdicts[index] = byte_of(as_member(info))
            elif place:
                code = code_on(cache, table.judge, info, pod, waited=waited[name])
                verdicts[index] = byte_of(code or self._held_against(table, pod, place, info))
                if time.thread_time() > give_up:
                    break  # the others keep the verdict of its shape, and /bind judges

    def _held_against(self, table: Table, pod: Pod, place: Rank, info: NodeInfo) -> Code | None:
        if not info.holds or pod.uid in info.holds or pod.uid in info.pods or pod.traits.group:
            return held_against(self._cache, pod, place, info)
        key = id(info), table, sum(each.rank < place for each in info.holds.values())
        if key not in self._held:
            self._held[key] = info, held_against(self._cache, pod, place, info)
        return self._held[key][1]
