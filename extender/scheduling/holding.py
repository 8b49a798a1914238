"""The part of a verdict that depends on the pod itself: whose held room it must leave alone."""

from collections.abc import Collection, Container, Iterable, Sequence
from functools import lru_cache

from extender.cache.cache import Cache
from extender.cache.holds import SHORT_HOLD, Hold, Kind, Rank, Tier, rank
from extender.cache.node_info import NodeInfo
from extender.faults import Part
from extender.objects.pods import Pod
from extender.scheduling.gangs.roll import is_needed
from policies.fit import Judge
from policies.planning.packing import largest_first
from policies.planning.room import Room
from policies.refusal import Code

# In seconds. A pod that has been terminating for so long is not counted on to leave.
_STUCK = 600.0
_SCHEDULERS_LAG = 1.0  # how far its view of a node may trail numafit's

_judge_of = lru_cache(maxsize=1024)(Judge)


def rank_of(cache: Cache, pod: Pod, tier: Tier = Tier.WAITING) -> Rank:
    return rank(pod, Tier.COMMITTED if pod.gang and is_needed(cache, pod) else tier)


def code_on(
    cache: Cache, judge: Judge, info: NodeInfo, pod: Pod | None = None, *, waited: float = 0
) -> Code | None:
    """The verdict for a pod or its shape, holds aside. A fault costs only that node."""
    if info.view is None or (pod and pod.uid in info.pods):
        return None  # unknown, or an earlier Binding of this very pod may have gone through
    try:
        return judge.refuses(info.view, waited=waited)
    except Exception:
        cache.faults.add(Part.VERDICT, f"node {info.view.name}")
        return Code.UNREADABLE_TOPOLOGY


def held_against(cache: Cache, pod: Pod, place: Rank, info: NodeInfo) -> Code | None:
    """For a pod that fits: whether it would take room that is held for another."""
    if not info.holds or pod.uid in info.pods or info.view is None:
        return None
    holds = holds_before(info, place, {pod.uid})
    if not holds:
        return None
    try:
        # The scheduler binds the members of one of its own gangs in any order.
        room = room_on(cache, info, holds, in_either_order=bool(pod.traits.group))
        is_held = room is not None and isinstance(room.with_pods(judges(cache, [pod])), Code)
        if not (is_held or (pod.demand.pins_anything and _hides_victims(cache, info, holds))):
            return None
    except Exception:
        cache.faults.add(Part.VERDICT, f"node {info.view.name}")
        return Code.UNREADABLE_TOPOLOGY
    return Code.NOMINATED if any(each.kind is Kind.NOMINATED for each in holds) else Code.HELD


def holds_before(info: NodeInfo, place: Rank, own: Container[str]) -> list[Hold]:
    """The holds that a pod of this rank must respect, in order.

    A hold of its `own` gives it that hold's rank, on this node alone.
    """
    place = min([place, *(each.rank for uid, each in info.holds.items() if uid in own)])
    holds = (e for uid, e in info.holds.items() if uid not in own and uid not in info.pods)
    before = (each for each in holds if each.rank < place)
    return sorted(before, key=lambda each: (each.rank, in_admission_order(each.pod)))


def room_on(
    cache: Cache, info: NodeInfo, holds: Sequence[Hold], *, in_either_order: bool = False
) -> Room | None:
    if info.view is None or not holds:
        return Room.of(info.view) if info.view else None
    gone = leaving(info, cache.now())
    later = info.after_departures(gone, cache.now()).view if gone else None
    holders = judges(cache, (each.pod for each in holds))
    return Room.of(info.view, holders, later, in_either_order=in_either_order)


def room_without(
    cache: Cache, info: NodeInfo, holds: Sequence[Hold], victims: Collection[str]
) -> Room | None:
    """The node once these pods are gone, and those that are leaving anyway."""
    view = info.after_departures({*victims, *leaving(info, cache.now())}, cache.now()).view
    holders = judges(cache, (each.pod for each in holds))
    return Room.of(view, holders, in_either_order=True) if view else None


def leaving(info: NodeInfo, now: float) -> set[str]:
    victims = {uid for each in info.holds.values() for uid in each.victims}
    lives = info.zones.pods
    return {
        uid
        for uid, pod in info.pods.items()
        if (
            uid not in lives or lives[uid].terminating > now - _STUCK
            if pod.progress.terminating
            else uid in victims
        )
    }


def judges(cache: Cache, pods: Iterable[Pod]) -> list[Judge]:
    return [_judge_of(cache.shape_of(pod)._replace(images=())) for pod in pods]


def in_admission_order(pod: Pod) -> tuple[object, ...]:
    """For pods of one rank."""
    return largest_first(pod.demand), pod.demand, pod.created, pod.name


def matches_selector(pod: Pod, info: NodeInfo) -> bool:
    labels = info.node.labels if info.node else ()
    return all(label in labels for label in pod.traits.node_selector)


def end_if_declined(cache: Cache, pod: Pod, offered: Sequence[str], passed: Sequence[str]) -> None:
    """After a filter call. A pod that is refused keeps the room that is being made for it."""
    hold = cache.hold_of(pod.uid)
    if hold is None or hold.node in passed or list(offered) == [pod.progress.nominated_node]:
        return
    has_ended, info = hold.kind is Kind.WAITING, cache.node(hold.node)
    if hold.kind in (Kind.PREEMPTOR, Kind.VOLUME) and hold.node not in offered and info:
        is_quiet = info.zones.noted_at + _SCHEDULERS_LAG < cache.now()
        has_ended = is_quiet and not code_on(cache, judges(cache, [pod])[0], info)
    if has_ended:
        cache.set_holds({pod.uid: None})


def shorten_declined(cache: Cache) -> None:
    """A scheduler that has no node at all for a pod does not call. It has had time to try again."""
    end = cache.now() + SHORT_HOLD
    holds = [e for e in cache.holds() if e.kind in (Kind.PREEMPTOR, Kind.VOLUME) and e.until > end]
    # A member is not tried in earnest until there is room for its whole gang.
    early = {each.pod.gang for each in holds if each.pod.gang and not _is_free(cache, each)}
    for hold in holds:
        pod = cache.pod(hold.pod.uid)
        if pod and pod.pending.is_declined and pod.gang not in early and _is_free(cache, hold):
            cache.set_holds({pod.uid: hold._replace(until=end)})


def _is_free(cache: Cache, hold: Hold) -> bool:
    info = cache.node(hold.node)
    if info is None or not leaving(info, cache.now()).isdisjoint(hold.victims):
        return False
    return not code_on(cache, judges(cache, [hold.pod])[0], info)


def may_count_departed(info: NodeInfo) -> bool:
    """After a restart, a plain NRT may count pods that have gone, in zones that nobody knows."""
    return bool(info.topology and info.topology.listed and not info.exact)


def _hides_victims(cache: Cache, info: NodeInfo, holds: Sequence[Hold]) -> bool:
    preemptors = [each.pod for each in holds if each.victims]
    if not (preemptors and may_count_departed(info)):
        return False
    room = room_without(cache, info, (), ())
    return room is not None and isinstance(room.with_pods(judges(cache, preemptors)), Code)
