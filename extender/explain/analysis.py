"""Works out an explanation: each node's verdict, how many replicas fit, and what would help."""

import math
from collections.abc import Callable, Iterator, Sequence
from time import monotonic
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.errors import NumafitError
from extender.explain.gang import gang_wait
from extender.explain.sites import NODE_NAME, NODE_SELECTOR, Site, sites_for
from extender.explain.subject import Subject
from extender.explain.verdicts import Verdict, verdict_on
from extender.scheduling.gangs.roll import Wait
from policies.explain.misses import nearness
from policies.explain.shrink import Change, smallest_cut, unpinned
from policies.fit import Judge, Shape
from policies.planning.replicas import Filling, KeepGoing, fill, filled, takes_one
from policies.pods.spec import PodSpec, Qos
from policies.refusal import Code

# A cut for one more replica is looked for on this many of the nearest misses.
_SEARCHED_NODES = 200
_SEARCH_SECONDS = 10.0


class OutOfTimeError(NumafitError):
    pass


class Pace:
    """Bounds the work. `pause` is called between its small pieces."""

    def __init__(self, pause: Callable[[], None], seconds: float = math.inf) -> None:
        self._pause = pause
        self._deadline = monotonic() + seconds
        self.ran_out = False

    def __call__(self) -> bool:
        self._pause()
        self.ran_out = monotonic() > self._deadline
        return not self.ran_out

    def within(self, seconds: float) -> "Pace":
        return Pace(self._pause, min(seconds, self._deadline - monotonic()))


class Suggestion(NamedTuple):
    action: str  # resize, unpin, dropNodeSelector or dropNodeName
    nodes: list[str]  # where the pod fits once changed
    changes: tuple[Change, ...] = ()


class Explanation(NamedTuple):
    subject: Subject
    shape: Shape
    now: float
    verdicts: list[Verdict]
    wanted: int
    replicas: int  # how many of those fit
    count_is_exact: bool  # False if time ran out, so that more may fit
    # For the first replica that does not fit, once those before it run. Nearest miss first.
    misses: Sequence[Verdict] = ()
    suggestions: Sequence[Suggestion] = ()
    search_is_complete: bool = True
    elsewhere: int = 0  # nodes that only the pod's nodeName rules out
    gang: Wait | None = None  # what the pod's gang waits for

    @property
    def fits(self) -> bool:
        return self.replicas == self.wanted and not self.gang


def explain(cache: Cache, subject: Subject, wanted: int, pace: Pace) -> Explanation:
    shape, now = cache.shape_of(subject.pod), cache.now()
    judge = Judge(shape)
    sites = sites_for(cache, subject, pace)
    verdicts = [verdict_on(site, judge) for site in sites if pace()]
    if pace.ran_out:
        raise OutOfTimeError("there was no time to judge every node; use numafit explain")
    trial = _Trial(subject, shape, wanted, pace)
    fitting = [each.site for each in verdicts if each.fits]
    fillings = trial.place(judge, fitting) if len(fitting) < wanted else {}
    replicas = trial.total(fitting, fillings) if len(fitting) < wanted else wanted
    exact = replicas == wanted or not pace.ran_out
    elsewhere = len(trial.fitting(judge, [s for s in sites if s.excluded_by == NODE_NAME]))
    gang = gang_wait(cache, subject.pod, max(subject.own_replicas, wanted))
    result = Explanation(
        subject, shape, now, verdicts, wanted, replicas, exact, elsewhere=elsewhere, gang=gang
    )
    if replicas == wanted or not exact:
        return result

    def for_next_replica(verdict: Verdict) -> Verdict:
        pace()
        if not verdict.fits or subject.one_per_node:
            return verdict
        site, filling = verdict.site, fillings[verdict.name]
        held = site.held and filled(site.held, shape, filling._replace(zones=None))
        after = verdict_on(Site(filled(site.view, shape, filling), held), judge)
        # Only the room that is held for others can have stopped the filling any earlier.
        return Verdict(after.site, Code.NOMINATED) if after.fits else after

    def distance(verdict: Verdict) -> tuple[bool, float]:
        is_measured = bool(verdict.refusal) and pace()
        return not is_measured, -nearness(shape, verdict.view) if is_measured else 0

    misses = sorted((v for v in map(for_next_replica, verdicts) if not v.fits), key=distance)
    search = pace.within(_SEARCH_SECONDS)
    suggestions = list(_Trial(subject, shape, wanted, search).suggest(verdicts, misses))
    return result._replace(
        misses=misses, suggestions=suggestions, search_is_complete=not search.ran_out
    )


