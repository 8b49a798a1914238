"""Recent refusals, as the zone map lists them."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from extender.explain.figures import in_figures
from extender.scheduling.history import Entry, Outcome
from extender.scheduling.service import Service
from policies.fit import Judge, NodeView, Shape
from policies.reasons import MEANING
from policies.refusal import Code, Refusal
from policies.zones.estimate import LONGEST_HOLD


class Row(NamedTuple):
    entry: Entry
    reason: str


class Comparison(NamedTuple):
    """A pod that went to a node although numafit, the kubelet or both refused it."""

    latest: Entry
    numafit: Row | None
    kubelet: Row | None


class Refusals(NamedTuple):
    """The newest first."""

    enforced: list[Row]
    compared: list[Comparison]


def recent_refusals(service: Service, wanted: Callable[[Entry], bool]) -> Refusals:
    entries = service.history.entries()
    enforced: dict[tuple[str, Outcome, Code], Row] = {}
    sent: dict[tuple[str, str], dict[Outcome, Row]] = {}
    for entry in filter(wanted, reversed(entries)):
        service.right_of_way.give_way()
        row = Row(entry, reason(entry.code, entry.shape, entry.view))
        if entry.outcome in (Outcome.OBSERVED, Outcome.KUBELET):
            sent.setdefault((entry.pod, entry.node), {}).setdefault(entry.outcome, row)
        else:
            enforced.setdefault((entry.pod, entry.outcome, entry.code), row)
    compared = [
        Comparison(
            next(iter(rows.values())).entry, rows.get(Outcome.OBSERVED), rows.get(Outcome.KUBELET)
        )
        for rows in sent.values()
    ]
    return Refusals(list(enforced.values()), compared)


def reason(code: Code, shape: Shape, view: NodeView | None) -> str:
    """In the words of `explain`. Without figures if the view gives another verdict."""
    if view is None or code is Code.UNREADABLE_TOPOLOGY:  # also the code for a fault in a verdict
        return MEANING[code]
    judge = Judge(shape)
    verdict = judge.verdict(view, waited=LONGEST_HOLD)
    if not (isinstance(verdict, Refusal) and verdict.code is code):
        return MEANING[code]
    if view.estimate:
        view = replace(view, estimate=view.estimate._replace(likely=judge.deciding(view.estimate)))
    return in_figures(verdict, view, shape)
