"""Counts a gang's members."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.cache.holds import Kind, Rank, Tier
from extender.objects.gangs import MAX_GANG, GangName, Source
from extender.objects.pods import Pod
from extender.scheduling.gangs.leaders import leads
from policies.reasons import MEANING, PREFIX
from policies.refusal import Code
from policies.zones.lifecycle import NEVER

# The minus priority of members whose Bindings are being sent. Nothing may come between them.
BINDING = float("-inf")


class Wait(NamedTuple):
    """What a gang waits for."""

    code: Code
    detail: str
    size: int = 0
    exist: int = 0
    fit: int = 0

    @property
    def text(self) -> str:
        return f"{MEANING[self.code]}: {self.detail}"

    @property
    def sentence(self) -> str:
        return f"{PREFIX}{self.text} ({self.code})"


class Roll(NamedTuple):
    size: int
    waiting: Sequence[Pod]  # leaders first, and then the oldest
    running: int  # members that numafit has let go to a node
    # Members that went alone: by another scheduler, to a node in observe mode, or `ahead`.
    alone: int = 0
    finished_owners: frozenset[str] = frozenset()
    wait: Wait | None = None  # whatever the room
    ahead: frozenset[str] = frozenset()  # the UIDs of leaders, while the rest have yet to be bound

    @property
    def first(self) -> Sequence[Pod]:
        """The members that are bound together. Any others follow alone."""
        return self.waiting[: self.size - self.alone]

    def goes_alone(self, pod: Pod) -> bool:
        """Once the gang has started. A Job's later pods may find all earlier ones finished."""
        owner = pod.traits.membership.owner if pod.traits.membership else ""
        is_one = not self.wait and self.size <= self.alone + 1
        return is_one or bool(self.running) or owner in self.finished_owners

    def rank(self, tier: Tier, since: float) -> Rank:
        first = self.first or self.waiting
        priority = min((pod.traits.priority for pod in first), default=0)
        oldest = min(first, key=_age, default=None)
        created, uid = (oldest.created, oldest.uid) if oldest else (0, "")
        return Rank(-priority, Tier.COMMITTED if self.ahead else tier, created, since, uid)


def roll_of(cache: Cache, gang: GangName, also: Iterable[Pod] = ()) -> Roll:
    """`also` are members that the watch may not have brought yet."""
    members = {pod.uid: pod for pod in also} | cache.members(gang)
    waiting, placed, owners = list[Pod](), list[Pod](), set()
    for pod in members.values():
        if pod.progress.finished and not pod.progress.failed and pod.traits.membership:
            owners.add(pod.traits.membership.owner)
        if pod.is_leaving or pod.pending.is_gated:
            continue
        (placed if pod.node or _is_on_its_way(cache, pod) else waiting).append(pod)
    is_leader = leads(placed + waiting)
    waiting.sort(key=lambda pod: (not is_leader(pod), *_age(pod)))
    scheduler = next(map(_scheduler_of, waiting), "")
    running = [pod for pod in placed if not (pod.node and _went_alone(cache, pod, scheduler))]
    size, wait = _size(cache, gang, waiting or placed)
    alone, ahead = len(placed) - len(running), frozenset[str]()
    if running and waiting and all(map(is_leader, running)):
        # One that is still being bound has yet to be taken off the unreplaced.
        most = max(sum(bool(pod.node) for pod in placed) + cache.unreplaced(gang), len(placed))
        if (wait or most < size) and not _has_run(running, members.values()):
            running, alone, ahead = [], len(placed), frozenset(pod.uid for pod in running)
    if not wait and (exist := len(waiting) + alone) < size:
        wait = Wait(Code.GANG_INCOMPLETE, f"{exist} of {size} exist", size, exist)
    return Roll(size, waiting, len(running), alone, frozenset(owners - {""}), wait, ahead)


def _has_run(leaders: Iterable[Pod], members: Iterable[Pod]) -> bool:
    """Whether a member has run beside these leaders, and has ended. It outlasts a restart."""
    since = min(pod.scheduled or NEVER for pod in leaders)
    return any(pod.is_leaving and (pod.scheduled or 0) >= since for pod in members)


def _age(pod: Pod) -> tuple[float, int, str]:
    return pod.created, len(pod.name), pod.name


def _scheduler_of(pod: Pod) -> str:
    return pod.traits.membership.scheduler if pod.traits.membership else ""


def _went_alone(cache: Cache, pod: Pod, scheduler: str) -> bool:
    view = cache.view(pod.node)
    return scheduler not in ("", _scheduler_of(pod)) or (view is not None and not view.enforced)


def is_needed(cache: Cache, pod: Pod) -> bool:
    """Whether the pod's gang runs, and lacks members."""
    roll = roll_of(cache, pod.gang, [pod]) if pod.gang else None
    return roll is not None and (bool(roll.ahead) or 0 < roll.running < roll.size - roll.alone)


def _is_on_its_way(cache: Cache, pod: Pod) -> bool:
    hold = cache.hold_of(pod.uid)
    return hold is not None and hold.kind is Kind.GANG and hold.rank.minus_priority == BINDING


def _size(cache: Cache, gang: GangName, pods: Sequence[Pod]) -> tuple[int, Wait | None]:
    if gang.source is Source.POD_GROUP:
        size = cache.min_member(gang)
        if size is None and cache.sees_pod_groups():
            return 0, Wait(Code.GANG_INCOMPLETE, f"its PodGroup {gang.name} does not exist")
        if size and size > MAX_GANG:
            return 0, Wait(Code.GANG_INVALID, f"minMember is {size}, and the limit is {MAX_GANG}")
        return size or 1, None
    memberships = {pod.traits.membership for pod in pods}
    if problems := [each.problem for each in memberships if each and each.problem]:
        return 0, Wait(Code.GANG_INVALID, min(problems))
    sizes = sorted({each.size for each in memberships if each})
    if len(sizes) > 1:
        disagreement = f"its members disagree on its size: {sizes[0]} or {sizes[-1]}"
        return 0, Wait(Code.GANG_INVALID, disagreement)
    return sizes[0] if sizes else 0, None
