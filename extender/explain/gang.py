"""What the gang of the pod that is being explained waits for."""

from collections.abc import Iterable, Iterator

from extender.cache.cache import Cache
from extender.cache.holds import Tier
from extender.errors import InputError
from extender.explain.sites import listed_devices
from extender.objects.gangs import MAX_GANG
from extender.objects.pods import Pod
from extender.plan.checks import failed_check
from extender.scheduling.gangs.offers import Offers
from extender.scheduling.gangs.plan import plan_gang, wait_for_room
from extender.scheduling.gangs.roll import Roll, Wait, roll_of
from extender.scheduling.gangs.rules import Rules
from extender.scheduling.node_sets import NodeSets
from policies.zones.lifecycle import NEVER


def gang_wait(cache: Cache, pod: Pod, replicas: int) -> Wait | None:
    """A workload that has no pods yet stands for its `replicas`."""
    if (roll := _roll(cache, pod, replicas)) is None or roll.wait:
        return roll and roll.wait
    offers, place = Offers(cache, NodeSets()), roll.rank(Tier.WAITING, NEVER)
    offers.rules, allowed = Rules(cache, roll.waiting), dict[object, list[str]]()
    for member, names in zip(roll.waiting, offers.nodes(roll.waiting), strict=True):
        if (kind := (member.traits, member.rules.nodes, id(names))) not in allowed:
            allowed[kind] = list(_allowed(cache, member, names))
        offers.note(member, allowed[kind])
    return wait_for_room(roll, len(plan_gang(cache, roll, offers, place)))


def _allowed(cache: Cache, pod: Pod, names: Iterable[str]) -> Iterator[str]:
    """No scheduler has offered these nodes, so its checks are made here."""
    devices = listed_devices(cache, pod)
    for node in (info.node for info in map(cache.node, names) if info and info.node):
        if not failed_check(pod, node) and all(map(node.lists, devices)):
            yield node.name


def starting_together(cache: Cache, pod: Pod, replicas: int) -> list[Pod]:
    """The pod, with the members that its gang cannot start without."""
    roll = _roll(cache, pod, replicas)
    if roll and roll.wait and cache.pod(pod.uid):
        raise InputError(f"pod {pod.full_name} does not wait for room: {roll.wait.text}")
    return [*(roll.waiting if roll.wait else roll.first)] if roll and roll.waiting else [pod]


def _roll(cache: Cache, pod: Pod, replicas: int) -> Roll | None:
    """None for a pod that is placed alone."""
    if pod.gang is None or not pod.is_pending:
        return None
    members = [pod] if pod.uid else []
    if not pod.uid and all(each.progress.finished for each in cache.members(pod.gang).values()):
        count = min(replicas, MAX_GANG)
        members = [pod._replace(uid=f"/{index}", created=cache.now()) for index in range(count)]
    roll = roll_of(cache, pod.gang, members)
    return None if roll.goes_alone(pod) else roll
