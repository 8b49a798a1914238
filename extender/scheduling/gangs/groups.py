"""Members of a gang of the Kubernetes gang API.

The scheduler filters them all before it binds any, and does not tell which nodes it has chosen. So
each member is left one node, and its room there is held for it.
"""

import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cachetools import LRUCache

from extender.cache.cache import Cache
from extender.cache.holds import Hold, Kind, Rank, Tier, rank
from extender.cache.node_info import NodeInfo
from extender.objects.pods import Pod
from extender.scheduling.gangs.offers import Offers
from extender.scheduling.gangs.plan import plan
from extender.scheduling.holding import code_on, held_against, judges
from extender.scheduling.node_sets import NodeSets

# In seconds: for the scheduler to get through the group,
_UNTIL_BOUND = 60.0
# and to bind those that have passed, if the group can do without one that has not.
_AFTER_A_REFUSAL = 2.0
_REMEMBERED = 1024


class _Try(NamedTuple):
    members: dict[str, Pod]  # by UID
    offers: Offers
    passed: dict[str, Hold]  # by UID
    running: int  # how many pods the nodes had


class Groups:
    """Safe to use from any thread."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._lock = threading.Lock()
        self._tried: LRUCache[tuple[str, str], _Try] = LRUCache(_REMEMBERED)
        self._sets = NodeSets()

    def is_tried(self, pod: Pod, names: Sequence[str]) -> None:
        """A member that comes again shows that the last try of its group has failed."""
        with self._lock:
            last = self._tried.get(_group(pod))
            if last is None or pod.uid in last.members:
                self._cache.set_holds({each.pod.uid: None for each in self._holds(last)})
                offers = Offers(self._cache, self._sets)
                last = self._tried[_group(pod)] = _Try({}, offers, {}, self._running())
            last.members[pod.uid] = pod
            last.offers.note(pod, names)

    def passed(self, pod: Pod, node: str) -> None:
        hold = self._hold(pod, node)
        with self._lock:
            if last := self._tried.get(_group(pod)):
                last.passed[pod.uid] = hold
        self._cache.set_holds({pod.uid: hold})

    def refused(self, pod: Pod) -> None:
        end = self._cache.now() + _AFTER_A_REFUSAL
        with self._lock:
            holds = [e for e in self._holds(self._tried.get(_group(pod))) if e.until > end]
        self._cache.set_holds({each.pod.uid: each._replace(until=end) for each in holds})

    def is_worth_a_try(self, pod: Pod) -> bool:
        """Whether more members would pass than last time. The group may not need them all.

        A refused member by itself always fits once the others have let go of their room.
        """
        with self._lock:
            last = self._tried.get(_group(pod))
            if last is None:
                return True
            known = (self._cache.pod(uid) for uid in last.members)
            pods = [each for each in known if each and each.is_pending]
            to_beat = min(sum(each.uid in last.passed for each in pods), len(pods) - 1)
            if any(count > to_beat for count, _ in enumerate(self._replay(last, pods), 1)):
                return True
            # Once pods have left, the members may get other nodes than last time.
            if self._running() >= last.running:
                return False
            place = rank(pod, Tier.WAITING)
            return len(plan(self._cache, pods, last.offers, place, last.members)) > to_beat

    def _running(self) -> int:
        return sum(len(each.pods) for each in self._cache.nodes().values())

    def _replay(self, last: _Try, pods: Sequence[Pod]) -> Iterator[Pod]:
        """Those that the filter would pass, in the scheduler's order. Each tries its last node."""
        cache = self._cache
        holds: dict[str, dict[str, Hold]] = {}  # by node and UID

        def passes(pod: Pod, name: str) -> bool:
            info = cache.node(name)
            if info is None or code_on(cache, judges(cache, [pod])[0], info):
                return False
            others = {uid: each for uid, each in info.holds.items() if uid not in last.members}
            info = info._replace(holds=others | holds.get(name, {}))
            return not held_against(cache, pod, rank(pod, Tier.WAITING), info)

        no_room = set()
        for pod, offered in zip(pods, last.offers.nodes(pods), strict=True):
            if (kind := (pod.demand, id(offered))) in no_room:
                continue
            earlier = last.passed.get(pod.uid)
            names = [earlier.node, *offered] if earlier else offered
            if name := next((each for each in names if passes(pod, each)), None):
                hold = earlier._replace(node=name) if earlier else self._hold(pod, name)
                holds.setdefault(name, {})[pod.uid] = hold
                yield pod
            else:
                no_room.add(kind)

    def _hold(self, pod: Pod, node: str) -> Hold:
        now = self._cache.now()
        place = Rank(-pod.traits.priority, Tier.COMMITTED, now, now)
        return Hold(pod, node, Kind.GANG, place, now + _UNTIL_BOUND)

    def _holds(self, last: _Try | None) -> list[Hold]:
        holds = map(self._cache.hold_of, last.members if last else ())
        return [each for each in holds if each and each.kind is Kind.GANG]


def _group(pod: Pod) -> tuple[str, str]:
    return pod.traits.namespace, pod.traits.group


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
