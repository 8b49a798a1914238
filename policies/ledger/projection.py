"""Carries the worlds that an NRT allows forward through the moves that it does not show."""

from collections.abc import Sequence
from typing import NamedTuple

from policies.ledger.counting import Cut
from policies.ledger.locate import locate
from policies.ledger.models import Model
from policies.ledger.moves import Closing, Script, script
from policies.ledger.orders import Branch, Frontier, close
from policies.ledger.stays import NEVER, Stay, with_cohorts
from policies.ledger.worlds import World
from policies.topology import Zones


class Base(NamedTuple):
    """What the zones may have held when the NRT was made."""

    worlds: tuple[World, ...] = ()
    shown: Zones | None = None  # the NRT's figures
    # Where the counted pods do not account for the NRT: the last moment that it can be from.
    unclear_until: float = -NEVER

    @property
    def accounted(self) -> bool:
        return self.unclear_until == -NEVER


class Projection(NamedTuple):
    script: Script
    frontiers: tuple[Frontier, ...]  # before the first closing, and after each

    @property
    def frontier(self) -> Frontier:
        return self.frontiers[-1]


def project(
    base: Base,
    stays: Sequence[Stay],
    model: Model,
    now: float,
    earlier: Projection | None = None,
) -> Projection:
    """`stays` all pin something. Work that `earlier` shares with this one is not done again."""
    counted = [stay for stay in stays if stay.counted]
    uncounted = with_cohorts(stay for stay in stays if not stay.counted)
    moves = script([*counted, *uncounted], model, now, base.unclear_until)
    worlds = base.worlds
    unplaced = [stay for stay in counted if stay.cohort is None]
    if leaving := [stay for stay in unplaced if stay.departs]:
        staying = tuple(stay.demand for stay in unplaced if not stay.departs)
        demands = tuple(stay.demand for stay in leaving)
        guesses = [guess for world in worlds for guess in locate(world, demands, staying, model)]
        worlds = tuple(dict.fromkeys(guesses if base.accounted else [*worlds, *guesses]))
    frontiers = [Frontier(tuple(map(Branch, worlds)))]
    if earlier and earlier.frontiers[0] == frontiers[0]:
        frontiers = [*earlier.frontiers[: 1 + _shared(earlier.script.closings, moves.closings)]]
    for closing in moves.closings[len(frontiers) - 1 :]:
        frontiers.append(close(frontiers[-1], closing, model))
    return Projection(moves, tuple(frontiers))


def confirmed_by(
    reported: Zones,
    cut: Cut,
    base: Base,
    stays: Sequence[Stay],
    model: Model,
    now: float,
) -> tuple[World, ...]:
    """The worlds that the cut's moves can lead to, and that the NRT bears out."""
    shown = [
        stay._replace(
            admitted=min(stay.admitted, now),
            leaving=stay.leaving if stay.uid in cut.departed else NEVER,
            gone=min(stay.gone, now) if stay.uid in cut.departed else NEVER,
        )
        for stay in stays
        if stay.counted or stay.uid in cut.arrived
    ]
    frontier = project(base, shown, model, now).frontier
    worlds = dict.fromkeys(branch.world for branch in frontier.branches if frontier.complete)
    return tuple(world for world in worlds if world.agrees_with(reported))


def as_recorded(reported: Zones, stays: Sequence[Stay]) -> tuple[World, ...]:
    """The world that these pods' annotations describe, if the NRT bears it out."""
    layout = reported.layout
    world = World(Zones(layout, layout.allocatable, (0,) * len(layout.ids)))
    for stay in stays:
        if stay.recorded is None:
            return ()
        world = world.after_arrival(stay.holder, stay.recorded)
    return (world,) if world.agrees_with(reported) else ()


def _shared(these: Sequence[Closing], those: Sequence[Closing]) -> int:
    """The length of their common start."""
    pairs = enumerate(zip(these, those, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(these), len(those)))
