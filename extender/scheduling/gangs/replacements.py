"""Keeps room for the members that a running gang lacks."""

from extender.cache.cache import Cache, PodChange
from extender.cache.holds import Hold, Kind, Tier, rank
from extender.objects.gangs import GangName
from extender.objects.pods import Pod, Progress
from extender.scheduling.gangs.roll import is_needed, roll_of
from extender.scheduling.unschedulable import UnschedulablePods
from policies.zones.lifecycle import NEVER

# Seconds: a usual grace period, and a Job's backoff before it creates the next pod.
_UNTIL_REPLACED = 60.0


class Replacements:
    """Only the watch of pods calls it."""

    def __init__(self, cache: Cache, waiting: UnschedulablePods) -> None:
        self._cache, self._waiting = cache, waiting
        self._held: dict[GangName, list[str]] = {}
        cache.observe(self._pod_changed)

    def loaded(self) -> None:
        """The last process may have died between a gang's Bindings."""
        for name in {pod.gang for pod in self._cache.pods() if pod.gang and pod.is_pending}:
            roll = roll_of(self._cache, name)
            lacking = roll.size - roll.running if roll.running else 0
            for index, pod in enumerate(filter(roll.goes_alone, roll.waiting)):
                if index < lacking or pod.progress.refused_by_numafit:
                    self._waiting.enter(pod, None, None)

    def _pod_changed(self, change: PodChange) -> None:
        old, pod = change.old, change.new
        if pod and pod.gang and not old and not change.listed and pod.is_pending:
            if not pod.pending.is_gated and is_needed(self._cache, pod):
                self._waiting.enter(pod, None, None)
        elif (each := pod or old) and each.gang and _runs(old) != _runs(pod):
            has_succeeded = pod is not None and pod.progress.finished and not pod.progress.failed
            self._keep_room(each.gang, old if _runs(old) and not has_succeeded else None)

    def _keep_room(self, gang: GangName, lost: Pod | None) -> None:
        cache, held = self._cache, self._held.pop(gang, [])
        is_replaced = lost and lost.traits.membership and lost.traits.membership.owner
        if not (held or is_replaced):
            return
        if lost and is_replaced:
            # Every member goes before this rank, and no pod of its priority that merely waits.
            place = rank(lost, Tier.COMMITTED)._replace(created=NEVER)
            pod = Pod(f"{lost.uid}/next", lost.name, "", lost.traits, Progress())
            hold = Hold(pod, lost.node, Kind.REPLACEMENT, place, cache.now() + _UNTIL_REPLACED)
            cache.set_holds({pod.uid: hold})
            held.append(pod.uid)
        roll = roll_of(cache, gang)
        lacking = max(roll.size - roll.running - roll.observed, 0) if roll.running else 0
        spare = max(len(held) - lacking, 0)
        cache.set_holds(dict.fromkeys(held[:spare]))
        if kept := [uid for uid in held[spare:] if cache.hold_of(uid)]:
            self._held[gang] = kept


def _runs(pod: Pod | None) -> bool:
    return bool(pod and pod.node and not (pod.progress.terminating or pod.progress.finished))
