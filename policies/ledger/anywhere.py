"""Where the story of a pod's admission is lost, it may be in any zone that has room."""

from collections.abc import Hashable, Iterator
from itertools import product

from policies.admission import release
from policies.ledger.models import Model
from policies.ledger.worlds import World, has_room
from policies.placement import Grant, Placement
from policies.topology import Scope

_MAX_VARIANTS = 64


def arrivals_anywhere(
    world: World, holder: Hashable, placement: Placement, model: Model
) -> Iterator[World]:
    """The pod placed like this, and then with its containers in other zones."""
    for variant in dict.fromkeys([placement, *_variants(placement, model)]):
        if has_room(world.zones, variant):
            yield world.after_arrival(holder, variant)


def reshuffled(world: World, model: Model, most: int) -> list[World]:
    """Every world with the same pods, this one first; none if there are more than `most`."""
    pods = sorted(
        ((each, key) for key, places in world.held for each in places), key=lambda p: p[0]
    )
    zones = world.zones
    for placement, _ in pods:
        zones = release(zones, placement)
    worlds = [World(zones)]
    for placement, holder in pods:
        after = (arrivals_anywhere(each, holder, placement, model) for each in worlds)
        worlds = list({each: None for group in after for each in group})
        if len(worlds) > most:
            return []
    return worlds


def _variants(placement: Placement, model: Model) -> Iterator[Placement]:
    ids = model.layout.ids
    containers = sorted({grant.container for grant in placement.grants})
    if len({(grant.container, grant.zone) for grant in placement.grants}) > len(containers):
        return  # it spans zones, which leaves little choice
    free = sorted({grant.container for grant in placement.lasting})
    if model.settings.scope is Scope.POD or len(ids) ** len(free) > _MAX_VARIANTS:
        free = []
    for choice in product(ids, repeat=max(1, len(free))):
        # Init containers pin those after them, so they go with the first.
        zone_of = dict.fromkeys(containers, choice[0]) | dict(zip(free, choice, strict=False))
        lasting, init, lingering, startup = (_moved(grants, zone_of) for grants in placement[:4])
        yield Placement(lasting, init, lingering, startup, placement.aligned)


def _moved(grants: tuple[Grant, ...], zone_of: dict[str, int]) -> tuple[Grant, ...]:
    return tuple(each._replace(zone=zone_of.get(each.container, each.zone)) for each in grants)
