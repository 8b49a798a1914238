"""One node's verdict, from the judge that /filter asks."""

from dataclasses import replace
from typing import NamedTuple

from extender.explain.sites import Site
from policies.fit import Judge, NodeView
from policies.placement import Placement
from policies.planning.replicas import has_pod_slot
from policies.refusal import Code, Refusal

TOO_MANY_PODS = "TooManyPods"
DOUBTS = frozenset(
    {
        Code.ADMISSION_ORDER,
        Code.ZONES_UNCERTAIN,
        Code.KUBELET_REFUSED,
        Code.KUBELET_DOWN,
        Code.REBOOTED,
        Code.AWAITING_TOPOLOGY,
        Code.UNREADABLE_TOPOLOGY,
    }
)


class Verdict(NamedTuple):
    site: Site
    code: str = ""  # a refusal's code or one of the scheduler's checks; empty if the pod fits
    # The figures. Behind a doubt, they are what the likeliest state of the zones would say.
    refusal: Refusal | None = None
    placement: Placement | None = None

    @property
    def view(self) -> NodeView:
        return self.site.view

    @property
    def name(self) -> str:
        return self.site.view.name

    @property
    def fits(self) -> bool:
        return not self.code

    @property
    def only_waits(self) -> bool:
        """Whether the pod will fit once a doubt has ended."""
        return self.code in DOUBTS and self.refusal is None

    @property
    def let_through(self) -> bool:
        """Whether observe mode passes the pod all the same."""
        refused = isinstance(self.code, Code) and self.code is not Code.NODE_TOTAL
        return refused and not self.view.enforced


def verdict_on(site: Site, judge: Judge) -> Verdict:
    verdict = _predicted(site, judge)
    # No wait would help: that kubelet has refused such a pod by a rule that numafit lacks.
    is_missed = site.lacks_for_pod and not site.resident and (verdict.fits or verdict.only_waits)
    return Verdict(site, Code.SMT_ALIGNMENT) if is_missed else verdict


def _predicted(site: Site, judge: Judge) -> Verdict:
    if site.excluded_by or site.resident:
        return Verdict(site, site.excluded_by)
    if not has_pod_slot(site.view):
        return Verdict(site, TOO_MANY_PODS)
    if judge.shape.needs_nothing:
        return Verdict(site)
    if (estimate := site.view.estimate) and not estimate.certain:
        # The figures and the drawing are those of the state that decides.
        estimate = estimate._replace(likely=judge.deciding(estimate))
        site = site._replace(view=replace(site.view, estimate=estimate))
    outcome = judge.verdict(site.view)
    if isinstance(outcome, Placement):
        if site.held_by:
            return Verdict(site, site.held_by)
        return Verdict(site, placement=outcome)
    if outcome.code in DOUBTS:
        likely = judge.likely(site.view)
        return Verdict(site, outcome.code, likely if isinstance(likely, Refusal) else None)
    return Verdict(site, outcome.code, outcome)
