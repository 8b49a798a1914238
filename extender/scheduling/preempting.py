"""The preempt verb: no pod is evicted unless that frees a zone that the preemptor can use."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from cachetools import LRUCache

from extender.cache.cache import Cache, PodChange
from extender.cache.holds import SHORT_HOLD, Hold, Kind, Tier
from extender.cache.node_info import NodeInfo
from extender.cache.trust import DOUBT_PERIODS
from extender.faults import Part
from extender.objects.pods import Pod
from extender.output import some
from extender.scheduling.evictions import Evictions
from extender.scheduling.gangs.queue import Gangs
from extender.scheduling.holding import code_on, held_against, judges, rank_of
from extender.scheduling.metrics import Metrics
from extender.scheduling.victims import Site
from extender.scheduling.zone_preemption import ZonePreemption
from policies.reasons import UNRESOLVABLE
from policies.refusal import Code
from policies.zones.estimate import LONGEST_HOLD
from policies.zones.lifecycle import NEVER

log = logging.getLogger(__name__)

_NAMED = 20
_REMEMBERED_NOMINATIONS = 4096
# Seconds. After this, nodes that would need further victims are dropped without a search.
_SEARCH_TIME = 1.0
_LONGEST_CALL = 1.5  # seconds of CPU, after which all further nodes are dropped
_FOR_THE_SCHEDULER = 120.0  # seconds for which a gang's room is held while the scheduler evicts
_WHOLE_NODE = (Code.NODE_TOTAL, Code.ALLOCATABLE_CAP)

Victims = Mapping[str, Sequence[str]]  # UIDs by node


class Preemptor:
    def __init__(
        self,
        cache: Cache,
        gangs: Gangs,
        zone_preemption: ZonePreemption,
        evictions: Evictions,
        metrics: Metrics,
        sees_budgets: Callable[[], bool],
    ) -> None:
        self._cache, self._gangs, self._metrics = cache, gangs, metrics
        self._zone_preemption, self._evictions = zone_preemption, evictions
        self._sees_budgets = sees_budgets
        # The scheduler clears a nomination when a second attempt finds nothing, so keep it here.
        self._nominations: LRUCache[str, str] = LRUCache(_REMEMBERED_NOMINATIONS)
        self._lock = threading.Lock()  # for those
        cache.observe(self._pod_changed)

    def preempt(self, pod: Pod, offered: Victims) -> Victims:
        """The nodes to keep, each with the UIDs of all its victims."""
        self._cache.catch_up()
        # In observe mode the scheduler's choice stands.
        kept: Victims = {name: each for name, each in offered.items() if not self._enforced(name)}
        rest = {name: each for name, each in offered.items() if name not in kept}
        if pod.gang and rest and self._gangs.is_waiting(pod, list(rest)):
            kept = {**kept, **self._for_member(pod, rest)}
        elif not self._needs_no_victims(pod, rest):
            kept = {**kept, **self._for_pod(pod, rest)}
            if any(kept.values()) and not self._zone_preemption.leave_to_scheduler(pod):
                kept = {}
        else:
            kept = {}
        # A node without victims would fail the scheduler's whole attempt.
        kept = {name: victims for name, victims in kept.items() if victims}
        for name, victims in offered.items():
            is_same = name in kept and set(kept[name]) <= set(victims)
            result = "kept" if is_same else "extended" if name in kept else "dropped"
            self._metrics.preemptions.labels(result).inc()
        self._log_added(pod, offered, kept)
        return kept

    def _log_added(self, pod: Pod, offered: Victims, kept: Victims) -> None:
        """One line for the call, since the scheduler evicts on only one of the nodes."""
        added = [
            f"{victim.full_name} on {name}"
            for name, victims in kept.items()
            for uid in victims
            if uid not in offered.get(name, ()) and (victim := self._cache.pod(uid))
        ]
        if added:
            log.info("the scheduler may also evict %s for %s", some(added, _NAMED), pod.full_name)

    def _needs_no_victims(self, pod: Pod, offered: Victims) -> bool:
        return (
            self._awaits_its_victims(pod)
            or self._zone_preemption.is_making_room(pod)
            or self._overtakes_gang(pod, offered)
        )

    def _overtakes_gang(self, pod: Pod, offered: Victims) -> bool:
        """The scheduler counts members that wait in their bind calls. They give way first."""
        cache, place = self._cache, rank_of(self._cache, pod)
        for name in offered.keys() & cache.nodes_with_claims(pod.uid):
            info = cache.current(name)
            later = [e.pod for e in info.holds.values() if e.kind is Kind.GANG and e.rank > place]
            if not later or code_on(cache, judges(cache, [pod])[0], info):
                continue
            if not held_against(cache, pod, place, info) and self._gangs.give_way(later):
                cache.set_holds(
                    {pod.uid: Hold(pod, name, Kind.WAITING, place, cache.now() + SHORT_HOLD)}
                )
                return True
        return False

    def _for_pod(self, pod: Pod, offered: Victims) -> Victims:
        # Unless the disruption budgets are known, any further victim might break one.
        deadline = time.monotonic() + (_SEARCH_TIME if self._sees_budgets() else 0)
        place, kept = rank_of(self._cache, pod, Tier.CHOSEN), {}
        give_up = time.thread_time() + _LONGEST_CALL
        for name, victims in offered.items():
            try:
                if victims and (info := self._enforced(name)):
                    site = Site(self._cache, info, place, {pod.uid})
                    kept[name] = _enough(site, pod, victims, time.monotonic() < deadline)
            except Exception:
                self._cache.faults.add(Part.VERDICT, f"node {name}")
            if time.thread_time() > give_up:
                break
        # From Kubernetes 1.38, a node that only numafit has refused comes with no victims.
        zones, bare = self._zone_preemption, [name for name, each in offered.items() if not each]
        plan = zones.search((place, {pod: bare}), zones.is_on_for) if bare and zones.is_on else None
        if plan and not plan.victims:
            return {}  # it will fit as it is
        return (
            kept | {k: [e.uid for e in pods] for k, pods in plan.victims.items()} if plan else kept
        )

    def _for_member(self, pod: Pod, offered: Victims) -> Victims:
        """The scheduler would evict for one member, whether or not the others can follow."""
        assert pod.gang
        cache, zones = self._cache, self._zone_preemption
        if any(zones.is_on_for(info) for info in map(self._enforced, offered) if info):
            zones.refused(pod, pod.gang)
            return {}
        wanted = self._gangs.lacking_room(pod.gang)
        if wanted is None:
            return {}
        if not any(e and e.kind is Kind.PREEMPTOR for e in map(cache.hold_of, _uids(wanted[1]))):
            plan = zones.search(wanted, lambda e: bool(e.view and offered.get(e.view.name)))
            if plan and plan.victims:
                self._evictions.hold(plan, _FOR_THE_SCHEDULER)
        # The scheduler evicts on one node for each member: on its own, if that is still to do.
        for hold in filter(None, map(cache.hold_of, _uids([pod, *wanted[1]]))):
            victims = [e for e in map(cache.pod, hold.victims) if e and not e.is_leaving]
            if victims and hold.node in offered:
                return {hold.node: _uids(victims)}
        return {}

    def _enforced(self, name: str) -> NodeInfo | None:
        info = self._cache.node(name)
        return info if info and info.view and info.view.enforced else None

    def _awaits_its_victims(self, pod: Pod) -> bool:
        """Whether pods have already died for this one, on a node that still counts them."""
        cache = self._cache
        with self._lock:
            info = self._enforced(pod.progress.nominated_node or self._nominations.get(pod.uid, ""))
        if info is None:
            return False
        (judge,) = judges(cache, [pod])
        if (code := code_on(cache, judge, info)) is None:
            return False
        long_ago = cache.now() - DOUBT_PERIODS * cache.config.exporter_period
        leavers = [each for each in info.zones.pods.values() if long_ago < each.leaving < NEVER]
        if code in _WHOLE_NODE:  # no NRT will change that, but those still terminating may
            after = info.after_departures([each.uid for each in leavers], cache.now())
            return not (
                code_on(cache, judge, after, waited=LONGEST_HOLD)
                or held_against(cache, pod, rank_of(cache, pod, Tier.CHOSEN), after)
            )
        return any(each.demand.pins_anything for each in leavers)

    def _pod_changed(self, change: PodChange) -> None:
        if (pod := change.new) and pod.progress.nominated_node:
            with self._lock:
                self._nominations[pod.uid] = pod.progress.nominated_node


def _uids(pods: Iterable[Pod]) -> list[str]:
    return [pod.uid for pod in pods]


def _enough(site: Site, pod: Pod, victims: Sequence[str], may_search: bool) -> list[str]:
    """The scheduler's victims, and any further ones that it takes. None if no number would do."""
    site.victims = list(victims)
    if site.surely_fits(pod):
        return site.victims
    code = outcome if isinstance(outcome := site.outcome(pod), Code) else None
    if code in UNRESOLVABLE or not may_search:
        return []
    chosen = site.as_victims([site.info.pods[uid] for uid in victims if uid in site.info.pods])
    among = [
        e for e in site.candidates(pod, pod.traits.priority, code) if not (e.gang or e.traits.group)
    ]
    more = site.fewest(pod, among, chosen)
    return [*victims, *(each.uid for each in more)] if more else []
