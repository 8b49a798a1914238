"""Finds nodes for all the members of a gang at once."""

from collections.abc import Container, Mapping, Sequence

from extender.cache.cache import Cache
from extender.cache.holds import Kind, Rank
from extender.faults import Part
from extender.objects.pods import Pod
from extender.scheduling.gangs.offers import Offers
from extender.scheduling.gangs.roll import Roll, Wait
from extender.scheduling.gangs.rules import Choices, Rules
from extender.scheduling.holding import holds_before, in_admission_order, judges, room_on
from policies.planning.packing import Packer, Wanted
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

    rules = offers.rules = Rules(cache, pods)
    choices = (
        [fixed[pod.uid]] if pod.uid in fixed else nodes
        for pod, nodes in zip(pods, offers.nodes(pods), strict=True)
    )
    # Of alike pods, those with the least choice go first.
    ranked = sorted(
        zip(pods, choices, strict=True),
        key=lambda each: (in_admission_order(each[0])[:2], len(each[1]), id(each[1])),
    )
    turn = {pod: index for index, (pod, _) in enumerate(ranked)}
    packer, best = Packer(room, rules.labels), dict[str, str]()
    kinds = {pod: (judges(cache, [pod])[0], rules.apart(pod), rules.step(pod)) for pod in pods}

    def pack(left: Choices) -> dict[str, str]:
        order = sorted(left, key=turn.__getitem__)
        wanted = [Wanted(kinds[pod][0], left[pod], *kinds[pod][1:]) for pod in order]
        return {pod.uid: e for pod, e in zip(order, packer.pack(wanted), strict=True) if e}

    try:
        for left in rules.by_domain(dict(ranked), lambda some: len(pack(some)) == len(some)):
            if len(best := max(best, pack(left), key=len)) == len(pods):
                break
    except Exception:
        cache.faults.add(Part.VERDICT, f"the gang of {pods[0].full_name}")
    return best


def plan_gang(cache: Cache, roll: Roll, offers: Offers, place: Rank) -> dict[Pod, str]:
    """Nodes for as many members as are needed: the oldest, or else any that fit."""
    own = {pod.uid for pod in roll.waiting}
    nodes = plan(cache, roll.first, offers, place, own)
    holds = (cache.hold_of(pod.uid) for pod in roll.first)
    made = {e.pod.uid: e.node for e in holds if e and e.kind in (Kind.PREEMPTOR, Kind.GANG)}
    if made and len(nodes) < len(roll.first):  # a fresh plan can miss the room that is held
        nodes = max(nodes, plan(cache, roll.first, offers, place, own, made), key=len)
    if len(nodes) < len(roll.first) < len(roll.waiting):
        nodes = max(nodes, plan(cache, roll.waiting, offers, place, own), key=len)
    fitting = [pod for pod in roll.waiting if pod.uid in nodes]
    return {pod: nodes[pod.uid] for pod in fitting[: len(roll.first)]}


def wait_for_room(roll: Roll, planned: int) -> Wait | None:
    size, fit = roll.size, planned + roll.alone
    exist = len(roll.waiting) + roll.alone
    return (
        Wait(Code.GANG_DOES_NOT_FIT, f"{fit} of {size} fit", size, exist, fit)
        if fit < size
        else None
    )
