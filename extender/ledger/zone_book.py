"""One node's zones: its last NRT, and the pods that have come and gone since."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from policies.inference import Explanation, can_hide
from policies.ledger.counting import Cut, Reading, adds_up, cautious, is_identified, possible_cuts
from policies.ledger.models import Model
from policies.ledger.orders import Frontier
from policies.ledger.outlook import Outlook, outlook_of
from policies.ledger.projection import Base, Projection, as_recorded, confirmed_by, project
from policies.ledger.stays import NEVER, Stay, with_cohorts
from policies.ledger.worlds import World
from policies.pods.demand import Demand
from policies.topology import KubeletSettings, Zones

# With no NRT to end them, this many departed pods are folded into the starting state.
_MAX_DEPARTED = 128


class Patience(NamedTuple):
    """In seconds."""

    lag: float  # a live exporter has looked again within this
    limit: float  # a doubt ends after this, whatever the evidence


class Puzzle(NamedTuple):
    """The arguments of `infer`."""

    demands: tuple[Demand, ...]
    reported: Zones
    settings: KubeletSettings


class ZoneBook:
    __slots__ = (
        "_base",
        "_changed_at",
        "_lost_sight_at",
        "_patience",
        "_projection",
        "_recount_at",
        "_unmatched_since",
        "finished",
        "model",
        "puzzle",
        "reading",
        "stays",
    )

    def __init__(self, patience: Patience) -> None:
        self._patience = patience
        self.stays: dict[str, Stay] = {}
        self.finished: dict[str, int] = {}  # the tokens of finished pods that still exist
        self.model: Model | None = None
        self.reading: Reading | None = None
        self.puzzle: Puzzle | None = None  # set while the NRT may hide something
        self._base = Base()
        self._lost_sight_at = -NEVER  # of a departed pod that NRTs may still count
        self._unmatched_since = -NEVER  # when fingerprints stopped matching
        self._projection: Projection | None = None
        self._changed_at = -NEVER
        self._recount_at = NEVER

    def read(self, reading: Reading | None, model: Model | None) -> None:
        """Takes a new NRT, or none. It is worked in by the next `outlook`."""
        if _hardware(reading, model) != _hardware(self.reading, self.model):
            self._base, self._projection, self.puzzle = Base(), None, None
            for stay in list(self.stays.values()):
                if stay.counted:
                    self.stays[stay.uid] = stay._replace(cohort=None)
        self.reading, self.model, self._recount_at = reading, model, -NEVER

    def put(self, stay: Stay, now: float) -> None:
        """Takes a new stay, or a later state of one."""
        old = self.stays.get(stay.uid)
        if stay == old:
            return
        self.stays[stay.uid] = stay
        if self.model and self.model.pins(stay.demand):
            self._changed_at = now
        # The NRT may have told of this pod before the watch did.
        told_early = not self._base.accounted and (stay.departs or not (old or stay.booked))
        self._recount_at = min(self._recount_at, now if told_early else now + self._patience.lag)

    def cancel(self, uid: str) -> None:
        """Forgets a pod that the kubelet never gave anything."""
        stay = self.stays.pop(uid, None)
        if stay and stay.counted and self.model and self.model.pins(stay.demand):
            self._base, self._recount_at = Base(), -NEVER

    def explain(self, puzzle: Puzzle, explanations: Sequence[Explanation]) -> None:
        """Takes what inference has found, unless the node has moved on meanwhile."""
        if puzzle is self.puzzle:
            self.puzzle = None
            if explanations:
                worlds = tuple(World(each.zones) for each in explanations)
                self._base = self._base._replace(worlds=worlds)
                self._forget_places()

    def outlook(self, now: float) -> Outlook | None:
        model, reading = self.model, self.reading
        if model is None or reading is None:
            self.stays = {uid: stay for uid, stay in self.stays.items() if stay.gone == NEVER}
            self._recount_at = NEVER
            return None
        if self._recount_at <= now:
            self._recount(reading, model, now)
        pinning = self._pinning(model)
        projection = project(self._base, pinning, model, now, self._projection)
        self._projection = projection if projection.script.closings else None
        if sum(stay.gone < NEVER for stay in self.stays.values()) > _MAX_DEPARTED:
            self._fold(projection)
        return self._conclude(projection, model, now)

    def suppose(self, gone: Collection[str], coming: Sequence[Stay], now: float) -> Outlook | None:
        """The outlook if these pods had left and those were on their way. Changes nothing."""
        model = self.model
        if model is None or not self._base.worlds:
            return None
        stays = [
            stay._replace(leaving=min(stay.leaving, now), gone=min(stay.gone, now))
            if stay.uid in gone
            else stay
            for stay in self._pinning(model)
        ]
        stays += [stay for stay in coming if model.pins(stay.demand)]
        projection = project(self._base, stays, model, now, self._projection)
        return outlook_of(projection.frontier, projection.script, model)

    def deadline(self, outlook: Outlook | None, now: float) -> float:
        """When the outlook changes by itself."""
        moments = [self._recount_at]
        if outlook and not outlook.certain:
            moments.append(self._changed_at + self._patience.limit)
            moments += (stay.settled for stay in self.stays.values() if not stay.counted)
        return min((moment for moment in moments if moment > now), default=NEVER)

    def _pinning(self, model: Model) -> list[Stay]:
        return [stay for stay in self.stays.values() if model.pins(stay.demand)]

    def _conclude(self, projection: Projection, model: Model, now: float) -> Outlook:
        outlook = outlook_of(projection.frontier, projection.script, model)
        if outlook.certain or now < self._changed_at + self._patience.limit:
            return outlook
        first = Frontier(projection.frontier.branches[:1])
        return Outlook(model, outlook.likely, True, first)

    def _recount(self, reading: Reading, model: Model, now: float) -> None:
        """Finds which moves the NRT shows, and starts afresh from there."""
        overdue = now - self._patience.lag
        is_first = not self._base.worlds
        may_be_late = now < self._unmatched_since + self._patience.limit
        looked = overdue if may_be_late else max(reading.earliest, overdue)
        reading = reading._replace(
            totals_tell=reading.matches is None if is_first else self._lost_sight_at < looked,
            may_be_late=may_be_late,
            finished=list(self.finished.values()),
        )
        cuts = possible_cuts(list(self.stays.values()), reading, model, overdue)
        if self._projection and not self._projection.frontier.complete:
            cuts = [cut for cut in cuts if cut.includes(cuts[0])]  # no older one is worth keeping
        for cut in cuts:
            if worlds := self._confirm(cut, reading.zones, model, now):
                self._count(cut)
                break
        else:
            worlds, cut = (World(reading.zones),), cautious(cuts)
            self._count(cut)
            self._forget_places()
        stays = list(self.stays.values())
        if worlds is not self._base.worlds:
            self._changed_at, self.puzzle = now, _puzzle(stays, reading.zones, model)
        identified = is_identified(stays, reading, model)
        self._unmatched_since = NEVER if identified else min(self._unmatched_since, now)
        accounted = identified or adds_up(stays, reading, model)
        self._base = Base(worlds, reading.zones, -NEVER if accounted else reading.latest)
        if not accounted and (is_first or cut.departed):
            self._lost_sight_at = now
        moments = [self._lost_sight_at, *(stay.gone for stay in stays)]
        moments += (stay.settled for stay in stays if not stay.counted)
        pending = [moment for moment in moments if overdue < moment < NEVER]
        self._recount_at = max(pending, default=NEVER) + self._patience.lag

    def _confirm(self, cut: Cut, reported: Zones, model: Model, now: float) -> tuple[World, ...]:
        """Worlds with known placements that the NRT bears out, if it shows just this cut."""
        pinning = self._pinning(model)
        if not self._base.worlds:
            held = [stay for stay in pinning if cut.holds(stay)]
            if not all(stay.recorded for stay in held):
                return ()
            return as_recorded(reported, self._assign_cohorts(held))
        if reported == self._base.shown and not any(
            stay.uid in cut.arrived or stay.uid in cut.departed for stay in pinning
        ):
            return self._base.worlds
        if not self._base.accounted:
            return ()
        self._assign_cohorts([stay for stay in pinning if not stay.counted])
        return confirmed_by(reported, cut, self._base, self._pinning(model), model, now)

    def _assign_cohorts(self, stays: list[Stay]) -> list[Stay]:
        """From here on, worlds refer to these pods by cohort."""
        assigned = list(with_cohorts(stays))
        self.stays.update((stay.uid, stay) for stay in assigned)
        return assigned

    def _count(self, cut: Cut) -> None:
        for uid in cut.arrived:
            self.stays[uid] = self.stays[uid]._replace(counted=True)
        for uid in cut.departed:
            del self.stays[uid]

    def _forget_places(self) -> None:
        for stay in list(self.stays.values()):
            if stay.counted and stay.cohort:
                self.stays[stay.uid] = stay._replace(cohort=None)

    def _fold(self, projection: Projection) -> None:
        """Bounds the history of a node whose exporter has stopped."""
        stays = list(self.stays.values())
        departed = frozenset(stay.uid for stay in stays if stay.gone < NEVER)
        if projection.script.open and len(departed) <= 2 * _MAX_DEPARTED:
            return
        waiting = {move.key for move in projection.script.open}
        branches = projection.frontier.branches
        self._assign_cohorts([stay for stay in stays if not stay.counted])
        worlds = dict.fromkeys(each.world for each in branches if each.done == branches[0].done)
        self._base = self._base._replace(worlds=tuple(worlds))
        played = frozenset(self.stays.keys() - (waiting - branches[0].done))
        left = {stay.uid for stay in stays if f"-{stay.uid}" in branches[0].done}
        self._count(Cut(played, departed | left))
        self.puzzle, self._recount_at = None, NEVER


def _hardware(reading: Reading | None, model: Model | None) -> object:
    return (reading.zones.layout, model.settings) if reading and model else None


def _puzzle(stays: Sequence[Stay], reported: Zones, model: Model) -> Puzzle | None:
    counted = [stay for stay in stays if stay.counted and model.pins(stay.demand)]
    if all(stay.cohort for stay in counted):
        return None
    demands = tuple(stay.demand for stay in sorted(counted, key=lambda each: each.arrived))
    hides = can_hide(demands, reported, model.settings)
    return Puzzle(demands, reported, model.settings) if hides else None
