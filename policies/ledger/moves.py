"""Turns stays into moves, and says which moves the kubelet may take in either order.

A move happens at some moment between numafit's first word of it and its proof. Moves whose
windows overlap can come in any order, unless the kubelet's own sorting rules that out.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from policies.ledger.models import Model
from policies.ledger.stays import NEVER, Stay
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.pods.spec import Role
from policies.resources import is_memory
from policies.topology import KubeletSettings, Policy


class Credence(Enum):
    """What an earlier process's prediction is worth."""

    CERTAIN = auto()
    OPEN = auto()  # the kubelet has yet to decide
    GUESS = auto()  # it was one of several, and the others are lost with that process


class Move(NamedTuple):
    key: str
    holder: Hashable
    demand: Demand | None  # None for a departure
    rank: float = NEVER  # when it was first heard of
    follows: frozenset[str] = frozenset()  # keys of moves that surely come first
    beside: frozenset[Hashable] = frozenset()  # holders whose init containers may still be running
    recorded: Placement | None = None
    credence: Credence = Credence.OPEN
    perhaps_counted: bool = False

    @property
    def is_in_doubt(self) -> bool:
        """Whether it can have other outcomes than the predicted one."""
        return self.perhaps_counted or self.recorded is not None


class Closing(NamedTuple):
    """The proof that `move` has happened, while `others` may or may not have."""

    move: Move
    others: tuple[Move, ...]


class Script(NamedTuple):
    closings: tuple[Closing, ...]
    open: tuple[Move, ...]  # arrivals first, oldest first
    starting: frozenset[Hashable]


class _Window(NamedTuple):
    start: float
    end: float
    move: Move


def script(stays: Sequence[Stay], model: Model, now: float, unclear_until: float) -> Script:
    """`stays` all pin something; those that are not counted are in cohorts, oldest first.

    The NRT may count those that arrived up to `unclear_until` all the same.
    """
    starters = [each for each in stays if _holds_startup_memory(each, model)]
    uncounted = [each for each in stays if not each.counted]
    windows = [*_arrivals(uncounted, starters, model, unclear_until)]
    windows += [
        _Window(stay.leaving, stay.gone, Move(f"-{stay.uid}", stay.holder, None))
        for stay in stays
        if stay.departs
    ]
    remaining = list(windows)
    closings = []
    for window in sorted((each for each in windows if each.end <= now), key=lambda each: each.end):
        remaining.remove(window)
        others = tuple(each.move for each in remaining if each.start < window.end)
        closings.append(Closing(window.move, others))
    starting = _starting_between(starters, now, NEVER)
    return Script(tuple(closings), tuple(each.move for each in remaining), starting)


def _arrivals(
    stays: list[Stay], starters: list[Stay], model: Model, unclear_until: float
) -> Iterator[_Window]:
    cohorts: dict[Hashable, list[Stay]] = defaultdict(list)
    for stay in stays:
        cohorts[stay.holder].append(stay)
    all_sure = all(each.recorded_sure for each in stays if each.recorded)
    credence = Credence.CERTAIN if all_sure else Credence.GUESS
    past = {each.uid for each in stays if each.recorded and each.admitted_unseen}
    ordered = not _can_refuse(model.settings)
    ends: dict[str, float] = {}
    for members in cohorts.values():
        # Identical pods are interchangeable, so the first proof is taken to be the first pod's.
        proofs = (each.arrived if ordered or each.uid in past else each.settled for each in members)
        ends.update(zip((each.uid for each in members), sorted(proofs), strict=True))
    overlapping: list[Stay] = []
    for stay in stays:
        overlapping = [each for each in overlapping if ends[each.uid] > stay.arrived]
        before = {
            holder: holder == stay.holder or _precedes(cohorts[holder], cohorts[stay.holder])
            for holder in {each.holder for each in overlapping}
        }
        move = Move(
            stay.uid,
            stay.holder,
            stay.demand,
            stay.arrived,
            frozenset(each.uid for each in overlapping if before[each.holder]),
            _starting_between(starters, stay.arrived, ends[stay.uid]),
            stay.recorded,
            credence if stay.uid in past else Credence.OPEN,
            stay.earliest <= unclear_until,
        )
        yield _Window(stay.arrived, ends[stay.uid], move)
        overlapping.append(stay)


def _precedes(earlier: list[Stay], later: list[Stay]) -> bool:
    """The kubelet goes by bind order, but by creation time within a batch. Here both agree."""
    return max(each.bound for each in earlier) < later[0].arrived and max(
        each.created for each in earlier
    ) < min(each.created for each in later)


def _can_refuse(settings: KubeletSettings) -> bool:
    """Whether a verdict can depend on which zones are free, and so on the order."""
    return settings.static_memory or settings.policy in (Policy.RESTRICTED, Policy.SINGLE_NUMA_NODE)


def _holds_startup_memory(stay: Stay, model: Model) -> bool:
    return model.settings.static_memory and any(
        container.role is Role.INIT and any(is_memory(name) for name, _ in container.pinned)
        for container in stay.demand.containers
    )


def _starting_between(starters: list[Stay], start: float, end: float) -> frozenset[Hashable]:
    return frozenset(
        each.holder
        for each in starters
        if each.arrived < end and min(each.initialised, each.gone) > start
    )
