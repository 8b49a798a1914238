"""Reasons to keep pods off a node whose zones seem to fit. Each has an end."""

from typing import NamedTuple

from policies.pods.demand import Demand
from policies.refusal import Code

_FIRST_BAN = 300.0
_LONGEST_BAN = 3600.0
_LONGEST_PAUSE = 300.0
_MOST_STRIKES = 16


class Doubt(NamedTuple):
    code: Code
    until: float
    resources: frozenset[str] = frozenset()  # it concerns pods that pin one of these,
    demand: Demand | None = None  # or pods of just this shape
    of_pod_level: bool = False  # whether the node's kubelet pins pod-level resources

    def concerns(self, demand: Demand) -> bool:
        block = (self.of_pod_level and demand.pod_level) or ()
        amounts = (block, *(each.pinned for each in demand.containers))
        return demand == self.demand or any(
            name in self.resources for each in amounts for name, _ in each
        )


class Ban(NamedTuple):
    """A kubelet has refused a shape, so the shape stays away until something changes there."""

    since: float
    strikes: int = 1
    changed: bool = False

    @property
    def until(self) -> float:
        # A busy node changes all the time, so even a change ends the ban only after a backoff.
        if self.changed:
            return self.since + min(4.0 ** (self.strikes - 1), _LONGEST_PAUSE)
        return self.since + min(_FIRST_BAN * 2.0 ** (self.strikes - 1), _LONGEST_BAN)

    def is_forgotten(self, now: float) -> bool:
        return now > self.until + _LONGEST_BAN


def after_refusal(ban: Ban | None, now: float) -> Ban:
    """Pods that were already on their way when the ban began add no strike."""
    if ban is None or ban.is_forgotten(now):
        return Ban(now)
    strikes = ban.strikes if now < ban.until else min(ban.strikes + 1, _MOST_STRIKES)
    return Ban(now, strikes)
