"""Recent refusals, as the zone map lists them."""

from collections.abc import Callable
from typing import NamedTuple

from extender.scheduling.history import Entry, Outcome
from extender.scheduling.service import Service
from policies.refusal import Code

_WHOLE_NODE = (Code.NODE_TOTAL, Code.ALLOCATABLE_CAP)


class Row(NamedTuple):
    entry: Entry
    free: list[tuple[str, int]]  # by zone; one figure with no name is the whole node's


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
        row = Row(entry, _named_figures(service, entry))
        if entry.outcome in (Outcome.OBSERVED, Outcome.KUBELET):
            sent.setdefault((entry.pod, entry.node), {}).setdefault(entry.outcome, row)
        else:
            enforced.setdefault((entry.pod, entry.outcome, entry.refusal.code), row)
    compared = [
        Comparison(
            next(iter(rows.values())).entry, rows.get(Outcome.OBSERVED), rows.get(Outcome.KUBELET)
        )
        for rows in sent.values()
    ]
    return Refusals(list(enforced.values()), compared)


def _named_figures(service: Service, entry: Entry) -> list[tuple[str, int]]:
    free = entry.refusal.free
    if entry.refusal.code in _WHOLE_NODE:
        return [("", amount) for amount in free]
    view = service.cache.view(entry.node)
    names = view.estimate.likely.layout.names if view and view.estimate else ()
    if len(names) != len(free):  # the node has gone or changed since
        names = tuple(f"zone {index}" if len(free) > 1 else "" for index in range(len(free)))
    return list(zip(names, free, strict=True))
