"""Keeps room for the members that a running gang lacks."""

from collections.abc import Callable

from extender.cache.cache import Cache, PodChange
from extender.cache.holds import Hold, Kind, Tier, rank
from extender.objects.gangs import GangName
from extender.objects.pods import Pod, Progress
from extender.scheduling.gangs.roll import roll_of
from extender.scheduling.unschedulable import UnschedulablePods
from policies.zones.lifecycle import NEVER

# Seconds: a usual grace period, and a Job's backoff before it creates the next pod.
_UNTIL_REPLACED = 60.0


class Replacements:
    """It leaves other schedulers' gangs alone. Only the watch of pods changes it."""

    def __init__(
        self, cache: Cache, waiting: UnschedulablePods, was_asked: Callable[[str], bool]
    ) -> None:
        self._cache, self._waiting, self._was_asked = cache, waiting, was_asked
        self._running: dict[GangName, set[str]] = {}  # the UIDs of those that numafit has placed
        self._held: dict[GangName, list[str]] = {}
        cache.observe(self._pod_changed)

    def loaded(self) -> None:
        """The last process may have died between a gang's Bindings."""
        for name in {pod.gang for pod in self._cache.pods() if pod.gang and pod.is_pending}:
            roll = roll_of(self._cache, name)
            lacking = roll.size - roll.running if name in self._running else 0
            for index, pod in enumerate(filter(roll.goes_alone, roll.waiting)):
                if index < lacking or pod.progress.refused_by_numafit:
                    self._waiting.enter(pod, None, None)

    def _pod_changed(self, change: PodChange) -> None:
        old, pod = change.old, change.new
        if old and old.gang and not (pod and pod.gang == old.gang and not pod.is_leaving):
            has_succeeded = pod is not None and pod.progress.finished and not pod.progress.failed
            self._has_left(old.gang, old, is_replaced=not has_succeeded)
        if not (pod and pod.gang) or pod.is_leaving:
            return
        if pod.node and (pod.record or change.was_assumed or self._was_asked(pod.uid)):
            self._has_come(pod.gang, pod)
        is_new = not (pod.node or old or change.listed or pod.pending.is_gated)
        if is_new and self._lacks(pod) and roll_of(self._cache, pod.gang).goes_alone(pod):
            self._waiting.enter(pod, None, None)

    def _has_come(self, gang: GangName, pod: Pod) -> None:
        running = self._running.setdefault(gang, set())
        if pod.uid not in running and self._held.get(gang):
            self._cache.set_holds({self._held[gang].pop(0): None})
        running.add(pod.uid)
        self._cache.note_running(gang, len(running))

    def _has_left(self, gang: GangName, lost: Pod, *, is_replaced: bool) -> None:
        cache, membership = self._cache, lost.traits.membership
        if lost.uid not in self._running.get(gang, ()):
            return
        self._running[gang].remove(lost.uid)
        cache.note_running(gang, len(self._running[gang]))
        if not self._running[gang]:
            del self._running[gang]
            cache.set_holds(dict.fromkeys(self._held.pop(gang, ())))
        elif is_replaced and membership and membership.owner and self._lacks(lost):
            # Every member goes before this rank, and no pod of its priority that merely waits.
            place = rank(lost, Tier.COMMITTED)._replace(created=NEVER)
            pod = Pod(f"{lost.uid}/next", lost.name, "", lost.traits, Progress())
            hold = Hold(pod, lost.node, Kind.REPLACEMENT, place, cache.now() + _UNTIL_REPLACED)
            cache.set_holds({pod.uid: hold})
            held = self._held.setdefault(gang, [])
            while held and not cache.hold_of(held[0]):
                del held[0]
            held.append(pod.uid)

    def _lacks(self, pod: Pod) -> bool:
        """Whether the pod's gang runs with fewer members than its size."""
        assert pod.traits.membership
        gang, size = pod.traits.membership[:2]
        return 0 < len(self._running.get(gang, ())) < (size or self._cache.min_member(gang) or 0)
