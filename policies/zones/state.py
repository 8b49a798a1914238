"""One possible state of a node's zones."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from policies.admission import hold_startup, occupy, published, release
from policies.admission.pod_level import on_kubelet
from policies.admission.splits import in_turn
from policies.placement import Grant, Placement, amount_of
from policies.resources import CPU, is_memory
from policies.topology import KubeletSettings, Zones
from policies.zones.lifecycle import Event, PodLifecycle
from policies.zones.machine import PerResource

MAX_STATES = 24
LEAST_WEIGHT = 0.002  # beside the likeliest state
_MAX_GRANTS = 8  # of a pod, after which an exporter is taken to have read

_Slots = frozenset[tuple[Hashable, tuple[Placement, ...]]]


class ZoneState(NamedTuple):
    zones: Zones
    # Placements by UID. Inferred ones go by demand: identical pods fill slots, and it cannot be
    # told who has which, but any of them frees just one.
    slots: _Slots = frozenset()
    unplaced: tuple[str, ...] = ()  # the UIDs of pods that the zones count, in an unknown place
    early: frozenset[Event] = frozenset()  # events that have happened here ahead of their turn

    def placements(self) -> list[Placement]:
        return [placement for _, placements in self.slots for placement in placements]

    def slots_of(self, pod: PodLifecycle) -> tuple[Hashable, tuple[Placement, ...]]:
        """The placements of which one is this pod's, and their key."""
        for wanted in (pod.uid, pod.demand, *pod.resized_from):
            for key, placements in self.slots:
                if key == wanted:
                    return key, placements
        return pod.uid, ()

    def own_slot(self, uid: str) -> tuple[Placement, ...]:
        """Of an unplaced pod, it has only the CPUs that an init container is thought to keep."""
        return dict(self.slots).get(uid, ())

    def has_room_for(self, placement: Placement) -> bool:
        """Beside the pods whose places are known. The other use may be of pods that have left."""
        layout, grants = self.zones.layout, placement.lasting + placement.lingering
        # Memory that spans zones shifts between them as pods leave, so no one zone's share holds.
        shares = Counter(each[:2] for each in grants if is_memory(each.resource))
        fixed = (e for e in grants if e.resource in layout.row and shares[e[:2]] < 2)
        used = {(each.resource, each.zone): 0 for each in fixed}
        for each in (*self.placements(), placement):
            for _, resource, zone, amount in each.lasting + each.lingering:
                if (resource, zone) in used:
                    used[resource, zone] += amount
        return all(
            amount <= layout.allocatable[layout.row[resource]][layout.ids.index(zone)]
            for (resource, zone), amount in used.items()
        )

    def noting(self, key: Hashable, placement: Placement) -> "ZoneState":
        """Records a placement that the zones already reflect."""
        return self._replace(slots=self._slots_with(key, placement))

    def with_pod(self, key: Hashable, placement: Placement) -> "ZoneState":
        zones, slots = occupy(self.zones, placement), self._slots_with(key, placement)
        return ZoneState(zones, slots, self.unplaced, self.early)

    def _slots_with(self, key: Hashable, placement: Placement) -> _Slots:
        for each, held in self.slots:
            if each == key:
                return self.slots - {(key, held)} | {(key, tuple(sorted((*held, placement))))}
        return self.slots | {(key, (placement,))}

    def without_slot(self, key: Hashable, held: tuple[Placement, ...], index: int) -> "ZoneState":
        slots, rest = self.slots - {(key, held)}, held[:index] + held[index + 1 :]
        return self._replace(
            zones=release(self.zones, held[index]), slots=slots | {(key, rest)} if rest else slots
        )

    def with_full(self, zones: Container[int]) -> "ZoneState":
        ids, rows = self.zones.layout.ids, self.zones.free
        free = (tuple(0 if z in zones else n for z, n in zip(ids, e, strict=True)) for e in rows)
        return self._replace(zones=self.zones._replace(free=tuple(free)))

    def with_init_cpus_kept(self, pod: PodLifecycle, settings: KubeletSettings) -> "ZoneState":
        """The state if the pod has reused none of its init containers' CPUs."""
        (layout, free, *_), is_unplaced = self.zones, pod.uid in self.unplaced
        key, held = (pod.uid, self.own_slot(pod.uid)) if is_unplaced else self.slots_of(pod)
        old = min(held, key=lambda each: amount_of(CPU, each.lingering), default=Placement())
        init = [grant.zone for grant in old.init if grant.resource == CPU]
        # An inference does not place init containers. Where any zone will do, that is no loss.
        is_anywhere = settings.static_cpu and CPU in layout.row and not settings.policy.aligns
        if not (init or (is_anywhere and (held or is_unplaced))):
            return self
        more = on_kubelet(pod.demand, settings).most_init_cpu - amount_of(CPU, old.lingering)
        if more <= 0:
            return self
        near = sorted(range(len(layout.ids)), key=lambda zone: layout.ids[zone] not in init[:1])
        taken = zip(layout.ids, in_turn(free[layout.row[CPU]], more, near), strict=True)
        kept = (*old.lingering, *(Grant("", CPU, zone, n) for zone, n in taken if n))
        rest = self.without_slot(key, held, held.index(old)) if held else self
        return rest.with_pod(key, old._replace(lingering=kept))

    def while_starting(self, pods: Iterable[PodLifecycle]) -> Zones:
        """The zones while these pods' init containers still hold their memory."""
        zones = self.zones
        seen: dict[Hashable, int] = {}
        for pod in pods:
            key, placements = self.slots_of(pod)
            if pod.uid in self.unplaced and pod.recorded and _starts_in_one_zone(pod.recorded):
                key, placements = pod.uid, (pod.recorded,)
            index = seen[key] = seen.get(key, -1) + 1
            if index < len(placements) and placements[index].startup:
                zones = hold_startup(zones, placements[index])
        return zones

    def in_admission(self, pod: PodLifecycle | None) -> Iterator["ZoneState"]:
        """This state, and those that the kubelet went through while it admitted the pod."""
        yield self
        for placement in self.slots_of(pod)[1][:1] if pod else ():
            grants = placement.lasting
            for given in range(min(len(grants), _MAX_GRANTS)):
                yield self._replace(zones=release(self.zones, Placement(grants[given:])))

    def agrees_with(self, reported: Zones, shortfall: PerResource) -> bool:
        """Whether an exporter would give these figures, if it overlooked `shortfall` somewhere."""
        if not (self.slots or self.unplaced) and self.zones.wide_groups:
            return False  # no NRT shows a memory group, but it ends with its last pod
        return any(
            all(
                ours == theirs
                or (sum(theirs) - sum(ours) == missing and all(map(int.__le__, ours, theirs)))
                for ours, theirs, missing in zip(free, reported.free, shortfall, strict=True)
            )
            for free in published(self.zones, self.placements())
        )


