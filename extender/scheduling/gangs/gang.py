"""One gang that has not started: what it waits for, and when it is tried."""

import logging
from collections.abc import Callable, Sequence

from extender.cache.cache import Cache
from extender.cache.holds import SHORT_HOLD, Rank, Tier
from extender.objects.gangs import GangName
from extender.objects.pods import Pod
from extender.scheduling.gangs.attempt import Attempt
from extender.scheduling.gangs.offers import Offers
from extender.scheduling.gangs.plan import plan_gang, wait_for_room
from extender.scheduling.gangs.roll import Roll, Wait, roll_of
from extender.scheduling.metrics import Metrics
from extender.scheduling.node_sets import NodeSets
from extender.scheduling.requeuer import Requeuer
from policies.refusal import Code
from policies.zones.lifecycle import NEVER

log = logging.getLogger(__name__)

DECLINED = "the scheduler found no node for one of its members; read their messages"
TOO_SLOW = "its members were not all placed within the scheduler's httpTimeout"
# In seconds. The first pause outlasts the scheduler's backoff, so that all members come together.
_FIRST_PAUSE, _LONGEST_PAUSE = 11.0, 300.0
_NUDGE_AGAIN = 4.0
_FOR_ALL_KINDS = 2.0  # until then, no guess is made at the nodes that a kind of member may use
# The scheduler writes each new message to each member, so a count changes at most this often.
_BETWEEN_COUNTS, _FOR_EACH_MEMBER = 1.0, 0.125
_UNSEEN_LIMIT = 60.0  # a member that the watch has not brought by then does not exist


