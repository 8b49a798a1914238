"""All the states that a node's zones may be in, and whether one more pod is safe in each."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from policies.ledger.moves import Move, Script
from policies.ledger.orders import MAX_BRANCHES, Branch, Frontier, commute, next_moves, play
from policies.ledger.stays import Machine
from policies.ledger.worlds import admitter_for
from policies.pods.demand import Demand
from policies.refusal import Code
from policies.topology import Zones

_NEWCOMER = "newcomer"
# Up to this many open arrivals can be played out later, whatever they are.
_FEW = 3


class Outlook(NamedTuple):
    machine: Machine
    likely: Zones  # every booked pod admitted, in bind order; no terminating pod gone yet
    frontier: Frontier
    open: tuple[Move, ...]
    starting: frozenset[Hashable]
    certain: bool  # whether `likely` is the only state that the next pod can meet


def outlook_of(frontier: Frontier, script: Script, machine: Machine) -> Outlook:
    """`frontier` is what the script's closings have led to."""
    branch = frontier.branches[0]
    for move in script.open:
        if move.demand and move.key not in branch.done:
            branch = next(play(branch, move, machine))
    likely = branch.world.zones
    certain = (
        frontier.complete
        and not script.open
        and all(
            each.world.zones == likely == each.world.while_starting(script.starting)
            for each in frontier.branches
        )
    )
    return Outlook(machine, likely, frontier, script.open, script.starting, certain)


def doubt(outlook: Outlook, demand: Demand) -> Code | None:
    """For a pod that the likely state admits: why it, or a booked pod, could still be refused."""
    if not outlook.frontier.complete:
        return Code.ZONES_UNCERTAIN
    machine = outlook.machine
    admitter = admitter_for(machine, demand)
    moves = _with_newcomer(outlook, demand)
    unproven = []
    for branch in outlook.frontier.branches:
        waiting = [move for move in moves if move.key not in branch.done]
        others = [move.demand for move in waiting[:-1] if move.demand]
        if not others and admitter.refuses(branch.world.zones):
            return Code.ZONES_UNCERTAIN
        tightest = branch.world.while_starting(outlook.starting)
        if len(waiting) == 1:
            if admitter.refuses(tightest):
                return Code.ADMISSION_ORDER
        elif not (
            (len(waiting) <= _FEW + 1 and admitter.in_any_order(tightest, others))
            or commute(branch.world, waiting, machine)
        ):
            unproven.append(branch)
    return None if _safe_in_every_order(unproven, moves, machine) else Code.ADMISSION_ORDER


def is_sure(outlook: Outlook, demand: Demand) -> bool:
    """Whether the likely placement of this pod, and those of the booked ones, are the only ones."""
    if outlook.certain:
        return True
    first, *others = outlook.frontier.branches
    if others or not outlook.frontier.complete:
        return False
    waiting = [move for move in _with_newcomer(outlook, demand) if move.key not in first.done]
    identical = all(move.demand == demand for move in waiting)
    return identical or commute(first.world, waiting, outlook.machine)


def _with_newcomer(outlook: Outlook, demand: Demand) -> list[Move]:
    twins = [move for move in outlook.open if move.demand == demand]
    holder = twins[-1].holder if twins else _NEWCOMER
    beside = outlook.starting | {holder}
    newcomer = Move(_NEWCOMER, holder, demand, follows=frozenset(each.key for each in twins))
    return [move._replace(beside=beside) for move in (*outlook.open, newcomer)]


def _safe_in_every_order(branches: list[Branch], moves: Sequence[Move], machine: Machine) -> bool:
    seen = set(branches)
    stack = list(branches)
    while stack:
        branch = stack.pop()
        for move in next_moves(branch, moves):
            for after in play(branch, move, machine):
                if _NEWCOMER in after.done and after.surprises > branch.surprises:
                    return False
                if after not in seen:
                    seen.add(after)
                    stack.append(after)
        if len(seen) > MAX_BRANCHES + len(moves) * len(branches):
            return False
    return True
