"""Where a pod can be that an NRT counts, when nobody saw it placed.

An NRT gives sums only. Before a departure can free anything, the pod is put in every place that
those sums allow, each as a world of its own.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, product

from policies.ledger.models import Model, shown_total
from policies.ledger.worlds import World
from policies.placement import Grant, Placement
from policies.pods.demand import Demand
from policies.topology import Scope

MAX_GUESSES = 64
_MAX_CHOICES = 512
_MAX_PACKING_STEPS = 64

# Amounts in the order of the layout's resources, and one of those for each zone.
_Vector = tuple[int, ...]
_Use = tuple[_Vector, ...]


@lru_cache(maxsize=256)
def locate(
    world: World, leaving: tuple[Demand, ...], staying: tuple[Demand, ...], model: Model
) -> Sequence[World]:
    """Worlds that hold `leaving`; just `world` if that cannot be told. No pod is in it yet."""
    use = _unexplained(world)
    totals = [shown_total(model, demand) for demand in (*leaving, *staying)]
    for used, pinned in zip(zip(*use, strict=True), zip(*totals, strict=True), strict=True):
        if sum(used) < sum(pinned):
            return [world]  # the NRT does not count them all, so it is no guide
    guesses = {world: use}
    for demand in leaving:
        guesses = {
            guess.noting(demand, placement): rest
            for guess, left in guesses.items()
            for placement, rest in _places(demand, left, model)
        }
        if not guesses or len(guesses) > MAX_GUESSES:
            return [world]
    if len(guesses) == 1:
        return list(guesses)
    parts = [part for pod in staying for part in _parts(pod, model)]
    exact = [guess for guess, left in guesses.items() if _may_pack(parts, left)]
    return exact or list(guesses)


def _unexplained(world: World) -> _Use:
    layout = world.zones.layout
    use = [
        [
            allocatable[zone] - free[zone]
            for allocatable, free in zip(layout.allocatable, world.zones.free, strict=True)
        ]
        for zone in range(len(layout.ids))
    ]
    for placement in world.placements():
        for grant in placement.lasting + placement.lingering:
            use[layout.ids.index(grant.zone)][layout.row[grant.resource]] -= grant.amount
    return tuple(tuple(max(0, amount) for amount in zone) for zone in use)


@lru_cache(maxsize=4096)
def _parts(demand: Demand, model: Model) -> list[_Vector]:
    """The pieces of a pod that the kubelet aligns one by one."""
    if model.settings.scope is Scope.POD:
        return [shown_total(model, demand)]
    return [
        tuple(dict(held).get(resource, 0) for resource in model.layout.resources)
        for _, held in model.shown(demand)
    ]


def _places(demand: Demand, use: _Use, model: Model) -> Iterator[tuple[Placement, _Use]]:
    """Each container in one zone; failing that, spread from the lowest or the highest zone."""
    zones = range(len(use))
    count = sum(1 for _ in model.shown(demand))
    narrow: list[tuple[Sequence[int], ...]]
    if model.settings.scope is Scope.POD:
        narrow = [([zone],) * count for zone in zones]
    else:
        choices = product(([zone] for zone in zones), repeat=count)
        narrow = list(islice(choices, _MAX_CHOICES + 1))
        if len(narrow) > _MAX_CHOICES:
            return
    for options in (narrow, [(zones,) * count, (zones[::-1],) * count]):
        if found := [place for each in options if (place := _fill(demand, each, use, model))]:
            yield from found
            return


def _fill(
    demand: Demand, zones_of: Sequence[Sequence[int]], use: _Use, model: Model
) -> tuple[Placement, _Use] | None:
    left = [list(zone) for zone in use]
    grants = []
    for (container, held), zones in zip(model.shown(demand), zones_of, strict=True):
        for resource, amount in held:
            row = model.layout.row[resource]
            for zone in zones:
                if taken := min(amount, left[zone][row]):
                    grants.append(Grant(container.name, resource, model.layout.ids[zone], taken))
                    left[zone][row] -= taken
                    amount -= taken
            if amount:
                return None
    return Placement(tuple(grants)), tuple(map(tuple, left))


def _may_pack(parts: Sequence[_Vector], use: _Use) -> bool:
    """Whether the parts, each in one zone, can make up `use` exactly. Too hard to tell is a yes.

    Each resource is tried alone, which is far quicker and seldom less telling.
    """
    return all(
        _may_split(tuple(filter(None, sizes)), tuple(sorted(filter(None, targets))))
        for targets, *sizes in zip(zip(*use, strict=True), *parts, strict=True)
    )


@lru_cache(maxsize=1024)
def _may_split(sizes: tuple[int, ...], targets: tuple[int, ...]) -> bool:
    if sum(sizes) != sum(targets):
        return False
    budget, dead_ends = _MAX_PACKING_STEPS, set()
    ordered = sorted(sizes, reverse=True)
    stack = [(0, targets)]
    while stack and (budget := budget - 1):
        placed, left = state = stack.pop()
        if placed == len(ordered):
            return True
        if state not in dead_ends:
            dead_ends.add(state)
            size = ordered[placed]
            stack += [
                (placed + 1, (*left[:zone], room - size, *left[zone + 1 :]))
                for zone, room in enumerate(left)
                if room >= size and room not in left[:zone]
            ]
    return not budget
