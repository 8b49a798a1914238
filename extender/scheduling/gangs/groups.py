"""Members of a gang of the Kubernetes gang API.

The scheduler filters them all before it binds any, and does not tell which nodes it has chosen. So
each member is left one node, and its room there is held for it.
"""

from extender.cache.cache import Cache
from extender.cache.holds import Hold, Kind, Rank, Tier
from extender.cache.node_info import NodeInfo
from extender.objects.pods import Pod

# In seconds: for the scheduler to get through the group,
_UNTIL_BOUND = 60.0
# and to bind those that have passed, if the group can do without one that has not.
_AFTER_A_REFUSAL = 2.0


class Groups:
    """Use it under the lock of the tables."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def is_tried(self, pod: Pod) -> None:
        """A member that comes again shows that the last try of its group has failed."""
        if (hold := self._cache.hold_of(pod.uid)) and hold.kind is Kind.GANG:
            self._cache.set_holds({each.pod.uid: None for each in self._holds(pod)})

    def passed(self, pod: Pod, node: str) -> None:
        now = self._cache.now()
        place = Rank(-pod.traits.priority, Tier.COMMITTED, now, now)
        self._cache.set_holds({pod.uid: Hold(pod, node, Kind.GANG, place, now + _UNTIL_BOUND)})

    def refused(self, pod: Pod) -> None:
        end = self._cache.now() + _AFTER_A_REFUSAL
        holds = (each for each in self._holds(pod) if each.until > end)
        self._cache.set_holds({each.pod.uid: each._replace(until=end) for each in holds})

    def _holds(self, pod: Pod) -> list[Hold]:
        group = pod.traits.namespace, pod.traits.group
        holds = (each for each in self._cache.holds() if each.kind is Kind.GANG)
        return [e for e in holds if (e.pod.traits.namespace, e.pod.traits.group) == group]


def comes_later(pod: Pod, info: NodeInfo) -> bool:
    """Whether members that were filtered before this one have yet to be bound to the node.

    Unlike pods may fit a node's zones in one order only.
    """
    own = info.holds.get(pod.uid)
    if not (own and pod.traits.group):
        return False
    holds = [each for each in info.holds.values() if each.pod.traits.group == pod.traits.group]
    is_mixed = any(each.pod.demand != pod.demand for each in holds)
    return is_mixed and any(e.rank < own.rank and e.pod.uid not in info.pods for e in holds)
