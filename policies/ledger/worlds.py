"""One possible state of a node's zones, and what an arrival or a departure makes of it."""

from collections.abc import Collection, Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from policies.admission import Admitter, hold_startup, occupy, prepare, release, shows
from policies.ledger.models import Model
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.refusal import Refusal
from policies.topology import Zones


class World(NamedTuple):
    zones: Zones
    # The placements of each cohort, sorted. A pod whose place is not known has no entry.
    held: frozenset[tuple[Hashable, tuple[Placement, ...]]] = frozenset()

    def places(self, holder: Hashable) -> tuple[Placement, ...]:
        return next((places for key, places in self.held if key == holder), ())

    def placements(self) -> list[Placement]:
        return [placement for _, places in self.held for placement in places]

    def noting(self, holder: Hashable, placement: Placement) -> "World":
        """Records a placement that the zones already reflect."""
        return self._with(self.zones, holder, (*self.places(holder), placement))

    def after_arrival(self, holder: Hashable, placement: Placement) -> "World":
        return self.noting(holder, placement)._replace(zones=occupy(self.zones, placement))

    def after_departure(self, holder: Hashable) -> Iterator["World"]:
        """One world for each place that the pod may have had. An unknown place frees nothing."""
        places = self.places(holder)
        if not places:
            yield self
        for index in {places.index(each): None for each in places}:
            rest = places[:index] + places[index + 1 :]
            yield self._with(release(self.zones, places[index]), holder, rest)

    def while_starting(self, holders: Collection[Hashable]) -> Zones:
        """The zones while these pods' init containers still hold their memory."""
        zones = self.zones
        for holder in holders:
            for placement in self.places(holder):
                if placement.startup:
                    zones = hold_startup(zones, Placement(startup=placement.startup))
        return zones

    def agrees_with(self, reported: Zones) -> bool:
        """Whether an exporter would describe this world with these figures."""
        placements = self.placements()
        lingering = tuple(grant for each in placements for grant in each.lingering)
        # The first test needs no placement of the older pods; the second knows wide memory.
        return occupy(reported, Placement(lingering=lingering)).free == self.zones.free or shows(
            self.zones, placements, reported
        )

    def _with(self, zones: Zones, holder: Hashable, places: tuple[Placement, ...]) -> "World":
        held = self.held - {(holder, self.places(holder))}
        return World(zones, held | {(holder, tuple(sorted(places)))} if places else held)


@lru_cache(maxsize=2048)
def admitter_for(model: Model, demand: Demand) -> Admitter:
    return prepare(demand, model.layout, model.settings)


@lru_cache(maxsize=4096)
def predict(model: Model, demand: Demand, zones: Zones) -> Placement | Refusal:
    """`admit`, remembered: different orders keep reaching the same states."""
    return admitter_for(model, demand).admit(zones)


def has_room(zones: Zones, placement: Placement) -> bool:
    layout, free, _ = zones
    taken: dict[tuple[str, int], int] = {}
    for _, resource, zone, amount in placement.lasting + placement.lingering:
        if resource not in layout.row or zone not in layout.ids:
            return False
        total = taken[resource, zone] = taken.get((resource, zone), 0) + amount
        if total > free[layout.row[resource]][layout.ids.index(zone)]:
            return False
    return True
