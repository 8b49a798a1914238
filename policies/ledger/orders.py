"""Plays out every order in which the kubelet may take overlapping moves.

A move is played only once there is proof of it, along with whichever open moves may have come
first. What remains is a set of branches, of which one is true.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from policies.admission import force, occupy, release
from policies.ledger.anywhere import arrivals_anywhere, reshuffled
from policies.ledger.models import Model
from policies.ledger.moves import Closing, Credence, Move
from policies.ledger.worlds import World, has_room, predict
from policies.placement import Placement
from policies.pods.demand import Demand

MAX_BRANCHES = 256
_MAX_STEPS = 1024


class Branch(NamedTuple):
    world: World
    done: frozenset[str] = frozenset()  # the open moves that have already happened here
    surprises: int = 0  # pods that are on the node although this branch would have refused them


class Frontier(NamedTuple):
    branches: tuple[Branch, ...]  # likeliest first
    complete: bool = True  # False once branches had to be dropped


def play(branch: Branch, move: Move, model: Model) -> Iterator[Branch]:
    """What can come of one move, likeliest first."""
    world, done = branch.world, branch.done | {move.key}
    if move.demand is None:
        for after in world.after_departure(move.holder):
            yield Branch(after, done, branch.surprises)
        return
    yield from _arrive(branch, move, move.demand, model)
    if move.perhaps_counted:
        yield Branch(world.noting(move.holder, Placement()), done, branch.surprises)


def _arrive(branch: Branch, move: Move, demand: Demand, model: Model) -> Iterator[Branch]:
    world, done = branch.world, branch.done | {move.key}
    if move.recorded:
        yield Branch(world.after_arrival(move.holder, move.recorded), done, branch.surprises)
        if move.credence is Credence.CERTAIN and has_room(world.zones, move.recorded):
            return
        if move.credence is Credence.GUESS:
            for after in arrivals_anywhere(world, move.holder, move.recorded, model):
                yield Branch(after, done, branch.surprises)
    for zones in dict.fromkeys((world.zones, world.while_starting(move.beside))):
        verdict = predict(model, demand, zones)
        admitted = isinstance(verdict, Placement)
        placement = (
            verdict
            if isinstance(verdict, Placement)
            else force(demand, world.zones, model.settings)
        )
        surprises = branch.surprises + (not admitted and not move.perhaps_counted)
        yield Branch(world.after_arrival(move.holder, placement), done, surprises)


def next_moves(branch: Branch, moves: Sequence[Move]) -> Iterator[Move]:
    """Those of the open moves that can come next."""
    waiting = [move for move in moves if move.key not in branch.done]
    keys = {move.key for move in waiting}
    arriving = {move.holder for move in waiting if move.demand}
    for move in waiting:
        if move.demand is None:
            if move.holder not in arriving or branch.world.places(move.holder):
                yield move
        elif keys.isdisjoint(move.follows):
            yield move


def commute(world: World, moves: Sequence[Move], model: Model) -> bool:
    """Whether order is of no account: each pod gets the same place, however full the node is."""
    demands = [move.demand for move in moves if move.demand]
    if not demands:
        return True
    leaving = {move.holder for move in moves if move.demand is None}
    if any(move.demand and (move.is_in_doubt or move.holder in leaving) for move in moves):
        return False
    emptiest = world.zones
    for placement in (each for holder in leaving for each in world.places(holder)):
        emptiest = release(emptiest, placement)
    fullest, places = world.while_starting({each for move in moves for each in move.beside}), {}
    for demand in demands:
        verdict = predict(model, demand, emptiest)
        if not isinstance(verdict, Placement) or verdict.startup or not has_room(fullest, verdict):
            return False
        fullest, places[demand] = occupy(fullest, verdict), verdict
    return all(
        predict(model, demand, release(fullest, placement)) == placement
        for demand, placement in places.items()
    )


def close(frontier: Frontier, closing: Closing, model: Model) -> Frontier:
    """Keeps the branches in which the move has happened, after any others that may come first."""
    reached, complete = _reach(frontier, closing, model)
    fewest = min(branch.surprises for branch in reached)
    branches = [branch for branch in reached if branch.surprises == fewest]
    if len(branches) > 1 and any(branch.done for branch in branches):
        # A branch that another leads to anyway need not be kept.
        implied = {
            after
            for branch in branches
            for move in next_moves(branch, closing.others)
            for after in play(branch, move, model)
        }
        branches = [branch for branch in branches if branch not in implied]
    if complete and len(branches) <= MAX_BRANCHES:
        return Frontier(tuple(branches))
    # Some outcomes are lost. Once few enough pods are left, all that they allow stand in.
    is_quiet = not (branches[0].done or any(move.demand for move in closing.others))
    if is_quiet and (worlds := reshuffled(branches[0].world, model, MAX_BRANCHES)):
        return Frontier(tuple(map(Branch, worlds)))
    return Frontier(tuple(branches[:1]), complete=False)


def _reach(frontier: Frontier, closing: Closing, model: Model) -> tuple[list[Branch], bool]:
    move = closing.move
    # Bind order is the likeliest.
    moves = sorted([*closing.others, move], key=lambda each: (each.demand is None, each.rank))
    reached: dict[Branch, None] = {}
    seen: set[Branch] = set()
    stack = list(reversed(frontier.branches))
    while stack:
        branch = stack.pop()
        if move.key in branch.done:
            reached[branch._replace(done=branch.done - {move.key})] = None
        elif branch not in seen:
            seen.add(branch)
            if reached and (len(seen) > _MAX_STEPS or not frontier.complete):
                return list(reached), False
            options = list(next_moves(branch, moves))
            waiting = [each for each in moves if each.key not in branch.done]
            if len(options) > 1 and commute(branch.world, waiting, model):
                options = [move]
            stack += reversed([after for each in options for after in play(branch, each, model)])
    return list(reached), frontier.complete
