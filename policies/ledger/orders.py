"""Plays out every order in which the kubelet may take overlapping moves.

A move is played only once there is proof of it, along with whichever open moves may have come
first. What remains is a set of branches, of which one is true.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from policies.admission import force, occupy, release
from policies.ledger.moves import Closing, Move
from policies.ledger.stays import Machine
from policies.ledger.worlds import World, has_room, predict
from policies.placement import Placement

MAX_BRANCHES = 256


class Branch(NamedTuple):
    world: World
    done: frozenset[str] = frozenset()  # the open moves that have already happened here
    surprises: int = 0  # pods that are on the node although this branch would have refused them


class Frontier(NamedTuple):
    branches: tuple[Branch, ...]  # likeliest first
    complete: bool = True  # False once branches had to be dropped


def play(branch: Branch, move: Move, machine: Machine) -> Iterator[Branch]:
    """What can come of one move, likeliest first."""
    world, done = branch.world, branch.done | {move.key}
    if move.demand is None:
        for after in world.after_departure(move.holder):
            yield Branch(after, done, branch.surprises)
        return
    if move.recorded:
        yield Branch(world.after_arrival(move.holder, move.recorded), done, branch.surprises)
        if move.trust_recorded and has_room(world.zones, move.recorded):
            return
    for zones in dict.fromkeys((world.zones, world.while_starting(move.beside))):
        verdict = predict(machine, move.demand, zones)
        admitted = isinstance(verdict, Placement)
        placement = (
            verdict
            if isinstance(verdict, Placement)
            else force(move.demand, world.zones, machine.settings)
        )
        surprises = branch.surprises + (not admitted)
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


def commute(world: World, moves: Sequence[Move], machine: Machine) -> bool:
    """Whether order is of no account: each pod gets the same place, first or last."""
    demands = [move.demand for move in moves if move.demand]
    if not demands:
        return True
    if len(demands) < len(moves) or any(move.recorded for move in moves):
        return False
    starting = {holder for move in moves for holder in move.beside}
    full, alone = world.while_starting(starting), {}
    for demand in demands:
        placement = predict(machine, demand, world.zones)
        if not isinstance(placement, Placement) or not has_room(full, placement):
            return False
        if placement.startup:
            return False
        full, alone[demand] = occupy(full, placement), placement
    return all(
        predict(machine, demand, release(full, placement)) == placement
        for demand, placement in alone.items()
    )


def close(frontier: Frontier, closing: Closing, machine: Machine) -> Frontier:
    """Keeps the branches in which the move has happened, after any others that may come first."""
    move = closing.move
    # Bind order is the likeliest: older arrivals, this move, then the rest.
    moves = sorted([*closing.others, move], key=lambda each: (each.demand is None, each.rank))
    reached: dict[Branch, None] = {}
    seen: set[Branch] = set()
    complete = frontier.complete
    stack = list(reversed(frontier.branches))
    while stack:
        branch = stack.pop()
        if move.key in branch.done:
            reached[branch._replace(done=branch.done - {move.key})] = None
        elif branch not in seen:
            seen.add(branch)
            if reached and len(seen) + len(reached) > 2 * MAX_BRANCHES:
                complete = False
                break
            options = list(next_moves(branch, moves))
            waiting = [each for each in moves if each.key not in branch.done]
            if len(options) > 1 and commute(branch.world, waiting, machine):
                options = [move]
            stack += reversed([after for each in options for after in play(branch, each, machine)])
    fewest = min(branch.surprises for branch in reached)
    kept = [branch for branch in reached if branch.surprises == fewest]
    return Frontier(tuple(kept[:MAX_BRANCHES]), complete and len(kept) <= MAX_BRANCHES)
