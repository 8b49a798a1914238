"""One node's zones: the last baseline, and the pods' events since."""

from collections.abc import Collection, Hashable, Sequence
from functools import reduce
from typing import NamedTuple

from policies.topology import Zones
from policies.zones.estimate import HOLD, ZoneEstimate, estimate_of
from policies.zones.lifecycle import LONGEST_REPORT_LAG, NEVER, Event, PodLifecycle, Pods
from policies.zones.replay import Replay, Step
from policies.zones.source import Baseline, Counted, History, Source
from policies.zones.state import States, ZoneState

# With no source to end them, this many events are made part of the baseline.
_MAX_EVENTS = 512
# Only kubelets before 1.34 list finished pods. With more than this, the totals must do there.
_MAX_FINISHED = 256
_MAX_RECOUNTED = 32  # events, after which a source that matches none is not tried with each
OVERDUE = 10.0  # seconds
_NOBODY: Pods = {}


class _Progress(NamedTuple):
    """How far the events have been played, so that the next estimate need not start over."""

    closed: int  # no later event can overtake this many
    states: States  # after those
    steps: tuple[Step, ...] = ()  # of the rest

    @property
    def latest(self) -> States:
        return self.steps[-1].states if self.steps else self.states


class ZoneTracker(NamedTuple):
    """Each change gives a new value. Only `count_ahead` and `advance` search."""

    pods: Pods = _NOBODY
    events: tuple[Event, ...] = ()  # that the baseline does not show, in the order of the watch
    assumed: tuple[str, ...] = ()  # pods that the watch has yet to show
    released: frozenset[str] = frozenset()  # terminating pods that the baseline shows gone
    finished: Pods = _NOBODY
    source: Source | None = None
    baseline: Baseline | None = None
    is_counted: bool = False  # whether the baseline is that of this source
    recount_at: float = NEVER
    noted_at: float = -NEVER  # when a pod last came or went
    changed_at: float = -NEVER  # the same, for pods that pin something
    progress: _Progress | None = None

    def with_source(self, source: Source | None, *, same_machine: bool) -> "ZoneTracker":
        """On another machine, or with other settings, no prediction holds any more."""
        tracker = self._replace(source=source, is_counted=False)
        if same_machine:
            return tracker
        pending = self.uncounted()
        counted = tuple(Event(uid) for uid in self.pods if uid not in pending)
        return tracker._replace(events=counted + self.events, baseline=None, progress=None)

    def with_pod(self, pod: PodLifecycle, now: float) -> "ZoneTracker":
        """Takes a new pod, or a later step of one."""
        old, uid = self.pods.get(pod.uid), pod.uid
        if uid in self.released:
            return self._replace(released=self.released - {uid}) if pod.gone < NEVER else self
        if pod == old:
            return self
        events, assumed = self.events, self.assumed
        if old is None:
            assumed = (*assumed, uid)
        elif old.gone < pod.gone:  # its Binding has failed, and is being tried again
            events = tuple(each for each in events if each != Event(uid, departs=True))
        if uid in assumed and min(pod.bound, pod.gone) < NEVER:
            events, assumed = (*events, Event(uid)), tuple(each for each in assumed if each != uid)
        if pod.refused and Event(uid) not in events:
            pod = pod._replace(refused=False)  # the baseline has charged it, so it has to leave
        if pod.gone < (old.gone if old else NEVER):
            events = (*events, Event(uid, departs=True))
        tracker = self._replace(pods={**self.pods, uid: pod}, events=events, assumed=assumed)
        if old and ((old.refused, old.demand) != (pod.refused, pod.demand) or old.gone < pod.gone):
            tracker = tracker._replace(progress=None)
        if old and (old.leaving, old.gone) == (pod.leaving, pod.gone):
            return tracker
        return tracker._noting_change(pod, now)

    def with_listed(self, pods: Sequence[PodLifecycle]) -> "ZoneTracker":
        """`with_pod` for each, at once. They are new and running."""
        if self.baseline:
            return reduce(lambda tracker, pod: tracker.with_pod(pod, pod.arrived), pods, self)
        return self._replace(
            pods={**self.pods, **{pod.uid: pod for pod in pods}},
            events=(*self.events, *[Event(pod.uid) for pod in pods]),
            noted_at=pods[-1].arrived,
        )

    def with_departure(self, uid: str, now: float, *, is_watched: bool = False) -> "ZoneTracker":
        if pod := self.pods.get(uid):
            ended = pod if pod.gone < NEVER else pod._replace(gone=now, is_forced=is_watched)
            return self.with_pod(ended, now)
        return self._replace(released=self.released - {uid}) if uid in self.released else self

    def with_finished(self, uid: str, pod: PodLifecycle | None) -> "ZoneTracker":
        """Notes a finished pod, which a fingerprint may still name, or that it has been deleted."""
        if pod is None and uid not in self.finished:
            return self
        others = {key: each for key, each in self.finished.items() if key != uid}
        if pod and len(others) < _MAX_FINISHED:
            others[uid] = pod
        return self._replace(finished=others)

    def without_assumed(self, uid: str, now: float) -> "ZoneTracker":
        """Forgets a pod that never reached the node. One that a baseline has charged leaves."""
        if uid not in self.assumed:
            return self.with_departure(uid, now)
        return self._replace(
            pods={key: pod for key, pod in self.pods.items() if key != uid},
            assumed=tuple(each for each in self.assumed if each != uid),
            progress=None,
        )

    def count_ahead(self, now: float) -> Counted | None:
        """The dear part of taking in a new source. Events may go on arriving while it runs."""
        if self.source is None or self.baseline is None or self.is_counted:
            return None
        return self.source.first_count(self._history(), now)

    def with_count(self, counted: Counted, earlier: "ZoneTracker", now: float) -> "ZoneTracker":
        """Takes what `earlier` has counted ahead, unless what has happened since undoes it."""

        def facts(tracker: ZoneTracker) -> list[object]:
            pods = (tracker.pods.get(event.uid) for event in counted.events)
            return [pod and (pod.refused, pod.demand) for pod in pods]

        if self.source and self.baseline is earlier.baseline and facts(self) == facts(earlier):
            tracker = self._with_count(counted, self.source, now)
            return tracker if self.events == earlier.events else tracker._replace(recount_at=now)
        return self

    def advance(self, now: float) -> tuple["ZoneTracker", ZoneEstimate | None]:
        """Works in all that has been noted. There is no estimate without a source."""
        source = self.source
        if source is None:
            gone = {event.uid for event in self.events if event.departs}
            return self._without([e for e in self.events if e.uid in gone]) if gone else self, None
        tracker = self._counted(source, now)
        assert tracker.baseline
        closed, states, known = tracker.progress or _Progress(0, tracker.baseline.states)
        events = (*tracker.events[closed:], *map(Event, tracker.assumed))
        replay = Replay(states, tracker.pods, events, source.machine, now, known)
        is_prompt = source.is_prompt and not tracker.is_overdue(now)
        estimate = estimate_of(replay, source.unhealthy, now < tracker.changed_at + HOLD, is_prompt)
        more = tracker._closable(closed, now)
        progress = _Progress(closed + more, replay.after(more), tuple(replay.steps[more + 1 :]))
        return tracker._replace(progress=progress)._bounded(), estimate

    def deadline(self, estimate: ZoneEstimate | None, now: float) -> float:
        """When `advance` would give another estimate, with no further event."""
        if estimate is None:
            return NEVER
        moments = [self.recount_at, *[pod.leaving for pod in self.pods.values()]]
        moments.append(self.baseline.until if self.baseline else NEVER)
        if not estimate.certain:
            moments.append(self.changed_at + HOLD)
            moments += (pod.arrived + HOLD for pod in self.pods.values() if pod.answered > now)
        return min([moment for moment in moments if moment > now], default=NEVER)

    def uncounted(self) -> set[str]:
        """The pods whose arrival the baseline does not show."""
        return {event.uid for event in self.events if not event.departs}.union(self.assumed)

    def places_of(self, uid: str) -> Hashable:
        """Equal for two pods of one demand if the departure of either would free the same."""
        pod, progress = self.pods.get(uid), self.progress
        if pod is None or progress is None:
            return None
        states = progress.latest
        return tuple(pod.recorded if uid in e.unplaced else e.slots_of(pod)[1] for e in states)

    def likeliest_state(self, zones: Zones) -> ZoneState | None:
        """Of those behind an estimate's zones."""
        states = self.progress.latest if self.progress else ()
        return next((each for each in states if each.zones == zones), None)

    def is_overdue(self, now: float) -> bool:
        """Whether a prompt source has failed to show a pod that the kubelet has admitted."""
        pods = (self.pods[uid] for uid in self.uncounted())
        return any(
            pod.admitted + OVERDUE < now and self.source and self.source.machine.pins(pod.demand)
            for pod in pods
            if not pod.refused
        )

    def _noting_change(self, pod: PodLifecycle, now: float) -> "ZoneTracker":
        if self.source is None or self.baseline is None:
            return self._replace(noted_at=now)
        is_due = len(self.events) <= _MAX_RECOUNTED and self.source.may_show(
            pod, self.baseline, now
        )
        recount_at = min(self.recount_at, now if is_due else now + self.source.period)
        changed_at = now if self.source.machine.pins(pod.demand) else self.changed_at
        return self._replace(recount_at=recount_at, noted_at=now, changed_at=changed_at)

    def _counted(self, source: Source, now: float) -> "ZoneTracker":
        """With the newest baseline that the source gives."""
        if self.baseline and now >= self.baseline.until:
            return self._replace(baseline=self.baseline.then, progress=None)._counted(source, now)
        if self.is_counted and now < self.recount_at:
            return self
        tracker = self
        if self.baseline is None:  # a list comes in order of name
            tracker = self._replace(events=tuple(sorted(self.events, key=self._listed_order)))
        count = source.recount if self.is_counted else source.first_count
        return tracker._with_count(count(tracker._history(), now), source, now)

    def _with_count(self, counted: Counted | None, source: Source, now: float) -> "ZoneTracker":
        tracker = self
        if counted:
            tracker = self._without(counted.events)._replace(
                baseline=counted.baseline, progress=None
            )
            if counted.baseline.then:  # pods have only just left, or the watch is behind
                tracker = tracker._replace(changed_at=now)
        # Events that are too fresh to be in an unchanged source now will not be in a period.
        is_fresh = tracker.events and now < self.noted_at + source.period
        return tracker._replace(
            is_counted=True, recount_at=now + source.period if is_fresh else NEVER
        )

    def _history(self) -> History:
        leaving = [uid for uid, pod in self.pods.items() if pod.leaving < pod.gone == NEVER]
        unproven = (*(Event(uid, departs=True) for uid in leaving), *map(Event, self.assumed))
        return History(self.baseline, self.pods, self.events + unproven, self.finished)

    def _listed_order(self, event: Event) -> tuple[float, ...]:
        pod = self.pods[event.uid]
        return (pod.scheduled or 0, pod.created) if pod.listed and not event.departs else (NEVER,)

    def _without(self, shown: Collection[Event]) -> "ZoneTracker":
        left = {event.uid for event in shown if event.departs}
        return self._replace(
            pods={u: pod for u, pod in self.pods.items() if u not in left} if left else self.pods,
            events=tuple(event for event in self.events if event not in shown),
            assumed=tuple(uid for uid in self.assumed if Event(uid) not in shown),
            released=self.released.union(uid for uid in left if self.pods[uid].gone == NEVER),
        )

    def _closable(self, closed: int, now: float) -> int:
        """How many more of the events no later one can overtake."""
        for count, event in enumerate(self.events[closed:]):
            if not event.departs and self.pods[event.uid].answered + LONGEST_REPORT_LAG > now:
                return count
        return len(self.events) - closed

    def _bounded(self) -> "ZoneTracker":
        """Bounds the history of a node whose exporter has stopped."""
        if not (self.baseline and self.progress and self.progress.closed > _MAX_EVENTS):
            return self
        closed, states, steps = self.progress
        return self._without(frozenset(self.events[:closed]))._replace(
            baseline=self.baseline._replace(states=states, until=NEVER, then=None),
            progress=_Progress(0, states, steps),
        )