class _Trial(NamedTuple):
    """Places the replicas of a pod, or of a changed one, on copies of the nodes."""

    subject: Subject
    shape: Shape
    wanted: int
    keep_going: KeepGoing

    def place(self, judge: Judge, sites: Sequence[Site]) -> dict[str, Filling]:
        """No node's state depends on another's, so the order cannot change the total."""
        fillings, left = {}, self.wanted
        for site in sites:
            if left <= 0 or not self.keep_going():
                break
            most = (1 if self.subject.one_per_node else left) - site.resident
            if site.held:
                most = fill(judge, site.held, most, self.keep_going).copies
            filling = fillings[site.view.name] = fill(judge, site.view, most, self.keep_going)
            left -= filling.copies + site.resident
        return fillings

    def total(self, sites: Sequence[Site], fillings: dict[str, Filling]) -> int:
        """Every one of these sites is known to take one."""
        counts = (
            max(1, fillings.get(site.view.name, Filling(0)).copies + site.resident)
            for site in sites
        )
        return min(self.wanted, sum(counts))

    def suggest(self, verdicts: list[Verdict], misses: list[Verdict]) -> Iterator[Suggestion]:
        subject = self.subject
        # A kubelet's refusal bans one exact shape, and dodging that by a byte would mend nothing.
        open_sites = [v.site for v in verdicts if not (v.site.excluded_by or v.only_waits)]
        searched = open_sites
        if self.wanted == 1:
            searched = [each.site for each in misses if each.refusal][:_SEARCHED_NODES]

        def fits(spec: PodSpec) -> bool:
            return self.keep_going() and self._all_fit(self._judge(spec), searched)

        if cut := smallest_cut(subject.spec, fits, _core_sizes(searched)):
            yield Suggestion("resize", self.fitting(self._judge(cut.pod), open_sites), cut.changes)
        for action, check in (("dropNodeName", NODE_NAME), ("dropNodeSelector", NODE_SELECTOR)):
            freed = [v.site._replace(excluded_by="") for v in verdicts if v.code == check]
            if subject.pod.node and check == NODE_SELECTOR:
                freed = [site for site in freed if site.view.name == subject.pod.node]
            if freed and self._all_fit(judge := Judge(self.shape), sites := open_sites + freed):
                yield Suggestion(action, self.fitting(judge, sites))
        is_pinned = subject.spec.qos is Qos.GUARANTEED
        if is_pinned and self._all_fit(judge := self._judge(unpinned(subject.spec)), open_sites):
            yield Suggestion("unpin", self.fitting(judge, open_sites))

    def _judge(self, spec: PodSpec) -> Judge:
        return Judge(self.shape._replace(demand=self.subject.demand_with(spec)))

    def _all_fit(self, judge: Judge, sites: Sequence[Site]) -> bool:
        fillings = self.place(judge, sites)
        residents = sum(site.resident for site in sites)
        return sum(each.copies for each in fillings.values()) + residents >= self.wanted

    def fitting(self, judge: Judge, sites: Sequence[Site]) -> list[str]:
        names = []
        for site in sites:
            self.keep_going()  # only to pause: a suggestion that has been found is finished
            views = filter(None, (site.view, site.held))
            if site.resident or all(takes_one(judge, view) for view in views):
                names.append(site.view.name)
        return sorted(names)


def _core_sizes(sites: Sequence[Site]) -> set[int]:
    settings = (site.view.estimate.machine.settings for site in sites if site.view.estimate)
    return {each.threads_per_core for each in settings if each.full_pcpus_only}
