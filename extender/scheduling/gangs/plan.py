"""Finds nodes for all the members of a gang at once."""

from collections.abc import Container, Mapping, Sequence

from extender.cache.cache import Cache
from extender.cache.holds import Rank
from extender.faults import Part
from extender.objects.pods import Pod
from extender.scheduling.gangs.offers import Offers
from extender.scheduling.gangs.roll import Roll, Wait
from extender.scheduling.holding import holds_before, in_admission_order, judges, room_on
from policies.planning.packing import Wanted, pack
from policies.planning.room import Room
from policies.refusal import Code


def plan(
    cache: Cache,
    pods: Sequence[Pod],
    offers: Offers,
    place: Rank,
    own: Container[str],
    fixed: Mapping[str, str] = {},
) -> dict[str, str]:
    """The nodes of those that fit, by UID. The holds of `own` UIDs are not in the way.

    Pods in `fixed` may go only to the node given there.
    """

    def room(name: str) -> Room | None:
        info = cache.node(name)
        if not (info and info.view and info.view.enforced):
            return None
        return room_on(cache, info, holds_before(info, place, own), in_either_order=True)

    choices = (
        [fixed[pod.uid]] if pod.uid in fixed else nodes
        for pod, nodes in zip(pods, offers.nodes(pods), strict=True)
    )
    # Of alike pods, those with the least choice go first.
    ranked = sorted(
        zip(pods, choices, strict=True),
        key=lambda each: (in_admission_order(each[0])[:2], len(each[1]), id(each[1])),
    )
    wanted = [Wanted(judges(cache, [pod])[0], nodes) for pod, nodes in ranked]
    try:
        nodes = pack(wanted, room)
    except Exception:
        cache.faults.add(Part.VERDICT, f"the gang of {pods[0].full_name}")
        return {}
    return {pod.uid: node for (pod, _), node in zip(ranked, nodes, strict=True) if node}


def wait_for_room(roll: Roll, planned: int) -> Wait | None:
    size, fit = roll.size, planned + roll.observed
    exist = len(roll.waiting) + roll.observed
    return (
        Wait(Code.GANG_DOES_NOT_FIT, f"{fit} of {size} fit", size, exist, fit)
        if fit < size
        else None
    )
