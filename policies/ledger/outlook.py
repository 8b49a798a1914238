"""All the states that a node's zones may be in, and whether one more pod is safe in each."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from policies.admission import Admitter
from policies.ledger.models import Model
from policies.ledger.moves import Move, Script
from policies.ledger.orders import Branch, Frontier, commute, next_moves, play
from policies.ledger.worlds import admitter_for
from policies.pods.demand import Demand
from policies.refusal import Code
from policies.topology import Zones

_NEWCOMER = "newcomer"
# With no more open moves than this, their orders can always be played out later.
_FEW_MOVES = 4
_FEW_CASES = 4
# Well below what the ledger can follow, because departures cannot be made to wait.
_SEARCH_STEPS = 128


class Case(NamedTuple):
    """A branch at its tightest: nobody leaves, and init containers keep their memory."""

    zones: Zones
    arriving: tuple[Demand, ...]


class Outlook(NamedTuple):
    model: Model
    likely: Zones  # every booked pod admitted, in bind order; no terminating pod gone yet
    certain: bool  # whether that is the only state that the next pod can meet
    frontier: Frontier
    open: tuple[Move, ...] = ()
    starting: frozenset[Hashable] = frozenset()
    cases: tuple[Case, ...] = ()  # empty when there are too many to be worth a try
    only_arriving: Demand | None = None  # set when pods of one shape are all that is uncertain


def outlook_of(frontier: Frontier, script: Script, model: Model) -> Outlook:
    """`frontier` is what the script's closings have led to."""
    first = branch = frontier.branches[0]
    for move in script.open:
        if move.demand and move.key not in branch.done:
            branch = next(play(branch, move, model))
    likely = branch.world.zones
    if not frontier.complete:
        return Outlook(model, likely, False, frontier, script.open, script.starting)
    cases = tuple({_case(each, script): None for each in frontier.branches})
    if not script.open and cases == (Case(likely, ()),):
        return Outlook(model, likely, True, frontier)
    shapes = {move.demand for move in script.open}
    is_plain = frontier.branches == (first,) and not script.starting and len(shapes) == 1
    few = len(cases) <= _FEW_CASES and len(script.open) <= _FEW_MOVES
    return Outlook(
        model,
        likely,
        False,
        frontier,
        script.open,
        script.starting,
        cases if few else (),
        shapes.pop() if is_plain and not any(move.is_in_doubt for move in script.open) else None,
    )


def is_plainly_safe(outlook: Outlook, demand: Demand, admitter: Admitter) -> bool:
    """A quick test for a pod that the likely state admits. False means that it takes a search."""
    if demand == outlook.only_arriving:
        return True
    for zones, arriving in outlook.cases:
        if outlook.open or outlook.starting:
            if not admitter.in_any_order(zones, arriving):
                return False
        elif admitter.refuses(zones):
            return False
    return bool(outlook.cases)


def doubt(outlook: Outlook, demand: Demand) -> Code | None:
    """For a pod that the likely state admits: why it, or a booked pod, could still be refused."""
    if not outlook.frontier.complete:
        return Code.ZONES_UNCERTAIN
    model = outlook.model
    admitter = admitter_for(model, demand)
    moves = _with_newcomer(outlook, demand)
    if outlook.open and len(outlook.frontier.branches) * len(moves) > _SEARCH_STEPS + len(moves):
        return Code.ADMISSION_ORDER
    unproven = []
    for branch in outlook.frontier.branches:
        waiting = [move for move in moves if move.key not in branch.done]
        arriving = any(move.demand for move in waiting[:-1])
        if not arriving and admitter.refuses(branch.world.zones):
            return Code.ZONES_UNCERTAIN
        if len(waiting) > 1:
            if not commute(branch.world, waiting, model):
                unproven.append(branch)
        elif outlook.starting and admitter.refuses(branch.world.while_starting(outlook.starting)):
            return Code.ADMISSION_ORDER
    return None if _safe_in_every_order(unproven, moves, model) else Code.ADMISSION_ORDER


def is_sure(outlook: Outlook, demand: Demand) -> bool:
    """Whether the likely placement of this pod, and those of the booked ones, are the only ones."""
    if outlook.certain or demand == outlook.only_arriving:
        return True
    first, *others = outlook.frontier.branches
    if others or not outlook.frontier.complete:
        return False
    waiting = [move for move in _with_newcomer(outlook, demand) if move.key not in first.done]
    return commute(first.world, waiting, outlook.model)


def _case(branch: Branch, script: Script) -> Case:
    arriving = (move.demand for move in script.open if move.key not in branch.done)
    return Case(branch.world.while_starting(script.starting), tuple(filter(None, arriving)))


def _with_newcomer(outlook: Outlook, demand: Demand) -> list[Move]:
    twins = [move for move in outlook.open if move.demand == demand]
    holder = twins[-1].holder if twins else _NEWCOMER
    beside = outlook.starting | {holder}
    newcomer = Move(_NEWCOMER, holder, demand, follows=frozenset(each.key for each in twins))
    return [move._replace(beside=beside) for move in (*outlook.open, newcomer)]


def _safe_in_every_order(branches: list[Branch], moves: Sequence[Move], model: Model) -> bool:
    seen = set(branches)
    stack = list(branches)
    while stack:
        branch = stack.pop()
        for move in next_moves(branch, moves):
            for after in play(branch, move, model):
                if _NEWCOMER in after.done and after.surprises > branch.surprises:
                    return False
                if after not in seen:
                    seen.add(after)
                    stack.append(after)
        if len(seen) > _SEARCH_STEPS + len(moves):
            return False
    return True
