"""Works out an explanation: each node's verdict, how many replicas fit, and what would help."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.errors import NumafitError
from extender.explain.gang import gang_wait, starting_together
from extender.explain.room import MOST_PODS, Suggestion, ways_to_make_room
from extender.explain.sites import Site, excluded_by, sites_for
from extender.explain.subject import Subject
from extender.explain.verdicts import Verdict, verdict_on
from extender.pace import Pace
from extender.plan.checks import Check
from extender.scheduling.gangs.roll import Wait
from policies.explain.misses import nearness
from policies.explain.shrink import smallest_cut, unpinned
from policies.fit import Judge, Shape
from policies.planning.replicas import Filling, KeepGoing, fill, filled, takes_one
from policies.pods.spec import PodSpec, Qos
from policies.refusal import Code

# A cut for one more replica is looked for on this many of the nearest misses.
_SEARCHED_NODES = 200
_SEARCH_SECONDS = 10.0
_OF_LABELS = (Check.NODE_SELECTOR, Check.NODE_AFFINITY)


class OutOfTimeError(NumafitError):
    pass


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
        """Never for a pod that the scheduler has refused, or may not try."""
        pending = self.subject.pod.pending
        return self.has_room and not (pending.refusal or pending.gates)

    @property
    def has_room(self) -> bool:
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
    elsewhere = len(trial.fitting(judge, [s for s in sites if s.excluded_by == Check.NODE_NAME]))
    gang = gang_wait(cache, subject.pod, max(subject.own_replicas, wanted))
    result = Explanation(
        subject, shape, now, verdicts, wanted, replicas, exact, elsewhere=elsewhere, gang=gang
    )
    if replicas == wanted and gang and gang.code is Code.GANG_DOES_NOT_FIT:
        return result._replace(suggestions=list(_for_the_operator(cache, result, pace)))
    if replicas == wanted or not exact:
        return result

    def for_next_replica(verdict: Verdict) -> Verdict:
        pace()
        if not verdict.fits or subject.one_per_node:
            return verdict
        site, filling = verdict.site, fillings[verdict.name]
        held = site.held and filled(site.held, shape, filling._replace(zones=None))
        view = filled(site.view, shape, filling)
        after = verdict_on(Site(view, held, node=site.node), judge)
        # Only the room that is held for others can have stopped the filling any earlier.
        return Verdict(after.site, Code.NOMINATED) if after.fits else after

    def distance(verdict: Verdict) -> tuple[bool, float]:
        is_measured = bool(verdict.refusal) and pace()
        return not is_measured, -nearness(shape, verdict.view) if is_measured else 0

    misses = sorted((v for v in map(for_next_replica, verdicts) if not v.fits), key=distance)
    search = pace.within(_SEARCH_SECONDS)
    suggestions = list(_Trial(subject, shape, wanted, search).suggest(verdicts, misses))
    result = result._replace(misses=misses, search_is_complete=not search.ran_out)
    return result._replace(suggestions=[*suggestions, *_for_the_operator(cache, result, pace)])


def _for_the_operator(cache: Cache, result: Explanation, pace: Pace) -> Iterator[Suggestion]:
    subject, misses = result.subject, result.misses
    if missed := [e.site for e in misses if e.code is Code.SMT_ALIGNMENT and not e.refusal]:
        yield Suggestion("declare", [e.view.name for e in missed], setting=missed[0].lacks)
        return
    will_fit = result.wanted == 1 and any(each.only_waits for each in misses)
    if will_fit or subject.pod.node or subject.one_per_node or result.wanted > MOST_PODS:
        return
    pods = [subject.pod] * result.wanted
    if result.gang and result.gang.code is Code.GANG_DOES_NOT_FIT:
        pods = starting_together(cache, subject.pod, max(subject.own_replicas, result.wanted))
    elif result.gang:
        return
    names = (e.name for e in misses or result.verdicts if e.site.excluded_by not in _OF_LABELS)
    yield from ways_to_make_room(cache, pods, names, pace)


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
        open_sites = [site for site in open_sites if not site.lacks_for_pod]
        searched = open_sites
        if self.wanted == 1:
            searched = [each.site for each in misses if each.refusal][:_SEARCHED_NODES]

        def fits(spec: PodSpec) -> bool:
            return self.keep_going() and self._all_fit(self._judge(spec), searched)

        kubelets = {e.view.estimate.machine.settings for e in searched if e.view.estimate}
        cores = {
            each.cpus.threads_per_core for each in kubelets if each.cpu_options.full_pcpus_only
        }
        pins = any(each.rules.pins_pod_level for each in kubelets)
        if cut := smallest_cut(subject.spec, fits, cores, pins_pod_level=pins):
            yield Suggestion("resize", self.fitting(self._judge(cut.pod), open_sites), cut.changes)
        pod, excluded = subject.pod, [v.site for v in verdicts if v.site.excluded_by]
        for action, changed in (
            ("dropNodeName", pod._replace(node="")),
            ("dropNodeSelector", pod._replace(traits=pod.traits._replace(node_selector=()))),
        ):
            freed = [e for e in excluded if e.node and not excluded_by(changed, e.node)]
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
