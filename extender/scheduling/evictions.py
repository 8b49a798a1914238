"""Carries out a zone preemption: notes it on the pods, holds the room, and evicts."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus

from cachetools import LRUCache

from extender.cache.cache import Cache
from extender.cache.holds import LONG_HOLD, Hold, Kind, Tier, rank
from extender.cache.trust import DOUBT_PERIODS
from extender.errors import ClusterError
from extender.fields import Json
from extender.kube.client import ApiError, KubeClient
from extender.objects.pods import Pod
from extender.objects.preemption_condition import Preemption, format_preemption
from extender.output import some
from extender.scheduling.events import Events
from extender.scheduling.holding import leaving, may_count_departed
from extender.scheduling.metrics import Metrics
from extender.scheduling.victims import Plan

log = logging.getLogger(__name__)

_TIMEOUT = 5.0
_REMEMBERED = 8192
_SPARED = 30.0  # seconds for which a pod whose eviction was refused is not chosen again
# Victims a second, after so many at once. One preemption is never cut short.
_RATE, _BURST = 1.0, 20
_IS_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


class Evictions:
    """Only `record_of` and `is_under_way` are for other threads."""

    def __init__(self, cache: Cache, events: Events, metrics: Metrics) -> None:
        self._cache, self._events, self._metrics = cache, events, metrics
        # By UID, until the watch shows the pod's condition, which takes a moment.
        self._records: dict[str, tuple[Preemption | None, float]] = {}
        self._refused: LRUCache[str, float] = LRUCache(_REMEMBERED)  # by the victim's UID
        self.not_before = 0.0

    def record_of(self, pod: Pod) -> Preemption | None:
        own = self._records.get(pod.uid)
        return own[0] if own else (self._cache.pod(pod.uid) or pod).pending.preemption

    def is_under_way(self, pod: Pod) -> bool:
        """Whether the pod has had its victims. It gets others only if their room is long lost."""
        record, now = self.record_of(pod), self._cache.now()
        info = self._cache.node(record.node) if record else None
        if not (record and info and info.view):
            return False
        higher = (e for e in info.pods.values() if e.traits.priority > pod.traits.priority)
        is_overtaken = any(not e.node or (e.scheduled or e.created) >= record.at for e in higher)
        if is_overtaken and not may_count_departed(info):
            return False
        is_recent = now < record.at + DOUBT_PERIODS * self._cache.config.exporter_period
        return is_recent or not leaving(info, now).isdisjoint(record.victims)

    def is_spared(self, pod: Pod) -> bool:
        return self._cache.now() < self._refused.get(pod.uid, 0)

    def unfinished(self, pods: Sequence[Pod]) -> Plan | None:
        """What a process that died, or lost the API server, has left undone."""
        records = {pod: record for pod in pods if (record := self.record_of(pod))}
        uids = {uid: record.node for record in records.values() for uid in record.victims}
        victims: dict[str, list[Pod]] = {}
        for victim in filter(None, map(self._cache.pod, uids)):
            if not victim.is_leaving:
                victims.setdefault(victim.node, []).append(victim)
        return Plan({pod: e.node for pod, e in records.items()}, victims) if victims else None

    def hold(self, plan: Plan, seconds: float = LONG_HOLD) -> None:
        until, holds = self._cache.now() + seconds, {}
        for pod, node in plan.nodes.items():
            victims = tuple(each.uid for each in plan.victims.get(node, ()))
            first = rank(pod, Tier.COMMITTED, 0)
            holds[pod.uid] = Hold(pod, node, Kind.PREEMPTOR, first, until, victims)
        self._cache.set_holds(holds)

    def begin(self, client: KubeClient, plan: Plan) -> None:
        """The room is held already. Nobody is evicted unless all may be, as far as can be told."""
        now, victims = self._cache.now(), [e for pods in plan.victims.values() for e in pods]
        records = {
            pod: Preemption(node, tuple(e.uid for e in plan.victims.get(node, ())), now // 1)
            for pod, node in plan.nodes.items()
        }
        try:
            if all(self._evict(client, victim, dry_run=True) for victim in victims):
                self._note(client, records, stands=True)
                self.not_before = max(self.not_before, now - _BURST / _RATE) + len(victims) / _RATE
                self.finish(client, plan)
                return
        except ClusterError as error:
            self._failed(plan, error)
        self._cache.set_holds(dict.fromkeys(pod.uid for pod in plan.nodes))

    def finish(self, client: KubeClient, plan: Plan) -> None:
        """Evicting a pod that is already leaving changes nothing, so this can be repeated."""
        now, first = self._cache.now(), next(iter(plan.nodes))
        try:
            for node, victims in plan.victims.items():
                pod = next((pod for pod, name in plan.nodes.items() if name == node), first)
                for victim in victims:
                    if not self._evict(client, victim):
                        self._give_up(client, plan)
                        return
                    self._metrics.evictions.labels("evicted").inc()
                    log.info("evicted %s from %s for %s", victim.full_name, node, pod.full_name)
                    self._events.add(victim, "Preempted", _to_victim(pod, node), now, key="victim")
                message = f"Evicted {some([e.full_name for e in victims])} from {node}, {_WHY}."
                self._events.add(pod, "Preempting", message, now, key=victims[0].uid[:8])
        except ClusterError as error:
            self._failed(plan, error)

    def report(self, plan: Plan) -> None:
        """In observe mode."""
        for pod, node in plan.nodes.items():
            if names := [each.full_name for each in plan.victims.get(node, ())]:
                self._metrics.evictions.labels("observed").inc(len(names))
                log.info("would have evicted %s from %s for %s", some(names), node, pod.full_name)
                message = f"In enforce mode, numafit would have evicted {some(names)} from {node}."
                self._events.add(pod, "WouldPreempt", message, self._cache.now(), key="observed")

    def _evict(self, client: KubeClient, victim: Pod, *, dry_run: bool = False) -> bool:
        """False if it is refused, as for a PodDisruptionBudget."""
        try:
            client.post(f"{victim.path}/eviction", eviction_of(victim, dry_run=dry_run), _TIMEOUT)
        except ApiError as error:
            if error.status in _IS_GONE:
                return True
            self._metrics.evictions.labels("refused").inc()
            log.warning("cannot evict %s: %s", victim.full_name, error)
            self._refused[victim.uid] = self._cache.now() + _SPARED
            return False
        return True

    def _give_up(self, client: KubeClient, plan: Plan) -> None:
        """The next search counts on those that have been evicted."""
        records = {pod: record for pod in plan.nodes if (record := self.record_of(pod))}
        self._cache.set_holds(dict.fromkeys(pod.uid for pod in plan.nodes))
        self._note(client, records, stands=False)

    def _note(self, client: KubeClient, records: Mapping[Pod, Preemption], *, stands: bool) -> None:
        now = self._cache.now()
        self._records = {uid: e for uid, e in self._records.items() if e[1] > now - LONG_HOLD}
        for pod, record in records.items():
            status = {"conditions": [format_preemption(record, stands=stands)]}
            patch = {"metadata": {"uid": pod.uid}, "status": status}
            if not stands:
                self._records[pod.uid] = None, now
            client.patch_by_key(f"{pod.path}/status", patch, _TIMEOUT)
            self._records[pod.uid] = record if stands else None, now

    def _failed(self, plan: Plan, error: ClusterError) -> None:
        self._metrics.evictions.labels("failed").inc()
        log.warning("cannot preempt for %s: %s", next(iter(plan.nodes)).full_name, error)


def eviction_of(pod: Pod, *, dry_run: bool) -> Json:
    options: Json = {"preconditions": {"uid": pod.uid}}
    return {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.traits.namespace},
        "deleteOptions": options | ({"dryRun": ["All"]} if dry_run else {}),
    }


_WHY = "whose NUMA zones had no room for this pod"


def _to_victim(pod: Pod, node: str) -> str:
    return (
        f"Evicted by numafit to make room in the NUMA zones of {node} for {pod.full_name}, "
        f"of priority {pod.traits.priority}."
    )
