"""Why moves that make room might still not start a pending pod, or might cost other pods."""

from collections import Counter
from collections.abc import Iterator, Sequence

from extender.cache.holds import Tier, rank
from extender.objects.affinity import DRA_CLAIMS, SPREAD, VOLUMES
from extender.objects.pods import Pod
from extender.objects.scheduler_message import count_refused_by_numafit, lacks_only_room
from extender.plan.bounds import is_too_large
from extender.plan.cluster import ClusterCopy
from extender.plan.movable import Move
from extender.scheduling.victims import is_alone
from policies.resources import PODS

_UNHARMED_BY_MOVES = {VOLUMES, SPREAD, DRA_CLAIMS}  # on a node that pods only leave


def other_refusals(pods: Sequence[Pod]) -> Iterator[str]:
    for pod in pods:
        if pod.pending.refusal and not lacks_only_room(pod.pending.refusal):
            yield (
                f"the scheduler refuses {pod.full_name} for more than a lack of room: "
                f"{pod.pending.refusal.rstrip('.')}"
            )
            return


def unchecked_rules(copy: ClusterCopy, pods: Sequence[Pod], names: Sequence[str]) -> Iterator[str]:
    """The scheduler names only the first filter that a node fails, so "Insufficient" can hide one.

    What it has passed for one pod alone says nothing of several together.
    """
    for pod, name in zip(pods, names, strict=True):
        rules = pod.rules.unchecked
        if rules and len(pods) == 1 and name in _offered(copy, pod):
            rules = tuple(each for each in rules if each not in _UNHARMED_BY_MOVES)
        if rules:
            yield (
                f"numafit cannot check the {' and '.join(rules)} of {pod.full_name}, which may "
                f"keep it off {name} even then; if you know otherwise, make the moves by hand"
            )
            return


def _offered(copy: ClusterCopy, pod: Pod) -> list[str]:
    """The nodes that have passed all the scheduler's filters. Empty unless that is known.

    Its message only counts them, so they must be all those that could have passed.
    """
    kind, requests = copy.kind_of(pod), (*pod.demand.requests, (PODS, 1))
    names = [
        name
        for name, info in copy.infos.items()
        if info.view
        and all(info.view.room.get(resource, amount) >= amount for resource, amount in requests)
        and copy.may_run(kind, name)
    ]
    return names if count_refused_by_numafit(pod.pending.refusal) == len(names) else []


def rivals(copy: ClusterCopy, pod: Pod, own: Sequence[Pod], name: str) -> Iterator[str]:
    """Room that frees up goes to the waiting pod of the highest priority, and then the oldest."""
    place = rank(pod._replace(created=pod.created or copy.now), Tier.WAITING)
    uids = {each.uid for each in own}
    waiting = (e for e in copy.cache.pods() if e.is_pending and is_alone(e) and e.uid not in uids)
    for other in sorted(waiting, key=lambda each: rank(each, Tier.WAITING)):
        is_asking = other.progress.refused_by_numafit or lacks_only_room(other.pending.refusal)
        if is_asking and rank(other, Tier.WAITING) < place and _displaces(copy, other, pod, name):
            yield (
                f"{other.full_name} is waiting too, and is older or of a higher priority, so it "
                "would get this room first; make room for that pod before this one"
            )
            return


def _displaces(copy: ClusterCopy, other: Pod, pod: Pod, name: str) -> bool:
    if not copy.takes(copy.kind_of(other), name):
        return False
    with copy.trial():
        copy.add(copy.kind_of(other), name)
        return not copy.takes(copy.kind_of(pod), name)


def preemptions(copy: ClusterCopy, pods: Sequence[Pod], moves: Sequence[Move]) -> Iterator[str]:
    """The scheduler preempts on a node once its totals fall short, as a replacement can make them.

    Call it before the moves. The scheduler may put the replacements on any node that takes them.
    """
    sources, movers = {each.pod.node for each in moves}, [each.pod for each in moves]
    for pod in {copy.kind_of(each): each for each in pods if each.traits.may_preempt}.values():
        kind, priority = copy.kind_of(pod), pod.traits.priority
        for name, info in copy.infos.items():
            room = copy.view(name).room
            spare = {r: room[r] - n for r, n in (*pod.demand.requests, (PODS, 1)) if r in room}
            if name in sources or min(spare.values(), default=0) < 0:
                continue
            coming = [each for each in movers if copy.takes(copy.kind_of(each), name)]
            taken = sum((Counter(dict(e.demand.requests) | {PODS: 1}) for e in coming), Counter())
            if (
                any(taken[resource] > amount for resource, amount in spare.items())
                and any(each.traits.priority < priority for each in (*coming, *info.pods.values()))
                and copy.may_run(kind, name)
                and not is_too_large(kind.judge.shape, copy.view(name))
            ):
                yield (
                    f"if a replacement lands on {name}, the scheduler would preempt pods there for "
                    f"{pod.full_name}, which outranks them; use zonePreemption for such a pod, or "
                    "give it preemptionPolicy: Never"
                )
                return
