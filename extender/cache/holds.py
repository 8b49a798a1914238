"""Room on a node that is kept for a pod which is not there yet."""

from enum import IntEnum, StrEnum
from typing import NamedTuple

from extender.objects.pods import Pod
from policies.zones.lifecycle import NEVER

# In seconds. The scheduler waits for volumes for ten minutes.
LONG_HOLD = 900.0
# It backs a pod off for ten seconds at most.
SHORT_HOLD = 15.0


class Kind(StrEnum):
    WAITING = "waiting"  # it has been refused, and fits by now
    NOMINATED = "nominated"
    VOLUME = "volume"  # its volume is being made for this node
    PREEMPTOR = "preemptor"
    GANG = "gang"
    REPLACEMENT = "replacement"  # of a running gang's member, which may not exist yet


class Tier(IntEnum):
    """Among pods of one priority."""

    COMMITTED = 0  # pods have been evicted for it, its volume is tied, or its gang counts on it
    CHOSEN = 1  # the scheduler is binding it
    WAITING = 2


class Rank(NamedTuple):
    """The lowest goes first."""

    minus_priority: float
    tier: Tier
    created: float
    since: float = NEVER  # creation times are whole seconds, and a pod that holds wins a tie
    name: str = ""


class Hold(NamedTuple):
    """It keeps room from pods of a later rank, while its pod would fit there."""

    pod: Pod
    node: str
    kind: Kind
    rank: Rank
    until: float
    victims: tuple[str, ...] = ()  # UIDs of pods that count as leaving


def rank(pod: Pod, tier: Tier, since: float = NEVER) -> Rank:
    return Rank(-pod.traits.priority, tier, pod.created, since, pod.uid if since < NEVER else "")


def hold_after(held: Hold | None, old: Pod | None, pod: Pod | None, now: float) -> Hold | None:
    """A pod's hold, once the API server has shown this change to the pod."""
    if pod is None or not pod.is_pending:
        return None
    first = rank(pod, Tier.COMMITTED, 0)
    record, nominated = pod.pending.preemption, pod.progress.nominated_node
    if held and held.kind is Kind.GANG:
        return held
    if record and record != (old and old.pending.preemption):
        until = min(record.at, now) + LONG_HOLD
        return Hold(pod, record.node, Kind.PREEMPTOR, first, until, record.victims)
    if nominated != (old.progress.nominated_node if old else ""):
        if nominated and not (held and held.kind is Kind.PREEMPTOR and held.node == nominated):
            return Hold(pod, nominated, Kind.NOMINATED, first, now + LONG_HOLD)
        if held and held.kind is Kind.NOMINATED:
            return None
    is_declined = pod.pending.is_declined and not (old and old.pending.is_declined)
    return None if held and held.kind is Kind.WAITING and is_declined else held
