"""Adds pods to a node one by one, so long as they leave alone the room that is held there."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from policies.admission import hold_startup, occupy
from policies.fit import Judge, NodeView
from policies.placement import Placement
from policies.planning.replicas import Filling, filled, has_pod_slot
from policies.refusal import Code
from policies.topology import Zones
from policies.zones.estimate import Possibility, ZoneEstimate
from policies.zones.machine import predict


class _Moment(NamedTuple):
    """The node at a moment at which held room may be claimed."""

    view: NodeView
    holders: Sequence[Judge]  # those that fitted before any pod was added
    # Whether added pods were admitted before the departures that this view shows.
    is_later: bool = False


class Room(NamedTuple):
    view: NodeView
    moments: tuple[_Moment, ...] = ()
    behind: NodeView | None = None  # with the holders in first, if pods must fit that too
    is_sure: bool = True  # whether every added pod fitted every state that the zones may be in

    @classmethod
    def of(
        cls,
        view: NodeView,
        holders: Sequence[Judge] = (),
        later: NodeView | None = None,
        *,
        in_either_order: bool = False,
    ) -> "Room":
        """`later` is the node once the pods that are leaving it have gone."""
        view = _settled(view)
        fitting, behind = _fitting(view, holders)
        moments = [_Moment(view, fitting)]
        if later and holders:
            fitting, _ = _fitting(later := _settled(later), holders)
            moments += [_Moment(later, fitting), _Moment(later, fitting, is_later=True)]
        held = tuple(each for each in moments if each.holders)
        return cls(view, held, behind if in_either_order and behind is not view else None)

    def with_pods(self, judges: Iterable[Judge]) -> "Room | Code":
        """The room that is left once they are in, in this order, or why one does not fit."""
        room = self
        for judge in judges:
            views = [room.view, room.behind] if room.behind else [room.view]
            if code := next(filter(None, (_refusal(each, judge) for each in views)), None):
                return code
            room = Room(
                with_pod(room.view, judge),
                tuple(
                    each._replace(view=with_pod(each.view, judge, room.view, each.is_later))
                    for each in room.moments
                ),
                room.behind and with_pod(room.behind, judge),
                room.is_sure and all(judge.chance(each) == 1 for each in views),
            )
        is_kept = (len(_fitting(e.view, e.holders)[0]) == len(e.holders) for e in room.moments)
        return room if all(is_kept) else Code.HELD

    def may_fit(self, judge: Judge) -> bool:
        """Whether the zones may be in a state that admits the pod, likely or not."""
        view = self.behind or self.view
        return view.estimate is not None and not view.estimate.certain and judge.chance(view) > 0


def _refusal(view: NodeView, judge: Judge) -> Code | None:
    return judge.refuses(view) if has_pod_slot(view) else Code.NODE_TOTAL


def _fitting(view: NodeView, judges: Sequence[Judge]) -> tuple[list[Judge], NodeView]:
    """Room is not held for a pod that could not use it."""
    fitting = []
    for judge in judges:
        if not _refusal(view, judge):
            fitting.append(judge)
            view = with_pod(view, judge)
    return fitting, view


def _settled(view: NodeView) -> NodeView:
    """With no doubt about order, so that the likeliest verdict stands."""
    estimate = view.estimate
    if estimate is None or estimate.certain:
        return view
    states = [Possibility(e.starting or e.zones, e.chance) for e in estimate.possibilities]
    return replace(view, estimate=_of_states(estimate, states))


def once_started(view: NodeView) -> NodeView:
    """The node once its pods' init containers are done, and no doubt about order is left."""
    estimate = view.estimate
    if estimate is None or estimate.certain:
        return view
    states = [each._replace(starting=None) for each in estimate.possibilities]
    return replace(view, estimate=_of_states(estimate, states))


def with_pod(
    view: NodeView,
    judge: Judge,
    earlier: NodeView | None = None,
    is_later: bool = False,
    *,
    has_started: bool = False,
) -> NodeView:
    """If the view `is_later`, the pod got its zones on the `earlier` one."""
    view, demand = filled(view, judge.shape, Filling(1)), judge.shape.demand
    estimate = view.estimate
    if estimate is None or not estimate.machine.pins(demand):
        return view
    met = earlier.estimate.likely if is_later and earlier and earlier.estimate else None

    def after(zones: Zones) -> Zones:
        placement = predict(estimate.machine, demand, met or zones)
        if not isinstance(placement, Placement):
            return zones
        zones = occupy(zones, placement)
        return zones if has_started else hold_startup(zones, placement)

    before = (Possibility(estimate.likely, 1),) if estimate.certain else estimate.possibilities
    states = [Possibility(after(each.zones), each.chance) for each in before]
    return replace(view, estimate=_of_states(estimate, states))


def _of_states(estimate: ZoneEstimate, states: Sequence[Possibility]) -> ZoneEstimate:
    is_certain = len(states) == 1 and not estimate.unhealthy
    return ZoneEstimate(
        estimate.machine, states[0].zones, is_certain, tuple(states), unhealthy=estimate.unhealthy
    )
