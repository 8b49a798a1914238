"""What the gang of the pod that is being explained waits for."""

from extender.cache.cache import Cache
from extender.cache.holds import Tier
from extender.objects.gangs import MAX_GANG
from extender.objects.pods import Pod
from extender.scheduling.gangs.offers import Offers
from extender.scheduling.gangs.plan import plan_gang, wait_for_room
from extender.scheduling.gangs.roll import Wait, roll_of
from extender.scheduling.node_sets import NodeSets
from policies.zones.lifecycle import NEVER


def gang_wait(cache: Cache, pod: Pod, replicas: int) -> Wait | None:
    """A workload that has no pods yet stands for its `replicas`."""
    if pod.gang is None or not pod.is_pending:
        return None
    members = [pod] if pod.uid else []
    if not pod.uid and all(each.progress.finished for each in cache.members(pod.gang).values()):
        count = min(replicas, MAX_GANG)
        members = [pod._replace(uid=f"/{index}", created=cache.now()) for index in range(count)]
    roll = roll_of(cache, pod.gang, members)
    if roll.goes_alone(pod):
        return None
    if roll.wait:
        return roll.wait
    offers, place = Offers(cache, NodeSets()), roll.rank(Tier.WAITING, NEVER)
    return wait_for_room(roll, len(plan_gang(cache, roll, offers, place)))