def _starts_in_one_zone(recorded: Placement) -> bool:
    """A pod's owner can write its annotation, and memory in several zones would close them all."""
    return len({grant.zone for grant in recorded.startup}) == 1


# The states that a node may be in, each with its probability, the likeliest first.
States = Mapping[ZoneState, float]


def likeliest(states: Iterable[tuple[ZoneState, float]]) -> States:
    """Merges equal states, drops the unlikely ones, and makes the weights add up to 1."""
    states = list(states)
    if len(states) == 1:
        return {states[0][0]: 1.0}
    merged: dict[ZoneState, float] = defaultdict(float)
    for state, weight in states:
        merged[state] += weight
    ranked = sorted(merged.items(), key=lambda each: -each[1])[:MAX_STATES]
    ranked = [each for each in ranked if each[1] >= ranked[0][1] * LEAST_WEIGHT]
    total = sum(weight for _, weight in ranked)
    return {state: weight / total for state, weight in ranked}


def either(
    some: Iterable[tuple[ZoneState, float]],
    others: Iterable[tuple[ZoneState, float]],
    chance: float,
) -> States:
    """The states of two explanations, of which the first has this chance."""
    shares = (some, chance), (others, 1 - chance)
    return likeliest((state, weight * share) for each, share in shares for state, weight in each)