class Gang:
    """Use it under the lock of the gangs."""

    def __init__(
        self, name: GangName, cache: Cache, sets: NodeSets, requeuer: Requeuer, metrics: Metrics
    ) -> None:
        self.name, self.since = name, cache.now()
        self._cache, self._requeuer, self._metrics = cache, requeuer, metrics
        self.offers = Offers(cache, sets)
        self.attempt: Attempt | None = None
        self.wait: Wait | None = None
        self.has_changed = True  # whether the members have, since they were counted
        self.is_called = True  # False once the scheduler seems to be calling another replica
        self._roll, self._min_member = Roll(0, (), 0), cache.min_member(name)
        self._unseen: dict[str, tuple[Pod, float]] = {}  # by UID: known only from the scheduler
        self._planned_for: object = None
        self._pause, self._paused_until, self._paused_for = _FIRST_PAUSE, 0.0, ""
        self._offered_before_pause = 0
        self._shown: tuple[Wait, float] | None = None
        self._told: dict[str, Wait] = {}  # by UID
        self._nudged_at, self._complete_since = 0.0, NEVER

    @property
    def roll(self) -> Roll:
        min_member = self._cache.min_member(self.name)
        if self.has_changed or min_member != self._min_member:
            self.has_changed, self._min_member = False, min_member
            self._roll = roll_of(self._cache, self.name, (e[0] for e in self._unseen.values()))
        return self._roll

    @property
    def rank(self) -> Rank:
        return self.roll.rank(Tier.WAITING, self.since)

    @property
    def has_started(self) -> bool:
        return self.attempt is None and all(map(self.roll.goes_alone, self.roll.waiting))

    @property
    def was_declined(self) -> bool:
        return self._paused_for == DECLINED

    def declined(self, pod: Pod) -> None:
        """The scheduler's own checks have left a member no node."""
        self.offers.note_declined(pod)
        attempt = self.attempt
        if attempt and pod.uid in attempt.members and not attempt.follows(pod.uid):
            self._give_up(attempt)

    def meet(self, pod: Pod) -> None:
        """The scheduler is calling about this member."""
        self.is_called = True
        if self._cache.pod(pod.uid) is None and pod.uid not in self._unseen:
            self._unseen[pod.uid], self.has_changed = (pod, self._cache.now()), True

    def forget(self, uid: str) -> None:
        """The watch has told of this member."""
        self._unseen.pop(uid, None)

    def tell(self, pod: Pod) -> Wait:
        """What a member is refused with."""
        told = self._told[pod.uid] = self._current_message()
        return told

    def consider(self, most: Callable[[], int], longest: float) -> None:
        """Begins an attempt if the gang fits, and has no more than so many members."""
        cache, roll = self._cache, self.roll
        if self.attempt or self.has_started:
            return
        if roll.wait:
            # Room may have been made for it, by this process or the last.
            if self._complete_since < NEVER or self.wait is None:
                cache.set_holds(dict.fromkeys(pod.uid for pod in roll.waiting))
            self.wait, self._complete_since = roll.wait, NEVER
        elif cause := self._why_not_yet():
            self._put_off(cause)
        elif (inputs := (cache.position(), self.offers.changes, roll)) != self._planned_for:
            nodes = plan_gang(cache, roll, self.offers, self.rank)
            self.wait, self._planned_for = wait_for_room(roll, len(nodes)), inputs
            if not self.wait and len(nodes) > most():
                self._put_off("other gangs are being bound")
            elif not self.wait:
                place = roll.rank(Tier.COMMITTED, cache.now())
                self.attempt = Attempt(
                    cache, list(nodes), self.offers, place, cache.now() + longest
                )
                self.attempt.hold({pod.uid: node for pod, node in nodes.items()})
                self.is_called = False
                self._nudge(list(nodes))

    def advance(self) -> None:
        """Ends the attempt, if it can be ended."""
        attempt, now = self.attempt, self._cache.now()
        if attempt is None:
            return
        calls = [each.call for each in attempt.arrivals.values()]
        if bound := self._bound_elsewhere(attempt):
            attempt.go_on_without(bound)
            self._ended("bound")
        elif self.roll.wait or not attempt.members.keys() <= {e.uid for e in self.roll.waiting}:
            self.abort()
        elif now >= attempt.until or any(e.left_at_most() < attempt.time_to_bind for e in calls):
            self.abort(TOO_SLOW)
        elif attempt.is_complete:
            if not attempt.still_fits():
                self.abort()
            elif not attempt.to_bind:  # the rest need one another
                self.abort(DECLINED)
            elif attempt.is_ready():
                attempt.commit()
                self.offers.refusals_stand = False
                self._ended("bound")
        elif now > attempt.heard_at + SHORT_HOLD:
            self._give_up(attempt)
        elif now > max(attempt.heard_at, self._nudged_at) + _NUDGE_AGAIN:
            self._nudge(attempt.missing)

    def abort(self, cause: str = "") -> None:
        """With no `cause`, the members or the room have changed, and no pause is needed."""
        assert self.attempt
        self.offers.refusals_stand |= bool(cause)
        if cause:
            self._paused_until, self._paused_for = self._cache.now() + self._pause, cause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
            self._offered_before_pause = self.offers.ever
        wait = Wait(Code.GANG_BACKOFF, cause or "its members or their room have changed")
        log.info("gang %s/%s is not bound: %s", self.name.namespace, self.name.name, wait.detail)
        self.attempt.abort(wait.sentence)
        self.wait = self.roll.wait or wait
        self._ended({DECLINED: "declined", TOO_SLOW: "timed_out"}.get(cause, "changed"))

    def tidy(self) -> None:
        """Forgets members that do not exist, and has those with an old message tried again."""
        long_ago = self._cache.now() - _UNSEEN_LIMIT
        for uid in [uid for uid, (_, at) in self._unseen.items() if at < long_ago]:
            self.has_changed = bool(self._unseen.pop(uid))
        shown = self._current_message() if self._told and not self.attempt else None
        if shown and (behind := {uid for uid, told in self._told.items() if told is not shown}):
            self._told = dict.fromkeys(self._told.keys() - behind, shown)
            for pod in (each for each in self.roll.waiting if each.uid in behind):
                self._requeuer.add(pod, self.rank)

    def _bound_elsewhere(self, attempt: Attempt) -> set[str]:
        """The UIDs of members that the scheduler has bound with no bind call."""
        roll = self.roll
        if attempt.arrivals or not (roll.running or roll.ahead):
            return set()
        bound = {uid for uid in attempt.members if (pod := self._cache.pod(uid)) and pod.node}
        return bound if roll.running else bound & roll.ahead

    def _give_up(self, attempt: Attempt) -> None:
        """A member has no node. If its room has been taken, no rule of the scheduler's is why."""
        self.abort(DECLINED if attempt.still_fits() else "")

    def _put_off(self, cause: str) -> None:
        self.wait = Wait(Code.GANG_BACKOFF, cause, self.roll.size, len(self.roll.waiting))
        self._planned_for = None

    def _why_not_yet(self) -> str:
        now, first = self._cache.now(), self.roll.first
        self._complete_since = min(self._complete_since, now)
        has_new_nodes = self.offers.ever != self._offered_before_pause
        if now < self._paused_until and not (self.was_declined and has_new_nodes):
            return self._paused_for
        is_early = now < self._complete_since + _FOR_ALL_KINDS and not self.roll.ahead
        is_early = is_early and self.offers.lacks_some(first)
        return "the scheduler has yet to try its members" if is_early or not self.is_called else ""

    def _current_message(self) -> Wait:
        size, now = self.roll.size, self._cache.now()
        wait = self.wait or Wait(Code.GANG_BACKOFF, f"its first {size} members are being bound")
        shown, since = self._shown or (None, now)
        is_due = now >= since + max(_BETWEEN_COUNTS, _FOR_EACH_MEMBER * size)
        if shown is None or (shown.text != wait.text and (is_due or shown.code != wait.code)):
            shown, _ = self._shown = wait, now
        return shown

    def _nudge(self, pods: Sequence[Pod]) -> None:
        self._nudged_at = self._cache.now()
        self._requeuer.add_members(pods)

    def _ended(self, result: str) -> None:
        self._metrics.gang_attempts.labels(result).inc()
        self.attempt, self.has_changed, self._planned_for = None, True, None
